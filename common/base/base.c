/* Small helpers for errors, paths, descriptors and lists of strings, on the host and in a guest alike. */
#include "base/base.h"

#include <linux/openat2.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

G_DEFINE_QUARK(berth_error, berth_error)

void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

void set_errno_error(GError **error, const char *format, ...)
{
    int saved = errno;
    va_list args;
    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_FAILED, "%s: %s", what, strerrordesc_np(saved));
    errno = saved;
}

int exit_status_of(const GError *error)
{
    if (g_error_matches(error, BERTH_ERROR, BERTH_ERROR_COMMAND_NOT_FOUND))
        return EXIT_NOT_FOUND;
    return g_error_matches(error, BERTH_ERROR, BERTH_ERROR_NOT_EXECUTABLE) ? EXIT_NOT_EXECUTABLE
                                                                           : EXIT_BERTH_FAILED;
}

const char *path_below(const char *path, const char *root)
{
    gsize length = g_str_equal(root, "/") ? 0 : strlen(root);
    if (strncmp(path, root, length) != 0 || (path[length] && path[length] != '/'))
        return nullptr;
    return path[length] ? path + length + 1 : "";
}

char *path_join(const char *root, const char *relative)
{
    return g_build_filename(root, relative, nullptr);
}

char *path_resolve(const char *path)
{
    return realpath(path, nullptr);
}

char *resolve_what_exists(const char *path)
{
    char *real = path_resolve(path);
    if (real)
        return real;
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *real_parent = resolve_what_exists(parent);
    return path_join(real_parent, strrchr(path, '/') + 1);
}

char *path_through_fd(int fd, const char *name)
{
    return g_strdup_printf("/proc/self/fd/%d%s%s", fd, *name ? "/" : "", name);
}

int open_no_links(int dir, const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC),
        .resolve = RESOLVE_NO_SYMLINKS | (*path == '/' ? 0 : RESOLVE_BENEATH),
    };
    return (int)syscall(SYS_openat2, dir, *path ? path : ".", &how, sizeof how, OWN_OPEN_MARK);
}

bool write_all(int fd, const void *data, gsize size)
{
    for (const char *next = data; size > 0;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, next, size));
        if (written < 0)
            return false;
        next += written;
        size -= (gsize)written;
    }
    return true;
}

bool write_control_file(const char *path, const char *text, GError **error)
{
    auto_fd fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || !write_all(fd, text, strlen(text)))
        return fail_errno(error, "cannot write %s", path);
    return true;
}

bool map_single_user(uid_t uid, gid_t gid, uid_t outer_uid, gid_t outer_gid, GError **error)
{
    g_autofree char *uids = g_strdup_printf("%u %u 1", uid, outer_uid);
    g_autofree char *gids = g_strdup_printf("%u %u 1", gid, outer_gid);
    return write_control_file("/proc/self/uid_map", uids, error) &&
           write_control_file("/proc/self/setgroups", "deny", error) &&
           write_control_file("/proc/self/gid_map", gids, error);
}

guint64 read_counter(const char *path, const char *key)
{
    g_autofree char *text = nullptr;
    if (!g_file_get_contents(path, &text, nullptr, nullptr))
        return 0;
    g_autofree char *needle = g_strconcat("\n", key, nullptr);
    const char *found = strstr(text, needle);
    if (g_str_has_prefix(text, key))
        return g_ascii_strtoull(text + strlen(key), nullptr, 10);
    return found ? g_ascii_strtoull(found + strlen(needle), nullptr, 10) : 0;
}

bool make_pipe(int ends[2], GError **error)
{
    return pipe2(ends, O_CLOEXEC) == 0 || fail_errno(error, "cannot make a pipe");
}

bool make_socket_pair(int ends[2], GError **error)
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ||
           fail_errno(error, "cannot make a socket");
}

void set_nonblocking(int fd)
{
    /* It fails only for a descriptor that is not open, and then so does every use of that. */
    (void)fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void close_other_fds(int keep)
{
    bool below = keep <= 3 || close_range(3, (unsigned)keep - 1, 0) == 0;
    bool above = close_range((unsigned)MAX(keep, 2) + 1, ~0U, 0) == 0;
    if (below && above)
        return;
    /* One of the caller's descriptors could otherwise reach a command. */
    dprintf(STDERR_FILENO, "berth: close_range: %s; berth needs Linux 5.12, and that call in a container\n",
            strerrordesc_np(errno));
    _exit(EXIT_BERTH_FAILED);
}

guint64 raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return 0;
    struct rlimit raised = {MIN(limit.rlim_max, MAX_OPEN_FILES), limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

void reset_signals(void)
{
    for (int number = 1; number < SIGSYS; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
}

GPtrArray *strings_new(void)
{
    return g_ptr_array_new_null_terminated(4, g_free, true);
}

void strings_add(GPtrArray *list, ...)
{
    va_list args;
    va_start(args, list);
    for (const char *item; (item = va_arg(args, const char *));)
        g_ptr_array_add(list, g_strdup(item));
    va_end(args);
}

bool strings_contain(GPtrArray *list, const char *text)
{
    return g_ptr_array_find_with_equal_func(list, text, g_str_equal, nullptr);
}

static int compare_strings(gconstpointer one, gconstpointer other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

void strings_sort(GPtrArray *list)
{
    g_ptr_array_sort(list, compare_strings);
}
