#include "changes/table.h"

static constexpr guint32 TABLE_FORMAT = 1;

Table *table_new(gsize header_size, gsize row_size)
{
    Table *table = g_new(Table, 1);
    *table = (Table){
        .header_size = header_size,
        .row_size = row_size,
        .header = g_malloc0(header_size),
        .rows = g_ptr_array_new_with_free_func(g_free),
        .by_path = g_hash_table_new(g_str_hash, g_str_equal),
    };
    return table;
}

void table_free(Table *table)
{
    g_hash_table_unref(table->by_path);
    g_ptr_array_unref(table->rows);
    g_free(table->header);
    g_free(table);
}

gpointer table_find(const Table *table, const char *path)
{
    return g_hash_table_lookup(table->by_path, path);
}

/* A row's path follows it in memory, as it does in the file. */
const char *table_path(const Table *table, gconstpointer row)
{
    return (const char *)row + table->row_size;
}

gpointer table_get(Table *table, const char *path)
{
    char *row = table_find(table, path);
    if (row)
        return row;
    gsize path_size = strlen(path) + 1;
    row = g_malloc0(table->row_size + path_size);
    memcpy(row + table->row_size, path, path_size);
    g_ptr_array_add(table->rows, row);
    g_hash_table_insert(table->by_path, row + table->row_size, row);
    return row;
}

/* `data` ends with a NUL that `size` does not count. */
static bool parse(Table *table, const char *data, gsize size)
{
    gsize at = sizeof TABLE_FORMAT + table->header_size;
    if (size < at || memcmp(data, &TABLE_FORMAT, sizeof TABLE_FORMAT) != 0)
        return false;
    memcpy(table->header, data + sizeof TABLE_FORMAT, table->header_size);
    while (at + table->row_size < size) {
        const char *path = data + at + table->row_size;
        memcpy(table_get(table, path), data + at, table->row_size);
        at += table->row_size + strlen(path) + 1;
    }
    return at == size;
}

bool table_load(Table *table, int dir, const char *name, bool *found, GError **error)
{
    g_autofree char *path = path_through_fd(dir, name);
    g_autofree char *data = nullptr;
    g_autoptr(GError) cause = nullptr;
    gsize size;
    *found = g_file_get_contents(path, &data, &size, &cause);
    if (g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        return true;
    if (*found && parse(table, data, size))
        return true;
    g_autofree char *real = path_resolve(path);
    return fail(error, BERTH_ERROR_FAILED, "cannot read %s: %s", real ? real : name,
                cause ? cause->message
                      : "it is damaged, or from a newer berth; upgrade berth, or remove that file and "
                        "look at 'berth diff' again");
}

bool table_save(const Table *table, int dir, const char *name, GError **error)
{
    g_autoptr(GString) data = g_string_new_len((const char *)&TABLE_FORMAT, sizeof TABLE_FORMAT);
    if (table->header_size > 0)
        g_string_append_len(data, table->header, (gssize)table->header_size);
    FOR_EACH (const char, row, table->rows)
        g_string_append_len(data, row, (gssize)(table->row_size + strlen(table_path(table, row)) + 1));

    /* The caller holds the folder's lock, so one name serves, and a crash leaves at most one such file. */
    g_autofree char *next = g_strconcat(name, ".next", nullptr);
    auto_fd fd = openat(dir, next, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !write_all(fd, data->str, data->len) || fdatasync(fd) < 0)
        return fail_errno(error, "cannot write to berth's state folder");
    if (renameat(dir, next, dir, name) < 0 || fsync(dir) < 0)
        return fail_errno(error, "cannot write to berth's state folder");
    return true;
}

bool table_remove(int dir, const char *name, GError **error)
{
    if (unlinkat(dir, name, 0) < 0 && errno != ENOENT)
        return fail_errno(error, "cannot remove '%s' from berth's state folder", name);
    return true;
}
