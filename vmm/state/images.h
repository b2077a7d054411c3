/*
 * Finds and describes imported images. Each is a folder under the state folder, which never changes and which
 * appears and goes by a rename, so a reader needs no lock.
 */
#pragma once

#include "wire/record.h"

constexpr guint IMAGE_FORMAT = 1;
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
/* The HOME in which the image keeps a toolchain, as its variables tell, or NULL. */
char *image_own_home(const char *name);
