/* An imported image's folder under the state folder. It never changes, and appears and goes in one step. */
#pragma once

#include "wire/record.h"

#define IMAGE_FORMAT 1
#define IMAGE_ROOT "root"
#define IMAGE_DESCRIPTION "description"

typedef struct {
    guint format;
    char *source;
    guint64 size;
    GPtrArray *env;
} Image;
extern const RecordType image_type;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, record_free)

/* For NULL, the folder that holds them all. */
char *image_path(const char *name);
Image *image_load(const char *name, GError **error);
