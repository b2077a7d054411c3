/* Reads tar files with libarchive, in the confined child. extract.c is the parent's side. */
#include "builder/builder.h"

static constexpr gsize BLOCK_SIZE = (gsize)256 * 1024;
static constexpr gint64 PROGRESS_INTERVAL_US = 100'000;

/* A kind that libarchive cannot support is one that it will not recognise, and reading then says so. */
Reader *reader_new(bool raw)
{
    Reader *reader = archive_read_new();
    (void)archive_read_support_filter_all(reader);
    if (raw)
        (void)archive_read_support_format_raw(reader);
    else
        (void)archive_read_support_format_tar(reader);
    (void)archive_read_support_format_empty(reader);
    return reader;
}

static bool fail_to_read(Reader *reader, GError **error)
{
    return fail(error, BERTH_ERROR_INVALID, "it is damaged, cut short, or no tar file (%s)",
                archive_error_string(reader));
}

static bool rewind_file(int file, GError **error)
{
    if (lseek(file, 0, SEEK_SET) < 0 && errno != ESPIPE)
        return fail_errno(error, "cannot read it from its start");
    return true;
}

static bool open_file(Reader *reader, int file, GError **error)
{
    if (!rewind_file(file, error))
        return false;
    if (archive_read_open_fd(reader, file, BLOCK_SIZE) != ARCHIVE_OK)
        return fail_to_read(reader, error);
    return true;
}

static bool send_content(Channel *parent, Reader *reader, GError **error)
{
    for (;;) {
        const void *block;
        size_t size;
        la_int64_t offset;
        int result = archive_read_data_block(reader, &block, &size, &offset);
        if (result == ARCHIVE_EOF)
            return true;
        if (result != ARCHIVE_OK)
            return fail_to_read(reader, error);
        if (!parser_send_data(parent, offset, block, size, error))
            return false;
    }
}

static bool send_entry(Channel *parent, Reader *reader, struct archive_entry *entry, GError **error)
{
    const char *path = archive_entry_pathname(entry);
    if (!path)
        return fail(error, BERTH_ERROR_INVALID, "an entry has no name");
    gboolean is_hard_link = archive_entry_hardlink(entry) != nullptr;
    const char *target = is_hard_link ? archive_entry_hardlink(entry) : archive_entry_symlink(entry);
    GVariant *body =
        g_variant_new("(^ay^aybuxxu)", path, target ? target : "", is_hard_link,
                      (guint32)archive_entry_mode(entry), (gint64)archive_entry_size(entry),
                      (gint64)archive_entry_mtime(entry), (guint32)archive_entry_mtime_nsec(entry));
    if (!parser_send(parent, MSG_IMAGE_ENTRY, body, error))
        return false;
    if (is_hard_link || archive_entry_filetype(entry) != AE_IFREG)
        return true;
    return send_content(parent, reader, error);
}

static bool send_all_entries(Channel *parent, int file, const char *what, GError **error)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return fail_errno(error, "cannot read it");
    g_autoptr(Reader) reader = reader_new(false);
    if (!open_file(reader, file, error))
        return false;
    gint64 next_report = 0;
    for (;;) {
        struct archive_entry *entry;
        int result = archive_read_next_header(reader, &entry);
        if (result == ARCHIVE_EOF)
            return true;
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return fail_to_read(reader, error);
        if (!send_entry(parent, reader, entry, error))
            return false;
        if (status.st_size > 0 && g_get_monotonic_time() > next_report) {
            double part = (double)archive_filter_bytes(reader, -1) / (double)status.st_size;
            parser_report_progress(parent, "unpacking %s: %.0f%%", what, 100 * part);
            next_report = g_get_monotonic_time() + PROGRESS_INTERVAL_US;
        }
    }
}

bool send_tar_entries(Channel *parent, int file, const char *what, GError **error)
{
    if (send_all_entries(parent, file, what, error))
        return true;
    g_prefix_error(error, "cannot unpack %s: ", what);
    return false;
}

static bool sum_file(GChecksum *sum, int file, GError **error)
{
    g_autofree guchar *block = g_malloc(BLOCK_SIZE);
    if (!rewind_file(file, error))
        return false;
    for (;;) {
        ssize_t count = read(file, block, BLOCK_SIZE);
        if (count == 0)
            return true;
        if (count < 0)
            return fail_errno(error, "cannot read the image");
        g_checksum_update(sum, block, count);
    }
}

static bool sum_unpacked(GChecksum *sum, int file, GError **error)
{
    g_autoptr(Reader) reader = reader_new(true);
    if (!open_file(reader, file, error))
        return false;
    struct archive_entry *entry;
    int result = archive_read_next_header(reader, &entry);
    while (result == ARCHIVE_OK) {
        const void *block;
        size_t size;
        la_int64_t offset;
        result = archive_read_data_block(reader, &block, &size, &offset);
        if (result == ARCHIVE_OK)
            g_checksum_update(sum, block, (gssize)size);
    }
    if (result != ARCHIVE_EOF)
        return fail_to_read(reader, error);
    return true;
}

bool check_digest(int file, const char *digest, bool unpacked, GError **error)
{
    bool is_long = g_str_has_prefix(digest, "sha512:");
    if (!is_long && !g_str_has_prefix(digest, "sha256:"))
        return fail(error, BERTH_ERROR_INVALID, "the digest '%.80s' is of a kind that cannot be checked",
                    digest);
    g_autoptr(GChecksum) sum = g_checksum_new(is_long ? G_CHECKSUM_SHA512 : G_CHECKSUM_SHA256);
    if (unpacked && !sum_unpacked(sum, file, error))
        return false;
    if (!unpacked && !sum_file(sum, file, error))
        return false;
    if (!g_str_equal(strchr(digest, ':') + 1, g_checksum_get_string(sum)))
        return fail(error, BERTH_ERROR_INVALID,
                    "the content of %.80s does not match that digest; fetch or save the image again", digest);
    return true;
}
