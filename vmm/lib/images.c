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
    FILE *output = fd >= 0 ? fdopen(fd, "re") : nullptr;
    if (!output)
        return false;
    gulong handler = cancellable ? g_cancellable_connect(cancellable, G_CALLBACK(end_builder),
                                                         GINT_TO_POINTER(builder), nullptr)
                                 : 0;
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
    if (!builder_finish(&builder, complaint, &failure) &&
        !g_cancellable_set_error_if_cancelled(cancellable, error))
        g_propagate_error(error, g_error_copy(failure));
    return !failure;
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
    g_autofree char *path = store_check_name(name, error) ? image_path(name) : nullptr;
    if (path && access(path, F_OK) == 0)
        return fail(error, BERTH_ERROR_EXISTS,
                    "an image named '%s' exists; choose another name, or remove it with 'berth image rm'",
                    name);
    return path && run_builder(host, (const char *[]){BUILD_IMPORT, file, name, nullptr}, cancellable, error);
}

GVariant *berth_host_list_images(BerthHost *host, GCancellable *cancellable, GError **error)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aa{sv}"));
    g_autofree char *folder = image_path(nullptr);
    g_autoptr(GPtrArray) names = names_in_folder(folder);
    FOR_EACH (const char, name, names) {
        g_autoptr(Image) image = image_load(name, nullptr);
        g_variant_builder_open(&list, G_VARIANT_TYPE_VARDICT);
        put_text(&list, "name", name);
        put_text(&list, "source", image && image->source ? image->source : "");
        g_variant_builder_add(&list, "{sv}", "size", g_variant_new_int64(image ? (gint64)image->size : 0));
        g_variant_builder_close(&list);
    }
    return g_variant_ref_sink(g_variant_builder_end(&list));
}

static bool check_unused(const char *image, GError **error)
{
    g_autoptr(GPtrArray) names = store_list();
    FOR_EACH (const char, name, names) {
        g_autoptr(Store) store = store_open(name, nullptr);
        g_autoptr(Spec) spec = store ? store_read_spec(store, nullptr) : nullptr;
        if (spec && g_strcmp0(spec->image, image) == 0)
            return fail(error, BERTH_ERROR_BUSY, "image '%s' is in use by workspace '%s'; remove that first",
                        image, name);
    }
    return true;
}

gboolean berth_host_remove_image(BerthHost *host, const char *name, GCancellable *cancellable, GError **error)
{
    g_autofree char *path =
        store_check_name(name, error) && check_unused(name, error) ? image_path(name) : nullptr;
    g_autofree char *hidden = g_strdup_printf(".removed-%08x", g_random_int());
    g_autofree char *scratch = image_path(hidden);
    if (!path)
        return false;
    if (rename(path, scratch) < 0)
        return errno == ENOENT ? fail(error, BERTH_ERROR_NOT_FOUND,
                                      "there is no image named '%s'; 'berth image ls' lists them", name)
                               : fail_errno(error, "cannot remove %s", path);
    /* Again, for a workspace that was made meanwhile. */
    if (check_unused(name, error))
        return remove_tree(AT_FDCWD, scratch, error);
    rename(scratch, path);
    return false;
}
