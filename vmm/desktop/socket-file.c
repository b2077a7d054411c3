/* The app starts its helper again whenever it cannot connect, so two servers can race for one path. */
#include "desktop/socket-file.h"

#include "util/sockets.h"

#include <sys/file.h>

struct SocketFile {
    int folder;
    char *name;
    bool is_bound;
    struct stat identity;
};

static bool is_still_ours(const SocketFile *file)
{
    struct stat present;
    if (!file->is_bound || fstatat(file->folder, file->name, &present, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    return is_same_file(&present, &file->identity);
}

void socket_file_free(SocketFile *file)
{
    /* If this fails, the next server finds a stale socket and replaces it. */
    if (is_still_ours(file))
        (void)unlinkat(file->folder, file->name, 0);
    close_fd(&file->folder);
    g_free(file->name);
    g_free(file);
}

[[nodiscard]] static bool check_is_free(const SocketFile *file, const char *path, GError **error)
{
    struct stat status;
    if (fstatat(file->folder, file->name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno == ENOENT)
            return true;
        return fail_errno(error, "cannot listen on %s", path);
    }
    if (!S_ISSOCK(status.st_mode))
        return fail(error, BERTH_ERROR_EXISTS, "%s exists and is no socket; choose another --socket", path);
    auto_fd other = connect_in_folder(file->folder, file->name);
    if (other >= 0)
        return fail(error, BERTH_ERROR_BUSY,
                    "another server listens on %s; stop it, or choose another --socket", path);
    if (errno != ECONNREFUSED && errno != ENOENT)
        return fail_errno(error, "cannot listen on %s", path);
    return true;
}

[[nodiscard]] static bool bind_socket(SocketFile *file, const char *path, int *fd, GError **error)
{
    /* Or two servers would each take the other's socket for stale. Closing the descriptor unlocks it. */
    auto_fd lock = openat(file->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return fail_errno(error, "cannot lock the folder of %s", path);
    if (!check_is_free(file, path, error))
        return false;
    auto_fd listening = listen_in_folder(file->folder, file->name);
    if (listening < 0)
        return fail_errno(error, "cannot listen on %s", path);
    if (fstatat(file->folder, file->name, &file->identity, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot listen on %s", path);
    file->is_bound = true;
    *fd = g_steal_fd(&listening);
    return true;
}

SocketFile *socket_file_claim(const char *path, int *fd, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(SocketFile) file = g_new(SocketFile, 1);
    *file = (SocketFile){.folder = -1, .name = g_path_get_basename(path)};
    if (g_mkdir_with_parents(folder, 0700) == 0)
        file->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (file->folder < 0) {
        set_errno_error(error, "cannot listen in %s", folder);
        return nullptr;
    }
    if (!bind_socket(file, path, fd, error))
        return nullptr;
    return g_steal_pointer(&file);
}
