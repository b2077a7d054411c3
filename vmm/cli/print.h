/* berth's own words on a terminal, into which no name or message can put an escape sequence. */
#pragma once

#include "base/base.h"

#define EXIT_BERTH_FAILED 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

gboolean wants_colour(int fd);
/* Prints "berth: " and the message on stderr, and returns the exit status that goes with it. */
int report_failure(const GError *error);
/* A BerthNoticeFunc. */
void print_notice(BerthNotice kind, const char *text, gpointer unused);
/* Removes a line of progress, if one is showing. */
void clear_progress(void);
