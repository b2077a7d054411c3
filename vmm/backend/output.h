/*
 * Reads what a helper program or a guest's console prints, line by line in the main loop, and keeps the last
 * lines to explain a failure. A guest can print anything, so lines are cut short and made safe for a
 * terminal.
 */
#pragma once

#include "base/base.h"

typedef struct Output Output;

typedef struct {
    /* Lines are printable and bounded. Returning true keeps one out of the tail. May be NULL. */
    bool (*line)(const char *text, gpointer data);
    void (*ended)(Output *output, gpointer data); /* may be NULL */
} OutputHandlers;

/* Takes `fd`. `name` must outlive the output. */
Output *output_new(int fd, const char *name, const OutputHandlers *handlers, gpointer data);
void output_free(Output *output);
/* Takes in what has arrived, and returns the last line or "". */
const char *output_last_line(Output *output);
/* Takes in what has arrived, and appends each of the last lines after BERTH_ERROR_DETAIL. */
void output_append_tail(Output *output, GString *message);
