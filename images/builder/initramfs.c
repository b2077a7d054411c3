/*
 * Writes the guest's initramfs: the few drivers that it needs, with their dependencies and the order in which
 * to load them, and the agent as its init.
 */
#include "builder/builder.h"

#include <linux/major.h>
#include <sys/sysmacros.h>

/* The agent loads a group when it needs it. */
static const struct {
    const char *name;
    const char *modules[8];
} groups[] = {
    {"base", {"virtio_mmio", "virtiofs", "virtio_balloon"}},
    {"network", {"nft_chain_nat", "nft_redir"}},
    {"serial", {"virtio_console"}},
    {"vsock", {"vmw_vsock_virtio_transport"}},
};

static la_ssize_t append(struct archive *writer, void *bytes, const void *data, size_t size)
{
    g_byte_array_append(bytes, data, (guint)size);
    return (la_ssize_t)size;
}

typedef struct archive Writer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Writer, archive_write_free)

static bool check_written(Writer *writer, bool written, GError **error)
{
    if (!written)
        return fail(error, BERTH_ERROR_FAILED, "cannot make the initramfs: %s", archive_error_string(writer));
    return true;
}

/* A failure here makes the first entry fail. */
static Writer *start_archive(GByteArray *bytes)
{
    Writer *writer = archive_write_new();
    (void)archive_write_set_format_cpio_newc(writer);
    (void)archive_write_set_bytes_in_last_block(writer, 4);
    (void)archive_write_open(writer, bytes, nullptr, append, nullptr);
    return writer;
}

static bool end_archive(Writer *writer, GError **error)
{
    return check_written(writer, archive_write_close(writer) == ARCHIVE_OK, error);
}

/* The only device is the console. */
static bool add_entry(Writer *writer, const char *path, mode_t mode, GBytes *data, GError **error)
{
    gsize size = data ? g_bytes_get_size(data) : 0;
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_nlink(entry, 1);
    archive_entry_set_rdev(entry, S_ISCHR(mode) ? makedev(TTYAUX_MAJOR, 1) : 0);
    archive_entry_set_size(entry, (la_int64_t)size);
    bool written = archive_write_header(writer, entry) == ARCHIVE_OK;
    archive_entry_free(entry);
    if (written && size > 0)
        written = archive_write_data(writer, g_bytes_get_data(data, nullptr), size) == (la_ssize_t)size;
    return check_written(writer, written, error);
}

/* The names in every KEY= entry of the module's own .modinfo: a package has no modules.dep before it is
 * installed. */
static GStrv names_in(GBytes *module, const char *key)
{
    g_autoptr(GString) wanted = g_string_append(g_string_new_len("", 1), key);
    g_autoptr(GString) names = g_string_new(nullptr);
    gsize size;
    const char *at = g_bytes_get_data(module, &size);
    for (const char *end = at + size;
         size && (at = memmem(at, (gsize)(end - at), wanted->str, wanted->len));) {
        at += wanted->len;
        g_autofree char *value = g_strndup(at, strnlen(at, (gsize)(end - at)));
        const char *later = strstr(value, "post:");
        g_string_append_len(g_string_append_c(names, ' '), value, later ? later - value : -1);
    }
    return g_strsplit_set(g_strdelimit(names->str, "-", '_'), ", ", -1);
}

/* A soft dependency can name an algorithm, which the kernel would ask modprobe for. A guest has no modprobe.
 */
static GPtrArray *dependencies(GHashTable *modules, GBytes *module)
{
    GPtrArray *needed = strings_new();
    g_auto(GStrv) hard = names_in(module, "depends=");
    g_auto(GStrv) soft = names_in(module, "softdep=pre:");
    for (char **name = hard; *name; name++)
        if (**name)
            strings_add(needed, *name, nullptr);
    for (char **name = soft; *name; name++) {
        g_autofree char *generic = g_strconcat(*name, "_generic", nullptr);
        const char *provider = g_hash_table_contains(modules, *name) ? *name : generic;
        if (g_hash_table_contains(modules, provider))
            strings_add(needed, provider, nullptr);
    }
    return needed;
}

/* Adds the module to `list` after those that it needs, and to the archive unless it is among the `written`.
 */
static bool add_module(Writer *writer, GHashTable *modules, const char *name, GPtrArray *written,
                       GString *list, GError **error)
{
    gpointer packaged = nullptr;
    if (modules && !g_hash_table_lookup_extended(modules, name, nullptr, &packaged))
        return fail(error, BERTH_ERROR_UNAVAILABLE,
                    "the kernel has no module %s; choose another with --kernel", name);
    g_autofree char *line = g_strdup_printf("./%s.ko\n", name);
    if (!packaged || strstr(list->str, line))
        return true;
    g_autoptr(GBytes) module = decompress(packaged, error);
    if (!module)
        return false;
    g_autoptr(GPtrArray) needed = dependencies(modules, module);
    FOR_EACH (const char, other, needed)
        if (!add_module(writer, modules, other, written, list, error))
            return false;
    g_string_append(list, line);
    if (strings_contain(written, name))
        return true;
    strings_add(written, name, nullptr);
    g_autofree char *path = g_strdup_printf("modules/%s.ko", name);
    return add_entry(writer, path, S_IFREG | 0600, module, error);
}

static bool add_groups(Writer *writer, GHashTable *modules, GError **error)
{
    g_autoptr(GPtrArray) written = strings_new();
    for (gsize i = 0; i < G_N_ELEMENTS(groups); i++) {
        g_autoptr(GString) list = g_string_new(nullptr);
        for (const char *const *name = groups[i].modules; *name; name++)
            if (!add_module(writer, modules, *name, written, list, error))
                return false;
        g_autofree char *path = g_strdup_printf("modules/%s.list", groups[i].name);
        g_autoptr(GBytes) text = g_bytes_new(list->str, list->len);
        if (!add_entry(writer, path, S_IFREG | 0600, text, error))
            return false;
    }
    return true;
}

GBytes *initramfs_of_modules(GHashTable *modules, GError **error)
{
    static const struct {
        const char *path;
        mode_t mode;
    } fixed[] = {{"dev", S_IFDIR | 0755}, {"dev/console", S_IFCHR | 0600}, {"modules", S_IFDIR | 0700}};
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autoptr(Writer) writer = start_archive(bytes);
    for (gsize i = 0; i < G_N_ELEMENTS(fixed); i++)
        if (!add_entry(writer, fixed[i].path, fixed[i].mode, nullptr, error))
            return nullptr;
    if (!add_groups(writer, modules, error))
        return nullptr;
    if (!end_archive(writer, error))
        return nullptr;
    return g_byte_array_free_to_bytes(g_steal_pointer(&bytes));
}

GBytes *initramfs_with_agent(GBytes *modules, GBytes *agent, GError **error)
{
    g_autoptr(GByteArray) bytes = g_bytes_unref_to_array(g_bytes_ref(modules));
    g_autoptr(Writer) writer = start_archive(bytes);
    if (!add_entry(writer, "init", S_IFREG | 0700, agent, error))
        return nullptr;
    if (!end_archive(writer, error))
        return nullptr;
    return g_byte_array_free_to_bytes(g_steal_pointer(&bytes));
}
