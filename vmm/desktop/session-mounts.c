/*
 * A session has the mounts that its live processes were given. A process that was given fewer, or a stricter
 * one, gets namespaces of its own without the rest. So a mount that cannot be removed reaches no new process.
 */
#include "desktop/session-mounts.h"

#include "base/mounts.h"
#include "desktop/process.h"

/* The folder on the host that holds the mount point of `target`, and in `below` the path from there. */
static const char *find_outer(const Session *session, const char *target, const char **below)
{
    g_autofree char *parent = g_strdup(target);
    for (char *slash; (slash = strrchr(parent, '/')) && slash > parent;) {
        *slash = '\0';
        *below = target + strlen(parent);
        const Mount *outer = g_hash_table_lookup(session->mounted, parent);
        if (outer)
            return outer->source;
        if (g_str_equal(parent, session->home))
            return session->home_on_host;
    }
    return nullptr;
}

static bool is_folder(const Mount *mount)
{
    return g_file_test(mount->source, G_FILE_TEST_IS_DIR);
}

/* The keeper makes no mount point in a user's folder. A failure here shows when the mount fails. */
static void make_mount_points(const Session *session, const char *target, const Mount *mount)
{
    const char *below;
    const char *outer = find_outer(session, target, &below);
    if (outer && outer != session->home_on_host)
        make_own_mount_point(outer, below, is_folder(mount));
    g_autoptr(GPtrArray) others = mount_table_targets(session->mounted);
    FOR_EACH (const char, other, others) {
        const char *inside = path_below(other, target);
        if (!inside || !*inside)
            continue;
        const Mount *inner = g_hash_table_lookup(session->mounted, other);
        make_own_mount_point(mount->source, other + strlen(target), is_folder(inner));
    }
}

/* Or `ls mnt` would show it. Nothing is removed from a user's folder. */
static void remove_mount_point(const Session *session, const char *target)
{
    const char *below;
    if (find_outer(session, target, &below) != session->home_on_host)
        return;
    /* If this fails, an empty folder stays. */
    auto_fd home = open(session->home_on_host, O_PATH | O_CLOEXEC);
    if (home >= 0)
        skeleton_remove_mount_point(&(Skeleton){home, home}, below);
}

bool session_mount(Session *session, const char *target, const Mount *mount, bool force,
                   GCancellable *cancellable, GError **error)
{
    const Mount *present = g_hash_table_lookup(session->mounted, target);
    if (mount_has_same_source(present, mount) && present->mode == mount->mode)
        return true;
    make_mount_points(session, target, mount);
    if (!berth_workspace_mount(session->workspace, mount->source, target, mount->mode, force, cancellable,
                               error))
        return false;
    g_hash_table_insert(session->mounted, g_strdup(target), mount_new(mount->source, mount->mode));
    return true;
}

/* One that fails stays in `mounted`, from where it is kept from new processes and tried again. */
static void try_unmount(Session *session, const char *target, bool force, GCancellable *cancellable)
{
    g_autoptr(GError) error = nullptr;
    if (!berth_workspace_unmount(session->workspace, target, force, cancellable, &error)) {
        server_log(target, error->message);
        return;
    }
    g_hash_table_remove(session->mounted, target);
    remove_mount_point(session, target);
}

static bool is_given_to_any(const GPtrArray *processes, const char *target)
{
    FOR_EACH (Process, process, processes)
        if (g_hash_table_contains(process_mounts(process), target))
            return true;
    return false;
}

static void add_given(Session *session, GHashTable *given, const GPtrArray *others, GCancellable *cancellable)
{
    g_autoptr(GPtrArray) targets = mount_table_targets(given);
    FOR_EACH (const char, target, targets) {
        const Mount *mount = g_hash_table_lookup(given, target);
        const Mount *present = g_hash_table_lookup(session->mounted, target);
        /* Another process may be writing there. Only this process's own view becomes read-only. */
        if (mount->mode == BERTH_MODE_RO && is_given_to_any(others, target) &&
            mount_has_same_source(present, mount))
            continue;
        g_autoptr(GError) error = nullptr;
        if (session_mount(session, target, mount, others->len == 0, cancellable, &error))
            continue;
        server_log(target, error->message);
        g_hash_table_remove(given, target);
    }
}

static void drop_unused(Session *session, GHashTable *given, const GPtrArray *others,
                        GCancellable *cancellable)
{
    g_autoptr(GPtrArray) targets = mount_table_targets(session->mounted);
    /* Inner ones first. */
    for (guint i = targets->len; i-- > 0;) {
        const char *target = targets->pdata[i];
        if (!g_hash_table_contains(given, target) && !is_given_to_any(others, target))
            try_unmount(session, target, others->len == 0, cancellable);
    }
}

bool session_mount_for(Session *session, Process *process, BerthOptions *options, GCancellable *cancellable,
                       GError **error)
{
    g_autoptr(GPtrArray) others = session_processes(session, process);
    GHashTable *given = process_mounts(process);
    drop_unused(session, given, others, cancellable);
    add_given(session, given, others, cancellable);
    /* Again, for an older mount at the place of one that has failed. */
    drop_unused(session, given, others, cancellable);
    make_own_mount_point(session->home_on_host, "/tmp", true);
    make_own_mount_point(session->home_on_host, "/mnt", true);

    g_autoptr(GPtrArray) left_out = strings_new();
    g_autoptr(GPtrArray) read_only = strings_new();
    mount_table_restrict(session->mounted, given, left_out, read_only);
    g_debug("of its session's mounts, a process does without %u and only reads %u", left_out->len,
            read_only->len);
    FOR_EACH (const char, target, read_only)
        if (!berth_options_set(options, "read-only-at", target, error))
            return false;
    FOR_EACH (const char, target, left_out)
        if (!berth_options_set(options, "without", target, error))
            return false;
    return true;
}

void session_drop_missing_mounts(Session *session, GCancellable *cancellable)
{
    if (session->running)
        return;
    g_autoptr(GPtrArray) targets = mount_table_targets(session->mounted);
    for (guint i = targets->len; i-- > 0;) {
        const Mount *mount = g_hash_table_lookup(session->mounted, targets->pdata[i]);
        if (mount->inode == 0)
            try_unmount(session, targets->pdata[i], true, cancellable);
    }
}
