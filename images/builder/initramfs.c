#include "builder/builder.h"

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

static struct archive *start_archive(GByteArray *bytes)
{
    struct archive *writer = archive_write_new();
    archive_write_set_format_cpio_newc(writer);
    archive_write_set_bytes_in_last_block(writer, 4);
    archive_write_open(writer, bytes, nullptr, append, nullptr);
    return writer;
}

static void add_entry(struct archive *writer, const char *path, mode_t mode, GBytes *data, dev_t device)
{
    gsize size = data ? g_bytes_get_size(data) : 0;
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_nlink(entry, 1);
    archive_entry_set_rdev(entry, device);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_write_header(writer, entry);
    if (size > 0)
        archive_write_data(writer, g_bytes_get_data(data, nullptr), size);
    archive_entry_free(entry);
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
static GPtrArray *dependencies(const Kernel *kernel, GBytes *module)
{
    GPtrArray *needed = strings_new();
    g_auto(GStrv) hard = names_in(module, "depends=");
    g_auto(GStrv) soft = names_in(module, "softdep=pre:");
    for (char **name = hard; *name; name++)
        if (**name)
            strings_add(needed, *name, nullptr);
    for (char **name = soft; *name; name++) {
        g_autofree char *generic = g_strconcat(*name, "_generic", nullptr);
        const char *provider = g_hash_table_contains(kernel->modules, *name) ? *name : generic;
        if (g_hash_table_contains(kernel->modules, provider))
            strings_add(needed, provider, nullptr);
    }
    return needed;
}

static bool add_module(struct archive *writer, const Kernel *kernel, const char *name, GPtrArray *written,
                       GString *list, GError **error)
{
    gpointer packaged = nullptr;
    if (!kernel->monolithic && !g_hash_table_lookup_extended(kernel->modules, name, nullptr, &packaged))
        return fail(error, BERTH_ERROR_UNAVAILABLE,
                    "the kernel has no module %s; choose another with --kernel", name);
    g_autofree char *line = g_strdup_printf("./%s.ko\n", name);
    g_autofree char *path = g_strdup_printf("modules/%s.ko", name);
    if (!packaged || strstr(list->str, line))
        return true;
    g_autoptr(GBytes) module = decompress(packaged);
    g_autoptr(GPtrArray) needed = dependencies(kernel, module);
    FOR_EACH (const char, other, needed)
        if (!add_module(writer, kernel, other, written, list, error))
            return false;
    g_string_append(list, line);
    if (!strings_contain(written, name))
        add_entry(writer, path, S_IFREG | 0600, module, 0);
    strings_add(written, name, nullptr);
    return true;
}

GBytes *initramfs_of_modules(const Kernel *kernel, GError **error)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autoptr(GPtrArray) written = strings_new();
    struct archive *writer = start_archive(bytes);
    bool complete = true;
    add_entry(writer, "dev", S_IFDIR | 0755, nullptr, 0);
    add_entry(writer, "dev/console", S_IFCHR | 0600, nullptr, makedev(5, 1));
    add_entry(writer, "modules", S_IFDIR | 0700, nullptr, 0);
    for (gsize i = 0; i < G_N_ELEMENTS(groups); i++) {
        GString *list = g_string_new(nullptr);
        for (const char *const *name = groups[i].modules; *name && complete; name++)
            complete = add_module(writer, kernel, *name, written, list, error);
        g_autofree char *path = g_strdup_printf("modules/%s.list", groups[i].name);
        g_autoptr(GBytes) text = g_string_free_to_bytes(list);
        add_entry(writer, path, S_IFREG | 0600, text, 0);
    }
    archive_write_free(writer);
    return complete ? g_byte_array_free_to_bytes(g_steal_pointer(&bytes)) : nullptr;
}

GBytes *initramfs_with_agent(GBytes *modules, GBytes *agent)
{
    GByteArray *bytes = g_bytes_unref_to_array(g_bytes_ref(modules));
    struct archive *writer = start_archive(bytes);
    add_entry(writer, "init", S_IFREG | 0700, agent, 0);
    archive_write_free(writer);
    return g_byte_array_free_to_bytes(bytes);
}
