#include "view/host-sockets.h"

#include <linux/magic.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

/* Of a device number as the kernel keeps it. */
static constexpr guint MINOR_BITS = 20;

static int ask_for_sockets(void)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {.sdiag_family = AF_UNIX, .udiag_states = G_MAXUINT32, .udiag_show = UDIAG_SHOW_VFS},
    };
    auto_fd netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (netlink < 0 || send(netlink, &request, sizeof request, 0) < 0)
        return -1;
    return g_steal_fd(&netlink);
}

/* It is the file system's. For a file of btrfs stat() gives its subvolume's, so there the inode must do. */
static bool is_on_device(const struct stat *file, bool is_on_btrfs, guint32 reported)
{
    dev_t device = makedev(reported >> MINOR_BITS, reported & ((1U << MINOR_BITS) - 1));
    return is_on_btrfs ? major(device) == 0 : device == file->st_dev;
}

static bool is_bound_to(struct nlmsghdr *message, const struct stat *file, bool is_on_btrfs)
{
    struct rtattr *attribute = (struct rtattr *)((struct unix_diag_msg *)NLMSG_DATA(message) + 1);
    long left = (long)message->nlmsg_len - (long)NLMSG_LENGTH(sizeof(struct unix_diag_msg));
    for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left)) {
        const struct unix_diag_vfs *bound = RTA_DATA(attribute);
        if (attribute->rta_type == UNIX_DIAG_VFS)
            return bound->udiag_vfs_ino == (guint32)file->st_ino &&
                   is_on_device(file, is_on_btrfs, bound->udiag_vfs_dev);
    }
    return false;
}

bool host_socket_is_bound_to(const char *path)
{
    struct stat file;
    struct statfs file_system;
    if (lstat(path, &file) < 0 || statfs(path, &file_system) < 0)
        return false;
    auto_fd netlink = ask_for_sockets();
    if (netlink < 0)
        return false;
    alignas(struct nlmsghdr) char buffer[32768];
    for (ssize_t left; (left = recv(netlink, buffer, sizeof buffer, 0)) > 0;) {
        for (auto message = (struct nlmsghdr *)buffer; NLMSG_OK(message, left);
             message = NLMSG_NEXT(message, left)) {
            if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return false;
            if (is_bound_to(message, &file, file_system.f_type == BTRFS_SUPER_MAGIC))
                return true;
        }
    }
    return false;
}
