/* berth's own words on a terminal, into which no name or message can put an escape sequence. */
#pragma once

#include "base/base.h"
#include "berth.h"

/* The stable name of an error, such as "not-found". */
const char *error_code(const GError *error);
/* Prints "berth: " and the message on stderr, and returns the exit status that goes with it. */
int report_failure(const GError *error);
/* A handler of the signal "notice". */
void print_notice(gpointer source, BerthNotice kind, const char *text, gpointer unused);
/* Installs the log writer: debug lines go to stderr if G_MESSAGES_DEBUG or g_log_set_debug_enabled() asks for
 * them. */
void log_to_stderr(void);
/* Removes a line of progress, if one is showing. */
void clear_progress(void);
/* On a terminal, shows `what` with the time so far, from the first second until end_progress(). */
void start_progress(const char *what);
void end_progress(void);
