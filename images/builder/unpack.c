/* Takes Debian's kernel packages and kernel images apart, in memory and in the confined child. */
#include "builder/builder.h"

#include <elf.h>
#include <stdckdint.h>

/* From the kernel's x86 boot protocol. */
static constexpr gsize SETUP_SECTORS_AT = 0x1f1;
static constexpr gsize PAYLOAD_OFFSET_AT = 0x248;
static constexpr gsize PAYLOAD_LENGTH_AT = 0x24c;
static constexpr gsize SECTOR_SIZE = 512;
static constexpr guint8 GZIP_FIRST_BYTE = 0x1f;
static constexpr gsize MAX_RELEASE_LENGTH = 128;

static void set_unpack_error(Reader *reader, GError **error)
{
    const char *reason = archive_error_string(reader);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "cannot unpack the kernel or its package: %s",
                reason ? reason : "a part is missing");
}

/* A failure shows when the first header is read. */
static Reader *open_memory(GBytes *data, bool raw)
{
    Reader *reader = reader_new(raw);
    if (!raw)
        (void)archive_read_support_format_ar(reader);
    (void)archive_read_open_memory(reader, g_bytes_get_data(data, nullptr), g_bytes_get_size(data));
    return reader;
}

static GBytes *read_entry(Reader *reader, GError **error)
{
    g_autoptr(GByteArray) data = g_byte_array_new();
    for (;;) {
        const void *block;
        size_t size;
        la_int64_t offset;
        int result = archive_read_data_block(reader, &block, &size, &offset);
        if (result == ARCHIVE_EOF)
            return g_byte_array_free_to_bytes(g_steal_pointer(&data));
        if (result != ARCHIVE_OK) {
            set_unpack_error(reader, error);
            return nullptr;
        }
        gint32 total;
        if (ckd_add(&total, data->len, size)) {
            g_set_error(error, BERTH_ERROR, BERTH_ERROR_TOO_LARGE,
                        "a part of the kernel has more than 2 GiB");
            return nullptr;
        }
        g_byte_array_append(data, block, (guint)size);
    }
}

GBytes *decompress(GBytes *data, GError **error)
{
    g_autoptr(Reader) reader = open_memory(data, true);
    struct archive_entry *entry;
    if (archive_read_next_header(reader, &entry) == ARCHIVE_OK)
        return read_entry(reader, error);
    set_unpack_error(reader, error);
    return nullptr;
}

static bool read_files(GBytes *tar, GBytes **image, GHashTable *modules, GError **error)
{
    g_autoptr(Reader) reader = open_memory(tar, false);
    struct archive_entry *entry;
    int result;
    while ((result = archive_read_next_header(reader, &entry)) == ARCHIVE_OK) {
        const char *path = archive_entry_pathname(entry);
        if (!path || archive_entry_filetype(entry) != AE_IFREG || archive_entry_size(entry) == 0)
            continue;
        bool is_image = !*image && strstr(path, "/vmlinuz");
        if (!is_image && !is_module_file(path))
            continue;
        g_autoptr(GBytes) content = read_entry(reader, error);
        if (!content)
            return false;
        if (is_image)
            *image = g_steal_pointer(&content);
        else
            modules_add_file(modules, path, content);
    }
    if (result != ARCHIVE_EOF)
        set_unpack_error(reader, error);
    return result == ARCHIVE_EOF;
}

bool package_read(GBytes *package, GBytes **image, GHashTable *modules, GError **error)
{
    g_autoptr(Reader) reader = open_memory(package, false);
    for (struct archive_entry *entry; archive_read_next_header(reader, &entry) == ARCHIVE_OK;) {
        const char *name = archive_entry_pathname(entry);
        if (!name || !g_str_has_prefix(name, "data.tar"))
            continue;
        g_autoptr(GBytes) tar = read_entry(reader, error);
        if (!tar)
            return false;
        return read_files(tar, image, modules, error);
    }
    return fail(error, BERTH_ERROR_FAILED, "what apt has downloaded is not a Debian package");
}

static gsize read_le32(const guint8 *at)
{
    guint32 value;
    memcpy(&value, at, sizeof value);
    return GUINT32_FROM_LE(value);
}

/* NULL when the image is no bzImage with a payload that can be unpacked. */
static GBytes *elf_in_bzimage(GBytes *image)
{
    gsize size;
    const guint8 *data = g_bytes_get_data(image, &size);
    if (size < PAYLOAD_LENGTH_AT + sizeof(guint32))
        return nullptr;
    gsize setup_size = ((gsize)data[SETUP_SECTORS_AT] + 1) * SECTOR_SIZE;
    gsize length = read_le32(data + PAYLOAD_LENGTH_AT);
    gsize start, end;
    if (ckd_add(&start, setup_size, read_le32(data + PAYLOAD_OFFSET_AT)) || ckd_add(&end, start, length))
        return nullptr;
    if (length <= sizeof(guint32) || end > size)
        return nullptr;

    /* The payload ends with its unpacked size, which only gzip counts as part of its own format. */
    gsize expected = read_le32(data + end - sizeof(guint32));
    if (data[start] != GZIP_FIRST_BYTE)
        length -= sizeof(guint32);
    g_autoptr(GBytes) payload = g_bytes_new_from_bytes(image, start, length);
    g_autoptr(GBytes) elf = decompress(payload, nullptr);
    if (!elf || g_bytes_get_size(elf) != expected || expected <= SELFMAG)
        return nullptr;
    if (memcmp(g_bytes_get_data(elf, nullptr), ELFMAG, SELFMAG) != 0)
        return nullptr;
    return g_steal_pointer(&elf);
}

static char *release_of(GBytes *unpacked)
{
    static const char banner[] = "Linux version ";
    gsize size;
    const char *at = g_bytes_get_data(unpacked, &size);
    if (size == 0)
        return nullptr;
    const char *end = at + size;
    while ((at = memmem(at, (gsize)(end - at), banner, strlen(banner)))) {
        at += strlen(banner);
        g_autofree char *rest = g_strndup(at, MIN(MAX_RELEASE_LENGTH, (gsize)(end - at)));
        if (g_ascii_isdigit(*rest))
            return g_strndup(rest, strcspn(rest, " /"));
    }
    return nullptr;
}

static bool qemu_can_start(GBytes *unpacked)
{
    /* The type and name of the ELF note that gives the PVH entry. */
    static const char note[] = "\x12\0\0\0Xen";
    if (!host_architecture->has_bzimage)
        return true;
    return memmem(g_bytes_get_data(unpacked, nullptr), g_bytes_get_size(unpacked), note, sizeof note) !=
           nullptr;
}

GBytes *kernel_unpack(GBytes *image, char **release, GError **error)
{
    g_autoptr(GBytes) unpacked = host_architecture->has_bzimage ? elf_in_bzimage(image) : nullptr;
    if (!unpacked)
        unpacked = decompress(image, nullptr);
    *release = unpacked ? release_of(unpacked) : nullptr;
    if (!*release) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "that is no Linux kernel for %s that can be unpacked; give a vmlinuz or vmlinux",
                    host_architecture->name);
        return nullptr;
    }
    return g_bytes_ref(qemu_can_start(unpacked) ? unpacked : image);
}
