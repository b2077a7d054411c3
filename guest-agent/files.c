/* The file tools that read, write and edit. */
#include "guest-agent/agent.h"

#include <signal.h>
#include <sys/xattr.h>

#define CHUNK_SIZE ((gsize)128 * 1024)
#define MAX_LINKS 40

/* Without waiting for a pipe's other end. Returns -1 with the error set. */
static int open_regular(const char *path, int access, struct stat *status, GError **error)
{
    auto_fd fd = open(path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 ? errno != ENXIO : fstat(fd, status) < 0)
        worker_fail(error, path);
    else if (fd >= 0 && S_ISREG(status->st_mode))
        return g_steal_fd(&fd);
    else
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_A_FILE, "%s is %s, not a file", path,
                    fd >= 0 && S_ISDIR(status->st_mode) ? "a folder" : "a pipe, socket or device");
    return -1;
}

bool tool_read(const Command *command, WorkerReport *report, GError **error)
{
    const char *path = command->argv->pdata[1];
    struct stat status;
    auto_fd fd = open_regular(path, O_RDONLY, &status, error);
    if (fd < 0)
        return false;
    g_autofree char *chunk = g_malloc(CHUNK_SIZE);
    Outlet outlet = {command, report};
    guint line = 1;
    for (ssize_t count; (count = read(fd, chunk, CHUNK_SIZE)) != 0;) {
        if (count < 0)
            return worker_fail(error, path);
        const char *start = chunk, *end = chunk + count;
        for (; line < command->first_line && (start = memchr(start, '\n', (gsize)(end - start))); start++)
            line++;
        if (start && !outlet_write(&outlet, start, (gsize)(end - start)))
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
    return lseek(fd, 0, SEEK_SET) == 0 && write_all(fd, content->str, content->len) &&
           ftruncate(fd, (off_t)content->len) == 0 && futimens(fd, nullptr) == 0;
}

/* `old` is NULL for a new file. */
static bool rename_into_place(const char *path, const struct stat *old, const GString *content)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *temporary = path_join(folder, ".berth-XXXXXX");
    auto_fd fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, old ? 0600 : 0666);
    struct stat status;
    if (fd < 0)
        return false;
    errno = EPERM;
    if ((!old || (fstat(fd, &status) == 0 && status.st_uid == old->st_uid && status.st_gid == old->st_gid &&
                  fchmod(fd, old->st_mode & ACCESSPERMS) == 0)) &&
        write_all(fd, content->str, content->len) && rename(temporary, path) == 0)
        return true;
    int cause = errno;
    unlink(temporary);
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

/* `fd` is the file, open for writing, or -1 when there is none. */
static bool save(const char *path, int fd, const GString *content, GError **error)
{
    /* So that only SIGKILL could leave a temporary file, or half of the content. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    g_autofree char *real = follow_links(path);
    g_autofree char *folder = g_path_get_dirname(real);
    struct stat old;
    if (fd < 0)
        return (g_mkdir_with_parents(folder, 0777) == 0 && rename_into_place(real, nullptr, content)) ||
               worker_fail(error, path);
    /* A new file would not have the old one's other names, or its access list. */
    bool renamable =
        fstat(fd, &old) == 0 && old.st_nlink == 1 && fgetxattr(fd, "system.posix_acl_access", nullptr, 0) < 0;
    if (renamable && rename_into_place(real, &old, content))
        return true;
    /* A file that is shared by itself is a mount point, in a folder that cannot be written. */
    bool refused =
        !renamable || errno == EROFS || errno == EBUSY || errno == EXDEV || errno == EACCES || errno == EPERM;
    return (refused && overwrite(fd, content)) || worker_fail(error, path);
}

bool tool_write(const Command *command, WorkerReport *report, GError **error)
{
    const char *path = command->argv->pdata[1];
    g_autoptr(GString) content = g_string_new(nullptr);
    if (!read_whole(STDIN_FILENO, path, content, error))
        return false;
    worker_await_go_ahead(report);
    struct stat status;
    if (g_str_has_suffix(path, "/"))
        return fail(error, BERTH_ERROR_NOT_A_FILE, "%s names a folder, not a file", path);
    bool is_new = stat(path, &status) < 0 && errno == ENOENT;
    auto_fd fd = is_new ? -1 : open_regular(path, O_WRONLY, &status, error);
    return (is_new || fd >= 0) && save(path, fd, content, error);
}

static const char *find(const GString *content, const char *from, const GString *wanted)
{
    return memmem(from, (gsize)(content->str + content->len - from), wanted->str, wanted->len);
}

static bool explain_no_match(const char *path, const GString *content, GError **error)
{
    bool utf16 = g_str_has_prefix(content->str, "\xff\xfe") || g_str_has_prefix(content->str, "\xfe\xff");
    return fail(error, BERTH_ERROR_NO_MATCH, "%s has 0 matches of the old text; %s", path,
                utf16 ? "the file is in UTF-16"
                : !g_utf8_validate(content->str, (gssize)content->len, nullptr)
                    ? "the file is not in UTF-8"
                    : "spaces and letter case count");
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
    if (fd >= 0 && (gsize)status.st_size > MAX_FILE_SIZE)
        return refuse_size(path, error);
    if (fd < 0 || !read_whole(fd, path, content, error))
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
