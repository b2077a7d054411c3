#include "changes/change.h"

Change *change_new(const char *path, const Stamp *old, const Stamp *new)
{
    Change *change = g_new(Change, 1);
    *change = (Change){.path = g_strdup(path), .old = *old, .new = *new};
    return change;
}

void change_free(Change *change)
{
    g_free(change->same_file_as);
    g_free(change->path);
    g_free(change);
}

bool change_makes_folder(const Change *change)
{
    return S_ISDIR(change->new.mode) && !S_ISDIR(change->old.mode);
}

bool change_removes_folder(const Change *change)
{
    return S_ISDIR(change->old.mode) && !S_ISDIR(change->new.mode);
}

bool change_read_version(const ChangeSet *set, Change *change, GError **error)
{
    if (!change->has_version)
        change->has_version = version_read(set->source, change->path, &change->new, &change->version, error);
    return change->has_version;
}

/* Where a byte of a path sorts: a folder's contents stay together, and its own end goes before or after them.
 */
static int rank(const Change *change, gsize index)
{
    guchar byte = (guchar)change->path[index];
    if (byte == '/')
        return 1;
    if (byte == '\0')
        return change_removes_folder(change) ? 2 : 0;
    return byte + 2;
}

static int by_path(gconstpointer one, gconstpointer other)
{
    const Change *first = *(Change *const *)one, *second = *(Change *const *)other;
    gsize index = 0;
    while (first->path[index] && first->path[index] == second->path[index])
        index++;
    return rank(first, index) - rank(second, index);
}

void change_set_order(ChangeSet *set)
{
    g_ptr_array_sort(set->changes, by_path);
    g_autoptr(GHashTable) folders = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH (Change, change, set->changes)
        if (change_makes_folder(change) || change_removes_folder(change))
            g_hash_table_insert(folders, change->path, change);
    FOR_EACH (Change, change, set->changes) {
        g_autofree char *parent = g_path_get_dirname(change->path);
        change->parent = g_hash_table_lookup(folders, parent);
    }
}

bool is_at_or_below(const char *path, const char *folder)
{
    return !*folder || path_below(path, folder);
}

bool change_set_select(ChangeSet *set, const char *path)
{
    bool any = false;
    FOR_EACH (Change, change, set->changes) {
        if (is_at_or_below(change->path, path)) {
            change->selected = true;
            any = true;
        }
    }
    return any;
}

void change_set_select_new_folders(ChangeSet *set)
{
    FOR_EACH (const Change, change, set->changes)
        for (Change *up = change->parent; change->selected && up && change_makes_folder(up); up = up->parent)
            up->selected = true;
}

bool change_set_has_selection(const ChangeSet *set)
{
    FOR_EACH (const Change, change, set->changes)
        if (change->selected)
            return true;
    return false;
}

GHashTable *path_set_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
}

void add_with_parents(GHashTable *paths, const char *path)
{
    /* From the inside out, since all above a path that is there already is there too. */
    for (gsize length = strlen(path); g_hash_table_add(paths, g_strndup(path, length)) && length > 0;) {
        const char *slash = memrchr(path, '/', length);
        length = slash ? (gsize)(slash - path) : 0;
    }
}
