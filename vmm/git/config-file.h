/*
 * Reads git's settings files without running git, which would obey them. A sandbox may have written the text,
 * so every input has a result, and it holds each setting that git would find there.
 */
#pragma once

#include "base/base.h"

typedef struct {
    /* As `git config --list` prints it, with section and name in lower case. "" for an unparsable rest. */
    char *key;
    char *value;      /* NULL for a key without "=" */
    gsize start, end; /* its bytes in the text. Cutting them out leaves every other setting as it was */
} GitSetting;

/*
 * An owning array of GitSetting. From a syntax error on, the rest of the text is one last setting, with the
 * key "" and that text as its value. So is the rest of a text whose keys would take far more memory than it.
 */
GPtrArray *git_config_parse(const char *text, gsize size);

/*
 * A path in a setting as an absolute one: expands ~/, ~user/ and %(prefix)/, drops :(optional), and joins a
 * relative one to `base`. It is not made canonical, since "link/.." is not ".". NULL if it is empty or cannot
 * be expanded.
 */
char *git_config_path(const char *value, const char *base);

/* The system's and the user's settings files, whether they exist or not, in the order that git reads them. */
GPtrArray *git_user_config_files(void);
