/* Relative paths in this file are in the new root, which is the working directory. */
#include "guest-agent/root-setup.h"

#include "guest-agent/scratch.h"

#define NEW_ROOT "/root"
#define IMAGE_STAGE "/image"

/* Shows a link or a folder of the view at `path`. */
static bool add_from_view(const char *source, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_mkdir_with_parents(parent, 0755) < 0)
        return false;
    g_autofree char *target = g_file_read_link(source, nullptr);
    if (target)
        return symlink(target, path) == 0;
    return mkdir(path, 0755) == 0 && tree_bind(AT_FDCWD, source, AT_FDCWD, path, MOUNT_READ_ONLY);
}

static bool add_system_entries(const char *folder, GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, error);
    if (!entries)
        return false;
    for (const char *name; (name = g_dir_read_name(entries));) {
        if (g_str_equal(name, SYSTEM_SOFTWARE) || g_str_equal(name, SYSTEM_VAR))
            continue;
        g_autofree char *source = path_join(folder, name);
        g_autofree char *path = g_strdelimit(g_strdup(name), (char[]){SYSTEM_VAR_SEPARATOR, '\0'}, '/');
        if (!add_from_view(source, path))
            return fail_errno(error, "cannot set up /%s", path);
    }
    return true;
}

/* /var itself stays in the tmpfs, where a share can have its mount point. */
static bool add_system(GError **error)
{
    static const char var[] = VIEW_PATH "/" VIEW_SYSTEM "/" SYSTEM_VAR;
    if (symlink("../run", "var/run") < 0)
        return fail_errno(error, "cannot set up /var/run");
    if (!add_system_entries(VIEW_PATH "/" VIEW_SYSTEM, error))
        return false;
    return access(var, F_OK) < 0 || add_system_entries(var, error);
}

/* The rest of sysfs tells of the host's devices, with their addresses and serial numbers. */
static bool add_processors(GError **error)
{
    static const char *const names[] = {"cpu", "node"};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *source = path_join(VIEW_PATH "/" VIEW_PROCESSORS, names[i]);
        g_autofree char *path = path_join(&SYSFS_PROCESSORS[1], names[i]);
        if (access(source, F_OK) == 0 && !add_from_view(source, path))
            return fail_errno(error, "cannot set up /%s", path);
    }
    return true;
}

static bool add_devices(GError **error)
{
    if (mkdir("dev", 0755) < 0)
        return fail_errno(error, "cannot make /dev");
    if (mount(VIEW_PATH "/" VIEW_DEVICES, "dev", nullptr, MS_BIND | MS_REC, nullptr) < 0)
        return fail_errno(error, "cannot mount /dev");
    if (mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620") < 0)
        return fail_errno(error, "cannot mount /dev/pts");
    return true;
}

static bool add_plain_folders(GError **error)
{
    static const struct {
        const char *path;
        mode_t mode;
    } folders[] = {{"proc", 0555}, {"sys", 0755},  {"var", 0755},
                   {"run", 0755},  {"home", 0755}, {&EMPTY_FOLDER[1], 0555}};
    for (gsize i = 0; i < G_N_ELEMENTS(folders); i++)
        if (mkdir(folders[i].path, folders[i].mode) < 0)
            return fail_errno(error, "cannot make /%s", folders[i].path);
    return true;
}

static bool add_sudo(GError **error)
{
    static const char script[] = {
#embed "sudo.sh"
    };
    if (mkdir(&SANDBOX_ROOT_BIN[1], 0755) < 0)
        return fail_errno(error, "cannot make " SANDBOX_ROOT_BIN);
    auto_fd fd = open(&(SANDBOX_ROOT_BIN "/sudo")[1], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0755);
    if (fd < 0 || !write_all(fd, script, sizeof script))
        return fail_errno(error, "cannot write " SANDBOX_ROOT_BIN "/sudo");
    return true;
}

/* The folders that commands may write to are writable mounts of the tmpfs that is otherwise read-only. */
static bool add_writable_folders(const Setup *setup, GError **error)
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
    for (gsize i = 0; i < G_N_ELEMENTS(folders); i++) {
        if (mkdir(folders[i].source, folders[i].mode) < 0)
            return fail_errno(error, "cannot make /%s", folders[i].path);
        if (mount(folders[i].source, folders[i].path, nullptr, MS_BIND, nullptr) < 0)
            return fail_errno(error, "cannot mount /%s", folders[i].path);
    }
    if (chown(&SANDBOX_HOME[1], setup->uid, setup->gid) < 0)
        return fail_errno(error, "cannot set up HOME");
    return true;
}

/* The image becomes the root, and gets those folders of the tmpfs that are no part of a userland. */
static bool move_into_image(const Setup *setup, Skeleton *skeleton, GError **error)
{
    static const char *const paths[] = {"/dev", "/proc", "/sys", "/run", "/tmp", "/var/tmp", SANDBOX_HOME};
    auto_fd image = tree_clone(AT_FDCWD, VIEW_PATH "/" VIEW_IMAGE, MOUNT_PLAIN, 0);
    struct stat status;
    if (image < 0 || fstat(image, &status) < 0)
        return fail_errno(error, "cannot reach the image");
    if (mkdir(IMAGE_STAGE, 0755) < 0 || !tree_attach(image, AT_FDCWD, IMAGE_STAGE))
        return fail_errno(error, "cannot mount the image");
    if (chown("run", setup->uid, setup->gid) < 0)
        return fail_errno(error, "cannot set up /run");
    skeleton->root = image;
    skeleton->layer = status.st_dev;
    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++) {
        auto_fd point = skeleton_mount_point(skeleton, paths[i], true);
        if (point < 0 || !tree_bind(AT_FDCWD, paths[i] + 1, point, "", 0))
            return fail_errno(error, "the image needs %s to be a folder, with no link on the way", paths[i]);
    }
    if (fchdir(image) < 0)
        return fail_errno(error, "cannot enter the image");
    return true;
}

static bool make_read_only(GError **error)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(AT_FDCWD, ".", 0, &read_only, sizeof read_only) < 0)
        return fail_errno(error, "cannot make the sandbox's root read-only");
    return true;
}

/* pivot_root() is refused on an initramfs. A move over the old root hides it just as well. */
static bool switch_root(Skeleton *skeleton, GError **error)
{
    if (mount(".", "/", nullptr, MS_MOVE, nullptr) < 0 || chroot(".") < 0)
        return fail_errno(error, "cannot enter the sandbox's root");
    skeleton->root = open("/", O_PATH | O_CLOEXEC);
    if (skeleton->root < 0)
        return fail_errno(error, "cannot open the sandbox's root");
    return true;
}

static bool make_new_root(Skeleton *skeleton, GError **error)
{
    if (mkdir(NEW_ROOT, 0755) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot make the sandbox's root");
    if (mount(SCRATCH_ROOT, NEW_ROOT, nullptr, MS_BIND, nullptr) < 0 || chdir(NEW_ROOT) < 0)
        return fail_errno(error, "cannot mount the sandbox's root");
    skeleton->writable = tree_clone(AT_FDCWD, ".", 0, 0);
    if (skeleton->writable < 0)
        return fail_errno(error, "cannot open the sandbox's root");
    return true;
}

bool root_set_up(const Setup *setup, Skeleton *skeleton, GError **error)
{
    *skeleton = (Skeleton){.root = -1, .writable = -1, .uid = setup->uid, .gid = setup->gid};
    if (!make_new_root(skeleton, error))
        return false;
    if (!add_plain_folders(error) || !add_sudo(error))
        return false;
    if (!setup->has_image && !add_system(error))
        return false;
    if (!add_devices(error) || !add_processors(error))
        return false;
    if (!add_writable_folders(setup, error))
        return false;
    if (setup->has_image && !move_into_image(setup, skeleton, error))
        return false;
    if (!setup->has_image && !make_read_only(error))
        return false;
    return switch_root(skeleton, error);
}
