/*
 * The file tools that read, write and edit. A file is replaced by renaming a new one over it wherever that
 * keeps its owner, mode and other names, so that an interrupted write leaves the old content.
 */
#include "guest-agent/worker.h"

#include <signal.h>
#include <sys/xattr.h>

static constexpr gsize CHUNK_SIZE = (gsize)128 * 1024;
static constexpr int MAX_LINKS = 40;

static int refuse_kind(const char *path, bool is_folder, GError **error)
{
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_A_FILE, "%s is %s, not a file", path,
                is_folder ? "a folder" : "a pipe, socket or device");
    return -1;
}

/* Without waiting for a pipe's other end. Returns -1 with the error set. */
static int open_regular(const char *path, int access, struct stat *status, GError **error)
{
    auto_fd fd = open(path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno == ENXIO)
        return refuse_kind(path, false, error);
    if (fd < 0 || fstat(fd, status) < 0) {
        worker_set_error(error, path);
        return -1;
    }
    if (!S_ISREG(status->st_mode))
        return refuse_kind(path, S_ISDIR(status->st_mode), error);
    return g_steal_fd(&fd);
}

bool tool_read(const Command *command, WorkerReport *report, GError **error)
{
    const char *path = command->argv->pdata[1];
    struct stat status;
    auto_fd fd = open_regular(path, O_RDONLY, &status, error);
    if (fd < 0)
        return false;
    g_autofree char *chunk = g_malloc(CHUNK_SIZE);
    LimitedOutput output = {command, report};
    guint line = 1;
    for (ssize_t count; (count = read(fd, chunk, CHUNK_SIZE)) != 0;) {
        if (count < 0)
            return worker_fail(error, path);
        const char *start = chunk, *end = chunk + count;
        for (; line < command->first_line && (start = memchr(start, '\n', (gsize)(end - start))); start++)
            line++;
        if (start && !limited_output_write(&output, start, (gsize)(end - start)))
            break;
    }
    return true;
}

static bool refuse_size(const char *path, GError **error)
{
    return fail(error, BERTH_ERROR_TOO_LARGE, "%s: a file tool writes at most %zu MiB; use a command", path,
                MAX_FILE_SIZE >> 20);
}

static bool read_whole(int fd, const char *path, GString *content, GError **error)
{
    for (ssize_t count = 1; count != 0;) {
        gsize held = content->len;
        if (held > MAX_FILE_SIZE)
            return refuse_size(path, error);
        count = read(fd, g_string_set_size(content, held + CHUNK_SIZE)->str + held, CHUNK_SIZE);
        if (count < 0)
            return worker_fail(error, path);
        g_string_truncate(content, held + (gsize)count);
    }
    return true;
}

/* Space is claimed first, so that a full disk leaves the old content. */
static bool overwrite(int fd, const GString *content)
{
    if (content->len > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)content->len) < 0 &&
        errno != EOPNOTSUPP)
        return false;
    if (lseek(fd, 0, SEEK_SET) < 0 || !write_all(fd, content->str, content->len))
        return false;
    if (ftruncate(fd, (off_t)content->len) < 0)
        return false;
    return futimens(fd, nullptr) == 0;
}

/* Fails with EPERM where a new file would have another owner or group. */
static bool copy_permissions(int fd, const struct stat *old)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    if (status.st_uid != old->st_uid || status.st_gid != old->st_gid) {
        errno = EPERM;
        return false;
    }
    return fchmod(fd, old->st_mode & ACCESSPERMS) == 0;
}

/* Takes `fd`. A network or FUSE file system may report a failed write only when the file is closed. */
static bool fill_and_close(int fd, const struct stat *old, const GString *content)
{
    auto_fd file = fd;
    if (old && !copy_permissions(file, old))
        return false;
    if (!write_all(file, content->str, content->len))
        return false;
    return close(g_steal_fd(&file)) == 0;
}

/* `old` is NULL for a new file. */
static bool rename_into_place(const char *path, const struct stat *old, const GString *content)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *temporary = path_join(folder, ".berth-XXXXXX");
    int fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, old ? 0600 : 0666);
    if (fd < 0)
        return false;
    if (fill_and_close(fd, old, content) && rename(temporary, path) == 0)
        return true;
    int cause = errno;
    /* The first failure is the one to report. */
    (void)unlink(temporary);
    errno = cause;
    return false;
}

/* Renaming onto a link would replace the link. Its target need not exist. */
static char *follow_links(const char *path)
{
    char *current = g_strdup(path);
    char *target;
    for (int links = 0; links < MAX_LINKS && (target = g_file_read_link(current, nullptr)); links++) {
        g_autofree char *folder = g_path_get_dirname(current);
        g_free(current);
        current = *target == '/' ? g_strdup(target) : path_join(folder, target);
        g_free(target);
    }
    return current;
}

static bool create_file(const char *path, const GString *content)
{
    g_autofree char *folder = g_path_get_dirname(path);
    return g_mkdir_with_parents(folder, 0777) == 0 && rename_into_place(path, nullptr, content);
}

static bool replace_file(const char *path, int fd, const GString *content)
{
    struct stat old;
    if (fstat(fd, &old) < 0)
        return false;
    /* A new file would not have the old one's other names, or its access list. */
    bool has_no_list =
        fgetxattr(fd, "system.posix_acl_access", nullptr, 0) < 0 && (errno == ENODATA || errno == ENOTSUP);
    if (old.st_nlink != 1 || !has_no_list)
        return overwrite(fd, content);
    if (rename_into_place(path, &old, content))
        return true;
    /* A file that is shared by itself is a mount point, in a folder that cannot be written. */
    bool refused = errno == EROFS || errno == EBUSY || errno == EXDEV || errno == EACCES || errno == EPERM;
    return refused && overwrite(fd, content);
}

/* `fd` is the file, open for writing, or -1 when there is none. */
static bool save(const char *path, int fd, const GString *content, GError **error)
{
    /* So that only SIGKILL could leave a temporary file, or half of the content. */
    sigset_t all;
    sigfillset(&all);
    if (sigprocmask(SIG_BLOCK, &all, nullptr) < 0)
        return worker_fail(error, path);
    g_autofree char *real = follow_links(path);
    bool saved = fd < 0 ? create_file(real, content) : replace_file(real, fd, content);
    return saved || worker_fail(error, path);
}

bool tool_write(const Command *command, WorkerReport *report, GError **error)
{
    const char *path = command->argv->pdata[1];
    g_autoptr(GString) content = g_string_new(nullptr);
    if (!read_whole(STDIN_FILENO, path, content, error))
        return false;
    if (!worker_await_go_ahead(report, error))
        return false;
    struct stat status;
    if (g_str_has_suffix(path, "/"))
        return fail(error, BERTH_ERROR_NOT_A_FILE, "%s names a folder, not a file", path);
    if (stat(path, &status) < 0 && errno == ENOENT)
        return save(path, -1, content, error);
    auto_fd fd = open_regular(path, O_WRONLY, &status, error);
    return fd >= 0 && save(path, fd, content, error);
}

static const char *find(const GString *content, const char *from, const GString *wanted)
{
    return memmem(from, (gsize)(content->str + content->len - from), wanted->str, wanted->len);
}

static bool explain_no_match(const char *path, const GString *content, GError **error)
{
    const char *hint = "spaces and letter case count";
    if (g_str_has_prefix(content->str, "\xff\xfe") || g_str_has_prefix(content->str, "\xfe\xff"))
        hint = "the file is in UTF-16";
    else if (!g_utf8_validate(content->str, (gssize)content->len, nullptr))
        hint = "the file is not in UTF-8";
    return fail(error, BERTH_ERROR_NO_MATCH, "%s has 0 matches of the old text; %s", path, hint);
}

/* Text is typed with LF, whatever the file has. */
static void adopt_line_ends(const GString *content, GString *old, GString *new)
{
    if (find(content, content->str, old) || strchr(old->str, '\r') || !g_string_replace(old, "\n", "\r\n", 0))
        return;
    g_string_replace(new, "\r\n", "\n", 0);
    g_string_replace(new, "\n", "\r\n", 0);
}

/* Returns the number of matches. Unless `all` is set, those that overlap count too. */
static gsize replace(const GString *content, const GString *old, const GString *new, bool all,
                     GString *result)
{
    const char *rest = content->str;
    gsize count = 0;
    for (const char *match = rest; result->len <= MAX_FILE_SIZE && (match = find(content, match, old));
         match += all ? old->len : 1) {
        if (count++ > 0 && !all)
            continue;
        g_string_append_len(result, rest, match - rest);
        g_string_append_len(result, new->str, (gssize)new->len);
        rest = match + old->len;
    }
    g_string_append_len(result, rest, content->str + content->len - rest);
    return count;
}

bool tool_edit(const Command *command, WorkerReport *report, GError **error)
{
    const char *path = command->argv->pdata[1];
    g_autoptr(GString) old = g_string_new(command->old_text);
    g_autoptr(GString) new = g_string_new(command->new_text);
    g_autoptr(GString) content = g_string_new(nullptr);
    g_autoptr(GString) result = g_string_new(nullptr);
    bool all = (command->flags & COMMAND_REPLACE_ALL) != 0;
    struct stat status;
    if (old->len == 0)
        return fail(error, BERTH_ERROR_INVALID, "the old text is empty; to make a whole file, write it");
    auto_fd fd = open_regular(path, O_RDWR, &status, error);
    if (fd < 0)
        return false;
    if ((gsize)status.st_size > MAX_FILE_SIZE)
        return refuse_size(path, error);
    if (!read_whole(fd, path, content, error))
        return false;
    adopt_line_ends(content, old, new);
    gsize count = replace(content, old, new, all, result);
    if (count == 0)
        return explain_no_match(path, content, error);
    if (count > 1 && !all)
        return fail(error, BERTH_ERROR_AMBIGUOUS,
                    "%s has %zu matches of the old text; give more of what is around one, or replace all",
                    path, count);
    if (result->len > MAX_FILE_SIZE)
        return refuse_size(path, error);
    if (!save(path, fd, result, error))
        return false;
    dprintf(STDOUT_FILENO, "replaced %zu %s\n", count, count == 1 ? "match" : "matches");
    return true;
}
