/*
 * A session has the mounts that its live processes were given. A process that was given fewer, or a stricter
 * one, does without the rest in a scope of its own.
 */
#include "desktop/desktop.h"

#include "base/mounts.h"

void mount_free(gpointer data)
{
    Mount *mount = data;
    g_free(mount->source);
    g_free(mount);
}

GHashTable *mounts_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, mount_free);
}

Mount *mount_new(const char *source, BerthMode mode)
{
    struct stat status = {0};
    stat(source, &status);
    Mount *mount = g_new(Mount, 1);
    *mount = (Mount){g_strdup(source), mode, status.st_ino};
    return mount;
}

static bool has_part(const char *path, const char *const *parts)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (char **name = names; *name; name++)
        if (g_strv_contains(parts, *name))
            return true;
    return !*path;
}

Mount *mount_parse(const char *subpath, const char *mode, GError **error)
{
    g_autofree char *path = path_join("/", subpath);
    bool writable = g_str_equal(mode, "rw") || g_str_equal(mode, "rwd");
    if (has_part(subpath, (const char *[]){"..", nullptr}) || (!writable && !g_str_equal(mode, "ro"))) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "a mount needs a path without '..', and the mode ro, rw or rwd");
        return nullptr;
    }
    g_autofree char *real = path_resolve(path);
    if (!real && errno == ENOENT && writable && g_mkdir_with_parents(path, 0777) == 0)
        real = path_resolve(path);
    if (real)
        return mount_new(real, !writable                 ? BERTH_MODE_RO
                               : g_str_equal(mode, "rw") ? BERTH_MODE_NODELETE
                                                         : BERTH_MODE_RW);
    set_errno_error(error, "cannot share %s", path);
    return nullptr;
}

char *mount_target(const Session *session, const char *name, GError **error)
{
    if (!has_part(name, (const char *[]){"", ".", "..", nullptr}))
        return g_strconcat(session->home, "/mnt/", name, nullptr);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                "no part of a mount's name can be empty, '.' or '..'");
    return nullptr;
}

/* The folder on the host that holds the mount point of `target`, and the path from there. */
static const char *find_outer(const Session *session, const char *target, const char **below)
{
    g_autofree char *parent = g_strdup(target);
    for (char *slash; (slash = strrchr(parent, '/')) && slash > parent;) {
        *slash = '\0';
        const Mount *outer = g_hash_table_lookup(session->mounted, parent);
        *below = target + strlen(parent);
        if (outer || g_str_equal(parent, session->home))
            return outer ? outer->source : session->home_on_host;
    }
    return nullptr;
}

static bool is_same(const Mount *one, const Mount *other)
{
    return one && one->inode == other->inode && g_str_equal(one->source, other->source);
}

static void make_mount_points(const Session *session, const char *target, const Mount *mount)
{
    const char *below;
    const char *outer = find_outer(session, target, &below);
    if (outer && outer != session->home_on_host)
        make_own_mount_point(outer, below, g_file_test(mount->source, G_FILE_TEST_IS_DIR));
    GHashTableIter iter;
    gpointer inner_target, inner;
    for (g_hash_table_iter_init(&iter, session->mounted);
         g_hash_table_iter_next(&iter, &inner_target, &inner);)
        if ((below = path_below(inner_target, target)) && *below)
            make_own_mount_point(mount->source, below - 1,
                                 g_file_test(((Mount *)inner)->source, G_FILE_TEST_IS_DIR));
}

bool session_mount(Session *session, const char *target, const Mount *mount, bool force,
                   GCancellable *cancellable, GError **error)
{
    const Mount *present = g_hash_table_lookup(session->mounted, target);
    if (is_same(present, mount) && present->mode == mount->mode)
        return true;
    make_mount_points(session, target, mount);
    if (!berth_workspace_mount(session->workspace, mount->source, target, mount->mode, force, cancellable,
                               error))
        return false;
    g_hash_table_insert(session->mounted, g_strdup(target), mount_new(mount->source, mount->mode));
    return true;
}

static void unmount(Session *session, const char *target, bool force, GCancellable *cancellable)
{
    const char *below;
    if (!berth_workspace_unmount(session->workspace, target, force, cancellable, nullptr))
        return;
    g_hash_table_remove(session->mounted, target);
    const char *outer = find_outer(session, target, &below);
    auto_fd home = outer && outer == session->home_on_host ? open(outer, O_PATH | O_CLOEXEC) : -1;
    if (home >= 0)
        skeleton_remove_mount_point(&(Skeleton){home, home}, below);
}

/* Outer ones first. */
static GPtrArray *targets_of(GHashTable *mounts)
{
    GPtrArray *targets = strings_new();
    g_autoptr(GList) keys = g_hash_table_get_keys(mounts);
    for (const GList *key = keys; key; key = key->next)
        strings_add(targets, key->data, nullptr);
    strings_sort(targets);
    return targets;
}

static bool is_wanted(const GPtrArray *processes, const char *target)
{
    FOR_EACH (const Process, process, processes)
        if (g_hash_table_contains(process->wanted, target))
            return true;
    return false;
}

static void add_wanted(Session *session, Process *process, const GPtrArray *others, GCancellable *cancellable)
{
    g_autoptr(GPtrArray) targets = targets_of(process->wanted);
    FOR_EACH (const char, target, targets) {
        g_autoptr(GError) error = nullptr;
        const Mount *mount = g_hash_table_lookup(process->wanted, target);
        bool stays_looser = mount->mode == BERTH_MODE_RO && is_wanted(others, target) &&
                            is_same(g_hash_table_lookup(session->mounted, target), mount);
        if (stays_looser || session_mount(session, target, mount, others->len == 0, cancellable, &error))
            continue;
        server_log(target, error->message);
        g_hash_table_remove(process->wanted, target);
    }
}

static void drop_unwanted(Session *session, const Process *process, const GPtrArray *others,
                          GCancellable *cancellable)
{
    g_autoptr(GPtrArray) targets = targets_of(session->mounted);
    for (guint i = targets->len; i-- > 0;)
        if (!g_hash_table_contains(process->wanted, targets->pdata[i]) &&
            !is_wanted(others, targets->pdata[i]))
            unmount(session, targets->pdata[i], others->len == 0, cancellable);
}

static bool narrow(const Session *session, Process *process, BerthOptions *options, GError **error)
{
    g_autoptr(GPtrArray) targets = targets_of(session->mounted);
    g_autoptr(GPtrArray) left_out = strings_new();
    FOR_EACH (const char, target, targets) {
        const Mount *present = g_hash_table_lookup(session->mounted, target);
        const Mount *wanted = g_hash_table_lookup(process->wanted, target);
        bool covered = false;
        FOR_EACH (const char, outer, left_out)
            covered |= path_below(target, outer) != nullptr;
        if (covered)
            g_hash_table_remove(process->wanted, target);
        else if (!wanted)
            strings_add(left_out, target, nullptr);
        else if (wanted->mode != present->mode && !berth_options_set(options, "read-only-at", target, error))
            return false;
    }
    FOR_EACH (const char, target, left_out)
        if (!berth_options_set(options, "without", target, error))
            return false;
    return true;
}

bool session_arrange(Session *session, Process *process, BerthOptions *options, GCancellable *cancellable,
                     GError **error)
{
    g_autoptr(GPtrArray) others = session_processes(session, process);
    drop_unwanted(session, process, others, cancellable);
    add_wanted(session, process, others, cancellable);
    /* Again, for what an older mount has left at the place of one that failed. */
    drop_unwanted(session, process, others, cancellable);
    make_own_mount_point(session->home_on_host, "/tmp", true);
    make_own_mount_point(session->home_on_host, "/mnt", true);
    return narrow(session, process, options, error);
}

void session_drop_missing(Session *session, GCancellable *cancellable)
{
    g_autoptr(GPtrArray) targets = targets_of(session->mounted);
    for (guint i = targets->len; !session->running && i-- > 0;)
        if (((Mount *)g_hash_table_lookup(session->mounted, targets->pdata[i]))->inode == 0)
            unmount(session, targets->pdata[i], true, cancellable);
}
