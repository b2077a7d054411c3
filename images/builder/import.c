/*
 * Imports an image: finds out what kind of source it is given, has the confined parser read it, and writes
 * what that finds. The root is built in a hidden folder beside the images, and gets its name only when it is
 * whole.
 */
#include "builder/builder.h"

#include "state/images.h"
#include "util/files.h"
#include "util/places.h"
#include "util/tools.h"

#include <sys/file.h>

#define UNPACKED "unpacked"

typedef struct {
    const char *scratch;
    const char *tag; /* which of a layout's images, or NULL */
    Image *image;

    /* While a parser runs. */
    int layout; /* the folder whose files it may read, or -1 */
    Extraction *extraction;
} Import;

/* The answer has no descriptor when there is no such regular file. */
static bool send_member(const Import *import, Channel *child, const char *path, GError **error)
{
    auto_fd fd = open_in_root(import->layout, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 && errno != ENOENT && errno != ENOTDIR)
        return fail_errno(error, "cannot open the image's %.200s", path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return channel_send(child, MSG_DONE, nullptr, nullptr, 0, error);
    return channel_send(child, MSG_DONE, nullptr, &(int){g_steal_fd(&fd)}, 1, error);
}

static bool serve_parser(Channel *child, Message *message, gpointer data, GError **error)
{
    const Import *import = data;
    if (message->type == MSG_IMAGE_OPEN && import->layout >= 0)
        return send_member(import, child, g_variant_get_bytestring(message->body), error);
    if (message->type != MSG_IMAGE_ENV)
        return extraction_handle(import->extraction, message, error);
    g_autofree const char **env = g_variant_get_bytestring_array(message->body, nullptr);
    g_ptr_array_set_size(import->image->env, 0);
    for (const char **variable = env; *variable; variable++)
        strings_add(import->image->env, *variable, nullptr);
    return true;
}

static bool parse_archive(Channel *parent, gpointer import, GError **error)
{
    return send_tar_entries(parent, STDIN_FILENO, "the archive", error);
}

static bool parse_layout(Channel *parent, gpointer import, GError **error)
{
    return send_image(parent, ((const Import *)import)->tag, error);
}

/* Writes into the empty folder `target` what is in the tar file `archive`, or else in the folder `layout`. */
static bool unpack(Import *import, int archive, int layout, const char *target, GError **error)
{
    const Parser parser = {archive >= 0 ? parse_archive : parse_layout, serve_parser};
    auto_fd root = open(target, O_PATH | O_CLOEXEC);
    if (root < 0)
        return fail_errno(error, "cannot store the image");
    g_autoptr(Extraction) extraction = extraction_new(root);
    import->extraction = extraction;
    import->layout = layout;
    if (!parser_run(&parser, archive, import, error))
        return false;
    return extraction_finish(extraction, error);
}

static bool has(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_root_file_system(int folder)
{
    return has(folder, "bin") || has(folder, "usr") || has(folder, "nix");
}

static bool import_layout(Import *import, const char *path, bool is_own, GError **error)
{
    g_autofree char *root = path_join(import->scratch, IMAGE_ROOT);
    auto_fd layout = open(path, O_PATH | O_CLOEXEC);
    if (layout < 0)
        return fail_errno(error, "cannot open it");
    if (is_root_file_system(layout)) {
        if (!is_own)
            return fail(
                error, BERTH_ERROR_INVALID,
                "a root file system is imported from a tarball; make one with 'tar -C FOLDER -cf FILE .'");
        if (rename(path, root) < 0)
            return fail_errno(error, "cannot store the image");
        return true;
    }
    if (!has(layout, "index.json") && !has(layout, "manifest.json"))
        return fail(
            error, BERTH_ERROR_INVALID,
            "it is no OCI or Docker image, and has no bin or usr at its top as a root file system would");
    if (mkdir(root, 0755) < 0)
        return fail_errno(error, "cannot store the image");
    return unpack(import, -1, layout, root, error);
}

/* A mistyped file's name must not be sent to a registry. */
static char *registry_reference(const char *source)
{
    if (g_regex_match_simple(
            "^(docker://|docker-daemon:|containers-storage:|oci:|oci-archive:|docker-archive:)", source,
            G_REGEX_RAW, 0))
        return g_strdup(source);
    bool is_reference =
        g_regex_match_simple("^[a-z0-9][a-z0-9._:/-]*[:@][\\w.:-]+$", source, G_REGEX_RAW, 0) &&
        !strstr(source, ".tar");
    return is_reference ? g_strconcat("docker://", source, nullptr) : nullptr;
}

static bool fetch(const char *reference, const char *folder, GError **error)
{
    g_autofree char *skopeo = find_tool("skopeo", nullptr, nullptr);
    g_autofree char *complaint = nullptr;
    int status = 0;
    if (!skopeo)
        return fail(error, BERTH_ERROR_UNAVAILABLE,
                    "there is no such file, and a registry's image needs skopeo; install the package skopeo");
    say(BUILD_INFO_PREFIX, "fetching %s with skopeo", reference);
    /* skopeo ends a layout's path at a colon. */
    bool has_colon = strchr(folder, ':') != nullptr;
    g_autofree char *target = g_strdup_printf("oci:%s", has_colon ? "." : folder);
    char *argv[] = {skopeo, "copy", "--quiet", "--remove-signatures", (char *)reference, target, nullptr};
    g_debug("running %s copy", skopeo);
    if (!g_spawn_sync(has_colon ? folder : nullptr, argv, nullptr, G_SPAWN_STDOUT_TO_DEV_NULL,
                      end_with_parent, nullptr, nullptr, &complaint, &status, error))
        return false;
    if (status != 0)
        return fail(error, BERTH_ERROR_FAILED, "skopeo: %.1000s", g_strchomp(complaint));
    return true;
}

/* FILE or FILE:TAG, where both may hold colons. NULL when there is no such file. */
static char *find_file(const char *source, const char **tag)
{
    g_autofree char *path = g_strdup(source);
    /* A path that cannot be looked at counts as a file, so that it is not sent to a registry. */
    while (access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG)) {
        char *colon = strrchr(path, ':');
        if (!colon)
            return nullptr;
        *colon = '\0';
        *tag = source + (colon - path) + 1;
    }
    return g_steal_pointer(&path);
}

static bool unpack_file(Import *import, const char *path, const char *folder, GError **error)
{
    auto_fd archive = open(path, O_RDONLY | O_CLOEXEC);
    if (archive < 0)
        return fail(error, BERTH_ERROR_NOT_FOUND,
                    "%s; check the path, or write docker://NAME for a registry's image",
                    strerrordesc_np(errno));
    return unpack(import, archive, -1, folder, error);
}

static bool build_root(Import *import, const char *source, GError **error)
{
    g_autofree char *unpacked = path_join(import->scratch, UNPACKED);
    g_autofree char *file = find_file(source, &import->tag);
    g_autofree char *reference = file ? nullptr : registry_reference(source);
    import->image->source = file ? g_canonicalize_filename(source, nullptr) : g_strdup(reference);
    if (file && g_file_test(file, G_FILE_TEST_IS_DIR))
        return import_layout(import, file, false, error);

    if (mkdir(unpacked, 0755) < 0)
        return fail_errno(error, "cannot store the image");
    if (reference) {
        import->tag = nullptr;
        if (!fetch(reference, unpacked, error))
            return false;
    } else if (!unpack_file(import, file ? file : source, unpacked, error)) {
        return false;
    }
    if (!import_layout(import, unpacked, true, error))
        return false;
    return remove_tree(AT_FDCWD, unpacked, error);
}

int lock_folder(const char *path, int flags)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    if (flock(fd, LOCK_EX | flags) < 0)
        return -1;
    return g_steal_fd(&fd);
}

/*
 * Removes what an import or a removal left when it was killed. One that is under way holds a lock. What
 * cannot be removed only takes room, and is tried again next time.
 */
static void remove_leftovers(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (*name != '.')
            continue;
        g_autofree char *path = path_join(folder, name);
        auto_fd lock = lock_folder(path, LOCK_NB);
        if (lock >= 0)
            (void)remove_tree(AT_FDCWD, path, nullptr);
    }
}

/* Returns the lock of a new folder, or -1 with errno set. */
static int make_scratch(char *template)
{
    g_autofree char *folder = image_path(nullptr);
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return -1;
    auto_fd all = lock_folder(folder, 0);
    if (all < 0)
        return -1;
    remove_leftovers(folder);
    if (!g_mkdtemp(template))
        return -1;
    return lock_folder(template, 0);
}

static bool publish(const Import *import, int lock, const char *name, GError **error)
{
    g_autofree char *description = path_join(import->scratch, IMAGE_DESCRIPTION);
    g_autofree char *path = image_path(name);
    import->image->format = IMAGE_FORMAT;
    import->image->size = tree_size(import->scratch);
    say(BUILD_PROGRESS_PREFIX, "writing to the disk");
    if (!record_save(description, import->image, G_FILE_SET_CONTENTS_NONE, error))
        return false;
    if (syncfs(lock) < 0)
        return fail_errno(error, "cannot write it to the disk");
    if (rename(import->scratch, path) < 0)
        return fail_errno(error, "cannot store it as '%s'", name);
    return true;
}

bool image_import(const char *source, const char *name, GError **error)
{
    g_autoptr(Image) image = record_new(&image_type);
    g_autofree char *scratch = image_path(".import-XXXXXX");
    auto_fd lock = make_scratch(scratch);
    if (lock < 0)
        return fail_errno(error, "cannot write to %s (XDG_STATE_HOME chooses another folder)",
                          state_folder());
    umask(0);
    Import import = {.scratch = scratch, .image = image, .layout = -1};
    g_autofree char *root = path_join(scratch, IMAGE_ROOT);
    if (build_root(&import, source, error) && make_mount_places_folders(root, error) &&
        publish(&import, lock, name, error))
        return true;
    g_prefix_error(error, "cannot import %s: ", source);
    /* The next import removes what this cannot. */
    (void)remove_tree(AT_FDCWD, scratch, nullptr);
    return false;
}
