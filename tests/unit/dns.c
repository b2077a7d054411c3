/* The DNS queries that the agent reads, and its answers. */
#include "guest-agent/dns-packet.h"

/* An id, "recursion desired", and one question. */
#define HEADER "\22\64\1\0\0\1\0\0\0\0\0\0"
#define TYPE_A "\0\1\0\1"
#define QUESTION "\1a\4test\0" TYPE_A
#define PACKET(literal) literal, sizeof(literal) - 1

static bool read_packet(Question *question, const char *packet, gsize size)
{
    *question = (Question){};
    memcpy(question->packet, packet, size);
    return question_read(question, size);
}

static void test_answer(void)
{
    static const char expected[] =
        "\22\64\205\200\0\1\0\1\0\0\0\0" QUESTION "\300\14" TYPE_A "\0\0\0\74\0\4\306\22\0\2";
    Question question;
    /* With an EDNS record, which the answer leaves out. */
    g_assert_true(
        read_packet(&question, PACKET("\22\64\1\0\0\1\0\0\0\0\0\1" QUESTION "\0\0\51\4\320\0\0\0\0\0\0")));
    g_assert_cmpstr(question.name, ==, "a.test");
    g_assert_cmpuint(question.type, ==, ns_t_a);
    gsize size = question_answer(&question, ns_r_noerror, 0xc6120002);
    g_assert_cmpmem(question.packet, size, expected, sizeof expected - 1);
}

static void test_unknown_name(void)
{
    static const char expected[] = "\22\64\205\203\0\1\0\0\0\0\0\0" QUESTION;
    Question question;
    g_assert_true(read_packet(&question, PACKET(HEADER QUESTION)));
    gsize size = question_answer(&question, ns_r_nxdomain, 0);
    g_assert_cmpmem(question.packet, size, expected, sizeof expected - 1);
}

static void test_cut_short(void)
{
    static const char whole[] = HEADER QUESTION;
    Question question;
    for (gsize size = 0; size < sizeof whole; size++)
        g_assert_cmpint(read_packet(&question, whole, size), ==, size == sizeof whole - 1);
}

static void test_malformed(void)
{
    static const struct {
        const char *name, *packet;
        gsize size;
    } cases[] = {
        {"a response", PACKET("\22\64\201\0\0\1\0\0\0\0\0\0" QUESTION)},
        {"an update", PACKET("\22\64\50\0\0\1\0\0\0\0\0\0" QUESTION)},
        {"two questions", PACKET("\22\64\1\0\0\2\0\0\0\0\0\0" QUESTION QUESTION)},
        {"a dot in a label", PACKET(HEADER "\6a.test\0" TYPE_A)},
        {"a NUL in a label", PACKET(HEADER "\2a\0\4test\0" TYPE_A)},
        {"a pointer", PACKET(HEADER "\300\14" TYPE_A)},
    };
    Question question;
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        if (read_packet(&question, cases[i].packet, cases[i].size))
            g_test_fail_printf("%s was taken for a query", cases[i].name);
}

static bool reads_labels(guint count, guint8 size)
{
    g_autoptr(GString) packet = g_string_new_len(HEADER, sizeof HEADER - 1);
    g_autofree char *label = g_strnfill(size, 'x');
    for (guint i = 0; i < count; i++)
        g_string_append(g_string_append_c(packet, (char)size), label);
    g_string_append_len(packet, "\0" TYPE_A, 1 + NS_QFIXEDSZ);
    Question question;
    return read_packet(&question, packet->str, packet->len);
}

static void test_lengths(void)
{
    g_assert_true(reads_labels(1, NS_MAXLABEL));
    g_assert_false(reads_labels(1, NS_MAXLABEL + 1));
    g_assert_true(reads_labels(128, 1));
    g_assert_false(reads_labels(129, 1));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/dns/answer", test_answer);
    g_test_add_func("/dns/unknown-name", test_unknown_name);
    g_test_add_func("/dns/cut-short", test_cut_short);
    g_test_add_func("/dns/malformed", test_malformed);
    g_test_add_func("/dns/lengths", test_lengths);
    return g_test_run();
}
