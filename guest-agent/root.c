#include "guest-agent/agent.h"

#define NEW_ROOT "/root"
#define IMAGE_STAGE "/image"

typedef struct {
    int parent; /* commands can rename the folders above a share in /tmp */
    char *name;
    guint64 underneath;
} MountPoint;

struct Root {
    Skeleton skeleton;
    int export, system; /* the two parts of the view */
    const Setup *setup;
    GHashTable *mounted; /* path to MountPoint */
};

static void mount_point_free(gpointer data)
{
    MountPoint *point = data;
    close_fd(&point->parent);
    g_free(point->name);
    g_free(point);
}

static bool make_folder(const char *path, mode_t mode)
{
    return mkdir(path, mode) == 0;
}

/* Relative to the new root, which is the working directory. */
static bool add_system(GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(VIEW_PATH "/" VIEW_SYSTEM, 0, error);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (g_str_equal(name, SYSTEM_SOFTWARE))
            continue;
        g_autofree char *source = path_join(VIEW_PATH "/" VIEW_SYSTEM, name);
        g_autofree char *target = g_file_read_link(source, nullptr);
        if (target
                ? symlink(target, name) < 0
                : !make_folder(name, 0755) || !tree_bind(AT_FDCWD, source, AT_FDCWD, name, MOUNT_ATTR_RDONLY))
            return fail_errno(error, "cannot set up /%s", name);
    }
    return entries != nullptr;
}

static bool add_devices(GError **error)
{
    if (!make_folder("dev", 0755) ||
        mount(VIEW_PATH "/" VIEW_DEVICES, "dev", nullptr, MS_BIND | MS_REC, nullptr) < 0 ||
        mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620") < 0)
        return fail_errno(error, "cannot set up /dev");
    return true;
}

/* The folders that commands may write to are writable mounts of the tmpfs that is otherwise read-only. */
static bool add_scratch(const Root *root, GError **error)
{
    static const struct {
        const char *source, *path;
        mode_t mode;
    } folders[] = {
        {"tmp", "tmp", 01777},
        {"var/tmp", "var/tmp", 01777},
        {"run/shm", "dev/shm", 01777},
        {&SANDBOX_HOME[1], &SANDBOX_HOME[1], 0700},
    };
    if (!make_folder("proc", 0555) || !make_folder("var", 0755) || !make_folder("run", 0755) ||
        !make_folder("home", 0755) || !make_folder(&EMPTY_FOLDER[1], 0555))
        return fail_errno(error, "cannot set up the root folder");
    for (gsize i = 0; i < G_N_ELEMENTS(folders); i++)
        if (!make_folder(folders[i].source, folders[i].mode) ||
            mount(folders[i].source, folders[i].path, nullptr, MS_BIND, nullptr) < 0)
            return fail_errno(error, "cannot set up /%s", folders[i].path);
    return chown(&SANDBOX_HOME[1], root->setup->uid, root->setup->gid) == 0 ||
           fail_errno(error, "cannot set up HOME");
}

/* The image becomes the root, and gets those folders of the tmpfs that are no part of a userland. */
static bool move_into_image(Root *root, GError **error)
{
    static const char *const paths[] = {"/dev", "/proc", "/run", "/tmp", "/var/tmp", SANDBOX_HOME};
    auto_fd image = tree_clone(AT_FDCWD, VIEW_PATH "/" VIEW_IMAGE, MOUNT_PLAIN, 0);
    struct stat status;
    if (image < 0 || fstat(image, &status) < 0 || !make_folder(IMAGE_STAGE, 0755) ||
        !tree_attach(image, AT_FDCWD, IMAGE_STAGE) || chown("run", root->setup->uid, root->setup->gid) < 0)
        return fail_errno(error, "cannot reach the image");
    root->skeleton.root = image;
    root->skeleton.layer = status.st_dev;
    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++) {
        auto_fd point = skeleton_mount_point(&root->skeleton, paths[i], true);
        if (point < 0 || !tree_bind(AT_FDCWD, paths[i] + 1, point, "", 0))
            return fail_errno(error, "the image needs %s to be a folder, with no link on the way", paths[i]);
    }
    return fchdir(image) == 0 || fail_errno(error, "cannot enter the image");
}

/* pivot_root() is refused on an initramfs. A move over the old root hides it just as well. */
static bool switch_root(Root *root, GError **error)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if ((!root->setup->has_image && mount_setattr(AT_FDCWD, ".", 0, &read_only, sizeof read_only) < 0) ||
        mount(".", "/", nullptr, MS_MOVE, nullptr) < 0 || chroot(".") < 0 ||
        (root->skeleton.root = open("/", O_PATH | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot enter the sandbox's root");
    return true;
}

static bool start_root(Root *root, GError **error)
{
    if ((root->export = open(VIEW_PATH "/" VIEW_EXPORT, O_PATH | O_CLOEXEC)) < 0 ||
        (root->system = open(VIEW_PATH "/" VIEW_SYSTEM, O_PATH | O_CLOEXEC)) < 0 ||
        (!make_folder(NEW_ROOT, 0755) && errno != EEXIST) ||
        mount("tmpfs", NEW_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0 || chdir(NEW_ROOT) < 0 ||
        (root->skeleton.writable = tree_clone(AT_FDCWD, ".", 0, 0)) < 0)
        return fail_errno(error, "cannot make the sandbox's root");
    return true;
}

Root *root_enter(const Setup *setup, GError **error)
{
    g_autofree Root *root = g_new(Root, 1);
    *root = (Root){.skeleton = {.uid = setup->uid, .gid = setup->gid}, .setup = setup};
    umask(0);
    if (!start_root(root, error) || (!setup->has_image && !add_system(error)) || !add_devices(error) ||
        !add_scratch(root, error) || (setup->has_image && !move_into_image(root, error)) ||
        !switch_root(root, error))
        return nullptr;

    root->mounted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, mount_point_free);
    return g_steal_pointer(&root);
}

int root_clone_share(Root *root, const char *prefix, const char *path, GError **error)
{
    g_autofree char *source = g_strconcat(".", prefix, path, nullptr);
    int tree = tree_clone(root->export, source, MOUNT_PLAIN, 0);
    if (tree < 0)
        set_errno_error(error, "cannot reach the share %s", path);
    return tree;
}

void root_make_folder(Root *root, const char *path)
{
    int folder = skeleton_mount_point(&root->skeleton, path, true);
    close_fd(&folder);
}

static bool make_mount_point(Root *root, int tree, const char *path, GError **error)
{
    struct stat status = {0};
    auto_fd point =
        fstat(tree, &status) < 0 ? -1 : skeleton_mount_point(&root->skeleton, path, S_ISDIR(status.st_mode));
    if (point >= 0 || errno != ENOENT)
        return point >= 0 ||
               fail_errno(error, "cannot make a mount point at %s (choose another path with SRC:DST)", path);
    /* It is among the host's system folders. */
    g_autoptr(Scaffold) scaffold = scaffold_new(root->setup);
    return scaffold_add(scaffold, path, S_ISDIR(status.st_mode), error) && scaffold_seal(scaffold, error);
}

bool root_attach(int tree, const char *path, GError **error)
{
    auto_fd point = open_no_links(AT_FDCWD, path, O_PATH);
    return (point >= 0 && tree_attach(tree, point, "")) || fail_errno(error, "cannot mount %s", path);
}

static void remember_mount_point(Root *root, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    MountPoint *point = g_new(MountPoint, 1);
    *point = (MountPoint){open_no_links(AT_FDCWD, parent, O_PATH), g_path_get_basename(path),
                          mount_id(AT_FDCWD, path)};
    g_hash_table_insert(root->mounted, g_strdup(path), point);
}

bool root_mount(Root *root, const char *path, GError **error)
{
    auto_fd tree = root_clone_share(root, EXPORT_SHARES, path, error);
    struct stat status;
    /* The host has replaced a shared file, and nothing can be mounted on a deleted one. */
    if (tree >= 0 && fstat(tree, &status) == 0 && !S_ISDIR(status.st_mode))
        root_unmount(root, path);
    if (tree < 0 || !make_mount_point(root, tree, path, error))
        return false;
    if (!g_hash_table_contains(root->mounted, path))
        remember_mount_point(root, path);
    return root_attach(tree, path, error);
}

/* Moving keeps a mount's identity, by which the holders of a share are found. */
static bool move_share(Root *root, int share, const char *path, GError **error)
{
    if (share < 0)
        return fail(error, BERTH_ERROR_FAILED, "cannot reach the share %s", path);
    if (!make_mount_point(root, share, path, error))
        return false;
    remember_mount_point(root, path);
    return root_attach(share, path, error);
}

bool root_mount_system(Root *root, const char *in_view, const char *path, GError **error)
{
    auto_fd tree = tree_clone(root->system, in_view + 1, MOUNT_READ_ONLY, 0);
    if (tree < 0)
        return fail_errno(error, "cannot reach %s", path);
    g_autoptr(GPtrArray) shares = strings_new();
    g_autoptr(GArray) mounts = descriptors_new();
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, root->mounted);
    for (gpointer share; g_hash_table_iter_next(&iter, &share, nullptr);) {
        if (!path_below(share, path))
            continue;
        int mount = open_no_links(AT_FDCWD, share, O_PATH);
        strings_add(shares, share, nullptr);
        g_array_append_val(mounts, mount);
    }
    if (!make_mount_point(root, tree, path, error) || !root_attach(tree, path, error))
        return false;
    for (guint i = 0; i < shares->len; i++) {
        /* A later command would otherwise find the host's folder in the share's place. */
        if (!move_share(root, g_array_index(mounts, int, i), shares->pdata[i], error))
            agent_die((*error)->message);
    }
    return true;
}

bool root_make_link(Root *root, const char *path, const char *target, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    auto_fd folder = g_str_equal(parent, "/") ? open("/", O_PATH | O_CLOEXEC)
                                              : skeleton_mount_point(&root->skeleton, parent, true);
    if (folder < 0)
        return fail_errno(error, "cannot make %s", parent);
    auto_fd writable = open_no_links(root->skeleton.writable, parent + 1, O_PATH | O_DIRECTORY);
    /* A share that is gone may have left its mount point. */
    skeleton_remove_mount_point(&root->skeleton, path);
    if (writable < 0 || symlinkat(target, writable, strrchr(path, '/') + 1) < 0)
        return fail_errno(error, "cannot make the link %s", path);
    return true;
}

bool root_remove(Root *root, const char *path, GError **error)
{
    while (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        continue;
    if (errno != EINVAL && errno != ENOENT)
        return fail_errno(error, "cannot replace %s", path);
    /* A folder stays, as the mount point of what comes next or for root_make_link() to remove. */
    if (unlinkat(root->skeleton.writable, path + 1, 0) < 0 && errno != EISDIR && errno != ENOENT)
        return fail_errno(error, "cannot replace %s", path);
    return true;
}

void root_unmount(Root *root, const char *path)
{
    GHashTableIter iter;
    gpointer key, value;
    g_hash_table_iter_init(&iter, root->mounted);
    while (g_hash_table_iter_next(&iter, &key, &value)) {
        const MountPoint *point = value;
        if (!path_below(key, path))
            continue;
        /* A share whose mode was loosened lies on top of its older self. */
        while (mount_id(point->parent, point->name) != point->underneath && fchdir(point->parent) == 0 &&
               umount2(point->name, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
            continue;
        skeleton_remove_mount_point(&root->skeleton, key);
        g_hash_table_iter_remove(&iter);
    }
    g_warn_if_fail(fchdir(root->skeleton.root) == 0);
}
