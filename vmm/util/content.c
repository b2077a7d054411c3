#include "util/content.h"

/* The usual block of a file system, and so the smallest hole. */
static constexpr gint64 BLOCK_SIZE = 4096;
static constexpr gint64 CHUNK_SIZE = 32 * BLOCK_SIZE;

static bool has_content(guint32 mode)
{
    return S_ISREG(mode) || S_ISLNK(mode);
}

static bool is_zeroes(const guint8 *data, gint64 size)
{
    return data[0] == 0 && memcmp(data, data + 1, (gsize)size - 1) == 0;
}

/* SHA-512, because it is the fastest of GLib's sound hashes on a 64-bit processor. */
static GChecksum *digest_begin(void)
{
    return g_checksum_new(G_CHECKSUM_SHA512);
}

/* Blocks of zeroes are left out, so that a hole and written zeroes have the same digest. */
static void digest_add(GChecksum *checksum, gint64 offset, const guint8 *data, gint64 size)
{
    for (gint64 at = 0; at < size; at += BLOCK_SIZE) {
        gint64 length = MIN(BLOCK_SIZE, size - at);
        gint64 position = offset + at;
        if (is_zeroes(data + at, length))
            continue;
        g_checksum_update(checksum, (const guchar *)&position, sizeof position);
        g_checksum_update(checksum, data + at, length);
    }
}

static Version digest_end(GChecksum *checksum, guint32 mode, gint64 size)
{
    guint8 whole[64];
    gsize length = sizeof whole;
    g_checksum_update(checksum, (const guchar *)&size, sizeof size);
    g_checksum_get_digest(checksum, whole, &length);
    Version version = {.mode = mode};
    memcpy(version.digest, whole, sizeof version.digest);
    return version;
}

bool version_equal(const Version *one, const Version *other)
{
    return memcmp(one, other, sizeof *one) == 0;
}

Version version_of_bytes(guint32 mode, GBytes *content)
{
    if (!content)
        return (Version){.mode = mode};
    gsize size;
    const guint8 *data = g_bytes_get_data(content, &size);
    g_autoptr(GChecksum) checksum = digest_begin();
    digest_add(checksum, 0, data, (gint64)size);
    return digest_end(checksum, mode, (gint64)size);
}

int content_open(int root, const char *path)
{
    return open_no_links(root, path, O_RDONLY | O_NONBLOCK);
}

/* Reads exactly `size` bytes. A file that has shrunk meanwhile reads as zeroes. */
static bool read_chunk(int fd, guint8 *buffer, gint64 size, gint64 offset)
{
    for (gint64 done = 0; done < size;) {
        ssize_t count = pread(fd, buffer + done, (gsize)(size - done), offset + done);
        if (count < 0)
            return false;
        if (count == 0) {
            memset(buffer + done, 0, (gsize)(size - done));
            break;
        }
        done += count;
    }
    return true;
}

/* The first block from `offset` on that is not in a hole. */
static gint64 skip_hole(int fd, gint64 offset, gint64 size)
{
    if (size - offset <= CHUNK_SIZE)
        return offset;
    off_t data = lseek(fd, offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? size : offset;
    return data - data % BLOCK_SIZE;
}

/* Writes each run of blocks that are not zeroes, and leaves holes between them. */
static bool write_chunk(int fd, const guint8 *data, gint64 size, gint64 offset)
{
    for (gint64 start = 0; start < size;) {
        gint64 end = start;
        while (end < size && !is_zeroes(data + end, MIN(BLOCK_SIZE, size - end)))
            end = MIN(end + BLOCK_SIZE, size);
        if (end > start) {
            if (lseek(fd, offset + start, SEEK_SET) < 0)
                return false;
            if (!write_all(fd, data + start, (gsize)(end - start)))
                return false;
        }
        start = end + BLOCK_SIZE;
    }
    return true;
}

/* `to` is -1 to hash only. */
static bool hash_and_copy(int from, int to, const Stamp *stamp, Version *version)
{
    g_autoptr(GChecksum) checksum = digest_begin();
    guint8 chunk[CHUNK_SIZE];
    for (gint64 offset = skip_hole(from, 0, stamp->size); offset < stamp->size;) {
        gint64 size = MIN(CHUNK_SIZE, stamp->size - offset);
        if (!read_chunk(from, chunk, size, offset))
            return false;
        if (to >= 0 && !write_chunk(to, chunk, size, offset))
            return false;
        digest_add(checksum, offset, chunk, size);
        offset = skip_hole(from, offset + size, stamp->size);
    }
    *version = digest_end(checksum, stamp->mode, stamp->size);
    return true;
}

bool content_copy(int from, int to, const Stamp *stamp, Version *version)
{
    if (!hash_and_copy(from, to, stamp, version))
        return false;
    /* The file may end in a hole. */
    return lseek(to, 0, SEEK_CUR) == stamp->size || ftruncate(to, stamp->size) == 0;
}

static GBytes *read_link(int root, const char *path)
{
    auto_fd fd = open_no_links(root, path, O_PATH | O_NOFOLLOW);
    if (fd < 0)
        return nullptr;
    char target[PATH_MAX];
    ssize_t size = readlinkat(fd, "", target, sizeof target);
    return size < 0 ? nullptr : g_bytes_new_take(g_strndup(target, (gsize)size), (gsize)size);
}

static GBytes *read_file(int root, const char *path, gint64 size)
{
    auto_fd fd = content_open(root, path);
    g_autofree guint8 *data = g_malloc((gsize)size + 1);
    if (fd < 0 || !read_chunk(fd, data, size, 0))
        return nullptr;
    data[size] = '\0';
    return g_bytes_new_take(g_steal_pointer(&data), (gsize)size);
}

GBytes *content_read(int root, const char *path, const Stamp *stamp, GError **error)
{
    GBytes *content = S_ISLNK(stamp->mode) ? read_link(root, path) : read_file(root, path, stamp->size);
    if (!content)
        set_errno_error(error, "cannot read %s", path);
    return content;
}

bool version_read(int root, const char *path, const Stamp *stamp, Version *version, GError **error)
{
    *version = (Version){.mode = stamp->mode};
    if (!has_content(stamp->mode))
        return true;
    if (S_ISLNK(stamp->mode)) {
        g_autoptr(GBytes) target = content_read(root, path, stamp, error);
        *version = version_of_bytes(stamp->mode, target);
        return target != nullptr;
    }
    auto_fd fd = content_open(root, path);
    if (fd < 0 || !hash_and_copy(fd, -1, stamp, version))
        return fail_errno(error, "cannot read %s", path);
    return true;
}

static bool files_equal(int one, int other, gint64 size)
{
    guint8 first[CHUNK_SIZE], second[CHUNK_SIZE];
    for (gint64 offset = 0;; offset += CHUNK_SIZE) {
        gint64 in_one = skip_hole(one, offset, size);
        gint64 in_other = skip_hole(other, offset, size);
        offset = MIN(in_one, in_other);
        if (offset >= size)
            return true;
        gint64 length = MIN(CHUNK_SIZE, size - offset);
        if (!read_chunk(one, first, length, offset) || !read_chunk(other, second, length, offset))
            return false;
        if (memcmp(first, second, (gsize)length) != 0)
            return false;
    }
}

bool content_equal(int one_dir, int other_dir, const char *name, const Stamp *stamp)
{
    if (S_ISLNK(stamp->mode)) {
        g_autoptr(GBytes) first = read_link(one_dir, name);
        g_autoptr(GBytes) second = read_link(other_dir, name);
        return first && second && g_bytes_equal(first, second);
    }
    auto_fd one = content_open(one_dir, name);
    auto_fd other = content_open(other_dir, name);
    return one >= 0 && other >= 0 && files_equal(one, other, stamp->size);
}
