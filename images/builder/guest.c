/*
 * Builds the guest into the cache: a kernel, its drivers and the agent. The confined parser takes the kernel
 * and its packages apart, and this file stores the results. Whenever it is interrupted, what is there stays
 * whole.
 */
#include "builder/builder.h"

#include "util/files.h"
#include "util/places.h"
#include "util/tools.h"

#define SCRATCH "scratch"
/* A keeper may be about to boot what was current a moment ago. */
static constexpr time_t KEEP_OLD_FILES_S = 600;

static bool save(const char *path, GBytes *data, GError **error)
{
    return g_file_set_contents_full(path, g_bytes_get_data(data, nullptr), (gssize)g_bytes_get_size(data),
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0644,
                                    error);
}

static GBytes *load(const char *path, GError **error)
{
    char *data;
    gsize size;
    if (!g_file_get_contents(path, &data, &size, error))
        return nullptr;
    return g_bytes_new_take(data, size);
}

/* What cannot be removed only takes room, and is tried again next time. */
static void remove_old(const char *folder, const char *prefix, const char *keep)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (!g_str_has_prefix(name, prefix) || g_str_has_suffix(keep, name))
            continue;
        g_autofree char *path = path_join(folder, name);
        struct stat status;
        if (stat(path, &status) == 0 && status.st_mtime + KEEP_OLD_FILES_S < time(nullptr))
            (void)remove_tree(AT_FDCWD, path, nullptr);
    }
}

/* The parser has one result, so a kernel and what comes with it travel as a pair. */
static GBytes *join_pair(GBytes *first, GBytes *second)
{
    GVariant *parts[] = {g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, first, true),
                         g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, second, true)};
    g_autoptr(GVariant) pair = g_variant_ref_sink(g_variant_new_tuple(parts, G_N_ELEMENTS(parts)));
    return g_variant_get_data_as_bytes(pair);
}

static GBytes *part_of_pair(GBytes *bytes, gsize index)
{
    g_autoptr(GVariant) pair =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE("(ayay)"), bytes, false));
    g_autoptr(GVariant) part = g_variant_get_child_value(pair, index);
    return g_variant_get_data_as_bytes(part);
}

/* In the parser: from packages to a kernel and the initramfs of its modules. */
static GBytes *parse_packages(gpointer data, GError **error)
{
    const GPtrArray *packages = data;
    g_autoptr(GHashTable) modules = modules_new();
    g_autoptr(GBytes) image = nullptr;
    FOR_EACH (GBytes, package, packages)
        if (!package_read(package, &image, modules, error))
            return nullptr;
    if (!image) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_FAILED, "the kernel package holds no kernel");
        return nullptr;
    }
    g_autofree char *release = nullptr;
    g_autoptr(GBytes) kernel = kernel_unpack(image, &release, error);
    if (!kernel)
        return nullptr;
    g_autoptr(GBytes) initramfs = initramfs_of_modules(modules, error);
    if (!initramfs)
        return nullptr;
    return join_pair(kernel, initramfs);
}

/* In the parser: from an image to a kernel and its release. */
static GBytes *parse_image(gpointer image, GError **error)
{
    g_autofree char *release = nullptr;
    g_autoptr(GBytes) kernel = kernel_unpack(image, &release, error);
    if (!kernel)
        return nullptr;
    g_autoptr(GBytes) text = g_bytes_new(release, strlen(release));
    return join_pair(kernel, text);
}

/* In the parser. */
static GBytes *parse_modules(gpointer modules, GError **error)
{
    return initramfs_of_modules(g_hash_table_size(modules) > 0 ? modules : nullptr, error);
}

/* Into the scratch folder, which then becomes `folder`. */
static bool store_kernel(GBytes *kernel, GBytes *initramfs, const char *folder, GError **error)
{
    if (!save(SCRATCH "/" GUEST_KERNEL, kernel, error))
        return false;
    if (!save(SCRATCH "/" GUEST_MODULES, initramfs, error))
        return false;
    if (!remove_tree(AT_FDCWD, folder, error))
        return false;
    if (rename(SCRATCH, folder) < 0)
        return fail_errno(error, "cannot store the kernel");
    return true;
}

/* Moves the packages from the scratch folder into memory. */
static bool take_packages(GPtrArray *packages, GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(SCRATCH, 0, error);
    if (!entries)
        return false;
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(SCRATCH, name);
        GBytes *package = load(path, error);
        if (!package)
            return false;
        g_ptr_array_add(packages, package);
        if (unlink(path) < 0)
            return fail_errno(error, "cannot remove the downloaded %s", name);
    }
    return true;
}

static bool store_packaged_kernel(const char *folder, GError **error)
{
    g_autoptr(GPtrArray) packages = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    say(BUILD_PROGRESS_PREFIX, "unpacking the kernel");
    if (!take_packages(packages, error))
        return false;
    g_autoptr(GBytes) pair = parser_compute(parse_packages, packages, error);
    if (!pair)
        return false;
    g_autoptr(GBytes) kernel = part_of_pair(pair, 0);
    g_autoptr(GBytes) initramfs = part_of_pair(pair, 1);
    return store_kernel(kernel, initramfs, folder, error);
}

static GBytes *initramfs_of_installed_modules(GBytes *release_bytes, const char *path, GError **error)
{
    gsize size;
    const char *text = g_bytes_get_data(release_bytes, &size);
    g_autofree char *release = g_strndup(text, size);
    /* It comes from the parser, and names a folder to read. */
    if (!release || !g_ascii_isdigit(*release) || strchr(release, '/')) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_PROTOCOL,
                    "the parser found no valid release in the kernel");
        return nullptr;
    }
    g_autoptr(GHashTable) modules = modules_new();
    if (!modules_add_installed(modules, release, path, error))
        return nullptr;
    if (g_hash_table_size(modules) == 0)
        say(BUILD_INFO_PREFIX, "there is no /lib/modules/%s, so this kernel must have its drivers built in",
            release);
    return parser_compute(parse_modules, modules, error);
}

static bool store_own_kernel(const char *path, const char *folder, GError **error)
{
    say(BUILD_PROGRESS_PREFIX, "unpacking the kernel");
    g_autoptr(GBytes) image = load(path, error);
    if (!image)
        return false;
    g_autoptr(GBytes) pair = parser_compute(parse_image, image, error);
    if (!pair)
        return false;
    g_autoptr(GBytes) kernel = part_of_pair(pair, 0);
    g_autoptr(GBytes) release = part_of_pair(pair, 1);
    g_autoptr(GBytes) initramfs = initramfs_of_installed_modules(release, path, error);
    if (!initramfs)
        return false;
    return store_kernel(kernel, initramfs, folder, error);
}

static bool holds_kernel(const char *folder)
{
    g_autofree char *kernel = path_join(folder, GUEST_KERNEL);
    g_autofree char *modules = path_join(folder, GUEST_MODULES);
    return access(kernel, R_OK) == 0 && access(modules, R_OK) == 0;
}

static bool make_current(const char *folder, GError **error)
{
    if (!remove_tree(AT_FDCWD, SCRATCH, error))
        return false;
    if (symlink(folder, SCRATCH) < 0 || rename(SCRATCH, GUEST_CURRENT) < 0)
        return fail_errno(error, "cannot store the kernel");
    remove_old(".", "linux-", folder);
    return true;
}

static bool use_packaged_kernel(GError **error)
{
    g_auto(Packages) packages = {};
    say(BUILD_PROGRESS_PREFIX, "looking up the distribution's kernel");
    if (!packages_find(&packages, error))
        return false;
    if (holds_kernel(packages.version))
        return make_current(packages.version, error);
    g_autofree char *names = g_strjoinv(" and ", strings_get(packages.names));
    say(BUILD_INFO_PREFIX, "downloading %s (%.0f MB) with apt, for the guest's kernel", names,
        (double)packages.size / 1e6);
    if (!packages_download(&packages, SCRATCH, error))
        return false;
    if (!store_packaged_kernel(packages.version, error))
        return false;
    return make_current(packages.version, error);
}

static bool update_kernel(const char *given, GError **error)
{
    if (!remove_tree(AT_FDCWD, SCRATCH, error))
        return false;
    if (mkdir(SCRATCH, 0755) < 0)
        return fail_errno(error, "cannot write to %s", cache_folder());
    if (!given && kernel_comes_from_apt())
        return use_packaged_kernel(error);
    g_autofree char *path = given && *given == '/' ? g_strdup(given) : running_kernel_path();
    g_autofree char *folder = g_strdup_printf("linux-own-%08x", g_random_int());
    if (!path)
        return fail(error, BERTH_ERROR_UNAVAILABLE,
                    "the running kernel's file is missing, or only root can read it; name a kernel with "
                    "'berth image build --kernel PATH'");
    g_debug("the guest's kernel is made from %s", path);
    if (!store_own_kernel(path, folder, error))
        return false;
    return make_current(folder, error);
}

static bool update_initramfs(GError **error)
{
    g_autoptr(GBytes) modules = load(GUEST_CURRENT "/" GUEST_MODULES, error);
    if (!modules)
        return false;
    g_autofree char *agent_path = helper_path("berth-agent");
    g_autoptr(GBytes) agent = load(agent_path, error);
    if (!agent)
        return false;
    g_autoptr(GBytes) initramfs = initramfs_with_agent(modules, agent, error);
    if (!initramfs)
        return false;
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    g_autofree char *path = guest_initramfs_path(kernel);
    remove_old(GUEST_CURRENT, GUEST_INITRAMFS_PREFIX, path);
    return save(path, initramfs, error);
}

bool guest_build(bool update, const char *kernel, GError **error)
{
    g_autofree char *given = kernel && !g_str_equal(kernel, KERNEL_RUNNING)
                                 ? g_canonicalize_filename(kernel, nullptr)
                                 : g_strdup(kernel);
    g_autofree char *folder = path_join(cache_folder(), GUEST_FOLDER);
    auto_fd lock = g_mkdir_with_parents(folder, 0700) == 0 ? lock_folder(folder, 0) : -1;
    if (lock < 0 || fchdir(lock) < 0)
        return fail_errno(error, "cannot write to %s (XDG_CACHE_HOME chooses another folder)", folder);
    if ((update || !holds_kernel(GUEST_CURRENT)) && !update_kernel(given, error))
        return false;
    if (guest_image_is_ready())
        return true;
    return update_initramfs(error);
}
