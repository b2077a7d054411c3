/* Checks the app's mounts, and compares what a process was given with what its session has. */
#include "desktop/mount.h"

Mount *mount_new(const char *source, BerthMode mode)
{
    struct stat status;
    Mount *mount = g_new(Mount, 1);
    *mount = (Mount){.source = g_strdup(source), .mode = mode};
    if (stat(source, &status) == 0)
        mount->inode = status.st_ino;
    return mount;
}

void mount_free(gpointer data)
{
    Mount *mount = data;
    g_free(mount->source);
    g_free(mount);
}

bool mount_has_same_source(const Mount *one, const Mount *other)
{
    return one && one->inode != 0 && one->inode == other->inode && g_str_equal(one->source, other->source);
}

static bool has_component(const char *path, const char *component)
{
    g_auto(GStrv) components = g_strsplit(path, "/", -1);
    return g_strv_contains((const char *const *)components, component);
}

/* The app's "rw" does not let a process delete. It asks the user, and then sends "rwd". */
[[nodiscard]] static bool parse_mode(const char *name, BerthMode *mode)
{
    if (g_str_equal(name, "ro"))
        *mode = BERTH_MODE_RO;
    else if (g_str_equal(name, "rw"))
        *mode = BERTH_MODE_NODELETE;
    else if (g_str_equal(name, "rwd"))
        *mode = BERTH_MODE_RW;
    else
        return false;
    return true;
}

/* Returns nullptr with errno set. */
static char *resolve_source(const char *path, bool may_create)
{
    char *real = path_resolve(path);
    if (real || errno != ENOENT || !may_create)
        return real;
    if (g_mkdir_with_parents(path, 0777) < 0)
        return nullptr;
    return path_resolve(path);
}

Mount *mount_parse(const char *subpath, const char *mode_name, GError **error)
{
    BerthMode mode;
    if (!*subpath || has_component(subpath, "..") || !parse_mode(mode_name, &mode)) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "a mount needs a path without '..', and the mode ro, rw or rwd");
        return nullptr;
    }
    g_autofree char *path = path_join("/", subpath);
    g_autofree char *real = resolve_source(path, mode != BERTH_MODE_RO);
    if (!real) {
        set_errno_error(error, "cannot share %s", path);
        return nullptr;
    }
    return mount_new(real, mode);
}

static bool hides_anything(JsonObject *description)
{
    JsonNode *hide = member_node(description, "hide");
    JsonArray *list = node_array(hide);
    return list ? json_array_get_length(list) > 0 : hide != nullptr;
}

Mount *mount_read(JsonObject *description, const char *path_key, GError **error)
{
    g_autofree char *subpath = member_text(description, path_key, error);
    if (!subpath)
        return nullptr;
    g_autofree char *mode = member_text_or(description, "mode", "rw", error);
    if (!mode)
        return nullptr;
    /* Its form is not known, and a folder that shows what should be hidden is worse than none. */
    if (hides_anything(description)) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "the mount has a 'hide' list, which berth cannot read");
        return nullptr;
    }
    return mount_parse(subpath, mode, error);
}

char *mount_target(const char *home, const char *name, GError **error)
{
    if (!*name || has_component(name, "") || has_component(name, ".") || has_component(name, "..")) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "no part of a mount's name can be empty, '.' or '..'");
        return nullptr;
    }
    return g_strconcat(home, "/mnt/", name, nullptr);
}

GHashTable *mount_table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, mount_free);
}

GPtrArray *mount_table_targets(GHashTable *table)
{
    GPtrArray *targets = strings_new();
    g_autoptr(GList) keys = g_hash_table_get_keys(table);
    for (const GList *key = keys; key; key = key->next)
        strings_add(targets, key->data, nullptr);
    strings_sort(targets);
    return targets;
}

static bool is_inside_any(const char *target, const GPtrArray *folders)
{
    FOR_EACH (const char, folder, folders)
        if (path_below(target, folder))
            return true;
    return false;
}

void mount_table_restrict(GHashTable *mounted, GHashTable *wanted, GPtrArray *left_out, GPtrArray *read_only)
{
    g_autoptr(GPtrArray) targets = mount_table_targets(mounted);
    FOR_EACH (const char, target, targets) {
        const Mount *present = g_hash_table_lookup(mounted, target);
        const Mount *given = g_hash_table_lookup(wanted, target);
        if (is_inside_any(target, left_out))
            g_hash_table_remove(wanted, target);
        else if (!given)
            strings_add(left_out, target, nullptr);
        else if (given->mode != present->mode)
            strings_add(read_only, target, nullptr);
    }
}
