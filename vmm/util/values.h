/*
 * Sizes, durations and other values as people type them, on the command line and in settings. Each parser's
 * error repeats the text and shows a right one, and leaves the result untouched.
 */
#pragma once

#include "base/base.h"

constexpr guint64 MIB = (guint64)1024 * 1024;
/* A shell allows fewer, but Java and others read names with dots and dashes. */
#define VARIABLE_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-"

/* Indexed by BerthMode, and NULL-terminated. */
extern const char *const share_mode_names[];

/* "512M", "2g", "1.5GiB", "2 GB": always powers of 1024. */
[[nodiscard]] bool parse_size(const char *text, guint64 *bytes, GError **error);
/* "30", "30s", "1.5m", "250ms", "2h". */
[[nodiscard]] bool parse_duration(const char *text, guint64 *milliseconds, GError **error);
/* From 1 up. */
[[nodiscard]] bool parse_count(const char *text, guint *count, GError **error);
/* "HOSTPORT:PORT", or one number for both. */
[[nodiscard]] bool parse_port_pair(const char *text, guint *host_port, guint *port, GError **error);
[[nodiscard]] bool parse_boolean(const char *text, bool *value, GError **error);
/* The index of `text` in a NULL-terminated list, whose empty names cannot be chosen. */
[[nodiscard]] bool parse_choice(const char *text, const char *const *names, guint *index, GError **error);

/* Whether output to `fd` may have colour. */
[[nodiscard]] bool wants_colour(int fd);
char *format_size(guint64 bytes);
/* `text` as one word of a shell command, quoted only if it must be. */
char *shell_word(const char *text);
/* Replaces a leading "~" with `home`. */
char *expand_home(const char *path, const char *home);
/* A text file of at most 1 MiB with no byte order mark, and LF for every line end. G_FILE_ERROR_NOENT when
 * there is none. */
char *read_text_file(const char *path, GError **error);
