#include "state/store.h"

#include "util/files.h"
#include "util/places.h"
#include "util/sockets.h"

#define DEFINITION "definition"
#define STATUS "status"
#define SOCKET "socket"
#define LOCK "lock"
/* No name begins with a dot, so these are never taken for workspaces. */
#define SCRATCH_PREFIX ".scratch-"

static constexpr int MAX_NAME_LENGTH = 64;
static constexpr time_t SCRATCH_LIFETIME_S = 60;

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
        {},
    },
};

char *store_path(const char *name)
{
    return g_build_filename(state_folder(), "workspaces", name, nullptr);
}

char *store_name_for_run(void)
{
    return g_strdup_printf("run-%06x", g_random_int() & 0xffffff);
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

/* Sets errno. */
static Store *open_folder(const char *name, const char *path)
{
    auto_fd dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return nullptr;
    char *real = path_resolve(path);
    if (!real)
        return nullptr;
    Store *store = g_new(Store, 1);
    *store = (Store){.name = g_strdup(name), .path = real, .dir = g_steal_fd(&dir), .lock = -1};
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

/* Removes what a create or a remove left behind when it was killed. What stays is tried again next time. */
static void sweep_scratch(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (!g_str_has_prefix(name, SCRATCH_PREFIX))
            continue;
        g_autofree char *path = path_join(folder, name);
        struct stat status;
        if (lstat(path, &status) == 0 && status.st_ctime + SCRATCH_LIFETIME_S < time(nullptr))
            (void)remove_tree(AT_FDCWD, path, nullptr);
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

/* A rename never replaces a workspace, because its folder is not empty. */
static bool move_into_place(Store *store, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(store->path);
    g_autofree char *path = path_join(folder, store->name);
    if (rename(store->path, path) == 0) {
        g_free(store->path);
        store->path = g_steal_pointer(&path);
        return true;
    }
    if (errno != ENOTEMPTY && errno != EEXIST)
        return fail_errno(error, "cannot make %s", path);
    return fail(error, BERTH_ERROR_EXISTS,
                "a workspace named '%s' exists; use it with 'berth exec', or remove it with 'berth rm'",
                store->name);
}

static Store *create_from_scratch(const char *name, const char *scratch, const Spec *spec, GError **error)
{
    g_autoptr(Store) store = open_folder(name, scratch);
    if (!store) {
        set_errno_error(error, "cannot open %s", scratch);
        return nullptr;
    }
    if (!store_lock(store, error))
        return nullptr;
    if (!store_write_spec(store, spec, error))
        return nullptr;
    if (mkdirat(store->dir, STORE_HOME, 0700) < 0) {
        set_errno_error(error, "cannot make a HOME in %s", store->path);
        return nullptr;
    }
    if (!move_into_place(store, error))
        return nullptr;
    return g_steal_pointer(&store);
}

Store *store_create(const char *name, const Spec *spec, GError **error)
{
    if (!store_check_name(name, error))
        return nullptr;
    g_autofree char *scratch = make_scratch(error);
    if (!scratch)
        return nullptr;
    Store *store = create_from_scratch(name, scratch, spec, error);
    if (!store)
        (void)remove_tree(AT_FDCWD, scratch, nullptr); /* or else it is swept later */
    return store;
}

bool store_remove(Store *store, GError **error)
{
    if (!store_check_in_place(store, error))
        return false;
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
    if (fcntl(fd, F_OFD_SETLK, &whole) == 0) {
        store->lock = g_steal_fd(&fd);
        return true;
    }
    if (errno != EAGAIN && errno != EACCES)
        return fail_errno(error, "cannot lock %s", store->path);
    return fail(error, BERTH_ERROR_BUSY, "workspace '%s' is being started, stopped or changed; try again",
                store->name);
}

bool store_is_locked(const Store *store)
{
    auto_fd fd = openat(store->dir, LOCK, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT && errno != ESTALE;
    struct flock whole = {.l_type = F_WRLCK};
    return fcntl(fd, F_OFD_GETLK, &whole) < 0 || whole.l_type != F_UNLCK;
}

/* A fault that says nothing about the path, such as a lack of memory, must not end a workspace. */
static bool leads_elsewhere(const char *path, int fd)
{
    struct stat named, held;
    if (stat(path, &named) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ESTALE;
    if (fstat(fd, &held) < 0)
        return errno == ESTALE;
    return !is_same_file(&named, &held);
}

bool store_check_in_place(const Store *store, GError **error)
{
    /* The lock file also shows a folder that was emptied, in which another keeper could take a new lock. */
    bool is_held = store->lock >= 0;
    g_autofree char *path = store_file(store, is_held ? LOCK : "");
    if (leads_elsewhere(path, is_held ? store->lock : store->dir))
        return fail(error, BERTH_ERROR_STOPPED, "the workspace's folder %s was removed or renamed",
                    store->path);
    return true;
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
    if (!store_check_in_place(store, error))
        return false;
    g_autofree char *path = store_file(store, name);
    return record_save(path, record, flags, error);
}

static bool is_whole(const Spec *spec)
{
    FOR_EACH (const Share, share, spec->shares)
        if (!share->source || !share->target || share->mode > SHARE_REVIEW ||
            (share->mode == SHARE_REVIEW && !share->changes))
            return false;
    return spec->format == SPEC_FORMAT && spec->backend < N_BACKEND_KINDS &&
           spec->last_backend < N_BACKEND_KINDS && spec->accel < N_ACCELS;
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
    if (status && status->backend < N_BACKEND_KINDS && status->accel < N_ACCELS)
        return status;
    g_clear_pointer(&status, record_free);
    return record_new(&status_type);
}

bool store_write_status(const Store *store, const Status *status, GError **error)
{
    if (status)
        return write_record(store, STATUS, status,
                            G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, error);
    if (unlinkat(store->dir, STATUS, 0) < 0 && errno != ENOENT)
        return fail_errno(error, "cannot remove %s/" STATUS, store->path);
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
    /* A socket that stays refuses connections, and the next keeper replaces it. */
    (void)unlinkat(store->dir, SOCKET, 0);
}
