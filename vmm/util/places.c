#include "util/places.h"

#include "config.h"

#include <dlfcn.h>
#include <link.h>

const char *const system_folders[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store", nullptr,
};

const char *const system_bin_folders[] = {
    "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", nullptr,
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
    struct link_map *object = nullptr;
    bool in_library =
        dladdr1(system_folders, &info, (void **)&object, RTLD_DL_LINKMAP) && object && *object->l_name;
    g_autofree char *file =
        in_library ? path_resolve(object->l_name) : g_file_read_link("/proc/self/exe", nullptr);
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

bool is_system_path(const char *path)
{
    for (const char *const *folder = system_folders; *folder; folder++)
        if (path_below(path, *folder))
            return true;
    return false;
}

const char *host_trust_store(void)
{
    const char *places[] = {g_getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt",
                            "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                            "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"};
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++)
        if (places[i] && *places[i] == '/' && g_file_test(places[i], G_FILE_TEST_IS_REGULAR))
            return places[i];
    return nullptr;
}

GPtrArray *own_folders(void)
{
    static GPtrArray *folders;
    if (g_once_init_enter(&folders)) {
        GPtrArray *list = strings_new();
        g_ptr_array_add(list, resolve_what_exists(state_folder()));
        g_ptr_array_add(list, resolve_what_exists(cache_folder()));
        g_ptr_array_add(list, resolve_what_exists(settings_folder()));
        g_once_init_leave(&folders, list);
    }
    return g_ptr_array_ref(folders);
}
