#include "workspace/places.h"

#include "config.h"
#include "filters.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fts.h>
#include <link.h>

#define TOOL_DEADLINE_S 5

const char *const system_folders[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store", NULL,
};

static const char *own_folder(char **remembered, const char *parent)
{
    if (g_once_init_enter(remembered))
        g_once_init_leave(remembered, g_canonicalize_filename(
                                          "berth", g_path_is_absolute(parent) ? parent : "/nonexistent"));
    return *remembered;
}

const char *state_folder(void)
{
    static char *path;
    return own_folder(&path, g_get_user_state_dir());
}

const char *cache_folder(void)
{
    static char *path;
    return own_folder(&path, g_get_user_cache_dir());
}

const char *settings_folder(void)
{
    static char *path;
    return own_folder(&path, g_get_user_config_dir());
}

/* The folder of the program or shared library that this code is in. */
static char *own_location(void)
{
    Dl_info info;
    struct link_map *object = NULL;
    dladdr1(system_folders, &info, (void **)&object, RTLD_DL_LINKMAP);
    g_autofree char *file =
        object && *object->l_name ? path_resolve(object->l_name) : g_file_read_link("/proc/self/exe", NULL);
    return g_path_get_dirname(file ? file : "/");
}

char *helper_path(const char *name)
{
    /* Beside us, as in a build folder; or by the installed layout, wherever that was unpacked. */
    static const char *const steps[] = {".", BIN_TO_HELPERS, LIB_TO_HELPERS};
    g_autofree char *location = own_location();
    for (gsize i = 0; i < G_N_ELEMENTS(steps); i++) {
        g_autofree char *folder = g_canonicalize_filename(steps[i], location);
        g_autofree char *path = path_join(folder, name);
        if (access(path, F_OK) == 0)
            return g_steal_pointer(&path);
    }
    return path_join(HELPER_FOLDER, name);
}

static char *try_place(const char *path, GString *tried)
{
    struct stat status;
    if (tried)
        g_string_append_printf(tried, "%s%s", tried->len ? ", " : "", path);
    return access(path, X_OK) == 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode) ? g_strdup(path)
                                                                                          : NULL;
}

char *find_tool(const char *name, const char *const *extra, GString *tried)
{
    char *found = NULL;
    for (; extra && *extra && !found; extra++)
        found = try_place(*extra, tried);
    const char *host_path = g_getenv("PATH");
    g_autofree char *search =
        g_strconcat("/usr/local/bin:/usr/bin:/run/current-system/sw/bin:", host_path, NULL);
    g_auto(GStrv) folders = g_strsplit(search, ":", -1);
    for (guint i = 0; folders[i] && !found; i++) {
        g_autofree char *path = path_join(folders[i], name);
        if (*folders[i] == '/')
            found = try_place(path, i < 2 ? tried : NULL);
    }
    if (tried)
        g_string_append(tried, " and PATH");
    return found;
}

gboolean is_system_path(const char *path)
{
    for (const char *const *folder = system_folders; *folder; folder++)
        if (path_below(path, *folder))
            return TRUE;
    return FALSE;
}

static void prepare_tool(gpointer unused)
{
    reset_signals();
    alarm(TOOL_DEADLINE_S);
    /* Or the C virtiofsd would not even print its help for a user who is in any group. */
    filter_install(&file_server_filter, 0);
}

char *tool_output(const char *const *argv, gboolean with_stderr)
{
    g_autofree char *out = NULL;
    g_autofree char *err = NULL;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_DEFAULT, prepare_tool, NULL, &out, &err, NULL, NULL))
        return NULL;
    return g_strchomp(g_strconcat(out, with_stderr ? err : NULL, NULL));
}

gboolean remove_tree(int dir, const char *name, GError **error)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return TRUE;
    if (errno != EISDIR)
        return fail_errno(error, "cannot remove %s", name);
    auto_fd handle = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    g_autofree char *path = path_through_fd(handle, "");
    if (handle < 0 || (chmod(path, 0700) < 0 && errno != EPERM))
        return fail_errno(error, "cannot remove %s", name);
    g_autoptr(GDir) entries = g_dir_open(path, 0, error);
    if (!entries)
        return FALSE;
    for (const char *entry; (entry = g_dir_read_name(entries));)
        if (!remove_tree(handle, entry, error))
            return FALSE;
    return unlinkat(dir, name, AT_REMOVEDIR) == 0 || fail_errno(error, "cannot remove %s", name);
}

guint64 tree_size(const char *path)
{
    guint64 size = 0;
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_DP && entry->fts_info != FTS_NS && entry->fts_info != FTS_ERR)
            size += (guint64)entry->fts_statp->st_blocks * 512 /
                    (entry->fts_info == FTS_F ? entry->fts_statp->st_nlink : 1);
    g_clear_pointer(&walk, fts_close);
    return size;
}

const char *host_trust_store(void)
{
    const char *places[] = {g_getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt",
                            "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"};
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++)
        if (places[i] && *places[i] == '/' && g_file_test(places[i], G_FILE_TEST_IS_REGULAR))
            return places[i];
    return NULL;
}

char *host_boot_id(void)
{
    char *id = NULL;
    return g_file_get_contents("/proc/sys/kernel/random/boot_id", &id, NULL, NULL) ? g_strchomp(id)
                                                                                   : g_strdup("");
}

guint64 host_memory(void)
{
    return (guint64)sysconf(_SC_PHYS_PAGES) * (guint64)sysconf(_SC_PAGESIZE);
}
