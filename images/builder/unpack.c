#include "builder/builder.h"

#include <elf.h>
#include <fts.h>

/* Offsets in a bzImage, from the kernel's x86 boot protocol. */
#define SETUP_SECTORS 0x1f1
#define PAYLOAD_OFFSET 0x248
#define PAYLOAD_LENGTH 0x24c
#define SECTOR_SIZE 512

static Reader *open_memory(GBytes *data, bool raw)
{
    Reader *reader = reader_new(raw);
    if (!raw)
        archive_read_support_format_ar(reader);
    archive_read_open_memory(reader, g_bytes_get_data(data, nullptr), g_bytes_get_size(data));
    return reader;
}

static GBytes *read_entry(Reader *reader)
{
    GByteArray *data = g_byte_array_new();
    const void *block;
    size_t size;
    for (la_int64_t offset; archive_read_data_block(reader, &block, &size, &offset) == ARCHIVE_OK;)
        g_byte_array_append(data, block, (guint)size);
    return g_byte_array_free_to_bytes(data);
}

GBytes *decompress(GBytes *data)
{
    g_autoptr(Reader) reader = open_memory(data, true);
    struct archive_entry *entry;
    return archive_read_next_header(reader, &entry) == ARCHIVE_OK ? read_entry(reader)
                                                                  : g_bytes_new(nullptr, 0);
}

static char *module_name(const char *path)
{
    const char *name = strrchr(path, '/');
    const char *suffix = name ? strstr(name, ".ko") : nullptr;
    return suffix ? g_strdelimit(g_strndup(name + 1, (gsize)(suffix - name - 1)), "-", '_') : nullptr;
}

static void add_built_in(Kernel *kernel, GBytes *list)
{
    g_autofree char *text = g_strndup(g_bytes_get_data(list, nullptr), g_bytes_get_size(list));
    g_auto(GStrv) paths = g_strsplit(text ? text : "", "\n", -1);
    for (char **path = paths; *path; path++)
        if (strstr(*path, ".ko"))
            g_hash_table_insert(kernel->modules, module_name(*path), nullptr);
}

static bool read_files(Kernel *kernel, GBytes *tar, GError **error)
{
    g_autoptr(Reader) reader = open_memory(tar, false);
    struct archive_entry *entry;
    int result;
    while ((result = archive_read_next_header(reader, &entry)) == ARCHIVE_OK) {
        const char *path = archive_entry_pathname(entry);
        g_autofree char *module = module_name(path);
        if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_size(entry) == 0)
            continue;
        if (strstr(path, "/vmlinuz") && !kernel->image) {
            kernel->image = read_entry(reader);
        } else if (g_str_has_suffix(path, "/modules.builtin")) {
            g_autoptr(GBytes) list = read_entry(reader);
            add_built_in(kernel, list);
        } else if (module) {
            g_hash_table_insert(kernel->modules, g_steal_pointer(&module), read_entry(reader));
        }
    }
    return result == ARCHIVE_EOF || fail(error, BERTH_ERROR_FAILED, "cannot unpack the kernel package: %s",
                                         archive_error_string(reader));
}

bool kernel_read_package(Kernel *kernel, const char *path, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, error);
    if (!file)
        return false;
    g_autoptr(GBytes) package = g_mapped_file_get_bytes(file);
    g_autoptr(Reader) reader = open_memory(package, false);
    for (struct archive_entry *entry; archive_read_next_header(reader, &entry) == ARCHIVE_OK;) {
        if (g_str_has_prefix(archive_entry_pathname(entry), "data.tar")) {
            g_autoptr(GBytes) tar = read_entry(reader);
            return read_files(kernel, tar, error);
        }
    }
    return fail(error, BERTH_ERROR_FAILED, "%s is not a Debian package", path);
}

static gsize read_le32(const guint8 *at)
{
    guint32 value;
    memcpy(&value, at, sizeof value);
    return GUINT32_FROM_LE(value);
}

static GBytes *extract_elf(GBytes *image)
{
    gsize size;
    const guint8 *data = g_bytes_get_data(image, &size);
    bool has_header = size > PAYLOAD_LENGTH + 4;
    gsize start =
        has_header ? ((gsize)data[SETUP_SECTORS] + 1) * SECTOR_SIZE + read_le32(data + PAYLOAD_OFFSET) : 0;
    gsize length = has_header ? read_le32(data + PAYLOAD_LENGTH) : 0;
    if (length > 4 && start + length <= size) {
        /* The payload ends with its unpacked size, which only gzip counts as part of its own format. */
        gsize expected = read_le32(data + start + length - 4);
        g_autoptr(GBytes) payload =
            g_bytes_new_from_bytes(image, start, data[start] == 0x1f ? length : length - 4);
        g_autoptr(GBytes) elf = decompress(payload);
        if (g_bytes_get_size(elf) == expected && expected > SELFMAG &&
            memcmp(g_bytes_get_data(elf, nullptr), ELFMAG, SELFMAG) == 0)
            return g_steal_pointer(&elf);
    }
    return nullptr;
}

static const char *find_bytes(GBytes *data, const char *wanted, gsize size)
{
    return g_bytes_get_size(data)
               ? memmem(g_bytes_get_data(data, nullptr), g_bytes_get_size(data), wanted, size)
               : nullptr;
}

static char *release_of(GBytes *unpacked)
{
    static const char banner[] = "Linux version ";
    gsize size;
    const char *data = g_bytes_get_data(unpacked, &size);
    for (const char *at = data;
         size && (at = memmem(at, (gsize)(data + size - at), banner, sizeof banner - 1));) {
        at += sizeof banner - 1;
        g_autofree char *rest = g_strndup(at, MIN(128, (gsize)(data + size - at)));
        if (g_ascii_isdigit(*rest))
            return g_strndup(rest, strcspn(rest, " /"));
    }
    return nullptr;
}

GBytes *kernel_unpack(GBytes *image, GError **error)
{
    GBytes *elf = host_architecture->has_bzimage ? extract_elf(image) : nullptr;
    g_autoptr(GBytes) unpacked = elf ? elf : decompress(image);
    g_autofree char *release = release_of(unpacked);
    if (release)
        return g_steal_pointer(&unpacked);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                "that is no Linux kernel for %s that can be unpacked; give a vmlinuz or vmlinux",
                host_architecture->name);
    return nullptr;
}

bool kernel_starts_unpacked(GBytes *unpacked)
{
    /* The type and name of the ELF note that gives the PVH entry. */
    static const char note[] = "\x12\0\0\0Xen";
    return !host_architecture->has_bzimage || find_bytes(unpacked, note, sizeof note);
}

static void read_module_folder(Kernel *kernel, char *folder)
{
    FTS *walk = fts_open((char *[]){folder, nullptr}, FTS_LOGICAL, nullptr);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_level == 1 &&
            (g_str_equal(entry->fts_name, "build") || g_str_equal(entry->fts_name, "source")))
            fts_set(walk, entry, FTS_SKIP);
        g_autofree char *module = module_name(entry->fts_path);
        bool is_list = g_str_equal(entry->fts_name, "modules.builtin");
        g_autoptr(GMappedFile) file = entry->fts_info == FTS_F && (module || is_list)
                                          ? g_mapped_file_new(entry->fts_path, false, nullptr)
                                          : nullptr;
        g_autoptr(GBytes) content = file ? g_mapped_file_get_bytes(file) : nullptr;
        if (content && is_list)
            add_built_in(kernel, content);
        else if (content)
            g_hash_table_insert(kernel->modules, g_steal_pointer(&module), g_steal_pointer(&content));
    }
    g_clear_pointer(&walk, fts_close);
}

void kernel_read_installed_modules(Kernel *kernel, GBytes *unpacked, const char *path)
{
    g_autofree char *release = release_of(unpacked);
    /* The first two are for a package that was unpacked somewhere. */
    g_autofree char *beside = g_canonicalize_filename("../../lib/modules", path);
    g_autofree char *beside_usr = g_canonicalize_filename("../../usr/lib/modules", path);
    const char *places[] = {beside, beside_usr, "/lib/modules",
                            "/run/booted-system/kernel-modules/lib/modules"};
    for (gsize i = 0; i < G_N_ELEMENTS(places) && g_hash_table_size(kernel->modules) == 0; i++) {
        g_autofree char *folder = path_join(places[i], release);
        read_module_folder(kernel, folder);
    }
    kernel->monolithic = g_hash_table_size(kernel->modules) == 0;
    if (kernel->monolithic)
        say(BUILD_INFO_PREFIX, "there is no /lib/modules/%s, so this kernel must have its drivers built in",
            release);
}
