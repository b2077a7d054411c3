/*
 * Each share is assembled out of sight, with its masks, and only then copied into the export. The copy, and
 * the sandbox's copies of that, receive whatever is later mounted on the assembled one.
 */
#include "view/helper.h"

#include <sys/statvfs.h>

#define BLANK_FILE HELPER_BASE "/blank-file"

typedef struct {
    Layer *layer;
    char *stage;
    int root;
    bool folder;
    bool covered; /* by a later layer at the same path */
    int exported;
} Mounted;

struct Layers {
    const Skeleton *view;
    GPtrArray *mounted;
    struct stat blank_folder, blank_file;
    guint count;
};

static void mounted_free(gpointer data)
{
    Mounted *mounted = data;
    close_fd(&mounted->exported);
    close_fd(&mounted->root);
    umount2(mounted->stage, MNT_DETACH);
    remove(mounted->stage);
    record_free(mounted->layer);
    g_free(mounted->stage);
    g_free(mounted);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mounted, mounted_free)

Layers *layers_new(const Skeleton *view, GError **error)
{
    struct stat folder, file;
    if (mkdir(HELPER_BLANK_FOLDER, 0) < 0 || mknod(BLANK_FILE, S_IFREG, 0) < 0 || stat(HELPER_BLANK_FOLDER, &folder) < 0 ||
        stat(BLANK_FILE, &file) < 0) {
        set_errno_error(error, "cannot prepare the view");
        return nullptr;
    }
    Layers *layers = g_new(Layers, 1);
    *layers = (Layers){view, g_ptr_array_new_with_free_func(mounted_free), folder, file, 0};
    return layers;
}

static bool is_masked(const Layers *layers, int fd, const struct stat *status, MaskKind kind)
{
    struct statvfs mount;
    if (is_same_file(status, &layers->blank_folder) || is_same_file(status, &layers->blank_file))
        return true;
    if (kind == MASK_HIDE || fstatvfs(fd, &mount) < 0)
        return false;
    /* Nothing can be renamed on a read-only mount. */
    return mount.f_flag & ST_RDONLY || (kind == MASK_PIN && is_mount_root(fd));
}

/* A path that is not there needs no mask until it appears. */
static bool mask_one(const Layers *layers, int root, const char *path, MaskKind kind)
{
    auto_fd fd = open_no_links(root, path, O_PATH | O_NOFOLLOW);
    struct stat status;
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    if (fstat(fd, &status) < 0)
        return false;
    if (is_masked(layers, fd, &status, kind))
        return true;
    auto_fd cover = kind == MASK_HIDE
                        ? tree_clone(AT_FDCWD, S_ISDIR(status.st_mode) ? HELPER_BLANK_FOLDER : BLANK_FILE,
                                     MOUNT_READ_ONLY, MS_PRIVATE)
                        : tree_clone(fd, "", kind == MASK_PROTECT ? MOUNT_READ_ONLY : 0, MS_PRIVATE);
    /* The host may have replaced it again just now, which brings another refresh. */
    return (cover >= 0 && tree_attach(cover, fd, "")) || errno == ENOENT;
}

static bool apply_masks(const Layers *layers, const Mounted *mounted, GError **error)
{
    FOR_EACH (const Mask, mask, mounted->layer->masks) {
        bool applied = true;
        for (const char *slash = mask->path; applied && (slash = strchr(slash + 1, '/'));) {
            g_autofree char *parent = g_strndup(mask->path, (gsize)(slash - mask->path));
            applied = mask_one(layers, mounted->root, parent, MASK_PIN);
        }
        if (!applied || !mask_one(layers, mounted->root, mask->path, mask->kind))
            return fail_errno(error, "cannot %s %s/%s", mask->kind == MASK_HIDE ? "hide" : "protect",
                              mounted->layer->source, mask->path);
    }
    return true;
}

static bool mount_review(const Layer *layer, int source, const char *point, GError **error)
{
    g_autofree char *subvolume = layer->needs_unique_inodes ? overlay_find_subvolume(source) : nullptr;
    if (subvolume)
        return fail(error, BERTH_ERROR_INVALID,
                    "a VM cannot review %s, because %s in it is a btrfs subvolume; review a folder without "
                    "one, or use --backend namespace",
                    layer->source, subvolume);
    return overlay_mount(source, layer->review_folder, point) ||
           fail_errno(
               error,
               "cannot review %s, which needs a folder with no mounts and none of berth's state in it, "
               "and a state folder on a local file system",
               layer->source);
}

static bool assemble(const Layers *layers, Mounted *mounted, GError **error)
{
    const Layer *layer = mounted->layer;
    /* The path was resolved when it was granted. A link in it now was put there since, perhaps by a command.
     */
    auto_fd source = open_no_links(AT_FDCWD, layer->source, O_PATH);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0)
        return fail(error, BERTH_ERROR_NOT_FOUND,
                    "cannot share %s: %s; restore it, or drop the share with 'berth umount'", layer->source,
                    errno == ELOOP ? "it has become a link" : strerrordesc_np(errno));
    if ((layer->device || layer->inode) && (status.st_dev != layer->device || status.st_ino != layer->inode))
        return fail(error, BERTH_ERROR_CONFLICT, "%s was replaced while it was being granted; try again",
                    layer->source);
    mounted->folder = S_ISDIR(status.st_mode);
    if (mounted->folder ? mkdir(mounted->stage, 0700) : mknod(mounted->stage, S_IFREG, 0))
        return fail_errno(error, "cannot share %s", layer->source);
    if (layer->review_folder) {
        if (!mount_review(layer, source, mounted->stage, error))
            return false;
    } else {
        /* Private, or what the host mounts inside later would arrive without these flags. */
        auto_fd tree = tree_clone(source, "", layer->read_only ? MOUNT_READ_ONLY : MOUNT_PLAIN, MS_PRIVATE);
        if (tree < 0 || !tree_attach(tree, AT_FDCWD, mounted->stage))
            return fail_errno(error, "cannot share %s", layer->source);
    }
    if (mount(nullptr, mounted->stage, nullptr, MS_SHARED | MS_REC, nullptr) < 0 ||
        (mounted->root = open(mounted->stage, O_PATH | O_CLOEXEC)) < 0)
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
    auto_fd point = skeleton_mount_point(layers->view, path, mounted->folder);
    if (point < 0)
        return fail(error, BERTH_ERROR_INVALID,
                    "cannot put %s inside another share, which has no such %s (%s); make one there, or "
                    "choose another path with SRC:DST",
                    mounted->layer->source, mounted->folder ? "folder" : "file", strerrordesc_np(errno));

    close_fd(&mounted->exported);
    mounted->exported = tree_clone(mounted->root, "", 0, MS_SLAVE);
    return (mounted->exported >= 0 && tree_attach(mounted->exported, point, "")) ||
           fail_errno(error, "cannot share %s", mounted->layer->source);
}

bool layers_attach(Layers *layers, const Layer *layer, GError **error)
{
    g_autoptr(Mounted) mounted = g_new(Mounted, 1);
    *mounted = (Mounted){record_copy(layer), g_strdup_printf(HELPER_BASE "/stage-%u", layers->count++),
                         .root = -1, .exported = -1};
    if (!assemble(layers, mounted, error) || !export_layer(layers, mounted, error))
        return false;
    FOR_EACH (Mounted, older, layers->mounted)
        older->covered |= path_below(older->layer->path, layer->path) != nullptr;
    g_ptr_array_add(layers->mounted, g_steal_pointer(&mounted));
    return true;
}

void layers_detach(Layers *layers, const char *path)
{
    for (guint i = layers->mounted->len; i-- > 0;) {
        const Mounted *mounted = layers->mounted->pdata[i];
        if (!path_below(mounted->layer->path, path))
            continue;
        g_autofree char *exported = path_through_fd(mounted->exported, "");
        g_autofree char *point = path_in_view(mounted->layer);
        umount2(exported, MNT_DETACH);
        skeleton_remove_mount_point(layers->view, point);
        g_ptr_array_remove_index(layers->mounted, i);
    }
}

/* A share inside another loses its place when the host replaces its mount point, or a new mask covers it. */
static bool restore_place(const Layers *layers, Mounted *mounted, GError **error)
{
    g_autofree char *path = path_in_view(mounted->layer);
    auto_fd seen = open_no_links(layers->view->root, path + 1, O_PATH);
    return mounted->covered || seen < 0 || mount_id(seen, "") == mount_id(mounted->exported, "") ||
           export_layer(layers, mounted, error);
}

bool layers_refresh(Layers *layers, const Layout *layout, GError **error)
{
    FOR_EACH (Mounted, mounted, layers->mounted) {
        FOR_EACH (const Layer, layer, layout->layers) {
            if (g_str_equal(layer->path, mounted->layer->path) &&
                g_str_equal(layer->source, mounted->layer->source)) {
                record_free(mounted->layer);
                mounted->layer = record_copy(layer);
            }
        }
        if (!apply_masks(layers, mounted, error) || !restore_place(layers, mounted, error))
            return false;
    }
    return true;
}
