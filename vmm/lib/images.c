/* The guest and imported images. berth-image does the work, with the libraries that this takes. */
#include "lib/private.h"

#include "images/guest-image.h"
#include "state/images.h"
#include "util/files.h"

#include <signal.h>

static void relay(BerthNotice kind, const char *text, gpointer host)
{
    notify(host, kind, "%s", text);
}

static void end_builder(GCancellable *cancellable, gpointer pid)
{
    kill(GPOINTER_TO_INT(pid), SIGKILL);
}

static bool run_builder(BerthHost *host, const char *const *arguments, GCancellable *cancellable,
                        GError **error)
{
    pid_t builder;
    int fd = builder_start(arguments, &builder, error);
    if (fd < 0)
        return false;
    g_debug("started berth-image %s as process %d", arguments[0], builder);
    /* It fails only for want of memory, and GLib aborts on that too. */
    FILE *output = fdopen(fd, "re");
    g_assert(output);
    gulong handler = 0;
    if (cancellable)
        handler =
            g_cancellable_connect(cancellable, G_CALLBACK(end_builder), GINT_TO_POINTER(builder), nullptr);
    char line[4096];
    g_autofree char *complaint = g_strdup("");
    while (fgets(line, sizeof line, output)) {
        g_autofree char *safe = printable(g_strchomp(line));
        if (!builder_relay(safe, relay, host)) {
            g_free(complaint);
            complaint = g_steal_pointer(&safe);
        }
    }
    fclose(output);
    g_cancellable_disconnect(cancellable, handler);
    g_autoptr(GError) failure = nullptr;
    if (builder_finish(&builder, complaint, &failure))
        return true;
    if (!g_cancellable_set_error_if_cancelled(cancellable, error))
        g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

char *berth_host_build_guest(BerthHost *host, const char *kernel, GCancellable *cancellable, GError **error)
{
    if (run_builder(host, (const char *[]){BUILD_UPDATE, kernel, nullptr}, cancellable, error))
        return guest_image_path(GUEST_KERNEL);
    g_prefix_error(error, "cannot build the guest: ");
    return nullptr;
}

gboolean berth_host_import_image(BerthHost *host, const char *file, const char *name,
                                 GCancellable *cancellable, GError **error)
{
    if (!store_check_name(name, error))
        return false;
    g_autofree char *path = image_path(name);
    if (access(path, F_OK) == 0)
        return fail(error, BERTH_ERROR_EXISTS,
                    "an image named '%s' exists; choose another name, or remove it with 'berth image rm'",
                    name);
    return run_builder(host, (const char *[]){BUILD_IMPORT, file, name, nullptr}, cancellable, error);
}

GVariant *berth_host_list_images(BerthHost *host, GCancellable *cancellable, GError **error)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    g_autofree char *folder = image_path(nullptr);
    g_autoptr(GPtrArray) names = names_in_folder(folder);
    FOR_EACH (const char, name, names) {
        /* A damaged image is listed too, so that it can be removed. */
        g_autoptr(Image) image = image_load(name, nullptr);
        g_variant_builder_open(&list, G_VARIANT_TYPE_VARDICT);
        put_text(&list, "name", name);
        put_text(&list, "source", image && image->source ? image->source : "");
        g_variant_builder_add(&list, "{sv}", "size", g_variant_new_int64(image ? (gint64)image->size : 0));
        g_variant_builder_close(&list);
    }
    return g_variant_ref_sink(g_variant_builder_end(&list));
}

/* A workspace whose definition cannot be read, as one of a newer berth, may well have the image. */
static bool check_not_in_workspace(const char *image, const char *name, GError **error)
{
    g_autoptr(GError) fault = nullptr;
    g_autoptr(Store) store = store_open(name, &fault);
    g_autoptr(Spec) spec = store ? store_read_spec(store, &fault) : nullptr;
    if (spec && g_strcmp0(spec->image, image) == 0)
        return fail(error, BERTH_ERROR_BUSY, "image '%s' is in use by workspace '%s'; remove that first",
                    image, name);
    g_autofree char *path = store_path(name);
    if (spec || (access(path, F_OK) < 0 && errno == ENOENT))
        return true;
    return fail(error, BERTH_ERROR_BUSY, "image '%s' may be in use by workspace '%s': %s", image, name,
                fault->message);
}

static bool check_unused(const char *image, GError **error)
{
    g_autoptr(GPtrArray) names = store_list();
    FOR_EACH (const char, name, names)
        if (!check_not_in_workspace(image, name, error))
            return false;
    return true;
}

gboolean berth_host_remove_image(BerthHost *host, const char *name, GCancellable *cancellable, GError **error)
{
    if (!store_check_name(name, error) || !check_unused(name, error))
        return false;
    g_autofree char *path = image_path(name);
    g_autofree char *hidden = g_strdup_printf(".removed-%08x", g_random_int());
    g_autofree char *scratch = image_path(hidden);
    if (rename(path, scratch) < 0) {
        if (errno == ENOENT)
            return fail(error, BERTH_ERROR_NOT_FOUND,
                        "there is no image named '%s'; 'berth image ls' lists them", name);
        return fail_errno(error, "cannot remove %s", path);
    }
    /* Again, for a workspace that was made meanwhile. */
    if (check_unused(name, error))
        return remove_tree(AT_FDCWD, scratch, error);
    if (rename(scratch, path) < 0)
        g_prefix_error(error, "cannot move %s back to %s (%s), and ", scratch, path, g_strerror(errno));
    return false;
}
