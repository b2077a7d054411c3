/*
 * The agent is PID 1 of a guest or of a bubblewrap sandbox. It keeps its privileges, to mount shares, and
 * runs no command itself: each scope has a runner for that, which is PID 1 of a nested namespace and has
 * none.
 */
#pragma once

#include "base/mounts.h"
#include "guest-agent/guest.h"
#include "guest-agent/inodes.h"
#include "wire/link.h"

/* Ends the sandbox, and tells the host why. */
[[noreturn]] void agent_die(const char *reason);

/* root.c: the file system that commands see. */

#define EMPTY_FOLDER "/run/empty"

typedef struct Root Root;
/* Builds it, and makes it this process's root. The view is then out of every path's reach. */
Root *root_enter(const Setup *setup, GError **error);
/* A detached copy of what the view's export holds at `prefix` + `path`, or -1. */
int root_clone_share(Root *root, const char *prefix, const char *path, GError **error);
/* Makes an empty folder, unless there is one or that would be in a share. */
void root_make_folder(Root *root, const char *path);
[[nodiscard]] bool root_attach(int tree, const char *path, GError **error);
[[nodiscard]] bool root_mount(Root *root, const char *path, GError **error);
/* Mounts a folder of the view's system part at `path`, beneath the shares that are inside that. */
[[nodiscard]] bool root_mount_system(Root *root, const char *in_view, const char *path, GError **error);
[[nodiscard]] bool root_make_link(Root *root, const char *path, const char *target, GError **error);
/* Undoes either of those two. */
[[nodiscard]] bool root_remove(Root *root, const char *path, GError **error);
/* Detaches every share that root_mount() put at or below `path`. */
void root_unmount(Root *root, const char *path);

/* holders.c */

/* Ends all use of the share at `path` and detaches it, or fails with the names of its holders. */
[[nodiscard]] bool release_share(Root *root, const char *path, bool force, GError **error);

/* processes.c: the processes of the mounted /proc, except its PID 1. */

typedef void (*ProcessFunc)(int pid, int proc_dir, gpointer data);
void processes_foreach(ProcessFunc func, gpointer data);

/* scope.c */

/*
 * Starts a runner, and returns the descriptor of its channel or -1. `command` is NULL for the workspace's own
 * scope, whose runner shares the agent's mounts and network.
 */
int scope_start(Root *root, const Setup *setup, const Command *command, pid_t *pid, GError **error);

/* scaffold.c: mount points that only the present mount namespace has. */

typedef struct Scaffold Scaffold;
Scaffold *scaffold_new(const Setup *setup);
/* Makes what is missing of `path`. */
[[nodiscard]] bool scaffold_add(Scaffold *scaffold, const char *path, bool folder, GError **error);
/* Makes read-only what was made. */
[[nodiscard]] bool scaffold_seal(Scaffold *scaffold, GError **error);
void scaffold_free(Scaffold *scaffold);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scaffold, scaffold_free)

/* confine.c */

/* Gives up every privilege, for this process and all that it starts. */
[[nodiscard]] bool confine(const Setup *setup, bool as_root, GError **error);

/* runner.c */

[[noreturn]] void runner_serve(int fd);

/* worker.c: the process of one file tool. */

/* In memory that the worker shares with its runner. */
typedef struct {
    gint input_ended;
    bool cut, failed;
    BerthError code;
    char message[2 * PATH_MAX];
} WorkerReport;

WorkerReport *worker_report_new(void);
void worker_report_free(WorkerReport *report);
/* In a forked child that has its standard streams and working directory. */
[[noreturn]] void worker_main(const Command *command, WorkerReport *report);
/* Returns once the caller has vouched that the input ended because it was whole. */
void worker_await_go_ahead(WorkerReport *report);
/* Always false: the error for errno, with the code that a file tool gives it. */
[[nodiscard]] bool worker_fail(GError **error, const char *path);

/* Passes lines to stdout within a command's limits. */
typedef struct {
    const Command *command;
    WorkerReport *report;
    guint64 lines, bytes;
} Outlet;
/* False when no more is wanted. */
[[nodiscard]] bool outlet_write(Outlet *outlet, const char *data, gsize size);

/* files.c and search.c */

typedef bool FileTool(const Command *command, WorkerReport *report, GError **error);
FileTool tool_read, tool_write, tool_edit, tool_glob, tool_grep;

/* spawn.c */

typedef struct {
    pid_t pid;
    int stdio[3];         /* the runner's ends; -1 where there is none */
    WorkerReport *report; /* of a file tool */
} Child;

[[nodiscard]] bool spawn_command(const Command *command, Child *child, GError **error);
