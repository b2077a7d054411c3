#include "state/store.h"

#include "util/files.h"
#include "util/places.h"
#include "util/sockets.h"

#define DEFINITION "definition"
#define STATUS "status"
#define SOCKET "socket"
#define LOCK "lock"
#define MAX_NAME_LENGTH 64
/* No name begins with a dot, so these are never taken for workspaces. */
#define SCRATCH_PREFIX ".scratch-"
#define SCRATCH_LIFETIME_S 60

const RecordType status_type = {
    sizeof(Status),
    (const Field[]){
        FIELD(Status, pid),
        FIELD(Status, backend),
        FIELD(Status, accel),
        FIELD(Status, transport),
        FIELD(Status, reason),
        FIELD(Status, boot_id),
        FIELD(Status, failure),
        {0},
    },
};

char *store_path(const char *name)
{
    return g_build_filename(state_folder(), "workspaces", name, nullptr);
}

bool store_check_name(const char *name, GError **error)
{
    if (!name)
        return fail(error, BERTH_ERROR_INVALID, "the workspace has no name");
    gsize length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");
    if (!g_ascii_isalnum(*name) || name[length] || length > MAX_NAME_LENGTH)
        return fail(error, BERTH_ERROR_INVALID,
                    "'%.80s' is not a name: use up to %d letters, digits, '.', '_' and '-', starting with a "
                    "letter or digit",
                    name, MAX_NAME_LENGTH);
    return true;
}

GPtrArray *store_list(void)
{
    g_autofree char *folder = store_path(nullptr);
    return names_in_folder(folder);
}

GPtrArray *names_in_folder(const char *folder)
{
    GPtrArray *names = strings_new();
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (store_check_name(name, nullptr))
            strings_add(names, name, nullptr);
    strings_sort(names);
    return names;
}

static Store *open_folder(const char *name, const char *path)
{
    int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return nullptr;
    Store *store = g_new(Store, 1);
    *store = (Store){g_strdup(name), path_resolve(path), dir, -1};
    return store;
}

Store *store_open(const char *name, GError **error)
{
    if (!store_check_name(name, error))
        return nullptr;
    g_autofree char *path = store_path(name);
    Store *store = open_folder(name, path);
    if (!store && errno == ENOENT)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                    "there is no workspace named '%s'; 'berth ls' lists them, 'berth create' makes one",
                    name);
    else if (!store)
        set_errno_error(error, "cannot open %s", path);
    return store;
}

void store_free(Store *store)
{
    close_fd(&store->lock);
    close_fd(&store->dir);
    g_free(store->name);
    g_free(store->path);
    g_free(store);
}

/* What a create or a remove left behind when it was killed. */
static void sweep_scratch(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(folder, name);
        struct stat status;
        if (g_str_has_prefix(name, SCRATCH_PREFIX) && lstat(path, &status) == 0 &&
            status.st_ctime + SCRATCH_LIFETIME_S < time(nullptr))
            remove_tree(AT_FDCWD, path, nullptr);
    }
}

static char *make_scratch(GError **error)
{
    g_autofree char *folder = store_path(nullptr);
    g_autofree char *path = store_path(SCRATCH_PREFIX "XXXXXX");
    sweep_scratch(folder);
    if (g_mkdir_with_parents(folder, 0700) == 0 && g_mkdtemp(path))
        return g_steal_pointer(&path);
    set_errno_error(error, "cannot write to %s (XDG_STATE_HOME chooses another folder)", folder);
    return nullptr;
}

static bool fill_and_publish(Store *store, const Spec *spec, GError **error)
{
    g_autofree char *path = store_path(store->name);
    if (!store_lock(store, error) || !store_write_spec(store, spec, error))
        return false;
    if (mkdirat(store->dir, STORE_HOME, 0700) < 0)
        return fail_errno(error, "cannot make a HOME in %s", store->path);
    /* This never replaces a workspace, whose folder is not empty. */
    if (rename(store->path, path) < 0)
        return errno == ENOTEMPTY || errno == EEXIST ? fail(error, BERTH_ERROR_EXISTS,
                                                            "a workspace named '%s' exists; use it with "
                                                            "'berth exec', or remove it with 'berth rm'",
                                                            store->name)
                                                     : fail_errno(error, "cannot make %s", path);
    g_free(store->path);
    store->path = path_resolve(path);
    return true;
}

Store *store_create(const char *name, const Spec *spec, GError **error)
{
    g_autofree char *scratch = store_check_name(name, error) ? make_scratch(error) : nullptr;
    if (!scratch)
        return nullptr;
    g_autoptr(Store) store = open_folder(name, scratch);
    if (store ? fill_and_publish(store, spec, error) : fail_errno(error, "cannot open %s", scratch))
        return g_steal_pointer(&store);
    g_clear_pointer(&store, store_free);
    remove_tree(AT_FDCWD, scratch, nullptr);
    return nullptr;
}

bool store_remove(Store *store, GError **error)
{
    g_autofree char *scratch = store_path(SCRATCH_PREFIX "removed");
    g_autofree char *unique = g_strdup_printf("%s-%08x", scratch, g_random_int());
    if (rename(store->path, unique) < 0)
        return fail_errno(error, "cannot remove %s", store->path);
    /* NFS and FUSE keep a file that is open under another name. */
    close_fd(&store->lock);
    return remove_tree(AT_FDCWD, unique, error);
}

bool store_lock(Store *store, GError **error)
{
    auto_fd fd = openat(store->dir, LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct flock whole = {.l_type = F_WRLCK};
    if (fd < 0)
        return fail_errno(error, "cannot lock %s", store->path);
    if (fcntl(fd, F_OFD_SETLK, &whole) < 0)
        return fail(error, BERTH_ERROR_BUSY, "workspace '%s' is being started, stopped or changed; try again",
                    store->name);
    store->lock = g_steal_fd(&fd);
    return true;
}

bool store_is_locked(const Store *store)
{
    auto_fd fd = openat(store->dir, LOCK, O_RDONLY | O_CLOEXEC);
    struct flock whole = {.l_type = F_WRLCK};
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

char *store_file(const Store *store, const char *name)
{
    return path_join(store->path, name);
}

char *store_review_folder(const Store *store, const Share *share)
{
    return g_build_filename(store->path, STORE_REVIEWS, share->changes, nullptr);
}

static gpointer read_record(const Store *store, const char *name, const RecordType *type, GError **error)
{
    g_autofree char *path = store_file(store, name);
    return record_load(path, type, error);
}

static bool write_record(const Store *store, const char *name, gconstpointer record,
                         GFileSetContentsFlags flags, GError **error)
{
    g_autofree char *path = store_file(store, name);
    return record_save(path, record, flags, error);
}

static bool is_whole(const Spec *spec)
{
    FOR_EACH (const Share, share, spec->shares)
        if (!share->source || !share->target || share->mode > SHARE_REVIEW ||
            (share->mode == SHARE_REVIEW && !share->changes))
            return false;
    return spec->format == SPEC_FORMAT && spec->backend <= BACKEND_NAMESPACE &&
           spec->last_backend <= BACKEND_NAMESPACE && spec->accel <= ACCEL_TCG;
}

Spec *store_read_spec(const Store *store, GError **error)
{
    g_autoptr(Spec) spec = read_record(store, DEFINITION, &spec_type, error);
    if (!spec || is_whole(spec))
        return g_steal_pointer(&spec);
    if (spec->format > SPEC_FORMAT)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_UNAVAILABLE,
                    "workspace '%s' has format %u, from a newer berth; upgrade berth", store->name,
                    spec->format);
    else
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_FAILED,
                    "%s/" DEFINITION " is damaged; 'berth rm --force' removes the workspace", store->path);
    return nullptr;
}

bool store_write_spec(const Store *store, const Spec *spec, GError **error)
{
    return write_record(store, DEFINITION, spec, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                        error);
}

Status *store_read_status(const Store *store)
{
    Status *status = read_record(store, STATUS, &status_type, nullptr);
    if (status && status->backend <= BACKEND_NAMESPACE && status->accel <= ACCEL_TCG)
        return status;
    g_clear_pointer(&status, record_free);
    return record_new(&status_type);
}

bool store_write_status(const Store *store, const Status *status, GError **error)
{
    if (status)
        return write_record(store, STATUS, status,
                            G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, error);
    unlinkat(store->dir, STATUS, 0);
    return true;
}

int store_listen(const Store *store)
{
    return listen_in_folder(store->dir, SOCKET);
}

int store_connect(const Store *store)
{
    return connect_in_folder(store->dir, SOCKET);
}

void store_stop_listening(const Store *store)
{
    unlinkat(store->dir, SOCKET, 0);
}
