#include "triggers/unchecked.h"

#include "state/store.h"
#include "util/places.h"

#include <sys/file.h>

struct UncheckedFile {
    char *path;
    int fd; /* -1 while there is no file */
    bool is_flushed;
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
bool unchecked_file_write(UncheckedFile *file, const Spec *spec, const Trust *trust, const char *workspace,
                          bool is_throwaway, GError **error)
{
    g_autoptr(Unchecked) unchecked = record_new(&unchecked_type);
    unchecked->workspace = g_strdup(workspace);
    unchecked->is_throwaway = is_throwaway;
    g_ptr_array_add(unchecked->spec, record_copy(spec));
    g_ptr_array_extend_and_steal(unchecked->fingerprints, trust_list(trust, ""));

    const char *name = strrchr(file->path, '/') + 1;
    g_autofree char *scratch = g_strdup_printf("%.*s.%s", (int)(name - file->path), file->path, name);
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(unchecked));
    auto_fd fd = create(scratch);
    bool is_whole = fd >= 0 && write_all(fd, g_variant_get_data(packed), g_variant_get_size(packed));
    if (!is_whole || flock(fd, LOCK_EX) < 0 || rename(scratch, file->path) < 0) {
        set_errno_error(error, "cannot write %s", file->path);
        (void)unlink(scratch); /* the first error is the one to report */
        return false;
    }
    close_fd(&file->fd);
    file->fd = g_steal_fd(&fd);
    file->is_flushed = false;
    return true;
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
    g_autoptr(GVariant) packed = variant_load(file->path, "a{sv}");
    g_autoptr(Unchecked) unchecked = record_unpack(&unchecked_type, packed);
    return unchecked->spec->len == 1 ? g_steal_pointer(&unchecked) : nullptr;
}
