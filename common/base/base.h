/* What every berth program needs: errors, descriptors and paths. */
#pragma once

#include "berth-types.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Closes *fd unless it is -1, and keeps errno. */
void close_fd(int *fd);
#define auto_fd __attribute__((cleanup(close_fd))) int

/* Both are always false, so that a caller sets an error and returns in one statement. */
#define fail(error, code, ...) (g_set_error(error, BERTH_ERROR, code, __VA_ARGS__), false)
#define fail_errno(error, ...) (set_errno_error(error, __VA_ARGS__), false)
void set_errno_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

#define EXIT_BERTH_FAILED 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
int exit_status_of(const GError *error);

/* Text that is safe on a terminal and on one line: control characters and stray bytes become \xNN. */
char *printable(const char *text);

/* Appends a quoted JSON string. What is not UTF-8 becomes U+FFFD, and what is not printable is escaped. */
void append_json_string(GString *json, const char *text, gsize size);

/* For canonical absolute paths: the part of `path` below `root` ("" for root itself), or NULL. */
const char *path_below(const char *path, const char *root);
/* `root` joined with a result of path_below(). */
char *path_join(const char *root, const char *relative);
/* realpath() as a GLib string; NULL with errno set. */
char *path_resolve(const char *path);
/* The same for a canonical absolute path whose end need not exist. */
char *resolve_what_exists(const char *path);
/* A path through which `name` in the folder `fd` can be reached, however long the folder's own path is. */
char *path_through_fd(int fd, const char *name);
/* In a spare argument of openat2(), it tells a seccomp filter that the call is open_no_links(). */
constexpr guint64 OWN_OPEN_MARK = 0x62727468;
/* Opens a path without following any link in it. A relative path cannot leave `dir`. */
int open_no_links(int dir, const char *path, int flags);

static inline bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

[[nodiscard]] bool write_all(int fd, const void *data, gsize size);
/* Writes to a file that exists, as the kernel's control files do. */
[[nodiscard]] bool write_control_file(const char *path, const char *text, GError **error);
/* In a new user namespace: gives the one user and group that it has their ids inside. */
[[nodiscard]] bool map_single_user(uid_t uid, gid_t gid, uid_t outer_uid, gid_t outer_gid, GError **error);
/* The number after `key` at the start of a line of a kernel file, or 0. */
guint64 read_counter(const char *path, const char *key);

[[nodiscard]] bool make_pipe(int ends[2], GError **error);
[[nodiscard]] bool make_socket_pair(int ends[2], GError **error);
void set_nonblocking(int fd);
/* Closes every descriptor above 2 except `keep`. */
void close_other_fds(int keep);
/* A hard limit can be a billion, and some programs keep a table of that size or close each descriptor. */
#define MAX_OPEN_FILES 1048576
/* Sets the soft limit on open files to the hard one or MAX_OPEN_FILES, and returns it. */
guint64 raise_file_limit(void);
/* Unblocks every signal and gives it its default action, as a new program expects. */
void reset_signals(void);

/* A list of strings that stays NULL-terminated. */
GPtrArray *strings_new(void);
#define strings_get(list) ((char **)(list)->pdata)
void strings_add(GPtrArray *list, ...) G_GNUC_NULL_TERMINATED;
[[nodiscard]] bool strings_contain(GPtrArray *list, const char *text);
void strings_sort(GPtrArray *list);

/* Declares `type *item` for each element of a GPtrArray, which must not change meanwhile. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FOR_EACH(type, item, list)                                                                           \
    for (type * item, **item##_slot = (type **)(list)->pdata,                                                \
                      **item##_end = (list)->len ? item##_slot + (list)->len : item##_slot;                  \
         item##_slot != item##_end && (item = *item##_slot, true); item##_slot++)
/* NOLINTEND(bugprone-macro-parentheses) */
