/* Builds the guest into the cache. Whenever it is interrupted, what is there stays whole. */
#include "builder/builder.h"

#include "util/files.h"
#include "util/places.h"
#include "util/tools.h"

#include <sys/file.h>

#define SCRATCH "scratch"
/* A keeper may be about to boot what was current a moment ago. */
#define KEEP_OLD_FILES_S 600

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
    return g_file_get_contents(path, &data, &size, error) ? g_bytes_new_take(data, size) : nullptr;
}

static void remove_old(const char *folder, const char *prefix, const char *keep)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(folder, name);
        struct stat status;
        if (g_str_has_prefix(name, prefix) && !g_str_has_suffix(keep, name) && stat(path, &status) == 0 &&
            status.st_mtime + KEEP_OLD_FILES_S < time(nullptr))
            remove_tree(AT_FDCWD, path, nullptr);
    }
}

static bool read_packages(Kernel *kernel, GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(SCRATCH, 0, error);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(SCRATCH, name);
        if (!kernel_read_package(kernel, path, error))
            return false;
        unlink(path);
    }
    return entries &&
           (kernel->image || fail(error, BERTH_ERROR_FAILED, "the kernel package holds no kernel"));
}

/* From the file `path`, or for NULL from the packages in the scratch folder, which then becomes `folder`. */
static bool store_kernel(const char *path, const char *folder, GError **error)
{
    g_autoptr(GHashTable) all_modules =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    Kernel kernel = {.modules = all_modules};
    say(BUILD_PROGRESS_PREFIX, "unpacking the kernel");
    bool read = path ? (kernel.image = load(path, error)) != nullptr : read_packages(&kernel, error);
    g_autoptr(GBytes) image = kernel.image;
    g_autoptr(GBytes) unpacked = read ? kernel_unpack(image, error) : nullptr;
    if (unpacked && path)
        kernel_read_installed_modules(&kernel, unpacked, path);
    g_autoptr(GBytes) modules = unpacked ? initramfs_of_modules(&kernel, error) : nullptr;
    return modules &&
           save(SCRATCH "/" GUEST_KERNEL, kernel_starts_unpacked(unpacked) ? unpacked : image, error) &&
           save(SCRATCH "/" GUEST_MODULES, modules, error) && remove_tree(AT_FDCWD, folder, error) &&
           (rename(SCRATCH, folder) == 0 || fail_errno(error, "cannot store the kernel"));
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
    g_auto(Packages) packages = {0};
    say(BUILD_PROGRESS_PREFIX, "looking up the distribution's kernel");
    if (!packages_find(&packages, error))
        return false;
    g_autofree char *kernel = path_join(packages.version, GUEST_KERNEL);
    g_autofree char *modules = path_join(packages.version, GUEST_MODULES);
    g_autofree char *names = g_strjoinv(" and ", strings_get(packages.names));
    if (access(kernel, R_OK) == 0 && access(modules, R_OK) == 0)
        return make_current(packages.version, error);
    say(BUILD_INFO_PREFIX, "downloading %s (%.0f MB) with apt, for the guest's kernel", names,
        (double)packages.size / 1e6);
    return packages_download(&packages, SCRATCH, error) && store_kernel(nullptr, packages.version, error) &&
           make_current(packages.version, error);
}

static bool update_kernel(const char *given, GError **error)
{
    g_autofree char *apt = given ? nullptr : find_tool("apt-get", nullptr, nullptr);
    if (!remove_tree(AT_FDCWD, SCRATCH, error) ||
        (mkdir(SCRATCH, 0755) < 0 && !fail_errno(error, "cannot write to %s", cache_folder())))
        return false;
    if (apt)
        return use_packaged_kernel(error);
    g_autofree char *path = given && *given == '/' ? g_strdup(given) : running_kernel_path();
    g_autofree char *folder = g_strdup_printf("linux-own-%08x", g_random_int());
    if (!path)
        return fail(error, BERTH_ERROR_UNAVAILABLE,
                    "the running kernel's file is missing, or only root can read it; name a kernel with "
                    "'berth image build --kernel PATH'");
    return store_kernel(path, folder, error) && make_current(folder, error);
}

static bool update_initramfs(GError **error)
{
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    g_autofree char *path = guest_initramfs_path(kernel);
    g_autofree char *agent_path = helper_path("berth-agent");
    g_autoptr(GBytes) modules = load(GUEST_CURRENT "/" GUEST_MODULES, error);
    g_autoptr(GBytes) agent = modules ? load(agent_path, error) : nullptr;
    g_autoptr(GBytes) initramfs = agent ? initramfs_with_agent(modules, agent) : nullptr;
    remove_old(GUEST_CURRENT, GUEST_INITRAMFS_PREFIX, path);
    return initramfs && save(path, initramfs, error);
}

bool guest_build(bool update, const char *kernel, GError **error)
{
    g_autofree char *given = kernel && !g_str_equal(kernel, KERNEL_RUNNING)
                                 ? g_canonicalize_filename(kernel, nullptr)
                                 : g_strdup(kernel);
    g_autofree char *folder = path_join(cache_folder(), GUEST_FOLDER);
    auto_fd lock =
        g_mkdir_with_parents(folder, 0700) == 0 && chdir(folder) == 0 ? open(".", O_RDONLY | O_CLOEXEC) : -1;
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return fail_errno(error, "cannot write to %s (XDG_CACHE_HOME chooses another folder)", folder);
    bool has_kernel = access(GUEST_CURRENT "/" GUEST_KERNEL, R_OK) == 0 &&
                      access(GUEST_CURRENT "/" GUEST_MODULES, R_OK) == 0;
    return ((has_kernel && !update) || update_kernel(given, error)) &&
           (guest_image_is_ready() || update_initramfs(error));
}
