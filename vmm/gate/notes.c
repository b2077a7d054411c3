#include "gate/notes.h"

#include "util/places.h"

static char *note_path(const char *name)
{
    return g_strdup_printf("%s/%s.%s", state_folder(), name, g_get_host_name());
}

char *note_read(const char *name)
{
    g_autofree char *path = note_path(name);
    char *text;
    return g_file_get_contents(path, &text, nullptr, nullptr) ? text : nullptr;
}

bool note_is_absent(const char *name)
{
    g_autofree char *path = note_path(name);
    if (access(path, F_OK) == 0)
        return false;
    return errno == ENOENT || errno == ENOTDIR;
}

bool note_write(const char *name, const char *text, GError **error)
{
    g_autofree char *path = note_path(name);
    if (g_mkdir_with_parents(state_folder(), 0700) < 0)
        return fail_errno(error, "cannot make %s", state_folder());
    return g_file_set_contents(path, text, -1, error);
}

bool note_remove(const char *name, GError **error)
{
    g_autofree char *path = note_path(name);
    if (unlink(path) < 0 && errno != ENOENT)
        return fail_errno(error, "cannot remove %s", path);
    return true;
}
