/* Words what a command or a file tool has put out as the content of a tool's result. */
#pragma once

#include "json/writer.h"

constexpr gsize MAX_TEXT_SIZE = (gsize)64 * 1024;
/* In base64 this is the 5 MB that models take. */
constexpr gsize MAX_IMAGE_SIZE = (gsize)3600 * 1024;

/* An operation that has run to its end. */
typedef struct {
    const char *tool;
    GBytes *output;
    int status;
    bool was_cut;      /* by a limit on lines or bytes */
    gint64 first_line; /* of a read, from 1 */
    gsize written;     /* by a write */
} ToolOutput;

void content_add_text(JsonArray *content, const char *text, gsize size);
/* Adds the output to `content`, and berth's own words to `remarks`. Fails for a file that cannot be shown. */
[[nodiscard]] bool content_add_output(JsonArray *content, GString *remarks, const ToolOutput *output,
                                      GError **error);
