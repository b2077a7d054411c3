#include "view/system.h"

#include "util/places.h"
#include "view/etc-cache.h"
#include "view/etc-copy.h"
#include "view/etc.h"
#include "view/overlay.h"
#include "view/public-paths.h"

#define IMAGE_STAGE HELPER_BASE "/image"
#define ETC_IN_VIEW VIEW_SYSTEM "/etc"

static bool add_link(const Skeleton *view, const char *target, const char *inside)
{
    g_autofree char *parent = g_path_get_dirname(inside);
    auto_fd made = skeleton_mount_point(view, parent, true);
    return made >= 0 && symlinkat(target, view->writable, inside + 1) == 0;
}

static bool add_mount(const Skeleton *view, int dir, const char *path, const char *inside)
{
    auto_fd tree = tree_clone(dir, path, MOUNT_READ_ONLY, MS_PRIVATE);
    struct stat status;
    if (tree < 0 || fstat(tree, &status) < 0)
        return false;
    auto_fd point = skeleton_mount_point(view, inside, S_ISDIR(status.st_mode));
    return point >= 0 && tree_attach(tree, point, "");
}

/* What the caller's own programs cannot reach either is left out. Any other failure stops the start. */
static bool is_unreachable(int number)
{
    return means_absent(number) || number == EACCES;
}

/* A link into the system folders stays a link, which costs less than a mount. */
static bool show_host_path(const Skeleton *view, const char *path, const char *as, GError **error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return is_unreachable(errno) || fail_errno(error, "cannot show %s", path);
    bool is_link = S_ISLNK(status.st_mode);
    g_autofree char *real = is_link ? path_resolve(path) : g_strdup(path);
    if (!real)
        return is_unreachable(errno) || fail_errno(error, "cannot show %s", path);
    g_autofree char *inside = g_strconcat("/" VIEW_SYSTEM, as, nullptr);
    if (is_link && is_system_path(real))
        return add_link(view, real, inside) || fail_errno(error, "cannot show %s", path);
    return add_mount(view, AT_FDCWD, real, inside) || fail_errno(error, "cannot show %s", path);
}

typedef struct {
    char *source, *inside;
} PendingMount;

static void pending_mount_free(gpointer data)
{
    PendingMount *pending = data;
    g_free(pending->source);
    g_free(pending->inside);
    g_free(pending);
}

/* Makes the link, or else the mount point. Nothing can be made in /etc once the overlay is on it. */
static bool prepare_in_etc(const Skeleton *view, const char *path, const char *as, GPtrArray *mounts,
                           GError **error)
{
    struct stat status;
    g_autofree char *real = stat(path, &status) == 0 ? path_resolve(path) : nullptr;
    if (!real)
        return is_unreachable(errno) || fail_errno(error, "cannot show %s", path);
    g_autofree char *inside = g_strconcat("/" VIEW_SYSTEM, as, nullptr);
    if (is_system_path(real))
        return add_link(view, real, inside) || fail_errno(error, "cannot show %s", path);
    auto_fd point = skeleton_mount_point(view, inside, S_ISDIR(status.st_mode));
    if (point < 0)
        return fail_errno(error, "cannot show %s", path);
    PendingMount *pending = g_new(PendingMount, 1);
    *pending = (PendingMount){g_steal_pointer(&real), g_steal_pointer(&inside)};
    g_ptr_array_add(mounts, pending);
    return true;
}

/* The copy's descriptor stays open for as long as the view lasts, because it holds the copy's lock. */
static bool mount_cached_etc(int etc)
{
    /* Hosts that share a home folder do not see each other's locks on a folder. */
    g_autofree char *cache = g_build_filename(cache_folder(), "etc", g_get_host_name(), nullptr);
    auto_fd copy = etc_cache_open("", cache, nullptr);
    if (copy < 0 || !overlay_mount_read_only(etc, copy, HELPER_VIEW "/" ETC_IN_VIEW))
        return false;
    g_steal_fd(&copy);
    return true;
}

/* Without a cache folder that can be written, or without overlayfs, each start copies and is only slower. */
static bool add_public_etc(const Skeleton *view, GError **error)
{
    auto_fd etc = open_no_links(view->writable, ETC_IN_VIEW, O_PATH | O_DIRECTORY);
    if (etc < 0)
        return fail_errno(error, "cannot open /etc");
    g_autoptr(GPtrArray) depends_on = strings_new();
    return mount_cached_etc(etc) || etc_copy("", etc, depends_on, error);
}

static bool show_etc(const Skeleton *view, const Layout *layout, GError **error)
{
    g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func(pending_mount_free);
    for (const char *const *name = live_in_etc; *name; name++) {
        g_autofree char *path = path_join("/etc", *name);
        if (!prepare_in_etc(view, path, path, mounts, error))
            return false;
    }
    if (layout->trust_store && !prepare_in_etc(view, layout->trust_store, SANDBOX_TRUST_STORE, mounts, error))
        return false;
    if (!layout->is_trial && !add_public_etc(view, error))
        return false;
    FOR_EACH (const PendingMount, pending, mounts)
        if (!add_mount(view, AT_FDCWD, pending->source, pending->inside))
            return fail_errno(error, "cannot show %s", pending->source);
    return true;
}

static bool show_var(const Skeleton *view, GError **error)
{
    for (const char *const *folder = public_in_var; *folder; folder++) {
        g_autofree char *name = g_strdelimit(g_strdup(*folder + 1), "/", SYSTEM_VAR_SEPARATOR);
        g_autofree char *as = path_join("/" SYSTEM_VAR, name);
        if (!show_host_path(view, *folder, as, error))
            return false;
    }
    return true;
}

/* A host need not have sysfs. */
static bool show_processors(const Skeleton *view, GError **error)
{
    if (access(SYSFS_PROCESSORS, X_OK) < 0)
        return true;
    if (!add_mount(view, AT_FDCWD, SYSFS_PROCESSORS, "/" VIEW_PROCESSORS))
        return fail_errno(error, "cannot show " SYSFS_PROCESSORS);
    return true;
}

/* Read-only, which still lets a device be written, but keeps a root caller from changing the host's nodes. */
static bool show_devices(const Skeleton *view, GError **error)
{
    static const char *const names[] = DEVICE_NAMES;
    if (!make_device_folder(view->writable, VIEW_DEVICES))
        return fail_errno(error, "cannot make /dev");
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = path_join("/" VIEW_DEVICES, names[i]);
        if (mknodat(view->writable, path + 1, S_IFREG, 0) < 0 ||
            !tree_bind(AT_FDCWD, path, view->root, path + 1, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY))
            return fail_errno(error, "cannot show %s", path);
    }
    return true;
}

static bool make_etc(int parent, const char *path, const Skeleton *view, const Layout *layout, GError **error)
{
    if (mkdirat(parent, path, 0755) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot make /etc");
    auto_fd etc = open_no_links(parent, path, O_PATH | O_DIRECTORY);
    if (etc < 0)
        return fail_errno(error, "cannot make /etc");
    return etc_generate(etc, view, layout, error);
}

static bool show_image(const Skeleton *view, const Layout *layout, GError **error)
{
    auto_fd image = open(layout->image, O_PATH | O_CLOEXEC);
    if (image < 0 || mkdir(IMAGE_STAGE, 0700) < 0)
        return fail_errno(error, "cannot mount the image");
    if (!overlay_mount(image, layout->image_layer, IMAGE_STAGE))
        return fail_errno(error, "cannot mount the image, which needs a state folder on a local file system");
    auto_fd root = open(IMAGE_STAGE, O_PATH | O_CLOEXEC);
    if (root < 0)
        return fail_errno(error, "cannot mount the image");
    if (!make_etc(root, "etc", view, layout, error))
        return false;
    auto_fd point = skeleton_mount_point(view, "/" VIEW_IMAGE, true);
    if (point < 0 || !tree_bind(root, "", point, "", 0))
        return fail_errno(error, "cannot mount the image");
    return true;
}

static bool show_host_system(const Skeleton *view, const Layout *layout, GError **error)
{
    for (const char *const *folder = system_folders; *folder; folder++)
        if (!show_host_path(view, *folder, *folder, error))
            return false;
    if (!make_etc(view->writable, ETC_IN_VIEW, view, layout, error))
        return false;
    return show_etc(view, layout, error) && show_var(view, error);
}

bool system_populate(const Skeleton *view, const Layout *layout, GError **error)
{
    if (!show_devices(view, error) || !show_processors(view, error))
        return false;
    return layout->image ? show_image(view, layout, error) : show_host_system(view, layout, error);
}

bool system_add_etc_files(const Skeleton *view, const Layout *layout, GError **error)
{
    if (layout->etc_files->len == 0)
        return true;
    auto_fd etc = open_no_links(view->writable, ETC_IN_VIEW, O_PATH | O_DIRECTORY);
    if (etc < 0)
        return fail_errno(error, "cannot open /etc");
    return etc_add_files(etc, layout, error);
}

/* Only the keeper can tell whose folder it is, so the layer names the very one that the keeper looked at. */
bool system_add_software(const Skeleton *view, const Layer *layer, GError **error)
{
    struct stat status;
    auto_fd source = layer_open_source(layer, &status, error);
    if (source < 0)
        return false;
    g_autofree char *inside = g_strconcat("/" VIEW_SYSTEM, layer->path, nullptr);
    return add_mount(view, source, "", inside) || fail_errno(error, "cannot show %s", layer->source);
}
