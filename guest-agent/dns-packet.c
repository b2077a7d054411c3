#include "guest-agent/dns-packet.h"

#include <arpa/inet.h>

/* A name with a dot or a NUL inside a label could be read as another, so it is none. */
bool question_read(Question *question, gsize size)
{
    const guint8 *packet = question->packet;
    gsize at = NS_HFIXEDSZ, length = 0;
    if (size <= at || packet[2] & 0xf8 || packet[4] != 0 || packet[5] != 1)
        return false;
    for (gsize label; (label = packet[at++]) > 0; at += label) {
        if (label > NS_MAXLABEL || at + label >= size || length + label >= NS_MAXCDNAME ||
            memchr(packet + at, '.', label) || memchr(packet + at, 0, label))
            return false;
        length += (gsize)g_snprintf(question->name + length, sizeof question->name - length, "%s%.*s",
                                    length ? "." : "", (int)label, packet + at);
    }
    question->type = (guint)packet[at] << 8 | packet[at + 1];
    question->size = at + NS_QFIXEDSZ;
    return question->size <= size;
}

gsize question_answer(Question *question, ns_rcode code, guint32 address)
{
    /* The question's name, by a pointer; type A, class IN; to be kept for a minute; four bytes. */
    static const guint8 record[] = {0xc0, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, 60, 0, 4};
    guint8 *packet = question->packet;
    guint32 wire_address = htonl(address);
    packet[2] = 0x84 | (packet[2] & 1); /* an authoritative response */
    packet[3] = (guint8)(0x80 | code);  /* recursion is available */
    memset(packet + 6, 0, NS_HFIXEDSZ - 6);
    packet[7] = address != 0;
    memcpy(packet + question->size, record, sizeof record);
    memcpy(packet + question->size + sizeof record, &wire_address, sizeof wire_address);
    return question->size + (address ? ANSWER_SIZE : 0);
}
