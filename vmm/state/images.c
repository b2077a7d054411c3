#include "state/images.h"

#include "base/mounts.h"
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

static bool holds_anything(const char *name, const char *folder)
{
    g_autofree char *image = image_path(name);
    g_autofree char *root_path = path_join(image, IMAGE_ROOT);
    auto_fd root = open(root_path, O_PATH | O_CLOEXEC);
    auto_fd found = root < 0 ? -1 : open_no_links(root, folder + 1, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = found < 0 ? nullptr : folder_names(found);
    return names && names->len > 0;
}

char *image_own_home(const char *name)
{
    g_autoptr(Image) image = image_load(name, nullptr);
    if (!image || image->env->len == 0)
        return nullptr;
    const char *named = g_environ_getenv(strings_get(image->env), "HOME");
    if (named)
        return *named == '/' && named[1] && holds_anything(name, named) ? g_strdup(named) : nullptr;
    /* Such as /root/.cargo/bin, whose programs look for the rest in HOME. */
    const char *search_path = g_environ_getenv(strings_get(image->env), "PATH");
    g_autoptr(GRegex) in_home = g_regex_new("(?:^|:)(/root|/home/[^/:]+)/", G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    if (!search_path || !g_regex_match(in_home, search_path, 0, &match))
        return nullptr;
    g_autofree char *home = g_match_info_fetch(match, 1);
    return holds_anything(name, home) ? g_steal_pointer(&home) : nullptr;
}
