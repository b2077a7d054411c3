/*
 * A table has a row of fixed size for each of its paths, and one header. All that the engine remembers by
 * path is stored as one, because a build changes 100,000 files and a table of that size loads in a few
 * milliseconds.
 *
 * The file holds TABLE_FORMAT as 32 bits, the header, and then each row followed by its path and a NUL.
 * Numbers are in the host's byte order.
 */
#pragma once

#include "base/base.h"

typedef struct {
    gsize header_size, row_size;
    gpointer header;
    GPtrArray *rows; /* in the order in which they were added */
    GHashTable *by_path;
} Table;

/* Headers and rows start as zeroes. */
Table *table_new(gsize header_size, gsize row_size);
void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* NULL when the path has no row. */
gpointer table_find(const Table *table, const char *path);
/* The path's row, which is added if there is none. */
gpointer table_get(Table *table, const char *path);
const char *table_path(const Table *table, gconstpointer row);

/* Fills an empty table from the file `name` in `dir`. A missing file is no error, and clears `found`. */
[[nodiscard]] bool table_load(Table *table, int dir, const char *name, bool *found, GError **error);
/* Replaces the file in one step, and returns when that is on the disk. */
[[nodiscard]] bool table_save(const Table *table, int dir, const char *name, GError **error);
/* A missing file is no error. */
[[nodiscard]] bool table_remove(int dir, const char *name, GError **error);
