/* What sessions take on the disk, and giving it back. Mounts exist only inside a sandbox, so no walk here
 * enters one. */
#include "desktop/desktop.h"

#include "util/files.h"
#include "util/places.h"

#include <sys/statvfs.h>

static gint64 free_bytes(gint64 *total)
{
    struct statvfs disk = {0};
    g_mkdir_with_parents(state_folder(), 0700);
    statvfs(state_folder(), &disk);
    *total = (gint64)(disk.f_blocks * disk.f_frsize);
    return (gint64)(disk.f_bavail * disk.f_frsize);
}

/* Not through the session, which may be busy with a boot. */
static char *home_of(const Session *session)
{
    g_autoptr(GVariant) report = berth_workspace_inspect(session->workspace, nullptr, nullptr);
    char *home = nullptr;
    return report && g_variant_lookup(report, "home_on_host", "s", &home) ? home : nullptr;
}

bool disk_report(Request *request, GError **error)
{
    g_autoptr(GPtrArray) sessions = sessions_stored(request->server);
    gint64 total;
    gint64 available = free_bytes(&total);
    json_append(request->result, "'totalBytes':%d,'freeBytes':%d,'sessions':[", total, available);
    FOR_EACH (const Session, session, sessions) {
        g_autofree char *home = home_of(session);
        json_append(request->result, "%j{'name':%s,'sizeBytes':%d}", session == sessions->pdata[0] ? "" : ",",
                    session->name, home ? (gint64)tree_size(home) : 0);
    }
    json_append(request->result, "]");
    return true;
}

static bool is_live(Session *session)
{
    g_autoptr(GPtrArray) processes = session_processes(session, nullptr);
    return processes->len > 0;
}

static bool delete_session(Session *session, GError **error)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    if (is_live(session))
        return fail(error, BERTH_ERROR_BUSY, "the session has a running process");
    return berth_workspace_get_state(session->workspace) == BERTH_STATE_ABSENT ||
           (session_open(session, false, nullptr, error) &&
            berth_workspace_remove(session->workspace, false, nullptr, error));
}

static void add_name(GString *list, const char *name)
{
    json_append(list, "%j%s", list->len ? "," : "", name);
}

static void add_error(GString *errors, const char *name, const GError *error)
{
    json_append(errors, "%j%s:%s", errors->len ? "," : "", name, error->message);
}

bool disk_delete(Request *request, GError **error)
{
    g_autoptr(GPtrArray) names = member_texts(request->params, "names", error);
    g_autoptr(GString) deleted = g_string_new(nullptr);
    g_autoptr(GString) errors = g_string_new(nullptr);
    if (!names)
        return false;
    FOR_EACH (const char, name, names) {
        g_autoptr(GError) failure = nullptr;
        Session *session = session_get(request->server, name, &failure);
        if (session && delete_session(session, &failure))
            add_name(deleted, name);
        else
            add_error(errors, name, failure);
    }
    json_append(request->result, "'deleted':[%j],'errors':{%j}", deleted->str, errors->str);
    return true;
}

/* Removes the entries of a folder in HOME that have not changed since `before`. */
static bool prune_folder(const char *home, const char *name, time_t before, gint64 *freed, GError **error)
{
    g_autofree char *path = path_join(home, name);
    auto_fd folder = open_no_links(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    g_autofree char *pinned = path_through_fd(folder, ".");
    g_autoptr(GDir) entries = folder >= 0 ? g_dir_open(pinned, 0, nullptr) : nullptr;
    for (const char *entry; entries && (entry = g_dir_read_name(entries));) {
        g_autofree char *entry_path = path_through_fd(folder, entry);
        struct stat status;
        if (lstat(entry_path, &status) < 0 || status.st_mtime > before)
            continue;
        guint64 size = tree_size(entry_path);
        if (!remove_tree(folder, entry, error))
            return false;
        *freed += (gint64)size;
    }
    return true;
}

static bool prune_session(const Session *session, JsonObject *params, gint64 *freed, GError **error)
{
    g_autofree char *home = home_of(session);
    double age = member_number(params, "sessionTmpOlderThanSeconds", 0);
    return !home ||
           (prune_folder(home, ".cache", G_MAXLONG, freed, error) &&
            (!member_flag(params, "includeSessionTmp") ||
             prune_folder(home, "tmp", age > 0 ? time(nullptr) - (time_t)MIN(age, G_MAXINT) : G_MAXLONG,
                          freed, error)));
}

bool disk_prune(Request *request, GError **error)
{
    g_autoptr(GString) pruned = g_string_new(nullptr);
    g_autoptr(GString) skipped = g_string_new(nullptr);
    g_autoptr(GString) errors = g_string_new(nullptr);
    double threshold = member_number(request->params, "onlyIfFreeBytesBelow", 0);
    gint64 total, freed = 0;
    g_autoptr(GPtrArray) sessions = threshold == 0 || (double)free_bytes(&total) < threshold
                                        ? sessions_stored(request->server)
                                        : g_ptr_array_new();
    FOR_EACH (Session, session, sessions) {
        g_autoptr(GError) failure = nullptr;
        bool locked = g_mutex_trylock(&session->busy);
        if (!locked || is_live(session))
            add_name(skipped, session->name);
        else if (prune_session(session, request->params, &freed, &failure))
            add_name(pruned, session->name);
        else
            add_error(errors, session->name, failure);
        if (locked)
            g_mutex_unlock(&session->busy);
    }
    json_append(request->result, "'prunedSessions':[%j],'skippedSessions':[%j],'freedBytes':%d,'errors':{%j}",
                pruned->str, skipped->str, freed, errors->str);
    return true;
}
