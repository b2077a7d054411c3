#include "view/overlay.h"

#include "base/mounts.h"
#include "state/store.h"
#include "view/layout.h"

#include <linux/btrfs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#define EMPTY_LAYER HELPER_BASE "/empty-layer"
#define LOWER_STAGE HELPER_BASE "/stage-lower"

static bool check_btrfs(int fd, bool *on_btrfs)
{
    struct statfs status;
    if (fstatfs(fd, &status) < 0)
        return false;
    *on_btrfs = status.f_type == BTRFS_SUPER_MAGIC;
    return true;
}

/* The kernel answers EACCES for a subvolume that is not below the folder, or that the user cannot reach. */
static bool look_up_subvolume(int folder, guint64 parent, guint64 tree, char **subvolume)
{
    struct btrfs_ioctl_ino_lookup_user_args child = {parent, tree};
    if (ioctl(folder, BTRFS_IOC_INO_LOOKUP_USER, &child) < 0)
        return errno == EACCES || errno == ENOENT;
    *subvolume = g_strconcat(child.path, child.name, nullptr);
    return true;
}

bool overlay_find_subvolume(int source, char **subvolume)
{
    bool on_btrfs;
    *subvolume = nullptr;
    if (!check_btrfs(source, &on_btrfs))
        return false;
    if (!on_btrfs)
        return true;
    auto_fd folder = openat(source, ".", O_RDONLY | O_CLOEXEC);
    if (folder < 0)
        return false;
    struct btrfs_ioctl_get_subvol_rootref_args children = {};
    for (bool more = true; more && !*subvolume;) {
        children.num_items = 0;
        more = ioctl(folder, BTRFS_IOC_GET_SUBVOL_ROOTREF, &children) < 0;
        if (more && errno != EOVERFLOW)
            return false;
        for (guint i = 0; i < children.num_items && !*subvolume; i++)
            if (!look_up_subvolume(folder, children.rootref[i].dirid, children.rootref[i].treeid, subvolume))
                return false;
    }
    return true;
}

static bool compare_subvolumes(int one, int other, bool *different)
{
    bool first_on_btrfs, second_on_btrfs;
    if (!check_btrfs(one, &first_on_btrfs) || !check_btrfs(other, &second_on_btrfs))
        return false;
    struct stat first, second;
    if (fstat(one, &first) < 0 || fstat(other, &second) < 0)
        return false;
    *different = first_on_btrfs && second_on_btrfs && first.st_dev != second.st_dev;
    return true;
}

/* Folders go by descriptor, so that no character in a name can be taken for part of the options. */
static bool mount_writable(int lower, int upper, int work, const char *point)
{
    g_autofree char *options = g_strdup_printf(
        "userxattr,index=off,lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d",
        lower, upper, work);
    struct statvfs status;
    if (mount("berth", point, "overlay", MS_NOSUID | MS_NODEV, options) < 0 || statvfs(point, &status) < 0)
        return false;
    /* overlayfs falls back to read-only when it cannot make its work folder. */
    errno = ENOSPC;
    return !(status.f_flag & ST_RDONLY);
}

bool overlay_mount_read_only(int top, int bottom, const char *point)
{
    g_autofree char *options =
        g_strdup_printf("userxattr,lowerdir=/proc/self/fd/%d:/proc/self/fd/%d", top, bottom);
    return mount("berth", point, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options) == 0;
}

/* The same files as a read-only overlay, which is a file system of its own with its own inode numbers. */
static bool mount_lower_stage(int source)
{
    if (g_mkdir_with_parents(EMPTY_LAYER, 0755) < 0 || g_mkdir_with_parents(LOWER_STAGE, 0755) < 0)
        return false;
    auto_fd empty = open(EMPTY_LAYER, O_PATH | O_CLOEXEC);
    return empty >= 0 && overlay_mount_read_only(source, empty, LOWER_STAGE);
}

static bool mount_through_stage(int source, int upper, int work, const char *point)
{
    if (!mount_lower_stage(source))
        return false;
    auto_fd lower = open(LOWER_STAGE, O_PATH | O_CLOEXEC);
    bool mounted = lower >= 0 && mount_writable(lower, upper, work, point);
    int cause = errno;
    /* The outer overlay has a mount of its own by now. */
    if (umount2(LOWER_STAGE, MNT_DETACH) < 0)
        return false;
    errno = cause;
    return mounted;
}

bool overlay_mount_folders(int source, const char *upper_path, const char *work_path, const char *point)
{
    auto_fd upper = open(upper_path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    auto_fd work = upper < 0 ? -1 : open(work_path, O_PATH | O_CLOEXEC);
    bool different;
    if (work < 0 || !compare_subvolumes(source, work, &different))
        return false;
    return different ? mount_through_stage(source, upper, work, point)
                     : mount_writable(source, upper, work, point);
}

bool overlay_mount(int source, const char *changes, const char *point)
{
    g_autofree char *upper = path_join(changes, REVIEW_UPPER);
    g_autofree char *work = path_join(changes, REVIEW_WORK);
    return overlay_mount_folders(source, upper, work, point);
}
