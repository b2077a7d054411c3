/* Finds out what kind of image it is given, and builds its root beside the images, where nothing takes it for
 * one. */
#include "builder/builder.h"

#include "state/images.h"
#include "util/files.h"
#include "util/places.h"
#include "util/tools.h"
#include "json/message.h"

#include <sys/file.h>

#define MAX_JSON_SIZE ((off_t)4 * 1024 * 1024)
#define MAX_INDEX_DEPTH 4
#define UNPACKED "unpacked"

typedef struct {
    char *scratch;
    int layout, root;
    const char *tag; /* which of a layout's images, or NULL */
    Image *image;
} Import;

static int open_member(const Import *import, const char *path, GError **error)
{
    struct stat status;
    auto_fd fd = open_in_root(import->layout, path, O_RDONLY | O_NONBLOCK);
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return g_steal_fd(&fd);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "the image lacks %.200s; fetch or save it again",
                path);
    return -1;
}

/* `digest` may be NULL. */
static JsonNode *read_json(const Import *import, const char *path, const char *digest, GError **error)
{
    auto_fd fd = open_member(import, path, error);
    if (fd >= 0 && lseek(fd, 0, SEEK_END) > MAX_JSON_SIZE)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_TOO_LARGE, "%.200s has more than 4 MiB", path);
    g_autoptr(GMappedFile) file = !*error && (!digest || check_digest(fd, digest, false, error))
                                      ? g_mapped_file_new_from_fd(fd, false, error)
                                      : nullptr;
    JsonNode *node =
        file ? message_parse(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), nullptr)
             : nullptr;
    if (file && !node)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "%.200s is not JSON; fetch or save the image again", path);
    return node;
}

static JsonObject *object_of(JsonNode *node)
{
    return node && JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : nullptr;
}

static GList *elements_of(JsonNode *node)
{
    return node && JSON_NODE_HOLDS_ARRAY(node) ? json_array_get_elements(json_node_get_array(node)) : nullptr;
}

static char *blob_path(const char *digest)
{
    return g_strdelimit(g_strconcat("blobs/", digest, nullptr), ":", '/');
}

static JsonNode *read_blob(const Import *import, JsonObject *descriptor, GError **error)
{
    g_autofree char *digest = member_text(descriptor, "digest", error);
    g_autofree char *path = digest ? blob_path(digest) : nullptr;
    return path ? read_json(import, path, digest, error) : nullptr;
}

static bool suits_host(JsonObject *platform)
{
    g_autofree char *architecture = member_text(platform, "architecture", nullptr);
    g_autofree char *system = member_text(platform, "os", nullptr);
    return (!architecture || g_str_equal(architecture, host_architecture->oci_name)) &&
           (!system || g_str_equal(system, "linux"));
}

static bool take_configuration(const Import *import, JsonObject *configuration, GError **error)
{
    if (!suits_host(configuration))
        return fail(error, BERTH_ERROR_INVALID, "the image is not for linux/%s; fetch the one that is",
                    host_architecture->oci_name);
    GPtrArray *env = member_texts(member_object(configuration, "config"), "Env", error);
    if (env)
        g_ptr_array_extend_and_steal(import->image->env, env);
    return env != nullptr;
}

static bool add_layer(const Import *import, const char *path, const char *digest, bool of_unpacked,
                      guint index, guint count, GError **error)
{
    g_autofree char *what = g_strdup_printf("layer %u of %u", index + 1, count);
    auto_fd fd = open_member(import, path, error);
    say(BUILD_PROGRESS_PREFIX, "checking %s", what);
    return fd >= 0 && check_digest(fd, digest, of_unpacked, error) &&
           extract(fd, import->root, true, what, error);
}

static bool import_manifest(const Import *import, JsonObject *manifest, GError **error)
{
    g_autoptr(JsonNode) configuration = read_blob(import, member_object(manifest, "config"), error);
    g_autoptr(GList) layers = elements_of(member_node(manifest, "layers"));
    guint index = 0;
    if (!configuration || !take_configuration(import, object_of(configuration), error))
        return false;
    for (const GList *layer = layers; layer; layer = layer->next) {
        g_autofree char *digest = member_text(object_of(layer->data), "digest", error);
        g_autofree char *path = digest ? blob_path(digest) : nullptr;
        if (!path || !add_layer(import, path, digest, false, index++, g_list_length(layers), error))
            return false;
    }
    return true;
}

static bool refuse_choice(const Import *import, const GString *tags, GError **error)
{
    if (tags->len == 0)
        return fail(error, BERTH_ERROR_INVALID, "it has no single image for linux/%s; save just that one",
                    host_architecture->oci_name);
    return fail(error, BERTH_ERROR_INVALID, "it has %s; add one of these to its path:%.500s",
                import->tag ? "no such tag" : "several images", tags->str);
}

/* Several tags of one image are no choice. */
static JsonObject *choose_manifest(const Import *import, JsonObject *index, bool by_tag, GError **error)
{
    g_autoptr(GList) descriptors = elements_of(member_node(index, "manifests"));
    g_autoptr(GString) tags = g_string_new(nullptr);
    g_autoptr(GPtrArray) digests = strings_new();
    JsonObject *chosen = nullptr;
    for (const GList *item = descriptors; item; item = item->next) {
        JsonObject *descriptor = object_of(item->data);
        g_autofree char *tag = member_text(member_object(descriptor, "annotations"),
                                           "org.opencontainers.image.ref.name", nullptr);
        g_autofree char *digest = member_text(descriptor, "digest", nullptr);
        if (tag)
            g_string_append_printf(tags, " :%s", tag);
        if (!digest || strings_contain(digests, digest) ||
            !suits_host(member_object(descriptor, "platform")) ||
            (by_tag && import->tag && g_strcmp0(tag, import->tag) != 0))
            continue;
        strings_add(digests, digest, nullptr);
        chosen = chosen ? chosen : descriptor;
    }
    /* Below the top they are variants for one platform, the plainest first. */
    return digests->len == 1 || (chosen && !by_tag) || refuse_choice(import, tags, error) ? chosen : nullptr;
}

static bool import_oci(const Import *import, GError **error)
{
    g_autoptr(JsonNode) node = read_json(import, "index.json", nullptr, error);
    for (int depth = 0; node && depth < MAX_INDEX_DEPTH && member_node(object_of(node), "manifests");
         depth++) {
        g_autoptr(JsonNode) index = g_steal_pointer(&node);
        JsonObject *descriptor = choose_manifest(import, object_of(index), depth == 0, error);
        node = descriptor ? read_blob(import, descriptor, error) : nullptr;
    }
    return node && import_manifest(import, object_of(node), error);
}

static JsonObject *choose_saved(const Import *import, JsonNode *manifests, GError **error)
{
    g_autoptr(GList) images = elements_of(manifests);
    g_autoptr(GString) all_tags = g_string_new(nullptr);
    for (const GList *item = images; item; item = item->next) {
        g_autoptr(GPtrArray) tags = member_texts(object_of(item->data), "RepoTags", nullptr);
        if (!import->tag && !images->next)
            return object_of(item->data);
        for (guint i = 0; tags && i < tags->len; i++) {
            const char *tag = tags->pdata[i];
            if (g_strcmp0(tag, import->tag) == 0 ||
                g_strcmp0(path_below(tag, "docker.io/library"), import->tag ? import->tag : "") == 0)
                return object_of(item->data);
            g_string_append_printf(all_tags, " :%s", tag);
        }
    }
    refuse_choice(import, all_tags, error);
    return nullptr;
}

/* The older form of `docker save`: the configuration is named by its digest, and has those of the unpacked
 * layers. */
static bool import_saved(const Import *import, GError **error)
{
    g_autoptr(JsonNode) manifests = read_json(import, "manifest.json", nullptr, error);
    JsonObject *manifest = manifests ? choose_saved(import, manifests, error) : nullptr;
    g_autofree char *path = *error ? nullptr : member_text(manifest, "Config", error);
    if (!path)
        return false;
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *digest =
        g_strdup_printf("sha256:%.64s", strchr(name, ':') ? strchr(name, ':') + 1 : name);
    g_autoptr(JsonNode) configuration = read_json(import, path, digest, error);
    g_autoptr(GPtrArray) layers = configuration ? member_texts(manifest, "Layers", error) : nullptr;
    g_autoptr(GPtrArray) digests =
        layers ? member_texts(member_object(object_of(configuration), "rootfs"), "diff_ids", error) : nullptr;
    if (!digests || !take_configuration(import, object_of(configuration), error))
        return false;
    if (digests->len != layers->len)
        return fail(error, BERTH_ERROR_INVALID, "the image has not one digest for each layer; save it again");
    for (guint i = 0; i < layers->len; i++)
        if (!add_layer(import, layers->pdata[i], digests->pdata[i], true, i, layers->len, error))
            return false;
    return true;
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
    import->layout = open(path, O_PATH | O_CLOEXEC);
    if (is_root_file_system(import->layout))
        return is_own ? rename(path, root) == 0 || fail_errno(error, "cannot store the image")
                      : fail(error, BERTH_ERROR_INVALID,
                             "a root file system is imported from a tarball; make one with 'tar -C FOLDER "
                             "-cf FILE .'");
    if (mkdir(root, 0755) < 0 || (import->root = open(root, O_PATH | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot store the image");
    if (has(import->layout, "index.json"))
        return import_oci(import, error);
    if (has(import->layout, "manifest.json"))
        return import_saved(import, error);
    return fail(error, BERTH_ERROR_INVALID,
                "it is no OCI or Docker image, and has no bin or usr at its top as a root file system would");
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
    g_autofree char *target = g_strdup_printf("oci:%s", strchr(folder, ':') ? "." : folder);
    return g_spawn_sync(strchr(folder, ':') ? folder : nullptr,
                        (char *[]){skopeo, "copy", "--quiet", "--remove-signatures", (char *)reference,
                                   target, nullptr},
                        nullptr, G_SPAWN_STDOUT_TO_DEV_NULL, end_with_parent, nullptr, nullptr, &complaint,
                        &status, error) &&
           (status == 0 || fail(error, BERTH_ERROR_FAILED, "skopeo: %.1000s", g_strchomp(complaint)));
}

/* FILE or FILE:TAG, where both may hold colons. NULL when there is no such file. */
static char *find_file(const char *source, const char **tag)
{
    g_autofree char *path = g_strdup(source);
    for (char *colon; access(path, F_OK) < 0; *tag = source + (colon - path) + 1) {
        if (!(colon = strrchr(path, ':')))
            return nullptr;
        *colon = '\0';
    }
    return g_steal_pointer(&path);
}

static bool build_root(Import *import, const char *source, GError **error)
{
    g_autofree char *unpacked = path_join(import->scratch, UNPACKED);
    g_autofree char *file = find_file(source, &import->tag);
    g_autofree char *reference = file ? nullptr : registry_reference(source);
    import->image->source = file ? g_canonicalize_filename(source, nullptr) : g_strdup(reference);
    if (file && g_file_test(file, G_FILE_TEST_IS_DIR))
        return import_layout(import, file, false, error);
    auto_fd archive = reference ? -1 : open(file ? file : source, O_RDONLY | O_CLOEXEC);
    if (!reference && archive < 0)
        return fail(error, BERTH_ERROR_NOT_FOUND,
                    "%s; check the path, or write docker://NAME for a registry's image",
                    strerrordesc_np(errno));
    auto_fd folder = mkdir(unpacked, 0755) == 0 ? open(unpacked, O_PATH | O_CLOEXEC) : -1;
    if (folder < 0)
        return fail_errno(error, "cannot store the image");
    import->tag = reference ? nullptr : import->tag;
    return (reference ? fetch(reference, unpacked, error)
                      : extract(archive, folder, false, "the archive", error)) &&
           import_layout(import, unpacked, true, error) && remove_tree(AT_FDCWD, unpacked, error);
}

/* What an import or a removal left when it was killed. One that is under way holds a lock. */
static void sweep(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(folder, name);
        auto_fd lock = *name == '.' ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
            remove_tree(AT_FDCWD, path, nullptr);
    }
}

/* Returns the lock of a new folder, or -1. */
static int make_scratch(char *template)
{
    g_autofree char *folder = image_path(nullptr);
    auto_fd all = g_mkdir_with_parents(folder, 0700) == 0 ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    if (all < 0 || flock(all, LOCK_EX) < 0)
        return -1;
    sweep(folder);
    auto_fd lock = g_mkdtemp(template) ? open(template, O_RDONLY | O_CLOEXEC) : -1;
    return lock >= 0 && flock(lock, LOCK_EX) == 0 ? g_steal_fd(&lock) : -1;
}

static bool publish(const Import *import, int lock, const char *name, GError **error)
{
    g_autofree char *description = path_join(import->scratch, IMAGE_DESCRIPTION);
    g_autofree char *path = image_path(name);
    import->image->format = IMAGE_FORMAT;
    import->image->size = tree_size(import->scratch);
    say(BUILD_PROGRESS_PREFIX, "writing to the disk");
    return record_save(description, import->image, G_FILE_SET_CONTENTS_NONE, error) &&
           ((syncfs(lock) == 0 && rename(import->scratch, path) == 0) ||
            fail_errno(error, "cannot store it as '%s'", name));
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
    Import import = {scratch, -1, -1, .image = image};
    bool imported = build_root(&import, source, error) && publish(&import, lock, name, error);
    g_prefix_error(error, "cannot import %s: ", source);
    close_fd(&import.layout);
    close_fd(&import.root);
    remove_tree(AT_FDCWD, scratch, nullptr);
    return imported;
}
