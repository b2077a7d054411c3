/* What people type and save: sizes, durations, policies and .env files. */
#include "support.h"

#include "lib/env-file.h"
#include "model/settings.h"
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

static void test_printable(void)
{
    g_autofree char *text = printable("é \033[2J\n\xff\xc2\x9b\xe2\x80\x8b");
    g_assert_cmpstr(text, ==, "é \\x1b[2J\\x0a\\xff\\xc2\\x9b\\xe2\\x80\\x8b");
}

static void test_policy_as_it_is_saved(void)
{
    static const char *const forms[] = {
        "[policy]\nallow-vm=false\nmax-memory=2G\nforbidden-folders=/no/a;/no/b c\n",
        ("\xef\xbb\xbf[policy]\r\nallow-vm = False \r\n\r\nmax-memory = 2GiB\r\nforbidden-folders = /no/a/ ; "
         "/no/b c;"),
        "# old line ends\r [policy] \r\tallow-vm=no\rmax-memory=2g\rforbidden-folders=/no/a;/no/b c\r",
    };
    for (gsize i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *path = file_with(forms[i], -1);
        g_autoptr(Policy) policy = policy_load(path, &error);
        g_assert_no_error(error);
        g_assert_false(policy->allow_vm);
        g_assert_true(policy->allow_namespace);
        g_assert_cmpuint(policy->max_memory, ==, 2048 * MIB);
        g_assert_cmpstrv(strings_get(policy->forbidden_folders),
                         ((const char *[]){"/no/a", "/no/b c", nullptr}));
    }
}

static void test_policy_that_could_be_misread(void)
{
    static const char *const cases[][2] = {
        {"allow-vm=false\n", "does not start with a group"},
        {"[Policy]\nallow-vm=false\n", "[Policy] allow-vm: unknown key"},
        {"[policy]\nallow_vm=false\n", "allow_vm: unknown key"},
        {"[policy]\nallow-vm[de]=false\n", "unknown key"},
        {"[policy]\nallow-vm=false # why\n", "comment after its value"},
        {"[policy]\nallow-vm=\n", "neither true nor false"},
        {"[policy]\nmax-memory=2048\n", "not a size"},
        {"[policy]\nforbidden-folders=/no/a\nforbidden-folders=/no/b\n", "set twice"},
        {"[policy]\nforbidden-folders=/no/a, /no/b\n", "separate folders with ';'"},
        {"[policy]\nforbidden-folders=/no/a /no/b\n", "separate folders with ';'"},
        {"[policy]\nforbidden-folders=/home/*/.ssh\n", "no patterns"},
        {"[policy]\nforbidden-folders=\"/no/a\"\n", "without quotes"},
    };
    for (gsize i = 0; i <= G_N_ELEMENTS(cases); i++) {
        bool utf16 = i == G_N_ELEMENTS(cases);
        g_autoptr(GError) error = nullptr;
        g_autofree char *path = utf16 ? file_with("\xff\xfe#\0\n\0", 6) : file_with(cases[i][0], -1);
        g_assert_null(policy_load(path, &error));
        assert_error_says(error, BERTH_ERROR_POLICY, utf16 ? "UTF-16" : cases[i][1]);
        assert_error_says(error, BERTH_ERROR_POLICY, path);
    }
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
    static const char *const wrong[] = {"A=1\nB: secret\n", "A=1\n=secret\n", "A=1\nB=\"secret\n",
                                        "A=1\nB='a'secret\n"};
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
    g_test_add_func("/values/printable", test_printable);
    g_test_add_func("/values/json-strings", test_json_strings);
    g_test_add_func("/policy/as-it-is-saved", test_policy_as_it_is_saved);
    g_test_add_func("/policy/that-could-be-misread", test_policy_that_could_be_misread);
    g_test_add_func("/env-file/forms", test_env_file);
    g_test_add_func("/env-file/mistakes", test_env_file_mistakes);
    return g_test_run();
}
