#include "view/system.h"

#include "util/places.h"
#include "view/etc.h"
#include "view/overlay.h"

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

static bool matches_wanted_pattern(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(wanted_patterns); i++)
        if (fnmatch(wanted_patterns[i], name, 0) == 0)
            return true;
    return false;
}

static bool show_etc(const Skeleton *view, GError **error)
{
    g_autoptr(GPtrArray) paths = strings_new();
    for (gsize i = 0; i < G_N_ELEMENTS(wanted_in_etc); i++)
        g_ptr_array_add(paths, path_join("/etc", wanted_in_etc[i]));
    /* Some hosts do not let users list /etc. */
    g_autoptr(GDir) entries = g_dir_open("/etc", 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (matches_wanted_pattern(name))
            g_ptr_array_add(paths, path_join("/etc", name));
    FOR_EACH (const char, path, paths)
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
    if (!make_etc(view->writable, VIEW_SYSTEM "/etc", view, layout, error))
        return false;
    if (!show_etc(view, error))
        return false;
    return !layout->trust_store || show_host_path(view, layout->trust_store, SANDBOX_TRUST_STORE, error);
}

bool system_populate(const Skeleton *view, const Layout *layout, GError **error)
{
    if (!show_devices(view, error))
        return false;
    return layout->image ? show_image(view, layout, error) : show_host_system(view, layout, error);
}

bool system_add_etc_files(const Skeleton *view, const Layout *layout, GError **error)
{
    if (layout->etc_files->len == 0)
        return true;
    auto_fd etc = open_no_links(view->writable, VIEW_SYSTEM "/etc", O_PATH | O_DIRECTORY);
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
