/*
 * Knows every folder below a share, and which of them may hold a git repository, a socket or a named pipe.
 *
 * Listing a large tree takes too long to do for each command. A folder's ctime changes whenever a name in it
 * does, so only the folders with a new one are listed again, and the index is kept between runs. Once inotify
 * watches a folder, it needs not even a stat(). A folder that cannot be watched is only slower.
 */
#pragma once

#include "base/base.h"

typedef struct FolderIndex FolderIndex;

typedef enum : guint8 {
    /* Adds inotify watches. That is slow, and so is closing them, so it is left until a workspace has lasted.
     */
    REFRESH_WATCH = 1 << 0,
    /* Nothing runs that could notice, so folders that bar their owner are opened until folder_index_bar(). */
    REFRESH_UNBAR = 1 << 1,
} RefreshFlags;

/* Paths relative to the top, outer ones first. The index owns them, until its next refresh. */
typedef struct {
    GPtrArray *work_trees;    /* folders that have a .git */
    GPtrArray *git_folders;   /* folders that have the names by which git knows one of its own */
    GPtrArray *special_files; /* sockets and named pipes */
} FolderFinds;

/* Borrows `top`, which is a descriptor of `path`. */
FolderIndex *folder_index_new(int top, const char *path);
void folder_index_free(FolderIndex *index);

/* Fails only for want of memory or descriptors, or on a fault of the disk. */
const FolderFinds *folder_index_refresh(FolderIndex *index, RefreshFlags flags, GError **error);
/* Gives the folders that REFRESH_UNBAR has opened their modes back. */
void folder_index_bar(FolderIndex *index);
/* Readable when a watched folder has changed since the last refresh. -1 when nothing is watched. */
int folder_index_events(const FolderIndex *index);
/* A number that changes whenever a name at or below the folder does. */
guint64 folder_index_signature(const FolderIndex *index, const char *path);

/* Strings of the caller's that are kept with the index between runs. */
const GPtrArray *folder_index_notes(const FolderIndex *index);
/* Writes the index to the cache, if that saves the next run any work or `notes` are new. */
void folder_index_save(FolderIndex *index, GPtrArray *notes);
