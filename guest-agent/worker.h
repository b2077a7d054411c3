/*
 * The process of one file tool (read, write, edit, glob or grep). It is a fork of the runner, so it has
 * exactly a command's rights, and a further filter takes its sockets away.
 */
#pragma once

#include "wire/protocol.h"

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
/* Ends the worker, and has its runner report the error. */
[[noreturn]] void worker_exit(WorkerReport *report, const GError *error);
/* Returns once the caller has vouched that the input ended because it was whole. */
[[nodiscard]] bool worker_await_go_ahead(WorkerReport *report, GError **error);
/* Sets the error for errno, with the code that a file tool gives it. */
void worker_set_error(GError **error, const char *path);
/* The same, as an expression that is false. */
#define worker_fail(error, path) (worker_set_error(error, path), false)

/* A tool's stdout, which ends at the command's limits of lines and bytes. */
typedef struct {
    const Command *command;
    WorkerReport *report;
    guint64 lines, bytes;
} LimitedOutput;
/* False when no more is wanted: a limit is reached, or the reader has gone. */
[[nodiscard]] bool limited_output_write(LimitedOutput *output, const char *data, gsize size);

/* In files.c and search.c. argv holds the tool's name and at least one argument. */
typedef bool FileTool(const Command *command, WorkerReport *report, GError **error);
FileTool tool_read, tool_write, tool_edit, tool_glob, tool_grep;
