/*
 * A change set says how a host's folder must change to become another tree, and which of those changes would
 * undo something that the host did meanwhile. Where the other tree comes from does not matter to what shows
 * or writes it.
 */
#pragma once

#include "changes/baseline.h"

typedef struct Change Change;

struct Change {
    char *path;     /* relative to the folder; "" for the folder itself */
    Change *parent; /* the change that makes or removes the folder that holds it, or NULL */
    Stamp old, new; /* on the host, and in the source */
    Version version;
    bool has_version; /* `version` is that of `new` */
    Base base;
    bool conflict;
    char *same_file_as; /* a path that needs no change, and of which this is a hard link */
    bool selected;
};

typedef struct {
    const char *folder; /* the host's, for messages */
    int host;           /* -1 when the folder is gone */
    int source;         /* holds the new files, each at its own path */
    int state;          /* the folder for what berth remembers, locked */
    Baseline *baseline;
    GPtrArray *changes;
} ChangeSet;

Change *change_new(const char *path, const Stamp *old, const Stamp *new);
void change_free(Change *change);

/* These two are false for a folder that only gets another mode. */
[[nodiscard]] bool change_makes_folder(const Change *change);
[[nodiscard]] bool change_removes_folder(const Change *change);
/* Reads the version from the source unless it is known. */
[[nodiscard]] bool change_read_version(const ChangeSet *set, Change *change, GError **error);

/* Sets the parents, and sorts by path. A removed folder comes after its contents, and any other before them.
 */
void change_set_order(ChangeSet *set);
/* Selects the changes at and below `path`. Returns whether there are any. */
[[nodiscard]] bool change_set_select(ChangeSet *set, const char *path);
/* Also selects the new folders that selected changes lie in. */
void change_set_select_new_folders(ChangeSet *set);
[[nodiscard]] bool change_set_has_selection(const ChangeSet *set);

/* Like path_below(), for relative paths, of which "" is above all. */
[[nodiscard]] bool is_at_or_below(const char *path, const char *folder);
/* Adds `path` and every folder above it, down from "", to a set that owns its strings. */
void add_with_parents(GHashTable *paths, const char *path);
GHashTable *path_set_new(void);
