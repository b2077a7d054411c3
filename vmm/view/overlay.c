/*
 * overlayfs takes inode numbers for unique within a file system, and on btrfs they are so only within a
 * subvolume. virtiofsd would then serve one file for another.
 */
#include "state/store.h"
#include "view/helper.h"

#include <linux/btrfs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#define EMPTY_LAYER HELPER_BASE "/empty-layer"
#define APART_STAGE HELPER_BASE "/stage-apart"

static bool is_on_btrfs(int fd)
{
    struct statfs status;
    return fstatfs(fd, &status) == 0 && status.f_type == BTRFS_SUPER_MAGIC;
}

char *overlay_find_subvolume(int source)
{
    auto_fd folder = is_on_btrfs(source) ? openat(source, ".", O_RDONLY | O_CLOEXEC) : -1;
    struct btrfs_ioctl_get_subvol_rootref_args children = {0};
    for (bool more = folder >= 0; more;) {
        children.num_items = 0;
        more = ioctl(folder, BTRFS_IOC_GET_SUBVOL_ROOTREF, &children) < 0 && errno == EOVERFLOW;
        for (guint i = 0; i < children.num_items; i++) {
            struct btrfs_ioctl_ino_lookup_user_args child = {children.rootref[i].dirid,
                                                             children.rootref[i].treeid};
            /* It fails for one that is not below the folder. */
            if (ioctl(folder, BTRFS_IOC_INO_LOOKUP_USER, &child) == 0)
                return g_strconcat(child.path, child.name, nullptr);
        }
    }
    return nullptr;
}

static bool are_in_different_subvolumes(int one, int other)
{
    struct stat first, second;
    return is_on_btrfs(one) && is_on_btrfs(other) && fstat(one, &first) == 0 && fstat(other, &second) == 0 &&
           first.st_dev != second.st_dev;
}

/* Folders go by descriptor, so that no character in a name can be taken for part of the options. */
static bool mount_writable(int lower, int changes, const char *point)
{
    g_autofree char *options = g_strdup_printf(
        "userxattr,index=off,lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d/" REVIEW_UPPER
        ",workdir=/proc/self/fd/%d/" REVIEW_WORK,
        lower, changes, changes);
    struct statvfs status;
    if (mount("berth", point, "overlay", MS_NOSUID | MS_NODEV, options) < 0 || statvfs(point, &status) < 0)
        return false;
    /* It falls back to that when it cannot make its work folder. */
    errno = ENOSPC;
    return !(status.f_flag & ST_RDONLY);
}

/* The same files, as a file system of their own. */
static int open_apart(int source)
{
    g_autofree char *options = g_strdup_printf("userxattr,lowerdir=/proc/self/fd/%d:" EMPTY_LAYER, source);
    mkdir(EMPTY_LAYER, 0755);
    mkdir(APART_STAGE, 0755);
    return mount("berth", APART_STAGE, "overlay", MS_RDONLY, options) == 0
               ? open(APART_STAGE, O_PATH | O_CLOEXEC)
               : -1;
}

bool overlay_mount(int source, const char *changes, const char *point)
{
    auto_fd folder = open(changes, O_PATH | O_CLOEXEC);
    if (!are_in_different_subvolumes(source, folder))
        return mount_writable(source, folder, point);
    auto_fd apart = open_apart(source);
    bool mounted = apart >= 0 && mount_writable(apart, folder, point);
    int cause = errno;
    /* The outer one has a mount of its own by now. */
    umount2(APART_STAGE, MNT_DETACH);
    errno = cause;
    return mounted;
}
