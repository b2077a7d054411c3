/* The values of options, and the text of settings files. Shares are resolved, and nothing is mounted. */
#include "fuzz.h"

#include "berth.h"
#include "model/settings.h"

static void read_as_settings(const char *text)
{
    g_autoptr(GPtrArray) entries = config_parse(text, "file", nullptr);
    if (!entries)
        return;
    g_autoptr(GError) error = nullptr;
    g_autoptr(Policy) policy = policy_new();
    bool taken = policy_apply(policy, entries, path_resolve, &error);
    g_assert_cmpint(taken, ==, error == nullptr);
    FOR_EACH (const ConfigEntry, entry, entries) {
        g_autoptr(GPtrArray) items = entry->key ? config_items(entry, true, nullptr) : nullptr;
        for (guint i = 0; items && i < items->len; i++) {
            /* Either answer is right; only a crash or a warning is not. */
            (void)config_check_path(items->pdata[i], nullptr, nullptr, nullptr);
            (void)config_check_variable(items->pdata[i], nullptr);
        }
    }
}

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
    read_as_settings(text);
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
