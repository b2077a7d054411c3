/* berth-image: builds the guest into the cache. Whenever it is interrupted, what is there stays whole. */
#include "builder.h"

#include "workspace/places.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>

#define SCRATCH "scratch"
/* A keeper may be about to boot what was current a moment ago. */
#define KEEP_OLD_FILES_S 600

void say(const char *prefix, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    dprintf(STDOUT_FILENO, "%s%s\n", prefix, text);
}

static gboolean save(const char *path, GBytes *data, GError **error)
{
    return g_file_set_contents_full(path, g_bytes_get_data(data, NULL), (gssize)g_bytes_get_size(data),
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0644,
                                    error);
}

static GBytes *load(const char *path, GError **error)
{
    char *data;
    gsize size;
    return g_file_get_contents(path, &data, &size, error) ? g_bytes_new_take(data, size) : NULL;
}

static void remove_old(const char *folder, const char *prefix, const char *keep)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(folder, name);
        struct stat status;
        if (g_str_has_prefix(name, prefix) && !g_str_has_suffix(keep, name) && stat(path, &status) == 0 &&
            status.st_mtime + KEEP_OLD_FILES_S < time(NULL))
            remove_tree(AT_FDCWD, path, NULL);
    }
}

static gboolean read_packages(Kernel *kernel, GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(SCRATCH, 0, error);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = path_join(SCRATCH, name);
        if (!kernel_read_package(kernel, path, error))
            return FALSE;
        unlink(path);
    }
    return entries &&
           (kernel->image || fail(error, BERTH_ERROR_FAILED, "the kernel package holds no kernel"));
}

static gboolean unpack_kernel(GError **error)
{
    g_autoptr(GHashTable) all_modules =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    Kernel kernel = {.modules = all_modules};
    say(BUILD_PROGRESS_PREFIX, "unpacking the kernel");
    gboolean read = read_packages(&kernel, error);
    g_autoptr(GBytes) image = kernel.image;
    g_autoptr(GBytes) elf = read ? kernel_extract_elf(image, error) : NULL;
    g_autoptr(GBytes) modules = elf ? initramfs_of_modules(&kernel, error) : NULL;
    return modules && save(SCRATCH "/" GUEST_KERNEL, elf, error) &&
           save(SCRATCH "/" GUEST_MODULES, modules, error);
}

static gboolean fetch_kernel(const Packages *packages, GError **error)
{
    g_autofree char *names = g_strjoinv(" and ", strings_get(packages->names));
    say(BUILD_INFO_PREFIX, "downloading %s (%.0f MB) with apt, for the guest's kernel", names,
        (double)packages->size / 1e6);
    if (mkdir(SCRATCH, 0755) < 0)
        return fail_errno(error, "cannot write to %s", cache_folder());
    return packages_download(packages, SCRATCH, error) && unpack_kernel(error) &&
           remove_tree(AT_FDCWD, packages->version, error) &&
           (rename(SCRATCH, packages->version) == 0 || fail_errno(error, "cannot store the kernel"));
}

static gboolean update_kernel(GError **error)
{
    g_auto(Packages) packages = {0};
    say(BUILD_PROGRESS_PREFIX, "looking up the distribution's kernel");
    if (!remove_tree(AT_FDCWD, SCRATCH, error) || !packages_find(&packages, error))
        return FALSE;
    g_autofree char *kernel = path_join(packages.version, GUEST_KERNEL);
    g_autofree char *modules = path_join(packages.version, GUEST_MODULES);
    if ((access(kernel, R_OK) < 0 || access(modules, R_OK) < 0) && !fetch_kernel(&packages, error))
        return FALSE;
    if (symlink(packages.version, SCRATCH) < 0 || rename(SCRATCH, GUEST_CURRENT) < 0)
        return fail_errno(error, "cannot store the kernel");
    remove_old(".", "linux-", packages.version);
    return TRUE;
}

static gboolean update_initramfs(GError **error)
{
    g_autofree char *kernel = guest_image_path(GUEST_KERNEL);
    g_autofree char *path = guest_initramfs_path(kernel);
    g_autofree char *agent_path = helper_path("berth-agent");
    g_autoptr(GBytes) modules = load(GUEST_CURRENT "/" GUEST_MODULES, error);
    g_autoptr(GBytes) agent = modules ? load(agent_path, error) : NULL;
    g_autoptr(GBytes) initramfs = agent ? initramfs_with_agent(modules, agent) : NULL;
    remove_old(GUEST_CURRENT, GUEST_INITRAMFS_PREFIX, path);
    return initramfs && save(path, initramfs, error);
}

static gboolean build(gboolean update, GError **error)
{
    g_autofree char *folder = path_join(cache_folder(), GUEST_FOLDER);
    auto_fd lock =
        g_mkdir_with_parents(folder, 0700) == 0 && chdir(folder) == 0 ? open(".", O_RDONLY | O_CLOEXEC) : -1;
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return fail_errno(error, "cannot write to %s (XDG_CACHE_HOME chooses another folder)", folder);
    gboolean has_kernel = access(GUEST_CURRENT "/" GUEST_KERNEL, R_OK) == 0 &&
                          access(GUEST_CURRENT "/" GUEST_MODULES, R_OK) == 0;
    return ((has_kernel && !update) || update_kernel(error)) &&
           (guest_image_is_ready() || update_initramfs(error));
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    reset_signals();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* apt's output is parsed. */
    g_setenv("LC_ALL", "C", TRUE);
    if (build(argc > 1, &error))
        return EXIT_SUCCESS;
    say("", "%s", error->message);
    return EXIT_FAILURE;
}
