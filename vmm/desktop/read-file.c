/* readFile. The file is read inside the session's sandbox, so no link can lead to a file outside it. */
#include "desktop/methods.h"

#include "desktop/session-mounts.h"

/* In base64, with the rest of a reply, this just fits a frame. */
static constexpr gsize MAX_READ_KIB = 7678;

static BerthProcess *start_reading(Session *session, const char *path, GCancellable *cancellable,
                                   GError **error)
{
    g_autoptr(BerthOptions) options = berth_options_new();
    g_autofree char *max_bytes = g_strdup_printf("%zuK", MAX_READ_KIB);
    if (!berth_options_set(options, "max-bytes", max_bytes, error))
        return nullptr;
    if (!berth_options_set(options, "workdir", session->home, error))
        return nullptr;
    [[maybe_unused]] g_autoptr(GMutexLocker) busy = g_mutex_locker_new(&session->busy);
    if (!session_open(session, false, cancellable, error))
        return nullptr;
    session_drop_missing_mounts(session, cancellable);
    if (!session_start(session, cancellable, error))
        return nullptr;
    const char *argv[] = {"read", path, nullptr};
    return berth_workspace_fs(session->workspace, options, argv, cancellable, error);
}

bool method_read_file(Request *request, GError **error)
{
    g_autofree char *name = member_text(request->params, "processName", error);
    if (!name)
        return false;
    g_autofree char *path = member_text(request->params, "filePath", error);
    if (!path)
        return false;
    Session *session = session_get(request->server, name, error);
    if (!session)
        return false;
    g_autoptr(BerthProcess) process = start_reading(session, path, request->cancellable, error);
    if (!process)
        return false;
    g_autoptr(GBytes) content = nullptr;
    int status;
    if (!berth_process_communicate(process, nullptr, MAX_READ_KIB * 1024, &content, nullptr, &status,
                                   request->cancellable, error))
        return false;
    if (status != 0)
        return fail(error, BERTH_ERROR_FAILED, "%s: reading was interrupted", path);
    if (berth_process_was_cut(process))
        return fail(error, BERTH_ERROR_TOO_LARGE, "%s: a file of more than %zuK does not fit a frame", path,
                    MAX_READ_KIB);
    g_autofree char *encoded = g_base64_encode(g_bytes_get_data(content, nullptr), g_bytes_get_size(content));
    object_set_text(request->result, "content", encoded);
    return true;
}
