/* Hosts, addresses and rules, as pure functions: nothing here makes any traffic. */
#include "support.h"

#include "net/allowlist.h"

static void test_spellings(void)
{
    static const char *const cases[][2] = {
        {"Example.COM.", "example.com"},
        {"Bücher.example", "xn--bcher-kva.example"},
        {"0x7f.1", "127.0.0.1"},
        {"017700000001", "127.0.0.1"},
        {"2130706433", "127.0.0.1"},
        {"127.0.0.1.", "127.0.0.1"},
        {"１２７。０。０。１", "127.0.0.1"},
        {"[::FFFF:7f00:1]", "127.0.0.1"},
        {"0:0:0:0:0:0:0:1", "::1"},
        {"", nullptr},
        {".", nullptr},
        {"a..b", nullptr},
        {"a b", nullptr},
        {"127.0.0.1 x", nullptr},
        {"a/b", nullptr},
        {"a@b", nullptr},
        {"a\nb", nullptr},
        {"\xff", nullptr},
        {"[a]", nullptr},
        {"fe80::1%lo", nullptr},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *host = host_canonical(cases[i][0]);
        g_assert_cmpstr(host, ==, cases[i][1]);
    }
}

static void test_private_addresses(void)
{
    static const char *const private[] = {
        "0.0.0.0",
        "10.255.0.1",
        "100.64.0.0",
        "100.127.255.255",
        "127.9.9.9",
        "169.254.0.1",
        "172.16.0.0",
        "172.31.255.255",
        "192.0.0.8",
        "192.168.1.1",
        "198.19.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::10.0.0.1",
        "::ffff:10.0.0.1",
        "fe80::1",
        "fec0::1",
        "fd00::1",
        "ff02::1",
        "64:ff9b::a00:1",
        "64:ff9b:1::1",
        "2002:7f00:1::",
        "2001::1",
    };
    static const char *const public[] = {
        "9.255.255.255",   "11.0.0.0",    "100.63.255.255",     "100.128.0.0",
        "172.15.255.255",  "172.32.0.0",  "192.0.2.1",          "198.20.0.0",
        "223.255.255.255", "2001:db8::1", "64:ff9b::cb00:7101", "2002:cb00:7101::",
    };
    for (gsize i = 0; i < G_N_ELEMENTS(private); i++)
        if (!address_is_private(private[i]))
            g_test_fail_printf("%s is private", private[i]);
    for (gsize i = 0; i < G_N_ELEMENTS(public); i++)
        if (address_is_private(public[i]))
            g_test_fail_printf("%s is public", public[i]);
}

/* Words to allow, or with a leading "-" to deny. */
static GPtrArray *rules_after(const char *changes)
{
    GPtrArray *rules = strings_new();
    g_auto(GStrv) words = g_strsplit(changes, " ", -1);
    for (char **word = words; *word; word++)
        g_assert_true(host_rules_change(rules, *word + (**word == '-'), **word != '-', nullptr));
    return rules;
}

static void test_verdicts(void)
{
    static const struct {
        const char *changes, *host, *address;
        guint port;
        bool allowed;
    } cases[] = {
        {"a.test", "a.test", "192.0.2.1", 22, true},
        {"a.test", "b.a.test", "192.0.2.1", 22, false},
        {"*.a.test", "a.test", "192.0.2.1", 22, false},
        {"*.a.test", "bada.test", "192.0.2.1", 22, false},
        {"a.test:443", "a.test", "192.0.2.1", 80, false},
        {"https://a.test", "a.test", "192.0.2.1", 443, true},
        {"a.test -a.test:22", "a.test", "192.0.2.1", 22, false},
        {"a.test -a.test:22", "a.test", "192.0.2.1", 23, true},
        {"*.test -a.test a.test:22", "a.test", "192.0.2.1", 22, true},
        {"* -192.0.2.1", "a.test", "192.0.2.1", 22, false},
        {"*", "10.0.0.1", "10.0.0.1", 22, false},
        {"a.test", "a.test", "10.0.0.1", 22, false},
        {"a.test 10.0.0.1:22", "a.test", "10.0.0.1", 22, true},
        {"10.0.0.1 *", "10.0.0.1", "10.0.0.1", 22, true},
        {"10.0.0.1 a.test -*", "10.0.0.1", "10.0.0.1", 22, false},
        {"10.0.0.1 a.test -10.0.0.1:22 *", "10.0.0.1", "10.0.0.1", 22, false},
        {"private:a.test a.test *", "a.test", "10.0.0.1", 22, true},
        {"private:a.test -a.test:22 *", "a.test", "10.0.0.1", 22, false},
        {"private:a.test:80 a.test", "a.test", "10.0.0.1", 22, false},
        {"localhost:22", "::1", "::1", 22, true},
        {"localhost:22 *", "127.0.0.2", "127.0.0.2", 22, false},
        {"127.0.0.1 [::1]:22 -localhost", "::1", "::1", 22, false},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) rules = rules_after(cases[i].changes);
        g_autoptr(Allowlist) list = allowlist_new();
        allowlist_set(list, 0, (const char *const *)strings_get(rules));
        bool allowed = allowlist_has_host(list, 0, cases[i].host, cases[i].port) &&
                       allowlist_has_address(list, 0, cases[i].host, cases[i].address, cases[i].port);
        if (allowed != cases[i].allowed)
            g_test_fail_printf("after '%s', %s at %s port %u", cases[i].changes, cases[i].host,
                               cases[i].address, cases[i].port);
    }
}

static void test_mistyped_rules(void)
{
    static const char *const wrong[] = {
        "",          "a.test:0",   "a.test:http", "a.test:65536", "*a.test",      "a.*.test",
        "*.1.2.3.4", "10.0.0.0/8", "a.test/path", "!a.test",      "git://a.test", "private:*"};
    g_autoptr(GPtrArray) rules = strings_new();
    for (gsize i = 0; i < G_N_ELEMENTS(wrong); i++)
        if (host_rules_change(rules, wrong[i], true, nullptr))
            g_test_fail_printf("'%s' was taken for a rule", wrong[i]);
}

static void test_names_without_a_dot(void)
{
    static const char *const dotless[] = {"staging", "Staging.", "staging:80", "http://staging",
                                          "private:80"};
    for (gsize i = 0; i < G_N_ELEMENTS(dotless); i++) {
        g_autoptr(GPtrArray) none = strings_new();
        g_autoptr(GError) error = nullptr;
        g_assert_false(host_rules_change(none, dotless[i], true, &error));
        assert_error_says(error, BERTH_ERROR_INVALID, "write the full name, or private:");
    }
    g_autoptr(GPtrArray) rules = rules_after("* localhost *.corp private:staging -other");
    g_assert_cmpstrv(strings_get(rules),
                     ((const char *[]){"*", "localhost", "*.corp", "private:staging", "!other", nullptr}));

    g_autoptr(Allowlist) stored = allowlist_new();
    allowlist_set(stored, 0, (const char *[]){"a.test", "staging", nullptr});
    g_assert_true(allowlist_has_host(stored, 0, "a.test", 80));
    g_assert_true(allowlist_has_host(stored, 0, "staging", 80));
}

static void test_scopes(void)
{
    g_autoptr(Allowlist) list = allowlist_new();
    allowlist_set(list, 0, (const char *[]){"a.test", nullptr});
    allowlist_set(list, 1, (const char *[]){"b.test", nullptr});
    allowlist_set(list, 2, (const char *[]){"unreadable rule", nullptr});
    g_assert_true(allowlist_has_host(list, 1, "a.test", 80));
    g_assert_true(allowlist_has_host(list, 1, "b.test", 80));
    g_assert_false(allowlist_has_host(list, 0, "b.test", 80));
    g_assert_false(allowlist_has_host(list, 2, "a.test", 80));
}

static void test_routes(void)
{
    g_autoptr(Allowlist) list = allowlist_new();
    allowlist_set(list, 0,
                  (const char *[]){"localhost:22", "127.0.0.1:22", "127.0.0.2:22", "192.0.2.1",
                                   "[2001:db8::1]:22", "!*.test", nullptr});
    g_autoptr(Routes) routes = allowlist_routes(list, 0);
    g_assert_cmpstrv(strings_get(routes->loopback),
                     ((const char *[]){"22 localhost", "22 127.0.0.2", nullptr}));
    g_assert_cmpstrv(strings_get(routes->addresses), ((const char *[]){"192.0.2.1", nullptr}));
    g_assert_false(routes->names || routes->any_address || routes->any_loopback);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/hosts/spellings", test_spellings);
    g_test_add_func("/hosts/private-addresses", test_private_addresses);
    g_test_add_func("/rules/verdicts", test_verdicts);
    g_test_add_func("/rules/mistyped", test_mistyped_rules);
    g_test_add_func("/rules/names-without-a-dot", test_names_without_a_dot);
    g_test_add_func("/rules/scopes", test_scopes);
    g_test_add_func("/rules/routes", test_routes);
    return g_test_run();
}
