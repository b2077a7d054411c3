#include "state/staged.h"

#include "util/files.h"

#define NOTE_SUFFIX ".destination"

typedef struct {
    char *destination;
    guint64 folder_inode; /* without the device, whose number may change when the host restarts */
    bool all_or_nothing;
} Note;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Note, record_free)

static const RecordType note_type = {
    sizeof(Note),
    (const Field[]){FIELD(Note, destination), FIELD(Note, folder_inode), FIELD(Note, all_or_nothing), {}},
};

struct StagedFile {
    const Store *store;
    char *path;
    int content; /* held open, so that it outlasts a change of its mode, or the removal of the state folder */
    int folder;  /* of the destination */
    Note *note;
    char *failure;
};

static StagedFile *staged_file_at(const Store *store, const char *name)
{
    StagedFile *file = g_new(StagedFile, 1);
    *file = (StagedFile){
        .store = store,
        .path = g_build_filename(store->path, STORE_STAGED, name, nullptr),
        .content = -1,
        .folder = -1,
    };
    return file;
}

void staged_file_free(StagedFile *file)
{
    close_fd(&file->content);
    close_fd(&file->folder);
    g_clear_pointer(&file->note, record_free);
    g_free(file->failure);
    g_free(file->path);
    g_free(file);
}

const char *staged_file_path(const StagedFile *file)
{
    return file->path;
}

const char *staged_file_destination(const StagedFile *file)
{
    return file->note->destination;
}

const char *staged_file_failure(const StagedFile *file)
{
    return file->failure;
}

static char *note_path(const StagedFile *file)
{
    return g_strconcat(file->path, NOTE_SUFFIX, nullptr);
}

/* Whatever stays is met again by the next recovery, which never replaces a file. */
static void remove_from_disk(const StagedFile *file)
{
    g_autofree char *note = note_path(file);
    (void)unlink(file->path);
    (void)unlink(note);
}

static bool note_destination(StagedFile *file, int folder, const char *name, GError **error)
{
    struct stat status;
    file->folder = fcntl(folder, F_DUPFD_CLOEXEC, 3);
    if (file->folder < 0 || fstat(file->folder, &status) < 0)
        return fail_errno(error, "cannot hold the folder of %s", name);
    g_autofree char *link = path_through_fd(folder, "");
    g_autofree char *folder_path = g_file_read_link(link, error);
    if (!folder_path)
        return false;
    file->note->destination = path_join(folder_path, name);
    file->note->folder_inode = status.st_ino;
    return true;
}

/* A time of 0 tells later that the file was never written. */
static bool create_on_disk(StagedFile *file, mode_t mode, GError **error)
{
    if (mkdirat(file->store->dir, STORE_STAGED, 0700) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot write to %s", file->store->path);
    /* Read-only, because the command could not execute a file that is open for writing. */
    file->content = g_mkstemp_full(file->path, O_RDONLY | O_CLOEXEC, 0600);
    if (file->content < 0)
        return fail_errno(error, "cannot write to %s", file->store->path);
    if (fchmod(file->content, mode) < 0 || futimens(file->content, (struct timespec[2]){}) < 0)
        return fail_errno(error, "cannot prepare %s", file->path);
    g_autofree char *note = note_path(file);
    return record_save(note, file->note, G_FILE_SET_CONTENTS_NONE, error);
}

StagedFile *staged_file_new(const Store *store, int folder, const char *name, mode_t mode,
                            bool all_or_nothing, GError **error)
{
    g_autoptr(StagedFile) file = staged_file_at(store, "XXXXXX");
    file->note = record_new(&note_type);
    file->note->all_or_nothing = all_or_nothing;
    if (!note_destination(file, folder, name, error))
        return nullptr;
    if (!create_on_disk(file, mode, error)) {
        remove_from_disk(file);
        return nullptr;
    }
    return g_steal_pointer(&file);
}

/* Always false. */
static bool note_failure(StagedFile *file, const char *cause)
{
    const char *destination = file->note->destination;
    g_free(file->failure);
    file->failure =
        g_strdup_printf("cannot create %s: %s", destination ? destination : "a granted file", cause);
    return false;
}

bool staged_file_deliver(StagedFile *file, bool command_succeeded)
{
    struct stat status;
    if (fstat(file->content, &status) < 0)
        return note_failure(file, "what the command wrote cannot be read");
    bool is_untouched = status.st_mtime == 0 && status.st_size == 0;
    if (is_untouched || (file->note->all_or_nothing && !command_succeeded)) {
        remove_from_disk(file);
        return true;
    }
    if (file->folder < 0)
        return note_failure(file, "its folder is gone");
    /* Always a copy: a guest could go on writing to the staged file. */
    const char *name = strrchr(file->note->destination, '/') + 1;
    if (!copy_to_new_file(file->content, file->folder, name, status.st_mode & ACCESSPERMS))
        return note_failure(file, strerrordesc_np(errno));
    remove_from_disk(file);
    return true;
}

char *staged_file_rescue(StagedFile *file)
{
    g_autofree char *name = g_strconcat("undelivered-", strrchr(file->path, '/') + 1, nullptr);
    g_autofree char *rescued = g_build_filename(file->store->path, STORE_HOME, name, nullptr);
    /* The command may have taken away the right to read it. Its owner can give that back too. */
    (void)chmod(file->path, 0600);
    if (rename(file->path, rescued) < 0)
        return g_strdup_printf("%s; what the command wrote is in %s", file->failure, file->path);
    remove_from_disk(file);
    return g_strdup_printf("%s; what the command wrote is in %s", file->failure, rescued);
}

/* -1 unless the path still leads to the folder that was granted. */
static int reopen_folder(const Note *note)
{
    if (!note->destination)
        return -1;
    g_autofree char *path = g_path_get_dirname(note->destination);
    auto_fd folder = open_no_links(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    struct stat status;
    if (folder < 0 || fstat(folder, &status) < 0 || status.st_ino != note->folder_inode)
        return -1;
    return g_steal_fd(&folder);
}

/* What cannot be opened makes the delivery fail, and so is rescued. Earlier releases wrote no note. */
static StagedFile *reopen(const Store *store, const char *name)
{
    StagedFile *file = staged_file_at(store, name);
    g_autofree char *note = note_path(file);
    file->note = record_load(note, &note_type, nullptr);
    if (!file->note)
        file->note = record_new(&note_type);
    file->content = open(file->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    file->folder = reopen_folder(file->note);
    return file;
}

GPtrArray *staged_recover(const Store *store)
{
    GPtrArray *sentences = strings_new();
    g_autofree char *folder = store_file(store, STORE_STAGED);
    g_autoptr(GPtrArray) names = names_in_folder(folder);
    FOR_EACH (const char, name, names) {
        if (g_str_has_suffix(name, NOTE_SUFFIX))
            continue;
        g_autoptr(StagedFile) file = reopen(store, name);
        /* Nobody knows any more how its command ended. */
        if (!staged_file_deliver(file, false))
            g_ptr_array_add(sentences, staged_file_rescue(file));
    }
    return sentences;
}
