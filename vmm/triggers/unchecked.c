#include "triggers/unchecked.h"

#include "state/store.h"
#include "util/places.h"

#include <sys/file.h>

struct UncheckedFile {
    char *path;
    int fd; /* -1 while there is no file */
    bool is_flushed, is_void;
};

static const RecordType unchecked_type = {
    sizeof(Unchecked),
    (const Field[]){
        FIELD(Unchecked, workspace),
        FIELD(Unchecked, is_throwaway),
        RECORDS(Unchecked, spec, &spec_type),
        FIELD(Unchecked, fingerprints),
        {},
    },
};

static char *unchecked_folder(void)
{
    return path_join(state_folder(), "unchecked");
}

static UncheckedFile *file_named(const char *name)
{
    g_autofree char *folder = unchecked_folder();
    UncheckedFile *file = g_new(UncheckedFile, 1);
    *file = (UncheckedFile){path_join(folder, name), -1};
    return file;
}

UncheckedFile *unchecked_file_new(void)
{
    g_autofree char *name = g_strdup_printf("%x-%" G_GINT64_MODIFIER "x", getpid(), g_get_real_time());
    return file_named(name);
}

void unchecked_file_free(UncheckedFile *file)
{
    close_fd(&file->fd);
    g_free(file->path);
    g_free(file);
}

/* The file is the size of the packed record, or 0 while it is void, and then that record. */
static bool set_size(int fd, guint64 size)
{
    return pwrite(fd, &size, sizeof size, 0) == sizeof size;
}

static bool fill(int fd, GVariant *packed)
{
    guint64 size = g_variant_get_size(packed);
    return pwrite(fd, g_variant_get_data(packed), size, sizeof size) == (ssize_t)size && set_size(fd, size);
}

static int create(const char *path)
{
    constexpr int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    int fd = open(path, flags, 0600);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    g_autofree char *folder = unchecked_folder();
    return g_mkdir_with_parents(folder, 0700) < 0 ? -1 : open(path, flags, 0600);
}

/* It gets its name when it is whole and locked. No name that starts with a dot is ever claimed. */
static bool replace(UncheckedFile *file, GVariant *packed, GError **error)
{
    const char *name = strrchr(file->path, '/') + 1;
    g_autofree char *scratch = g_strdup_printf("%.*s.%s", (int)(name - file->path), file->path, name);
    auto_fd fd = create(scratch);
    if (fd < 0 || !fill(fd, packed) || flock(fd, LOCK_EX) < 0 || rename(scratch, file->path) < 0) {
        set_errno_error(error, "cannot write %s", file->path);
        (void)unlink(scratch); /* the first error is the one to report */
        return false;
    }
    close_fd(&file->fd);
    file->fd = g_steal_fd(&fd);
    return true;
}

bool unchecked_file_write(UncheckedFile *file, const Spec *spec, const Trust *trust, const char *workspace,
                          bool is_throwaway, GError **error)
{
    g_autoptr(Unchecked) unchecked = record_new(&unchecked_type);
    unchecked->workspace = g_strdup(workspace);
    unchecked->is_throwaway = is_throwaway;
    g_ptr_array_extend_and_steal(unchecked->fingerprints, trust_list(trust, ""));
    g_ptr_array_add(unchecked->spec, (Spec *)spec);
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(unchecked));
    g_ptr_array_steal_index(unchecked->spec, 0);

    bool is_refilled = file->is_void && fill(file->fd, packed);
    file->is_void = file->is_flushed = false;
    return is_refilled || replace(file, packed, error);
}

void unchecked_file_void(UncheckedFile *file)
{
    if (file->fd >= 0 && !file->is_void)
        file->is_void = set_size(file->fd, 0);
    if (!file->is_void)
        unchecked_file_remove(file);
}

void unchecked_file_flush(UncheckedFile *file)
{
    if (file->fd >= 0 && !file->is_flushed && fsync(file->fd) < 0)
        g_debug("cannot flush %s: %s", file->path, strerrordesc_np(errno));
    file->is_flushed = true;
}

void unchecked_file_remove(UncheckedFile *file)
{
    if (file->fd >= 0 && unlink(file->path) < 0)
        g_debug("cannot remove %s: %s", file->path, strerrordesc_np(errno));
    close_fd(&file->fd);
    file->is_void = false;
}

GPtrArray *unchecked_files_claim(void)
{
    GPtrArray *files = g_ptr_array_new_with_free_func((GDestroyNotify)unchecked_file_free);
    g_autofree char *folder = unchecked_folder();
    g_autoptr(GPtrArray) names = names_in_folder(folder);
    FOR_EACH (const char, name, names) {
        g_autoptr(UncheckedFile) file = file_named(name);
        struct stat status;
        file->fd = open(file->path, O_RDWR | O_CLOEXEC);
        if (file->fd < 0 || flock(file->fd, LOCK_EX | LOCK_NB) < 0)
            continue;
        /* Its keeper may have just removed or replaced it. */
        if (fstat(file->fd, &status) == 0 && status.st_nlink > 0)
            g_ptr_array_add(files, g_steal_pointer(&file));
    }
    return files;
}

Unchecked *unchecked_file_read(const UncheckedFile *file)
{
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(file->fd, false, nullptr);
    guint64 size;
    if (!mapped || g_mapped_file_get_length(mapped) < sizeof size)
        return nullptr;
    const char *data = g_mapped_file_get_contents(mapped);
    memcpy(&size, data, sizeof size);
    g_autoptr(GBytes) bytes =
        g_bytes_new(data + sizeof size, MIN(size, g_mapped_file_get_length(mapped) - sizeof size));
    g_autoptr(GVariant) packed =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE_VARDICT, bytes, false));
    g_autoptr(Unchecked) unchecked = record_unpack(&unchecked_type, packed);
    return unchecked->spec->len == 1 ? g_steal_pointer(&unchecked) : nullptr;
}
