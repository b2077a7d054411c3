/*
 * What sessions take on the disk, and giving it back. This works on the host, where a session's HOME holds
 * only empty mount points, so it never enters a user's folder. It follows no link that a session has made.
 */
#include "desktop/methods.h"

#include "desktop/session.h"
#include "util/files.h"
#include "util/places.h"

#include <sys/statvfs.h>

typedef struct {
    gint64 total, available;
} DiskSpace;

typedef struct {
    bool include_tmp;
    time_t tmp_until; /* entries of tmp that have changed later stay */
    gint64 freed;
} Prune;

static constexpr time_t ANY_TIME = G_MAXLONG;

[[nodiscard]] static bool measure_disk(DiskSpace *space, GError **error)
{
    struct statvfs disk;
    if (g_mkdir_with_parents(state_folder(), 0700) < 0)
        return fail_errno(error, "cannot make %s", state_folder());
    if (statvfs(state_folder(), &disk) < 0)
        return fail_errno(error, "cannot measure the disk of %s", state_folder());
    *space = (DiskSpace){(gint64)(disk.f_blocks * disk.f_frsize), (gint64)(disk.f_bavail * disk.f_frsize)};
    return true;
}

/* From the workspace and not from the session, which may be busy with a boot. */
static char *find_home(const Session *session, GError **error)
{
    g_autoptr(GVariant) report = berth_workspace_inspect(session->workspace, nullptr, error);
    if (!report)
        return nullptr;
    char *home;
    if (g_variant_lookup(report, "home_on_host", "s", &home))
        return home;
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_BROKEN,
                "workspace '%s' is damaged; remove it with 'berth rm'",
                berth_workspace_get_name(session->workspace));
    return nullptr;
}

bool method_get_disk_info(Request *request, GError **error)
{
    DiskSpace space;
    if (!measure_disk(&space, error))
        return false;
    g_autoptr(GPtrArray) sessions = sessions_stored(request->server, error);
    if (!sessions)
        return false;
    json_object_set_int_member(request->result, "totalBytes", space.total);
    json_object_set_int_member(request->result, "freeBytes", space.available);
    JsonArray *list = object_add_array(request->result, "sessions");
    FOR_EACH (const Session, session, sessions) {
        g_autofree char *home = find_home(session, error);
        /* It has been deleted since it was listed. */
        if (g_error_matches(*error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND)) {
            g_clear_error(error);
            continue;
        }
        if (!home)
            return false;
        JsonObject *item = array_add_object(list);
        object_set_text(item, "name", session->name);
        json_object_set_int_member(item, "sizeBytes", (gint64)tree_size(home));
    }
    return true;
}

static bool has_processes(Session *session)
{
    g_autoptr(GPtrArray) processes = session_processes(session, nullptr);
    return processes->len > 0;
}

[[nodiscard]] static bool delete_session(Server *server, const char *name, GError **error)
{
    Session *session = session_get(server, name, error);
    if (!session)
        return false;
    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    if (has_processes(session))
        return fail(error, BERTH_ERROR_BUSY, "the session has a running process");
    if (berth_workspace_get_state(session->workspace) == BERTH_STATE_ABSENT)
        return true;
    /* This refuses a workspace of the same name that the user has made. */
    if (!session_open(session, false, nullptr, error))
        return false;
    return berth_workspace_remove(session->workspace, false, nullptr, error);
}

bool method_delete_sessions(Request *request, GError **error)
{
    g_autoptr(GPtrArray) names = member_texts(request->params, "names", error);
    if (!names)
        return false;
    JsonArray *deleted = object_add_array(request->result, "deleted");
    JsonObject *errors = object_add_object(request->result, "errors");
    FOR_EACH (const char, name, names) {
        g_autoptr(GError) failure = nullptr;
        if (delete_session(request->server, name, &failure))
            array_add_text(deleted, name);
        else
            object_set_text(errors, name, failure->message);
    }
    return true;
}

[[nodiscard]] static bool prune_entry(int folder, const char *name, time_t until, Prune *prune,
                                      GError **error)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno == ENOENT)
            return true;
        return fail_errno(error, "cannot look at %s", name);
    }
    if (status.st_mtime > until)
        return true;
    g_autofree char *path = path_through_fd(folder, name);
    guint64 size = tree_size(path);
    if (!remove_tree(folder, name, error))
        return false;
    prune->freed += (gint64)size;
    return true;
}

/* Removes the entries of a folder in HOME that have not changed after `until`. */
[[nodiscard]] static bool prune_folder(int home, const char *name, time_t until, Prune *prune, GError **error)
{
    auto_fd folder = open_no_links(home, name, O_PATH | O_DIRECTORY);
    /* A link or a file in its place is no cache of berth's. */
    if (folder < 0 && (errno == ENOENT || errno == ELOOP || errno == ENOTDIR))
        return true;
    if (folder < 0)
        return fail_errno(error, "cannot open %s", name);
    g_autofree char *path = path_through_fd(folder, ".");
    g_autoptr(GDir) entries = g_dir_open(path, 0, error);
    if (!entries) {
        g_prefix_error(error, "%s: ", name);
        return false;
    }
    for (const char *entry; (entry = g_dir_read_name(entries));)
        if (!prune_entry(folder, entry, until, prune, error))
            return false;
    return true;
}

[[nodiscard]] static bool prune_session(const Session *session, Prune *prune, GError **error)
{
    g_autofree char *path = find_home(session, error);
    if (!path)
        return false;
    auto_fd home = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (home < 0)
        return fail_errno(error, "cannot open %s", path);
    if (!prune_folder(home, ".cache", ANY_TIME, prune, error))
        return false;
    if (!prune->include_tmp)
        return true;
    return prune_folder(home, "tmp", prune->tmp_until, prune, error);
}

/* Fails with BERTH_ERROR_BUSY for a session that is in use. */
[[nodiscard]] static bool prune_if_idle(Session *session, Prune *prune, GError **error)
{
    if (!g_mutex_trylock(&session->busy))
        return fail(error, BERTH_ERROR_BUSY, "the session is in use");
    bool is_idle = !has_processes(session);
    bool pruned = is_idle && prune_session(session, prune, error);
    g_mutex_unlock(&session->busy);
    if (!is_idle)
        return fail(error, BERTH_ERROR_BUSY, "the session is in use");
    return pruned;
}

/* None while more than `threshold` bytes are free. 0 stands for no threshold. */
static GPtrArray *sessions_to_prune(Server *server, double threshold, GError **error)
{
    DiskSpace space;
    if (!measure_disk(&space, error))
        return nullptr;
    if (threshold > 0 && (double)space.available >= threshold)
        return g_ptr_array_new();
    return sessions_stored(server, error);
}

bool method_prune_caches(Request *request, GError **error)
{
    /* 0 removes the most, so a value that cannot be read must not count as 0. */
    double threshold, age;
    if (!member_amount(request->params, "onlyIfFreeBytesBelow", &threshold, error))
        return false;
    if (!member_amount(request->params, "sessionTmpOlderThanSeconds", &age, error))
        return false;
    g_autoptr(GPtrArray) sessions = sessions_to_prune(request->server, threshold, error);
    if (!sessions)
        return false;
    Prune prune = {
        .include_tmp = member_flag(request->params, "includeSessionTmp"),
        .tmp_until = age > 0 ? time(nullptr) - (time_t)MIN(age, G_MAXINT) : ANY_TIME,
    };
    JsonArray *pruned = object_add_array(request->result, "prunedSessions");
    JsonArray *skipped = object_add_array(request->result, "skippedSessions");
    JsonObject *errors = object_add_object(request->result, "errors");
    FOR_EACH (Session, session, sessions) {
        g_autoptr(GError) failure = nullptr;
        if (prune_if_idle(session, &prune, &failure))
            array_add_text(pruned, session->name);
        else if (g_error_matches(failure, BERTH_ERROR, BERTH_ERROR_BUSY))
            array_add_text(skipped, session->name);
        else
            object_set_text(errors, session->name, failure->message);
    }
    json_object_set_int_member(request->result, "freedBytes", prune.freed);
    return true;
}
