#include "triggers/folder-index.h"

#include "triggers/folder-cache.h"
#include "util/stamp.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>

/* Listing so few folders is no slower than writing the cache. */
static constexpr guint LISTINGS_WORTH_SAVING = 16;
/* File times move in ticks, so a folder that has changed this recently can change again unnoticed. */
static constexpr gint64 TICK_NS = 20'000'000;
static constexpr gint64 COARSE_TICK_NS = 2'000'000'000;
static constexpr mode_t OWNER_LISTS = S_IRUSR | S_IXUSR;
static constexpr guint32 EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR;

typedef struct {
    char *path;
    guint64 inode;
    mode_t mode;
} Unbarred;

struct FolderIndex {
    int top_fd;
    char *top_path;
    Folder *top;
    GPtrArray *notes;
    FolderFinds finds;
    guint unsaved_listings;
    GArray *unbarred;

    int inotify;         /* -1 until something is watched */
    GHashTable *watched; /* Folders by watch */
    guint max_watches;

    /* Of the refresh that is under way. */
    RefreshFlags flags;
    gint64 now;
    dev_t device; /* the last that was met */
    long device_type;
};

FolderIndex *folder_index_new(int top, const char *path)
{
    FolderIndex *index = g_new(FolderIndex, 1);
    *index = (FolderIndex){
        .top_fd = top,
        .top_path = g_strdup(path),
        .notes = strings_new(),
        .finds = {g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()},
        .unbarred = g_array_new(false, false, sizeof(Unbarred)),
        .inotify = -1,
        .watched = g_hash_table_new(nullptr, nullptr),
    };
    index->top = folder_cache_load(path, index->notes);
    return index;
}

void folder_index_free(FolderIndex *index)
{
    folder_index_bar(index);
    close_fd(&index->inotify);
    g_hash_table_unref(index->watched);
    g_array_unref(index->unbarred);
    g_ptr_array_unref(index->finds.work_trees);
    g_ptr_array_unref(index->finds.git_folders);
    g_ptr_array_unref(index->finds.special_files);
    g_ptr_array_unref(index->notes);
    folder_free(index->top);
    g_free(index->top_path);
    g_free(index);
}

/* Watches. */

/* Editors need watches too, so an index takes at most a quarter of the user's. */
static void start_watching(FolderIndex *index)
{
    index->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    index->max_watches = (guint)(read_counter("/proc/sys/fs/inotify/max_user_watches", "") / 4);
}

static bool wants_watch(const FolderIndex *index, const Folder *folder)
{
    if (folder->watch || !(index->flags & REFRESH_WATCH) || index->inotify < 0)
        return false;
    return g_hash_table_size(index->watched) < index->max_watches;
}

/* By descriptor, since a command could swap the folder at a path for just that moment. */
static void add_watch(FolderIndex *index, Folder *folder, int fd)
{
    g_autofree char *path = path_through_fd(fd, "");
    int watch = inotify_add_watch(index->inotify, path, EVENTS);
    if (watch < 0 && errno == ENOSPC)
        index->max_watches = g_hash_table_size(index->watched);
    if (watch < 0)
        return;
    /* A folder that was moved keeps its watch. */
    Folder *before = g_hash_table_lookup(index->watched, GINT_TO_POINTER(watch));
    if (before)
        before->watch = 0;
    folder->watch = watch;
    g_hash_table_insert(index->watched, GINT_TO_POINTER(watch), folder);
}

static void remove_watches(FolderIndex *index, Folder *folder)
{
    if (folder->watch) {
        g_hash_table_remove(index->watched, GINT_TO_POINTER(folder->watch));
        /* It fails when the folder is gone, and its watch with it. */
        (void)inotify_rm_watch(index->inotify, folder->watch);
        folder->watch = 0;
    }
    for (guint i = 0; folder->children && i < folder->children->len; i++)
        remove_watches(index, folder->children->pdata[i]);
}

static void take_event(FolderIndex *index, const struct inotify_event *event)
{
    Folder *folder = g_hash_table_lookup(index->watched, GINT_TO_POINTER(event->wd));
    if (event->mask & IN_Q_OVERFLOW)
        index->top->has_moves = true;
    if (!folder || (event->mask & IN_ATTRIB && event->len > 0))
        return;
    folder->has_events = true;
    folder->has_moves |= event->mask & IN_ISDIR && event->mask & (IN_MOVE | IN_DELETE);
    if (event->mask & IN_IGNORED) {
        g_hash_table_remove(index->watched, GINT_TO_POINTER(folder->watch));
        folder->watch = 0;
    }
}

/* Only those that are waiting, or a busy command could keep this going for good. */
static void take_events(FolderIndex *index)
{
    int waiting = 0;
    if (index->inotify < 0)
        return;
    if (ioctl(index->inotify, FIONREAD, &waiting) < 0)
        index->top->has_moves = true;
    if (waiting == 0)
        return;
    g_autofree char *events = g_malloc((gsize)waiting);
    ssize_t size = read(index->inotify, events, (gsize)waiting);
    index->top->has_moves |= size != waiting;
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);
        take_event(index, event);
        at += (ssize_t)(sizeof *event + event->len);
    }
}

/* Listing. */

static bool set_mode(int fd, mode_t mode)
{
    g_autofree char *path = path_through_fd(fd, "");
    return chmod(path, mode & ALLPERMS) == 0;
}

static bool bars_owner(const struct stat *status)
{
    return (status->st_mode & OWNER_LISTS) != OWNER_LISTS && status->st_uid == geteuid() && geteuid() != 0;
}

/* git passes through a folder that cannot be listed, so that one is opened even while commands run. */
static void unbar(FolderIndex *index, const Folder *folder, int fd, const struct stat *status)
{
    bool is_needed = index->flags & REFRESH_UNBAR || status->st_mode & S_IXUSR;
    if (!is_needed || !set_mode(fd, status->st_mode | OWNER_LISTS))
        return;
    Unbarred unbarred = {g_strdup(folder->path), status->st_ino, status->st_mode};
    g_array_append_val(index->unbarred, unbarred);
}

void folder_index_bar(FolderIndex *index)
{
    /* Inner ones first, while they can be reached. */
    for (guint i = index->unbarred->len; i-- > 0;) {
        const Unbarred *unbarred = &g_array_index(index->unbarred, Unbarred, i);
        auto_fd fd = open_no_links(index->top_fd, unbarred->path, O_PATH | O_DIRECTORY);
        struct stat status;
        bool is_same = fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == unbarred->inode;
        if (is_same && !set_mode(fd, unbarred->mode))
            g_debug("cannot restore the mode of %s: %s", unbarred->path, strerrordesc_np(errno));
        g_free(unbarred->path);
    }
    g_array_set_size(index->unbarred, 0);
}

static bool is_among(long type, const long *types, gsize count)
{
    for (gsize i = 0; i < count; i++)
        if (type == types[i])
            return true;
    return false;
}

/* Elsewhere, as on FAT and many FUSE file systems, a command can put a folder's ctime back. */
static bool keeps_ctime(long type)
{
    static constexpr long zfs = 0x2fc12fc1;
    static constexpr long bcachefs = 0xca451a4e;
    static const long types[] = {
        EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC, TMPFS_MAGIC, F2FS_SUPER_MAGIC,
        NFS_SUPER_MAGIC,  OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC,    zfs,         bcachefs,
    };
    return is_among(type, types, G_N_ELEMENTS(types));
}

/* Nobody can make a file in these, and listing an automounter's folders would mount them all. */
static bool is_the_kernels(long type)
{
    static const long types[] = {
        PROC_SUPER_MAGIC,   SYSFS_MAGIC,         DEVPTS_SUPER_MAGIC,
        CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, AUTOFS_SUPER_MAGIC,
    };
    return is_among(type, types, G_N_ELEMENTS(types));
}

/* 0 if that cannot be told. */
static long file_system_type(FolderIndex *index, int fd, const struct stat *status)
{
    struct statfs file_system;
    if (status->st_dev != index->device) {
        index->device = status->st_dev;
        index->device_type = fstatfs(fd, &file_system) == 0 ? file_system.f_type : 0;
    }
    return index->device_type;
}

static gint64 reliable_ctime(FolderIndex *index, int fd, const struct stat *status)
{
    gint64 changed = stamp_from_status(status).changed;
    gint64 tick = status->st_ctim.tv_nsec ? TICK_NS : COARSE_TICK_NS;
    bool is_reliable = changed + tick < index->now && !bars_owner(status) &&
                       keeps_ctime(file_system_type(index, fd, status));
    return is_reliable ? changed : 0;
}

/* Some file systems ignore case. */
static FolderNames kind_of_name(const char *name)
{
    if (g_ascii_strcasecmp(name, ".git") == 0)
        return HAS_DOT_GIT;
    if (g_ascii_strcasecmp(name, "HEAD") == 0)
        return HAS_HEAD;
    if (g_ascii_strcasecmp(name, "objects") == 0 || g_ascii_strcasecmp(name, "commondir") == 0)
        return HAS_OBJECTS;
    return 0;
}

static unsigned type_of(int dir, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN || fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return entry->d_type;
    return IFTODT(status.st_mode);
}

/* `known` has the children that the folder had before, by path. */
static void add_entry(const FolderIndex *index, Folder *folder, const char *name, unsigned type,
                      GHashTable *known)
{
    folder->names |= kind_of_name(name);
    if (type != DT_DIR && type != DT_SOCK && type != DT_FIFO)
        return;
    g_autofree char *path = g_strconcat(folder->path, *folder->path ? "/" : "", name, nullptr);
    /* git does not work where its path does not fit. */
    if (strlen(index->top_path) + 1 + strlen(path) >= PATH_MAX)
        return;
    if (type != DT_DIR) {
        folder_add_special_file(folder, g_steal_pointer(&path));
        return;
    }
    gpointer child;
    if (!g_hash_table_steal_extended(known, path, nullptr, &child))
        child = folder_new(g_steal_pointer(&path));
    folder_add_child(folder, child);
}

static GHashTable *take_children(Folder *folder)
{
    GHashTable *known = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, folder_free);
    while (folder->children && folder->children->len > 0) {
        Folder *child = g_ptr_array_steal_index_fast(folder->children, folder->children->len - 1);
        g_hash_table_replace(known, child->path, child);
    }
    return known;
}

static void remove_watches_of(gpointer path, gpointer folder, gpointer index)
{
    remove_watches(index, folder);
}

/* `entries` is NULL for a folder that is gone or barred. Returns 0 or an errno. */
static int read_entries(FolderIndex *index, Folder *folder, DIR *entries, int dir)
{
    g_autoptr(GHashTable) known = take_children(folder);
    g_clear_pointer(&folder->special_files, g_ptr_array_unref);
    folder->names = 0;
    int failure = 0;
    while (entries) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        failure = errno;
        if (!entry)
            break;
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            add_entry(index, folder, entry->d_name, type_of(dir, entry), known);
    }
    g_hash_table_foreach(known, remove_watches_of, index);
    index->unsaved_listings++;
    return failure;
}

/* What is out of reach here is so for commands and for the user's tools too. Anything else is a failure. */
static bool is_out_of_reach(int number)
{
    static const int numbers[] = {ENOENT, ENOTDIR, ELOOP, EACCES, EPERM, ESTALE, ENOTCONN, EXDEV};
    for (gsize i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (number == numbers[i])
            return true;
    return false;
}

static int list_entries(FolderIndex *index, Folder *folder, int handle)
{
    auto_fd fd = openat(handle, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? nullptr : fdopendir(fd);
    if (!entries)
        return errno;
    g_steal_fd(&fd);
    int failure = read_entries(index, folder, entries, handle);
    closedir(entries);
    return failure;
}

static bool is_as_listed(const Folder *folder, const struct stat *status)
{
    return folder->inode == status->st_ino && folder->changed == stamp_from_status(status).changed;
}

/* Returns 0 or an errno. */
static int watch_and_list(FolderIndex *index, Folder *folder)
{
    struct stat status;
    auto_fd fd = open_no_links(index->top_fd, folder->path, O_PATH | O_DIRECTORY);
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno;
    if (is_the_kernels(file_system_type(index, fd, &status)))
        return EXDEV;
    if (status.st_ino != folder->inode)
        remove_watches(index, folder);
    if (bars_owner(&status)) {
        remove_watches(index, folder);
        unbar(index, folder, fd, &status);
    } else if (wants_watch(index, folder)) {
        add_watch(index, folder, fd);
        /* Again, for what happened before the watch. */
        if (fstat(fd, &status) < 0)
            return errno;
    }
    if (is_as_listed(folder, &status))
        return 0;
    folder->inode = status.st_ino;
    folder->changed = reliable_ctime(index, fd, &status);
    return list_entries(index, folder, fd);
}

static bool is_current(const FolderIndex *index, const Folder *folder, bool trusts_watch)
{
    struct stat status;
    if (folder->watch && trusts_watch && !folder->has_events)
        return true;
    if (!folder->changed || wants_watch(index, folder))
        return false;
    int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT;
    return fstatat(index->top_fd, folder->path, &status, flags) == 0 && is_as_listed(folder, &status);
}

static bool update(FolderIndex *index, Folder *folder, GError **error)
{
    int failure = watch_and_list(index, folder);
    if (!failure)
        return true;
    folder->changed = 0;
    remove_watches(index, folder);
    read_entries(index, folder, nullptr, AT_FDCWD);
    errno = failure;
    return is_out_of_reach(failure) || fail_errno(error, "cannot list %s/%s", index->top_path, folder->path);
}

static void add_finds(FolderFinds *finds, const Folder *folder)
{
    if (folder->names & HAS_DOT_GIT)
        g_ptr_array_add(finds->work_trees, folder->path);
    if (folder->names & HAS_HEAD && folder->names & HAS_OBJECTS)
        g_ptr_array_add(finds->git_folders, folder->path);
    if (folder->special_files)
        g_ptr_array_extend(finds->special_files, folder->special_files, nullptr, nullptr);
}

static bool visit(FolderIndex *index, Folder *folder, bool trusts_watch, GError **error)
{
    trusts_watch &= !folder->has_moves;
    if (!is_current(index, folder, trusts_watch) && !update(index, folder, error))
        return false;
    add_finds(&index->finds, folder);
    for (guint i = 0; folder->children && i < folder->children->len; i++)
        if (!visit(index, folder->children->pdata[i], trusts_watch, error))
            return false;
    folder->has_events = folder->has_moves = false;
    return true;
}

const FolderFinds *folder_index_refresh(FolderIndex *index, RefreshFlags flags, GError **error)
{
    if (flags & REFRESH_WATCH && index->inotify < 0)
        start_watching(index);
    index->flags = flags;
    index->now = stamp_now();
    take_events(index);
    g_ptr_array_set_size(index->finds.work_trees, 0);
    g_ptr_array_set_size(index->finds.git_folders, 0);
    g_ptr_array_set_size(index->finds.special_files, 0);
    return visit(index, index->top, true, error) ? &index->finds : nullptr;
}

int folder_index_events(const FolderIndex *index)
{
    return index->inotify;
}

static guint64 signature_below(const Folder *folder, const char *path, int top_fd)
{
    bool is_inside = path_below(folder->path, path);
    if (!is_inside && *folder->path && !path_below(path, folder->path))
        return 0;
    Stamp stamp = {};
    if (is_inside && !stamp_read(top_fd, folder->path, &stamp, nullptr))
        return 0;
    guint64 signature = stamp.inode + (guint64)stamp.changed;
    for (guint i = 0; folder->children && i < folder->children->len; i++)
        signature += signature_below(folder->children->pdata[i], path, top_fd);
    return signature;
}

guint64 folder_index_signature(const FolderIndex *index, const char *path)
{
    return signature_below(index->top, path, index->top_fd);
}

const GPtrArray *folder_index_notes(const FolderIndex *index)
{
    return index->notes;
}

void folder_index_save(FolderIndex *index, GPtrArray *notes)
{
    bool has_new_notes = false;
    FOR_EACH (const char, note, notes)
        has_new_notes |= !strings_contain(index->notes, note);
    if (!has_new_notes && index->unsaved_listings < LISTINGS_WORTH_SAVING)
        return;
    g_ptr_array_unref(index->notes);
    index->notes = g_ptr_array_ref(notes);
    index->unsaved_listings = 0;
    folder_cache_save(index->top_path, index->top, notes);
}
