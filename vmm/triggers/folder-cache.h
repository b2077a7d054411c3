/* The tree of folders of an index, and its file in berth's cache. A lost or damaged file costs only a walk.
 */
#pragma once

#include "base/base.h"

typedef enum : guint8 {
    HAS_DOT_GIT = 1 << 0,
    HAS_HEAD = 1 << 1,
    HAS_OBJECTS = 1 << 2, /* or `commondir`, which says where they are */
} FolderNames;

typedef struct {
    char *path;               /* relative to the top */
    GPtrArray *children;      /* of Folder, or NULL */
    GPtrArray *special_files; /* paths, or NULL */
    FolderNames names;
    guint64 inode;
    gint64 changed; /* the ctime at which it was listed, or 0 if it must be listed again */

    /* These are not stored. */
    int watch;       /* 0 for none */
    bool has_events; /* a name in it has changed, or its mode */
    bool has_moves;  /* a folder has left it, so no watch below is sure to be on the right one */
} Folder;

/* Takes `path`. */
Folder *folder_new(char *path);
void folder_free(gpointer data);
void folder_add_child(Folder *folder, Folder *child);
/* Takes `path`. */
void folder_add_special_file(Folder *folder, char *path);

/* Adds the stored notes to `notes`. Without a usable file the folder is empty. */
Folder *folder_cache_load(const char *top_path, GPtrArray *notes);
void folder_cache_save(const char *top_path, const Folder *top, const GPtrArray *notes);
