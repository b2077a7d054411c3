#include "git/repository.h"

#include "util/values.h"

char *git_read_file(const char *path, gsize *size)
{
    /* Opening a device can have effects of its own, so the type is looked at first. */
    auto_fd found = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode) || (guint64)status.st_size > MIB)
        return nullptr;
    g_autofree char *same_file = path_through_fd(found, "");
    auto_fd fd = open(same_file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    g_autofree char *text = g_malloc0((gsize)status.st_size + 1);
    ssize_t count = fd < 0 ? -1 : read(fd, text, (gsize)status.st_size);
    if (count < 0)
        return nullptr;
    if (size)
        *size = (gsize)count;
    return g_steal_pointer(&text);
}

static char *read_after(const char *folder, const char *name, const char *prefix)
{
    g_autofree char *path = path_join(folder, name);
    g_autofree char *text = git_read_file(path, nullptr);
    if (!text || !g_str_has_prefix(text, prefix))
        return nullptr;
    return g_strdup(g_strchomp(text + strlen(prefix)));
}

char *git_read_pointer(const char *work_tree)
{
    return read_after(work_tree, ".git", "gitdir: ");
}

char *git_folder_of(const char *work_tree)
{
    g_autofree char *pointer = git_read_pointer(work_tree);
    g_autofree char *folder = g_canonicalize_filename(pointer ? pointer : ".git", work_tree);
    return resolve_what_exists(folder);
}

char *git_common_folder(const char *git_folder)
{
    g_autofree char *pointer = read_after(git_folder, "commondir", "");
    return g_canonicalize_filename(pointer ? pointer : ".", git_folder);
}
