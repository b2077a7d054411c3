/* The values of options, mount specifications first. Shares are resolved, and nothing is mounted. */
#include "fuzz.h"

#include "berth.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"volume", "allow-host", "publish", "memory", "timeout",
                                        "cache",  "env",        "home",    "image",  "allow-write"};
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autofree char *source = nullptr;
    g_autofree char *target = nullptr;
    g_autoptr(BerthOptions) options = berth_options_new();
    BerthMode mode;
    if (berth_share_parse(text, &source, &target, &mode, nullptr)) {
        g_autofree char *inside = g_strconcat(target, "/", nullptr);
        g_assert_true(*source == '/' && *target == '/' && !strstr(target, "//") && !strstr(inside, "/../"));
    }
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(GError) error = nullptr;
        bool taken = berth_options_set(options, names[i], text, &error);
        g_assert_cmpint(taken, ==, error == nullptr);
    }
    /* A rule as berth writes it means the same when it is read again. */
    const char *rule = berth_options_get_hosts(options)[0];
    g_autoptr(BerthOptions) again = berth_options_new();
    g_assert_true(!rule || berth_options_set(again, "allow-host", rule, nullptr));
    g_assert_cmpstr(rule, ==, berth_options_get_hosts(again)[0]);
    return 0;
}
