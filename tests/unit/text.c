/* What people type and save: sizes, durations, ports and .env files. */
#include "support.h"

#include "lib/env-file.h"
#include "util/values.h"

static void test_sizes(void)
{
    static const char *const two_gib[] = {"2G",  "2g",    "2GiB", "2gb",     "2 GB",
                                          "2Gi", "2048M", "2.0G", "2097152k"};
    static const char *const wrong[] = {"",   "2",   "G",    "-2G",   "0G",           "2,5G", "1.2.3G",
                                        "2X", "2GG", "1e3M", "0x10M", "99999999999T", "2G b"};
    guint64 bytes = 0;
    for (gsize i = 0; i < G_N_ELEMENTS(two_gib); i++) {
        g_assert_true(parse_size(two_gib[i], &bytes, nullptr));
        g_assert_cmpuint(bytes, ==, 2048 * MIB);
    }
    for (gsize i = 0; i < G_N_ELEMENTS(wrong); i++)
        if (parse_size(wrong[i], &bytes, nullptr))
            g_test_fail_printf("'%s' was taken for a size", wrong[i]);
}

static void test_durations(void)
{
    static const struct {
        const char *text;
        guint64 milliseconds; /* 0 when it is refused */
    } cases[] = {{"30", 30000}, {"30s", 30000}, {"1.5m", 90000}, {"250ms", 250}, {"2H", 7200000},
                 {"0", 0},      {"1m30s", 0},   {"-1", 0},       {"50d", 0},     {"", 0}};
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        guint64 value = 0;
        g_assert_cmpuint(parse_duration(cases[i].text, &value, nullptr) ? value : 0, ==,
                         cases[i].milliseconds);
    }
}

static void test_ports(void)
{
    static const char *const wrong[] = {
        "", "0", "65536", "80:", ":80", "1:2:3", "127.0.0.1:80", "0.0.0.0:1:2", "1:2/udp", "80, 81"};
    guint host_port = 0, port = 0;
    g_assert_true(parse_port_pair("8080:3000", &host_port, &port, nullptr));
    g_assert_true(parse_port_pair("127.0.0.1:8080:3000/tcp", &host_port, &port, nullptr));
    for (gsize i = 0; i < G_N_ELEMENTS(wrong); i++)
        if (parse_port_pair(wrong[i], &host_port, &port, nullptr))
            g_test_fail_printf("'%s' was taken for ports", wrong[i]);
    g_assert_cmpuint(host_port, ==, 8080);
    g_assert_cmpuint(port, ==, 3000);
}

static void test_printable(void)
{
    g_autofree char *text = printable("é \033[2J\n\xff\xc2\x9b\xe2\x80\x8b");
    g_assert_cmpstr(text, ==, "é \\x1b[2J\\x0a\\xff\\xc2\\x9b\\xe2\\x80\\x8b");
}

static void test_json_strings(void)
{
    static const char *const forms[][2] = {
        {"a", "a"},
        {" !#[]~", " !#[]~"},
        {"plain words", "plain words"},
        {"\"", "\\\""},
        {"\\", "\\\\"},
        {"\n", "\\n"},
        {"\x1f", "\\u001f"},
        {"\x7f", "\\u007f"},
        {"\xc2\x9b", "\\u009b"},
        {"é", "é"},
        {"語", "語"},
        {"😀", "😀"},
        {"\xff", "\xef\xbf\xbd"},
        {"\xe8\xaa.", "\xef\xbf\xbd\xef\xbf\xbd."},
        {"\xed\xa0\x80", "\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd"},
    };
    for (int round = 0; round < 500; round++) {
        g_autoptr(GString) text = g_string_new(nullptr);
        g_autoptr(GString) expected = g_string_new("\"");
        g_autoptr(GString) json = g_string_new(nullptr);
        int kinds = g_test_rand_int_range(1, G_N_ELEMENTS(forms) + 1);
        for (int left = g_test_rand_int_range(0, round < 450 ? 20 : 9000); left > 0; left--) {
            const char *const *form = forms[g_test_rand_int_range(0, kinds)];
            g_string_append(text, form[0]);
            g_string_append(expected, form[1]);
        }
        append_json_string(json, text->str, text->len);
        g_assert_cmpstr(json->str, ==, g_string_append_c(expected, '"')->str);
    }
}

static void test_env_file(void)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GPtrArray) env = strings_new();
    g_setenv("PASSED", "on", true);
    g_autofree char *path = file_with(
        "\xef\xbb\xbf# comment\r\n\r\nPLAIN=a=b#c\r\n export SPACED = two words  # why\r\nEMPTY=\r\n"
        "SINGLE='$a \\n #'\r\nDOUBLE=\"a\\\"\\n\r\nb\" # "
        "why\r\nCOLOUR=#fff\r\nPASSED\r\nABSENT\r\nLAST=C:\\dir",
        -1);
    g_assert_true(env_file_read(path, env, &error));
    g_assert_cmpstrv(strings_get(env), ((const char *[]){"PLAIN=a=b#c", "SPACED=two words", "EMPTY=",
                                                         "SINGLE=$a \\n #", "DOUBLE=a\"\n\nb", "COLOUR=#fff",
                                                         "PASSED=on", "LAST=C:\\dir", nullptr}));
}

static void test_env_file_mistakes(void)
{
    static const char *const wrong[] = {"A=1\nB: secret\n",
                                        "A=1\n=secret\n",
                                        "A=1\nB=\"secret\n",
                                        "A=1\nB='a'secret\n",
                                        "A=1\nB=\u201csecret\u201d\n",
                                        "A=1\nB=\u00a0secret\n"};
    for (gsize i = 0; i < G_N_ELEMENTS(wrong); i++) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(GPtrArray) env = strings_new();
        g_autofree char *path = file_with(wrong[i], -1);
        g_assert_false(env_file_read(path, env, &error));
        assert_error_says(error, BERTH_ERROR_INVALID, "line 2");
        g_assert_null(strstr(error->message, "secret"));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_test_add_func("/values/sizes", test_sizes);
    g_test_add_func("/values/durations", test_durations);
    g_test_add_func("/values/ports", test_ports);
    g_test_add_func("/values/printable", test_printable);
    g_test_add_func("/values/json-strings", test_json_strings);
    g_test_add_func("/env-file/forms", test_env_file);
    g_test_add_func("/env-file/mistakes", test_env_file_mistakes);
    return g_test_run();
}
