#include "util/places.h"
#include "view/helper.h"

#include <fnmatch.h>

#define IMAGE_STAGE HELPER_BASE "/image"

/* What tools need of the host's /etc. None of it holds credentials, as pip.conf, npmrc or gitconfig can. */
static const char *const wanted_in_etc[] = {
    "alternatives",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "ssl/certs",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
    "ssl/ca-bundle.pem",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/cert.pem",
    "pki/tls/openssl.cnf",
    "ca-certificates/extracted",
    "crypto-policies",
    "localtime",
    "os-release",
    "fonts",
    "protocols",
    "services",
    "mime.types",
    "inputrc",
    "vim",
    "java",
    "maven/m2.conf",
    "maven/logging",
    "mono",
    "R",
    "texmf",
    "fpc.cfg",
};
/* Settings of toolchains whose folders carry a version. */
static const char *const wanted_patterns[] = {"java-*", "python3.*", "fpc-*.cfg"};

static bool make_parents(const Skeleton *view, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    auto_fd made = skeleton_mount_point(view, parent, true);
    return made >= 0;
}

/* A link into the system folders stays a link, which costs less than a mount. What is missing is left out. */
static bool show_host_path(const Skeleton *view, const char *path, const char *as, GError **error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return true;
    g_autofree char *real = S_ISLNK(status.st_mode) ? path_resolve(path) : g_strdup(path);
    g_autofree char *inside = g_strconcat("/" VIEW_SYSTEM, as, nullptr);
    if (!real)
        return true;
    if (S_ISLNK(status.st_mode) && is_system_path(real)) {
        return (make_parents(view, inside) && symlinkat(real, view->writable, inside + 1) == 0) ||
               fail_errno(error, "cannot show %s", path);
    }
    auto_fd tree = tree_clone(AT_FDCWD, real, MOUNT_READ_ONLY, MS_PRIVATE);
    auto_fd point = tree < 0 || fstat(tree, &status) < 0
                        ? -1
                        : skeleton_mount_point(view, inside, S_ISDIR(status.st_mode));
    return (point >= 0 && tree_attach(tree, point, "")) || fail_errno(error, "cannot show %s", path);
}

static bool show_etc(const Skeleton *view, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (gsize i = 0; i < G_N_ELEMENTS(wanted_in_etc); i++)
        g_ptr_array_add(names, path_join("/etc", wanted_in_etc[i]));
    g_autoptr(GDir) entries = g_dir_open("/etc", 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        for (gsize i = 0; i < G_N_ELEMENTS(wanted_patterns); i++)
            if (fnmatch(wanted_patterns[i], name, 0) == 0)
                g_ptr_array_add(names, path_join("/etc", name));
    FOR_EACH (const char, path, names)
        if (!show_host_path(view, path, path, error))
            return false;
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
    mkdirat(parent, path, 0755);
    auto_fd etc = open_no_links(parent, path, O_PATH | O_DIRECTORY);
    return etc >= 0 ? etc_generate(etc, view, layout, error) : fail_errno(error, "cannot make /etc");
}

static bool show_image(const Skeleton *view, const Layout *layout, GError **error)
{
    auto_fd image = open(layout->image, O_PATH | O_CLOEXEC);
    auto_fd point = skeleton_mount_point(view, "/" VIEW_IMAGE, true);
    if (image < 0 || point < 0 || mkdir(IMAGE_STAGE, 0700) < 0 ||
        !overlay_mount(image, layout->image_layer, IMAGE_STAGE))
        return fail_errno(error, "cannot mount the image, which needs a state folder on a local file system");
    auto_fd root = open(IMAGE_STAGE, O_PATH | O_CLOEXEC);
    return make_etc(root, "etc", view, layout, error) &&
           (tree_bind(root, "", point, "", 0) || fail_errno(error, "cannot mount the image"));
}

bool system_populate(const Skeleton *view, const Layout *layout, GError **error)
{
    if (layout->image)
        return show_image(view, layout, error) && show_devices(view, error);
    for (const char *const *folder = system_folders; *folder; folder++)
        if (!show_host_path(view, *folder, *folder, error))
            return false;
    return make_etc(view->writable, VIEW_SYSTEM "/etc", view, layout, error) && show_etc(view, error) &&
           show_devices(view, error) &&
           (!layout->trust_store || show_host_path(view, layout->trust_store, SANDBOX_TRUST_STORE, error));
}

/* Only the keeper can tell whose folder it is, so this must be the very one that the keeper looked at. */
bool system_add_software(const Skeleton *view, const Layer *layer, GError **error)
{
    auto_fd source = open_no_links(AT_FDCWD, layer->source, O_PATH | O_DIRECTORY);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0)
        return fail_errno(error, "cannot show %s", layer->source);
    if (status.st_dev != layer->device || status.st_ino != layer->inode)
        return fail(error, BERTH_ERROR_CONFLICT, "%s was replaced just now; try again", layer->source);
    auto_fd tree = tree_clone(source, "", MOUNT_READ_ONLY, MS_PRIVATE);
    if (tree < 0)
        return fail_errno(error, "cannot show %s", layer->source);
    g_autofree char *path = g_strconcat("/" VIEW_SYSTEM, layer->path, nullptr);
    auto_fd point = skeleton_mount_point(view, path, true);
    if (point < 0 || !tree_attach(tree, point, ""))
        return fail_errno(error, "cannot show %s", layer->source);
    return true;
}
