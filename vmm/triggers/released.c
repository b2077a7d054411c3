#include "triggers/released.h"

#include "util/files.h"
#include "util/places.h"

#define RELEASED_FOLDER "released"

/* A workspace needs a record only until its commands have all ended. */
static constexpr time_t LIFETIME_S = (time_t)90 * 24 * 60 * 60;

/* It holds the version. */
static char *record_of(const char *path)
{
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);
    return g_build_filename(state_folder(), RELEASED_FOLDER, key, nullptr);
}

bool released_add(const char *path, const Version *version, GError **error)
{
    g_autofree char *record = record_of(path);
    g_autofree char *folder = g_path_get_dirname(record);
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return fail_errno(error, "cannot make %s", folder);
    return g_file_set_contents(record, (const char *)version, sizeof *version, error);
}

void released_tidy(void)
{
    g_autofree char *folder = path_join(state_folder(), RELEASED_FOLDER);
    remove_old_files(folder, LIFETIME_S);
}

bool released_has(const char *path, GBytes *content)
{
    g_autofree char *record = record_of(path);
    g_autofree char *released = nullptr;
    gsize size;
    if (!g_file_get_contents(record, &released, &size, nullptr) || size != sizeof(Version))
        return false;
    Stamp stamp;
    Version version;
    if (!stamp_read_path(AT_FDCWD, path, &stamp, nullptr) || !(S_ISREG(stamp.mode) || S_ISLNK(stamp.mode)))
        return false;
    if (content)
        version = version_of_bytes(stamp.mode, content);
    else if (!version_read(AT_FDCWD, path, &stamp, &version, nullptr))
        return false;
    return memcmp(released, &version, size) == 0;
}
