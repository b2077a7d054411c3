#include "guest-agent/dns-packet.h"

#include <arpa/inet.h>
#include <stdckdint.h>

/* In the header's two bytes of flags. */
static constexpr guint8 IS_RESPONSE = 0x80;
static constexpr guint8 OPCODE = 0x78;
static constexpr guint8 AUTHORITATIVE = 0x04;
static constexpr guint8 RECURSION_DESIRED = 0x01;
static constexpr guint8 RECURSION_AVAILABLE = 0x80;

static guint read_16_bits(const guint8 *at)
{
    return (guint)at[0] << 8 | at[1];
}

static bool append_label(Question *question, const guint8 *label, gsize size)
{
    gsize length = strlen(question->name);
    if (size > NS_MAXLABEL || length + size >= NS_MAXCDNAME)
        return false;
    /* With a dot or a NUL inside a label, the name could be read as another. */
    if (memchr(label, '.', size) || memchr(label, '\0', size))
        return false;
    if (length > 0)
        question->name[length++] = '.';
    memcpy(question->name + length, label, size);
    return true;
}

bool question_read(Question *question, gsize size)
{
    const guint8 *packet = question->packet;
    if (size <= NS_HFIXEDSZ || packet[2] & (IS_RESPONSE | OPCODE) || read_16_bits(packet + 4) != 1)
        return false;
    gsize at = NS_HFIXEDSZ;
    while (packet[at] > 0) {
        gsize next;
        if (ckd_add(&next, at + 1, packet[at]) || next >= size)
            return false;
        if (!append_label(question, packet + at + 1, packet[at]))
            return false;
        at = next;
    }
    if (ckd_add(&question->size, at + 1, NS_QFIXEDSZ) || question->size > size)
        return false;
    question->type = read_16_bits(packet + at + 1);
    return true;
}

gsize question_answer(Question *question, ns_rcode code, guint32 address)
{
    /* The question's name, by a pointer; type A, class IN; to be kept for a minute; four bytes. */
    static const guint8 record[] = {0xc0, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, 60, 0, 4};
    guint8 *packet = question->packet;
    guint32 wire_address = htonl(address);
    packet[2] = IS_RESPONSE | AUTHORITATIVE | (packet[2] & RECURSION_DESIRED);
    packet[3] = (guint8)(RECURSION_AVAILABLE | code);
    /* The counts of answers and of the two other kinds of record. */
    memset(packet + 6, 0, NS_HFIXEDSZ - 6);
    packet[7] = address != 0;
    memcpy(packet + question->size, record, sizeof record);
    memcpy(packet + question->size + sizeof record, &wire_address, sizeof wire_address);
    return question->size + (address ? ANSWER_SIZE : 0);
}

/* The place behind the name at `at`, which may be past the end. */
static gsize skip_name(const guint8 *packet, gsize size, gsize at)
{
    while (at < size && packet[at] > 0 && !(packet[at] & NS_CMPRSFLGS))
        at += 1U + packet[at];
    return at + (at < size && packet[at] > 0 ? 2 : 1);
}

gsize question_adopt_answer(const Question *question, guint8 *packet, gsize size)
{
    if (size < question->size || skip_name(packet, size, NS_HFIXEDSZ) + NS_QFIXEDSZ != question->size)
        return 0;
    gsize end = question->size;
    for (guint left = read_16_bits(packet + 6); left > 0; left--) {
        end = skip_name(packet, size, end) + NS_RRFIXEDSZ;
        if (end > size)
            return 0;
        end += read_16_bits(packet + end - 2);
    }
    /* The id, and the name as the client spelled it. */
    memcpy(packet, question->packet, 2);
    memcpy(packet + NS_HFIXEDSZ, question->packet + NS_HFIXEDSZ, question->size - NS_HFIXEDSZ);
    memset(packet + 8, 0, NS_HFIXEDSZ - 8);
    return end <= size ? end : 0;
}
