#include "view/layers.h"

#include "view/file-covers.h"
#include "view/held-mounts.h"
#include "view/overlay.h"

#include <sys/statvfs.h>

#define BLANK_FILE HELPER_BASE "/blank-file"

typedef struct {
    Layer *layer;
    char *stage;  /* where it is assembled */
    int root;     /* of the assembled mount */
    int exported; /* its copy in the export */
    HeldMounts *held;
    bool is_folder;
    bool covered; /* by a later layer at the same path */
} Mounted;

struct Layers {
    const Skeleton *view;
    GPtrArray *mounted;
    const char *folder_cover;
    struct stat blank_folder, blank_file;
    guint count;
};

/* EINVAL and ENOENT say that nothing is mounted there: assembling failed, or the host has deleted the source.
 */
static bool unmount(const char *path)
{
    return umount2(path, MNT_DETACH) == 0 || errno == EINVAL || errno == ENOENT;
}

/* No sandbox can reach a stage, and no name is used twice, so one that stays behind does no harm. */
static void mounted_free(gpointer data)
{
    Mounted *mounted = data;
    close_fd(&mounted->exported);
    close_fd(&mounted->root);
    if (!unmount(mounted->stage) || remove(mounted->stage) < 0)
        g_debug("cannot remove %s: %s", mounted->stage, strerrordesc_np(errno));
    held_mounts_free(mounted->held);
    record_free(mounted->layer);
    g_free(mounted->stage);
    g_free(mounted);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mounted, mounted_free)

/* Nobody can read it, as its mode is 000. */
static bool make_blank(const char *path, bool folder, struct stat *status)
{
    int made = folder ? mkdir(path, 0) : mknod(path, S_IFREG, 0);
    return made == 0 && stat(path, status) == 0;
}

/*
 * With --root a command can enter any folder of the user's. It would find the cover empty, and git would
 * commit that as deletions. The kernel has a folder that only the real root can enter.
 */
static const char *choose_folder_cover(struct stat *status)
{
    static const char barred[] = "/proc/tty/driver";
    struct stat kernels;
    if (access(barred, X_OK) == 0 || errno != EACCES || stat(barred, &kernels) < 0)
        return HELPER_BLANK_FOLDER;
    *status = kernels;
    return barred;
}

Layers *layers_new(const Skeleton *view, GError **error)
{
    struct stat folder, file;
    if (!make_blank(HELPER_BLANK_FOLDER, true, &folder) || !make_blank(BLANK_FILE, false, &file) ||
        !file_covers_make()) {
        set_errno_error(error, "cannot prepare the view");
        return nullptr;
    }
    const char *cover = choose_folder_cover(&folder);
    Layers *layers = g_new(Layers, 1);
    *layers = (Layers){view, g_ptr_array_new_with_free_func(mounted_free), cover, folder, file, 0};
    return layers;
}

/* In doubt it is not, which costs only one more mount. */
static bool is_masked(const Layers *layers, int fd, const struct stat *status, MaskKind kind)
{
    struct statvfs mount;
    if (is_same_file(status, &layers->blank_folder) || is_same_file(status, &layers->blank_file) ||
        is_file_cover(status))
        return true;
    if (kind == MASK_HIDE || fstatvfs(fd, &mount) < 0)
        return false;
    /* Nothing can be renamed on a read-only mount. */
    return mount.f_flag & ST_RDONLY || (kind == MASK_NO_RENAME && is_mount_root(fd));
}

static int clone_cover(const Layers *layers, int fd, const struct stat *status, MaskKind kind)
{
    if (kind != MASK_HIDE)
        return tree_clone(fd, "", kind == MASK_PROTECT ? MOUNT_READ_ONLY : 0, MS_PRIVATE);
    const char *blank = S_ISDIR(status->st_mode) ? layers->folder_cover : file_cover_for(fd, status);
    return tree_clone(AT_FDCWD, blank, MOUNT_READ_ONLY, MS_PRIVATE);
}

/* The mount that a file is on goes when the host removes the folder which that covers. Keeps EINVAL if not.
 */
static bool has_left_its_place(int fd, int root, const char *path)
{
    auto_fd current = open_no_links(root, path, O_PATH | O_NOFOLLOW);
    bool has_left =
        current < 0 ? means_absent(errno) || errno == EXDEV : mount_id(current, "") != mount_id(fd, "");
    errno = EINVAL;
    return has_left;
}

/* A path that is not there needs no mask until it appears. */
static bool mask_path(const Layers *layers, int root, const char *path, MaskKind kind)
{
    auto_fd fd = open_no_links(root, path, O_PATH | O_NOFOLLOW);
    if (fd < 0)
        return means_absent(errno) || errno == EXDEV; /* the host has just moved a folder out of the share */
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    if (is_masked(layers, fd, &status, kind))
        return true;
    auto_fd cover = clone_cover(layers, fd, &status, kind);
    if (cover >= 0 && tree_attach(cover, fd, ""))
        return true;
    /* The host may have replaced it again just now, which brings another refresh. */
    return errno == ENOENT || (errno == EINVAL && has_left_its_place(fd, root, path));
}

/* The workspace may have put one of its own in that place. */
static bool block_special_file(int root, const Mask *mask)
{
    auto_fd fd = open_no_links(root, mask->path, O_PATH | O_NOFOLLOW);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return means_absent(errno) || errno == EACCES;
    if (status.st_ino != mask->generation || !(S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)))
        return true;
    auto_fd cover = tree_clone(AT_FDCWD, BLANK_FILE, MOUNT_READ_ONLY, MS_PRIVATE);
    return (cover >= 0 && tree_attach(cover, fd, "")) || errno == ENOENT;
}

/* The folders above it become mount points too, or a command could rename one and make the path anew. */
static bool apply_mask(const Layers *layers, const Mounted *mounted, const Mask *mask)
{
    int root = mounted->root;
    if (mask->kind == MASK_BLOCK)
        return block_special_file(root, mask);
    for (const char *slash = mask->path; !mask->is_loose && (slash = strchr(slash + 1, '/'));) {
        g_autofree char *parent = g_strndup(mask->path, (gsize)(slash - mask->path));
        if (!mask_path(layers, root, parent, MASK_NO_RENAME))
            return false;
    }
    if (mask->kind == MASK_HOLD && held_mounts_has(mounted->held, mask))
        return true;
    /* An overlay lies on a read-only mount, which guards the folder while the overlay is replaced. */
    bool needs_mask = mask->kind != MASK_HOLD || !mask->is_surveyed;
    if (needs_mask &&
        !mask_path(layers, root, mask->path, mask->kind == MASK_HOLD ? MASK_PROTECT : mask->kind))
        return false;
    if (mask->kind == MASK_HOLD)
        held_mounts_add(mounted->held, root, mounted->layer->source, mask);
    return true;
}

/* Not even this process can enter every cover of a hidden folder. Keeps errno. */
static bool is_under_cover(const Layers *layers, int root, const char *path)
{
    int cause = errno;
    bool is_under = false;
    for (const char *slash = path; !is_under && (slash = strchr(slash + 1, '/'));) {
        g_autofree char *parent = g_strndup(path, (gsize)(slash - path));
        auto_fd fd = open_no_links(root, parent, O_PATH);
        struct stat status;
        is_under = fd >= 0 && fstat(fd, &status) == 0 && is_same_file(&status, &layers->blank_folder);
    }
    errno = cause;
    return is_under;
}

static bool apply_masks(const Layers *layers, const Mounted *mounted, GError **error)
{
    held_mounts_prune(mounted->held, mounted->root, mounted->layer->masks);
    FOR_EACH (const Mask, mask, mounted->layer->masks)
        if (!apply_mask(layers, mounted, mask) && !is_under_cover(layers, mounted->root, mask->path))
            return fail_errno(error, "cannot %s %s/%s", mask->kind == MASK_HIDE ? "hide" : "protect",
                              mounted->layer->source, mask->path);
    return true;
}

static bool mount_review(const Layer *layer, int source, const char *point, GError **error)
{
    g_autofree char *subvolume = nullptr;
    if (layer->needs_unique_inodes && !overlay_find_subvolume(source, &subvolume))
        return fail_errno(error, "cannot look for btrfs subvolumes in %s", layer->source);
    if (subvolume)
        return fail(error, BERTH_ERROR_INVALID,
                    "a VM cannot review %s, because %s in it is a btrfs subvolume; review a folder without "
                    "one, or use --backend namespace",
                    layer->source, subvolume);
    if (!overlay_mount(source, layer->review_folder, point))
        return fail_errno(
            error,
            "cannot review %s, which needs a folder with no mounts and none of berth's state in it, "
            "and a state folder on a local file system",
            layer->source);
    return true;
}

/* Private, or what the host mounts inside later would arrive without these flags. */
static bool mount_plain(const Layer *layer, int source, const char *point, GError **error)
{
    auto_fd tree = tree_clone(source, "", layer->read_only ? MOUNT_READ_ONLY : MOUNT_PLAIN, MS_PRIVATE);
    if (tree < 0 || !tree_attach(tree, AT_FDCWD, point))
        return fail_errno(error, "cannot share %s", layer->source);
    return true;
}

static bool assemble(const Layers *layers, Mounted *mounted, GError **error)
{
    const Layer *layer = mounted->layer;
    struct stat status;
    auto_fd source = layer_open_source(layer, &status, error);
    if (source < 0)
        return false;
    mounted->is_folder = S_ISDIR(status.st_mode);
    if (!make_empty(AT_FDCWD, mounted->stage, mounted->is_folder))
        return fail_errno(error, "cannot share %s", layer->source);
    if (layer->review_folder && !mount_review(layer, source, mounted->stage, error))
        return false;
    if (!layer->review_folder && !mount_plain(layer, source, mounted->stage, error))
        return false;
    if (mount(nullptr, mounted->stage, nullptr, MS_SHARED | MS_REC, nullptr) < 0)
        return fail_errno(error, "cannot share %s", layer->source);
    mounted->root = open(mounted->stage, O_PATH | O_CLOEXEC);
    if (mounted->root < 0)
        return fail_errno(error, "cannot share %s", layer->source);
    return apply_masks(layers, mounted, error);
}

static char *path_in_view(const Layer *layer)
{
    return g_strconcat("/" VIEW_EXPORT, layer->path, nullptr);
}

static bool export_layer(const Layers *layers, Mounted *mounted, GError **error)
{
    g_autofree char *path = path_in_view(mounted->layer);
    auto_fd point = skeleton_mount_point(layers->view, path, mounted->is_folder);
    if (point < 0)
        return fail(error, BERTH_ERROR_INVALID,
                    "cannot put %s inside another share, which has no such %s (%s); make one there, or "
                    "choose another path with SRC:DST",
                    mounted->layer->source, mounted->is_folder ? "folder" : "file", strerrordesc_np(errno));

    close_fd(&mounted->exported);
    mounted->exported = tree_clone(mounted->root, "", 0, MS_SLAVE);
    if (mounted->exported < 0 || !tree_attach(mounted->exported, point, ""))
        return fail_errno(error, "cannot share %s", mounted->layer->source);
    return true;
}

bool layers_attach(Layers *layers, const Layer *layer, GError **error)
{
    g_autoptr(Mounted) mounted = g_new(Mounted, 1);
    *mounted = (Mounted){record_copy(layer), g_strdup_printf(HELPER_BASE "/stage-%u", layers->count++),
                         .root = -1, .exported = -1, .held = held_mounts_new()};
    if (!assemble(layers, mounted, error) || !export_layer(layers, mounted, error))
        return false;
    FOR_EACH (Mounted, older, layers->mounted)
        older->covered |= path_below(older->layer->path, layer->path) != nullptr;
    g_ptr_array_add(layers->mounted, g_steal_pointer(&mounted));
    return true;
}

/* Whether the layer's path in the export leads to its copy. Sets errno when it leads nowhere. */
static bool look_at_place(const Layers *layers, const Mounted *mounted, bool *in_place)
{
    g_autofree char *path = path_in_view(mounted->layer);
    auto_fd seen = open_no_links(layers->view->root, path + 1, O_PATH);
    if (seen < 0)
        return false;
    guint64 there = mount_id(seen, "");
    guint64 own = mount_id(mounted->exported, "");
    *in_place = there == own;
    return there && own;
}

static bool unexport(const Layers *layers, const Mounted *mounted, GError **error)
{
    g_autofree char *exported = path_through_fd(mounted->exported, "");
    if (mounted->exported >= 0 && !unmount(exported))
        return fail_errno(error, "cannot take %s out of the sandbox", mounted->layer->source);
    bool in_place = false;
    if (look_at_place(layers, mounted, &in_place) && in_place)
        return fail(error, BERTH_ERROR_BUSY, "cannot take %s out of the sandbox; stop the workspace",
                    mounted->layer->source);
    g_autofree char *point = path_in_view(mounted->layer);
    skeleton_remove_mount_point(layers->view, point);
    return true;
}

bool layers_detach(Layers *layers, const char *path, GError **error)
{
    for (guint i = layers->mounted->len; i-- > 0;) {
        const Mounted *mounted = layers->mounted->pdata[i];
        if (!path_below(mounted->layer->path, path))
            continue;
        if (!unexport(layers, mounted, error))
            return false;
        g_ptr_array_remove_index(layers->mounted, i);
    }
    return true;
}

/* A share inside another loses its place when the host replaces its mount point, or a new mask covers it. */
static bool restore_place(const Layers *layers, Mounted *mounted, GError **error)
{
    if (mounted->covered)
        return true;
    bool in_place;
    if (look_at_place(layers, mounted, &in_place))
        return in_place || export_layer(layers, mounted, error);
    return means_absent(errno) || fail_errno(error, "cannot find %s in the sandbox", mounted->layer->source);
}

static void update_layer(Mounted *mounted, const Layout *layout)
{
    FOR_EACH (const Layer, layer, layout->layers) {
        if (g_str_equal(layer->path, mounted->layer->path) &&
            g_str_equal(layer->source, mounted->layer->source)) {
            record_free(mounted->layer);
            mounted->layer = record_copy(layer);
        }
    }
}

bool layers_refresh(Layers *layers, const Layout *layout, GError **error)
{
    FOR_EACH (Mounted, mounted, layers->mounted) {
        update_layer(mounted, layout);
        if (!apply_masks(layers, mounted, error) || !restore_place(layers, mounted, error))
            return false;
    }
    return true;
}
