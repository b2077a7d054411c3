#include "triggers/folder-cache.h"

#include "util/files.h"
#include "util/places.h"

static constexpr time_t LIFETIME_S = (time_t)30 * 24 * 60 * 60;

/* The file is a header, the notes, the folders with outer ones first, and the header again. Each string ends
 * with a NUL. */
typedef struct {
    char format[8];
    guint64 n_notes;
} Header;
#define FORMAT "folders1"

/* Followed by its path, the paths of its special files, and its children. */
typedef struct {
    guint64 inode;
    gint64 changed;
    guint32 n_children, n_special_files;
    guint64 names;
} StoredFolder;

typedef struct {
    const char *at, *end; /* `at` is NULL once the file has turned out to be damaged */
} Reader;

Folder *folder_new(char *path)
{
    Folder *folder = g_new0(Folder, 1);
    folder->path = path;
    return folder;
}

void folder_free(gpointer data)
{
    Folder *folder = data;
    g_clear_pointer(&folder->children, g_ptr_array_unref);
    g_clear_pointer(&folder->special_files, g_ptr_array_unref);
    g_free(folder->path);
    g_free(folder);
}

void folder_add_child(Folder *folder, Folder *child)
{
    if (!folder->children)
        folder->children = g_ptr_array_new_with_free_func(folder_free);
    g_ptr_array_add(folder->children, child);
}

void folder_add_special_file(Folder *folder, char *path)
{
    if (!folder->special_files)
        folder->special_files = strings_new();
    g_ptr_array_add(folder->special_files, path);
}

static char *cache_file(const char *top_path)
{
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, top_path, -1);
    return g_strdup_printf("%s/folders/%.32s", cache_folder(), key);
}

static void read_bytes(Reader *reader, void *to, gsize size)
{
    if (reader->at && (gsize)(reader->end - reader->at) >= size) {
        memcpy(to, reader->at, size);
        reader->at += size;
    } else {
        reader->at = nullptr;
    }
}

static char *read_string(Reader *reader)
{
    const char *start = reader->at;
    const char *end = start ? memchr(start, '\0', (gsize)(reader->end - start)) : nullptr;
    reader->at = end ? end + 1 : nullptr;
    return g_strdup(end ? start : "");
}

static Folder *read_folder(Reader *reader, guint depth)
{
    StoredFolder stored = {};
    if (depth > PATH_MAX)
        reader->at = nullptr;
    read_bytes(reader, &stored, sizeof stored);
    Folder *folder = folder_new(read_string(reader));
    folder->inode = stored.inode;
    folder->changed = stored.changed;
    folder->names = (FolderNames)stored.names;
    for (guint i = 0; i < stored.n_special_files && reader->at; i++)
        folder_add_special_file(folder, read_string(reader));
    for (guint i = 0; i < stored.n_children && reader->at; i++)
        folder_add_child(folder, read_folder(reader, depth + 1));
    return folder;
}

Folder *folder_cache_load(const char *top_path, GPtrArray *notes)
{
    g_autofree char *file = cache_file(top_path);
    g_autofree char *data = nullptr;
    gsize size;
    if (!g_file_get_contents(file, &data, &size, nullptr))
        return folder_new(g_strdup(""));
    Reader reader = {data, data + size};
    Header header = {}, trailer = {};
    read_bytes(&reader, &header, sizeof header);
    for (guint64 i = 0; i < header.n_notes && reader.at; i++)
        g_ptr_array_add(notes, read_string(&reader));
    Folder *top = read_folder(&reader, 0);
    read_bytes(&reader, &trailer, sizeof trailer);
    if (reader.at == reader.end && memcmp(trailer.format, FORMAT, sizeof trailer.format) == 0)
        return top;
    g_ptr_array_set_size(notes, 0);
    folder_free(top);
    return folder_new(g_strdup(""));
}

static void write_string(GString *data, const char *text)
{
    g_string_append_len(data, text, (gssize)strlen(text) + 1);
}

static void write_folder(GString *data, const Folder *folder)
{
    StoredFolder stored = {
        .inode = folder->inode,
        .changed = folder->changed,
        .n_children = folder->children ? folder->children->len : 0,
        .n_special_files = folder->special_files ? folder->special_files->len : 0,
        .names = folder->names,
    };
    g_string_append_len(data, (const char *)&stored, sizeof stored);
    write_string(data, folder->path);
    for (guint i = 0; i < stored.n_special_files; i++)
        write_string(data, folder->special_files->pdata[i]);
    for (guint i = 0; i < stored.n_children; i++)
        write_folder(data, folder->children->pdata[i]);
}

void folder_cache_save(const char *top_path, const Folder *top, const GPtrArray *notes)
{
    Header header = {.n_notes = notes->len};
    memcpy(header.format, FORMAT, sizeof header.format);
    g_autoptr(GString) data = g_string_new_len((const char *)&header, sizeof header);
    FOR_EACH (const char, note, notes)
        write_string(data, note);
    write_folder(data, top);
    g_string_append_len(data, (const char *)&header, sizeof header);

    g_autofree char *file = cache_file(top_path);
    g_autofree char *folder = g_path_get_dirname(file);
    g_autoptr(GError) error = nullptr;
    /* Without the old file there is no flush. One that a crash has cut short lacks its trailer. */
    if (unlink(file) < 0 && g_mkdir_with_parents(folder, 0700) == 0)
        remove_old_files(folder, LIFETIME_S);
    GFileSetContentsFlags flags = G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING;
    if (!g_file_set_contents_full(file, data->str, (gssize)data->len, flags, 0600, &error))
        g_debug("cannot remember the folders of %s: %s", top_path, error->message);
}
