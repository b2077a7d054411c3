#include "changes/shown.h"

#define SHOWN_FILE "shown"

typedef struct {
    bool diff_has_run; /* since the last apply */
} Header;

typedef struct {
    Stamp stamp; /* saves hashing the file twice in an apply */
    Version version;
    enum : guint32 {
        FORGOTTEN,
        SHOWN,
        UNSEEN, /* it changed after a diff, and an apply of other paths has come since */
    } state;
} Row;
static_assert(sizeof(Row) == 80, "rows are stored");

struct Shown {
    int state;
    Table *table;
};

void shown_free(Shown *shown)
{
    table_free(shown->table);
    g_free(shown);
}

Shown *shown_load(int state, GError **error)
{
    g_autoptr(Shown) shown = g_new(Shown, 1);
    *shown = (Shown){state, table_new(sizeof(Header), sizeof(Row))};
    bool found;
    return table_load(shown->table, state, SHOWN_FILE, &found, error) ? g_steal_pointer(&shown) : nullptr;
}

static bool diff_has_run(const Shown *shown)
{
    return ((const Header *)shown->table->header)->diff_has_run;
}

bool shown_save(const Shown *shown, GError **error)
{
    if (!diff_has_run(shown) && shown->table->rows->len == 0)
        return table_remove(shown->state, SHOWN_FILE, error);
    return table_save(shown->table, shown->state, SHOWN_FILE, error);
}

static void forget_below(Shown *shown, const GPtrArray *paths)
{
    FOR_EACH (const char, path, paths)
        FOR_EACH (Row, row, shown->table->rows)
            if (is_at_or_below(table_path(shown->table, row), path))
                row->state = FORGOTTEN;
}

void shown_note_change(Shown *shown, const Change *change)
{
    *(Row *)table_get(shown->table, change->path) = (Row){change->new, change->version, SHOWN};
}

bool shown_note_diff(Shown *shown, const ChangeSet *set, const GPtrArray *paths, GError **error)
{
    forget_below(shown, paths);
    FOR_EACH (Change, change, set->changes) {
        const Row *row = table_find(shown->table, change->path);
        bool noted_unshown = !diff_has_run(shown) && !(row && row->state == UNSEEN);
        if (!change->selected && !noted_unshown)
            continue;
        if (!change_read_version(set, change, error))
            return false;
        shown_note_change(shown, change);
    }
    ((Header *)shown->table->header)->diff_has_run = true;
    return true;
}

void shown_note_discard(Shown *shown, const ChangeSet *set, const GPtrArray *paths)
{
    forget_below(shown, paths);
    FOR_EACH (const Change, change, set->changes) {
        Row *row = table_find(shown->table, change->path);
        if (row && change->selected)
            row->state = FORGOTTEN;
    }
}

void shown_note_apply(Shown *shown, GHashTable *unseen)
{
    table_free(shown->table);
    shown->table = table_new(sizeof(Header), sizeof(Row));
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, unseen);
    for (gpointer path; g_hash_table_iter_next(&iter, &path, nullptr);)
        ((Row *)table_get(shown->table, path))->state = UNSEEN;
}

/* A file that cannot be read is not as it was shown. */
static bool is_as_shown(const Shown *shown, const ChangeSet *set, Change *change)
{
    const Row *row = table_find(shown->table, change->path);
    if (!row || row->state == FORGOTTEN)
        return !diff_has_run(shown);
    if (row->state == UNSEEN)
        return false;
    if (stamp_equal(&row->stamp, &change->new)) {
        change->version = row->version;
        change->has_version = true;
    }
    return change_read_version(set, change, nullptr) && version_equal(&change->version, &row->version);
}

/* A change is also gone when the host has made it too. */
static bool was_taken_back(const ChangeSet *set, const char *path, const Row *row, bool *taken_back,
                           GError **error)
{
    Stamp stamp;
    Version on_host;
    if (!stamp_read_path(set->host, path, &stamp, error) ||
        !version_read(set->host, path, &stamp, &on_host, error))
        return false;
    const Base *base = table_find(set->baseline->records, path);
    bool agreed = base && base->agreed && version_equal(&base->version, &row->version);
    *taken_back = !agreed && !version_equal(&on_host, &row->version);
    return true;
}

bool shown_find_unseen(const Shown *shown, const ChangeSet *set, GHashTable *unseen, GError **error)
{
    g_autoptr(GHashTable) changed = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH (Change, change, set->changes) {
        g_hash_table_add(changed, change->path);
        if (!is_as_shown(shown, set, change))
            g_hash_table_add(unseen, g_strdup(change->path));
    }
    FOR_EACH (const Row, row, shown->table->rows) {
        const char *path = table_path(shown->table, row);
        if (row->state == FORGOTTEN || g_hash_table_contains(changed, path))
            continue;
        bool taken_back = true;
        if (row->state == SHOWN && !was_taken_back(set, path, row, &taken_back, error))
            return false;
        if (taken_back)
            g_hash_table_add(unseen, g_strdup(path));
    }
    return true;
}

bool shown_has(const Shown *shown, const char *path)
{
    FOR_EACH (const Row, row, shown->table->rows)
        if (row->state != FORGOTTEN && is_at_or_below(table_path(shown->table, row), path))
            return true;
    return false;
}
