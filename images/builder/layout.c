/*
 * Finds the layers of an image in an OCI layout, or in what `docker save` wrote, and checks each part against
 * its digest. This runs in the confined child, which asks its parent for each file of the layout.
 */
#include "builder/builder.h"

#include "json/message.h"

static constexpr off_t MAX_JSON_SIZE = (off_t)4 * 1024 * 1024;
static constexpr int MAX_INDEX_DEPTH = 4;

typedef struct {
    Channel *parent;
    const char *tag; /* which of its images, or NULL */
} Layout;

/* Returns -1 with BERTH_ERROR_NOT_FOUND when there is no such file. */
static int open_member(const Layout *layout, const char *path, GError **error)
{
    g_auto(Message) answer = {};
    if (!channel_send(layout->parent, MSG_IMAGE_OPEN, g_variant_new_bytestring(path), nullptr, 0, error))
        return -1;
    if (!channel_receive(layout->parent, &answer, -1, error))
        return -1;
    if (answer.n_fds == 0)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                    "the image lacks %.200s; fetch or save it again", path);
    return g_steal_fd(&answer.fds[0]);
}

/* `digest` may be NULL. */
static JsonNode *read_json(const Layout *layout, const char *path, const char *digest, GError **error)
{
    auto_fd fd = open_member(layout, path, error);
    if (fd < 0)
        return nullptr;
    if (lseek(fd, 0, SEEK_END) > MAX_JSON_SIZE) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_TOO_LARGE, "%.200s has more than 4 MiB", path);
        return nullptr;
    }
    if (digest && !check_digest(fd, digest, false, error))
        return nullptr;
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, error);
    if (!file)
        return nullptr;
    JsonNode *node = message_parse(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), nullptr);
    if (!node)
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

static JsonNode *read_blob(const Layout *layout, JsonObject *descriptor, GError **error)
{
    g_autofree char *digest = member_text(descriptor, "digest", error);
    if (!digest)
        return nullptr;
    g_autofree char *path = blob_path(digest);
    return read_json(layout, path, digest, error);
}

static bool suits_host(JsonObject *platform)
{
    g_autofree char *architecture = member_text(platform, "architecture", nullptr);
    g_autofree char *system = member_text(platform, "os", nullptr);
    return (!architecture || g_str_equal(architecture, host_architecture->oci_name)) &&
           (!system || g_str_equal(system, "linux"));
}

static bool take_configuration(const Layout *layout, JsonObject *configuration, GError **error)
{
    if (!suits_host(configuration))
        return fail(error, BERTH_ERROR_INVALID, "the image is not for linux/%s; fetch the one that is",
                    host_architecture->oci_name);
    g_autoptr(GPtrArray) env = member_texts(member_object(configuration, "config"), "Env", error);
    if (!env)
        return false;
    GVariant *body = g_variant_new_bytestring_array((const char *const *)env->pdata, env->len);
    return parser_send(layout->parent, MSG_IMAGE_ENV, body, error);
}

static bool add_layer(const Layout *layout, const char *path, const char *digest, bool of_unpacked,
                      guint index, guint count, GError **error)
{
    g_autofree char *what = g_strdup_printf("layer %u of %u", index + 1, count);
    auto_fd fd = open_member(layout, path, error);
    if (fd < 0)
        return false;
    parser_report_progress(layout->parent, "checking %s", what);
    if (!check_digest(fd, digest, of_unpacked, error))
        return false;
    if (!parser_send(layout->parent, MSG_IMAGE_LAYER, nullptr, error))
        return false;
    return send_tar_entries(layout->parent, fd, what, error);
}

static bool import_manifest(const Layout *layout, JsonObject *manifest, GError **error)
{
    g_autoptr(JsonNode) configuration = read_blob(layout, member_object(manifest, "config"), error);
    if (!configuration)
        return false;
    if (!take_configuration(layout, object_of(configuration), error))
        return false;
    g_autoptr(GList) layers = elements_of(member_node(manifest, "layers"));
    guint index = 0;
    for (const GList *layer = layers; layer; layer = layer->next) {
        g_autofree char *digest = member_text(object_of(layer->data), "digest", error);
        if (!digest)
            return false;
        g_autofree char *path = blob_path(digest);
        if (!add_layer(layout, path, digest, false, index++, g_list_length(layers), error))
            return false;
    }
    return true;
}

static void refuse_choice(const Layout *layout, const GString *tags, GError **error)
{
    if (tags->len == 0)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "it has no single image for linux/%s; save just that one", host_architecture->oci_name);
    else
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "it has %s; add one of these to its path:%.500s",
                    layout->tag ? "no such tag" : "several images", tags->str);
}

/* As Docker reads a name: "alpine" is "docker.io/library/alpine:latest". */
static bool name_matches(const char *name, const char *typed)
{
    static const char *const prefixes[] = {"", "docker.io/", "docker.io/library/"};
    for (gsize i = 0; name && typed && i < G_N_ELEMENTS(prefixes); i++) {
        g_autofree char *whole = g_strconcat(prefixes[i], typed, nullptr);
        g_autofree char *latest = g_strconcat(whole, ":latest", nullptr);
        if (g_str_equal(name, whole) || g_str_equal(name, latest))
            return true;
    }
    return false;
}

/* Several tags of one image are no choice. */
static JsonObject *choose_manifest(const Layout *layout, JsonObject *index, bool by_tag, GError **error)
{
    g_autoptr(GList) descriptors = elements_of(member_node(index, "manifests"));
    g_autoptr(GString) tags = g_string_new(nullptr);
    g_autoptr(GPtrArray) digests = strings_new();
    JsonObject *chosen = nullptr;
    for (const GList *item = descriptors; item; item = item->next) {
        JsonObject *descriptor = object_of(item->data);
        JsonObject *annotations = member_object(descriptor, "annotations");
        g_autofree char *tag = member_text(annotations, "org.opencontainers.image.ref.name", nullptr);
        /* `docker save` has only "latest" as the tag of each. */
        g_autofree char *name = member_text(annotations, "io.containerd.image.name", nullptr);
        g_autofree char *digest = member_text(descriptor, "digest", nullptr);
        if (name || tag)
            g_string_append_printf(tags, " :%s", name ? name : tag);
        bool is_wanted =
            !by_tag || !layout->tag || name_matches(name, layout->tag) || name_matches(tag, layout->tag);
        if (!digest || strings_contain(digests, digest) ||
            !suits_host(member_object(descriptor, "platform")) || !is_wanted)
            continue;
        strings_add(digests, digest, nullptr);
        chosen = chosen ? chosen : descriptor;
    }
    /* Below the top they are variants for one platform, the plainest first. */
    if (digests->len == 1 || (chosen && !by_tag))
        return chosen;
    refuse_choice(layout, tags, error);
    return nullptr;
}

static bool import_oci(const Layout *layout, GError **error)
{
    g_autoptr(JsonNode) node = read_json(layout, "index.json", nullptr, error);
    for (int depth = 0; node && member_node(object_of(node), "manifests"); depth++) {
        if (depth == MAX_INDEX_DEPTH)
            return fail(error, BERTH_ERROR_INVALID,
                        "its indexes are nested too deeply; save the image again");
        g_autoptr(JsonNode) index = g_steal_pointer(&node);
        JsonObject *descriptor = choose_manifest(layout, object_of(index), depth == 0, error);
        if (!descriptor)
            return false;
        node = read_blob(layout, descriptor, error);
    }
    if (!node)
        return false;
    return import_manifest(layout, object_of(node), error);
}

static JsonObject *choose_saved(const Layout *layout, JsonNode *manifests, GError **error)
{
    g_autoptr(GList) images = elements_of(manifests);
    g_autoptr(GString) all_tags = g_string_new(nullptr);
    for (const GList *item = images; item; item = item->next) {
        g_autoptr(GPtrArray) tags = member_texts(object_of(item->data), "RepoTags", nullptr);
        if (!layout->tag && !images->next && object_of(item->data))
            return object_of(item->data);
        for (guint i = 0; tags && i < tags->len; i++) {
            const char *tag = tags->pdata[i];
            if (name_matches(tag, layout->tag))
                return object_of(item->data);
            g_string_append_printf(all_tags, " :%s", tag);
        }
    }
    refuse_choice(layout, all_tags, error);
    return nullptr;
}

/* The older form of `docker save`: the configuration is named by its digest, and has those of the unpacked
 * layers. */
static bool import_saved(const Layout *layout, GError **error)
{
    g_autoptr(JsonNode) manifests = read_json(layout, "manifest.json", nullptr, error);
    if (!manifests)
        return false;
    JsonObject *manifest = choose_saved(layout, manifests, error);
    if (!manifest)
        return false;
    g_autofree char *path = member_text(manifest, "Config", error);
    if (!path)
        return false;
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *digest =
        g_strdup_printf("sha256:%.64s", strchr(name, ':') ? strchr(name, ':') + 1 : name);
    g_autoptr(JsonNode) configuration = read_json(layout, path, digest, error);
    if (!configuration)
        return false;
    g_autoptr(GPtrArray) layers = member_texts(manifest, "Layers", error);
    if (!layers)
        return false;
    g_autoptr(GPtrArray) digests =
        member_texts(member_object(object_of(configuration), "rootfs"), "diff_ids", error);
    if (!digests)
        return false;
    if (!take_configuration(layout, object_of(configuration), error))
        return false;
    if (digests->len != layers->len)
        return fail(error, BERTH_ERROR_INVALID, "the image has not one digest for each layer; save it again");
    for (guint i = 0; i < layers->len; i++)
        if (!add_layer(layout, layers->pdata[i], digests->pdata[i], true, i, layers->len, error))
            return false;
    return true;
}

bool send_image(Channel *parent, const char *tag, GError **error)
{
    const Layout layout = {parent, tag};
    /* Any other failure than a missing file shows again at the next request. */
    auto_fd index = open_member(&layout, "index.json", nullptr);
    if (index >= 0)
        return import_oci(&layout, error);
    return import_saved(&layout, error);
}
