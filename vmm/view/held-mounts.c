#include "view/held-mounts.h"

#include "base/mounts.h"
#include "view/overlay.h"

#define STAGE HELPER_BASE "/stage-held"

typedef struct {
    char *path;
    guint64 generation;
    guint64 id; /* of the mount */
} HeldMount;

struct HeldMounts {
    GPtrArray *all;
};

static void held_mount_free(gpointer data)
{
    HeldMount *mount = data;
    g_free(mount->path);
    g_free(mount);
}

HeldMounts *held_mounts_new(void)
{
    HeldMounts *mounts = g_new(HeldMounts, 1);
    mounts->all = g_ptr_array_new_with_free_func(held_mount_free);
    return mounts;
}

void held_mounts_free(HeldMounts *mounts)
{
    g_ptr_array_unref(mounts->all);
    g_free(mounts);
}

/* -1 if the host has removed the folder, and the mount with it. */
static int open_mount(int root, const HeldMount *mount)
{
    auto_fd fd = open_no_links(root, mount->path, O_PATH);
    return fd >= 0 && mount_id(fd, "") == mount->id ? g_steal_fd(&fd) : -1;
}

static bool is_mount_of(const HeldMount *mount, const Mask *mask)
{
    return mask->kind == MASK_HOLD && mask->generation == mount->generation &&
           g_str_equal(mask->path, mount->path);
}

void held_mounts_prune(HeldMounts *mounts, int root, const GPtrArray *masks)
{
    for (guint i = mounts->all->len; i-- > 0;) {
        const HeldMount *mount = mounts->all->pdata[i];
        bool is_wanted = false;
        FOR_EACH (const Mask, mask, masks)
            is_wanted |= is_mount_of(mount, mask);
        auto_fd fd = open_mount(root, mount);
        if (is_wanted && fd >= 0)
            continue;
        g_autofree char *path = path_through_fd(fd, "");
        /* One that stays is covered by the next. */
        if (fd >= 0 && umount2(path, MNT_DETACH) < 0)
            g_debug("cannot unmount the overlay on %s: %s", mount->path, strerrordesc_np(errno));
        g_ptr_array_remove_index_fast(mounts->all, i);
    }
}

bool held_mounts_has(const HeldMounts *mounts, const Mask *mask)
{
    FOR_EACH (const HeldMount, mount, mounts->all)
        if (is_mount_of(mount, mask))
            return true;
    return false;
}

/* A mount that is attached nowhere yet. Returns -1 with errno set. */
static int make_overlay(const char *folder, const Mask *mask)
{
    auto_fd lower = open_no_links(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
    if (lower < 0 || g_mkdir_with_parents(STAGE, 0755) < 0)
        return -1;
    bool is_mounted = overlay_mount_folders(lower, mask->upper, mask->work, STAGE);
    int tree = is_mounted ? tree_clone(AT_FDCWD, STAGE, 0, MS_PRIVATE) : -1;
    int cause = errno;
    (void)umount2(STAGE, MNT_DETACH); /* there may be none, and no sandbox can reach one that stays */
    errno = cause;
    return tree;
}

void held_mounts_add(HeldMounts *mounts, int root, const char *source, const Mask *mask)
{
    g_autofree char *on_host = path_join(source, mask->path);
    auto_fd overlay = make_overlay(on_host, mask);
    auto_fd point = overlay < 0 ? -1 : open_no_links(root, mask->path, O_PATH | O_DIRECTORY);
    if (point < 0 || !tree_attach(overlay, point, "")) {
        g_debug("cannot mount an overlay on %s: %s", on_host, strerrordesc_np(errno));
        return;
    }
    HeldMount *mount = g_new(HeldMount, 1);
    *mount = (HeldMount){g_strdup(mask->path), mask->generation, mount_id(overlay, "")};
    g_ptr_array_add(mounts->all, mount);
}
