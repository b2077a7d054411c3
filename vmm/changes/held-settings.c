#include "changes/held-settings.h"

#include "changes/held.h"

#define SETTINGS_FILE "settings"
/* Each is a path and one setting. */
#define SETTINGS_TYPE "a(ayay)"

static GVariant *load(int state)
{
    g_autofree char *file = path_through_fd(state, SETTINGS_FILE);
    return variant_load(file, SETTINGS_TYPE);
}

static bool save(int state, GVariantBuilder *settings, GError **error)
{
    g_autofree char *file = path_through_fd(state, SETTINGS_FILE);
    return variant_save(file, g_variant_builder_end(settings), error);
}

bool held_settings_add(int state, const char *path, GPtrArray *texts, GError **error)
{
    g_autoptr(GVariant) stored = load(state);
    g_auto(GVariantBuilder) settings = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(SETTINGS_TYPE));
    GVariantIter iter;
    g_variant_iter_init(&iter, stored);
    for (const char *older_path, *older; g_variant_iter_next(&iter, "(^&ay^&ay)", &older_path, &older);)
        if (!g_str_equal(older_path, path) || !strings_contain(texts, older))
            g_variant_builder_add(&settings, "(^ay^ay)", older_path, older);
    FOR_EACH (const char, text, texts)
        g_variant_builder_add(&settings, "(^ay^ay)", path, text);
    return save(state, &settings, error);
}

static GString *read_host_file(const ChangeSet *set, const char *path, mode_t *mode)
{
    Stamp stamp;
    *mode = 0644;
    if (!stamp_read_path(set->host, path, &stamp, nullptr) || !S_ISREG(stamp.mode))
        return g_string_new(nullptr);
    *mode = stamp.mode & ALLPERMS;
    g_autoptr(GBytes) content = content_read(set->host, path, &stamp, nullptr);
    if (!content)
        return g_string_new(nullptr);
    GString *text = g_string_new_len(g_bytes_get_data(content, nullptr), (gssize)g_bytes_get_size(content));
    if (text->len > 0 && text->str[text->len - 1] != '\n')
        g_string_append_c(text, '\n');
    return text;
}

/* Always as a new file, since one that is older than the host's counts as a conflict. */
static bool render(const ChangeSet *set, GVariant *stored, const char *wanted, GError **error)
{
    mode_t mode;
    g_autoptr(GString) text = read_host_file(set, wanted, &mode);
    /* The host's file has the settings that have been released. */
    gssize host_size = (gssize)text->len;
    GVariantIter iter;
    g_variant_iter_init(&iter, stored);
    for (const char *path, *setting; g_variant_iter_next(&iter, "(^&ay^&ay)", &path, &setting);)
        if (g_str_equal(path, wanted) && !g_strstr_len(text->str, host_size, setting))
            g_string_append(text, setting);

    const char *slash = strrchr(wanted, '/');
    const char *name = slash ? slash + 1 : wanted;
    g_autofree char *parent = g_strndup(wanted, slash ? (gsize)(slash - wanted) : 0);
    auto_fd dir = held_make_folder(set->state, set->host, parent);
    if (dir < 0 || (unlinkat(dir, name, 0) < 0 && errno != ENOENT))
        return fail_errno(error, "cannot write to berth's state folder");
    auto_fd file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || !write_all(file, text->str, text->len) || fchmod(file, mode) < 0)
        return fail_errno(error, "cannot write to berth's state folder");
    return true;
}

bool held_settings_render(const ChangeSet *set, GError **error)
{
    g_autoptr(GVariant) stored = load(set->state);
    g_autoptr(GHashTable) rendered = path_set_new();
    GVariantIter iter;
    g_variant_iter_init(&iter, stored);
    for (const char *path; g_variant_iter_next(&iter, "(^&ay^&ay)", &path, nullptr);)
        if (g_hash_table_add(rendered, g_strdup(path)) && !render(set, stored, path, error))
            return false;
    return true;
}

static bool stays_held(const ChangeSet *set, const char *path)
{
    FOR_EACH (const Change, change, set->changes)
        if (g_str_equal(change->path, path))
            return !change->selected;
    return false;
}

bool held_settings_forget(const ChangeSet *set, GError **error)
{
    g_autoptr(GVariant) stored = load(set->state);
    if (g_variant_n_children(stored) == 0)
        return true;
    g_auto(GVariantBuilder) kept = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(SETTINGS_TYPE));
    GVariantIter iter;
    g_variant_iter_init(&iter, stored);
    for (const char *path, *setting; g_variant_iter_next(&iter, "(^&ay^&ay)", &path, &setting);)
        if (stays_held(set, path))
            g_variant_builder_add(&kept, "(^ay^ay)", path, setting);
    return save(set->state, &kept, error);
}
