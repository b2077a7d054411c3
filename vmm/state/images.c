#include "state/images.h"

#include "state/store.h"
#include "util/places.h"

const RecordType image_type = {
    sizeof(Image),
    (const Field[]){FIELD(Image, format), FIELD(Image, source), FIELD(Image, size), FIELD(Image, env), {}},
};

char *image_path(const char *name)
{
    return g_build_filename(state_folder(), "images", name, nullptr);
}

Image *image_load(const char *name, GError **error)
{
    if (!store_check_name(name, error))
        return nullptr;
    g_autofree char *folder = image_path(name);
    g_autofree char *path = path_join(folder, IMAGE_DESCRIPTION);
    if (access(folder, F_OK) < 0 && errno == ENOENT) {
        g_set_error(
            error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
            "there is no image named '%s'; 'berth image ls' lists them, 'berth image import' adds one", name);
        return nullptr;
    }
    g_autoptr(Image) image = record_load(path, &image_type, error);
    if (!image || image->format == IMAGE_FORMAT)
        return g_steal_pointer(&image);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_UNAVAILABLE, "image '%s' has format %u; upgrade berth", name,
                image->format);
    return nullptr;
}
