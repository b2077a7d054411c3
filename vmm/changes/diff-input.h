/*
 * What berth-diff reads on its standard input. That program runs libgit2 over bytes that a command wrote, so
 * it is confined and opens no file. Each change is this header, and then its texts in the order of DiffText.
 */
#pragma once

#include "base/base.h"

typedef enum {
    DIFF_NAME,  /* as a patch names it */
    DIFF_SHARE, /* the share's path inside */
    DIFF_PATH,  /* relative to that */
    DIFF_OLD,
    DIFF_NEW,
    N_DIFF_TEXTS
} DiffText;

/* The size of a text that is not sent: a folder has none, and a large file is only named. */
constexpr gint64 DIFF_NO_TEXT = -1;
constexpr gint64 DIFF_MAX_CONTENT_SIZE = (gint64)256 * 1024 * 1024;

typedef struct {
    gint64 sizes[N_DIFF_TEXTS];
    guint32 old_mode, new_mode;
    guint64 conflict;
} DiffHeader;
