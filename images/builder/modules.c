/* A kernel's modules by name, whether they come from a package or are installed on the host. None is parsed
 * here. */
#include "builder/builder.h"

#include <fts.h>

#define BUILT_IN_LIST "/modules.builtin"

GHashTable *modules_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
}

/* NULL when the path is no module's. */
static char *module_name(const char *path)
{
    const char *name = strrchr(path, '/');
    const char *suffix = name ? strstr(name, ".ko") : nullptr;
    if (!suffix)
        return nullptr;
    return g_strdelimit(g_strndup(name + 1, (gsize)(suffix - name - 1)), "-", '_');
}

bool is_module_file(const char *path)
{
    g_autofree char *name = module_name(path);
    return name || g_str_has_suffix(path, BUILT_IN_LIST);
}

static void add_built_in(GHashTable *modules, GBytes *list)
{
    g_autofree char *text = g_strndup(g_bytes_get_data(list, nullptr), g_bytes_get_size(list));
    g_auto(GStrv) paths = g_strsplit(text ? text : "", "\n", -1);
    for (char **path = paths; *path; path++) {
        char *name = module_name(*path);
        if (name)
            g_hash_table_insert(modules, name, nullptr);
    }
}

void modules_add_file(GHashTable *modules, const char *path, GBytes *content)
{
    if (g_str_has_suffix(path, BUILT_IN_LIST))
        add_built_in(modules, content);
    else
        g_hash_table_insert(modules, module_name(path), g_bytes_ref(content));
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FTS, fts_close)

static bool add_folder(GHashTable *modules, char *folder, GError **error)
{
    g_autoptr(FTS) walk = fts_open((char *[]){folder, nullptr}, FTS_LOGICAL, nullptr);
    if (!walk)
        return fail_errno(error, "cannot read %s", folder);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        bool is_source = g_str_equal(entry->fts_name, "build") || g_str_equal(entry->fts_name, "source");
        if (entry->fts_level == 1 && is_source)
            (void)fts_set(walk, entry, FTS_SKIP); /* It fails only for a wrong instruction. */
        if (entry->fts_info == FTS_DNR)
            return fail(error, BERTH_ERROR_FAILED, "cannot read %s: %s", entry->fts_path,
                        strerrordesc_np(entry->fts_errno));
        if (entry->fts_info != FTS_F || !is_module_file(entry->fts_path))
            continue;
        g_autoptr(GMappedFile) file = g_mapped_file_new(entry->fts_path, false, error);
        if (!file)
            return false;
        g_autoptr(GBytes) content = g_mapped_file_get_bytes(file);
        modules_add_file(modules, entry->fts_path, content);
    }
    return true;
}

bool modules_add_installed(GHashTable *modules, const char *release, const char *path, GError **error)
{
    /* The first two are for a package that was unpacked somewhere. */
    g_autofree char *beside = g_canonicalize_filename("../../lib/modules", path);
    g_autofree char *beside_usr = g_canonicalize_filename("../../usr/lib/modules", path);
    const char *places[] = {beside, beside_usr, "/lib/modules",
                            "/run/booted-system/kernel-modules/lib/modules"};
    for (gsize i = 0; i < G_N_ELEMENTS(places) && g_hash_table_size(modules) == 0; i++) {
        g_autofree char *folder = path_join(places[i], release);
        if (!add_folder(modules, folder, error))
            return false;
    }
    return true;
}
