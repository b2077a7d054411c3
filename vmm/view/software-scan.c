#include "view/software-scan.h"

#include "util/places.h"
#include "util/scripts.h"

#include <sys/xattr.h>

#define LOADER_CACHE "/etc/ld.so.cache"
static constexpr guint MAX_LINKS = 40;
static constexpr guint MAX_WRAPPER_DEPTH = 8;

/* A link in /opt may lead anywhere, but never brings these in, nor a folder that holds one. */
static const char *const private_trees[] = {"/boot", "/dev", "/etc", "/proc",    "/root",
                                            "/run",  "/sys", "/tmp", "/var/tmp", SANDBOX_HOME};

/* What a wrapper hands to an interpreter. Any other file that cannot be executed is data, such as a .env. */
static const char *const code_suffixes[] = {".jar", ".py",   ".js",  ".mjs", ".cjs", ".rb",  ".pl",
                                            ".php", ".phar", ".dll", ".exe", ".so",  ".lua", ".tcl"};

typedef struct {
    const SoftwareHost *host;
    char *opt; /* /opt with its links resolved */
    GPtrArray *software, *depends_on;
    GHashTable *scripts_read, *folders_read;
    guint visits_to_opt;
} Scan;

bool software_host_stat(const SoftwareHost *host, const char *path, struct stat *status)
{
    g_autofree char *full = g_strconcat(host->root, path, nullptr);
    return lstat(full, status) == 0;
}

static void depend_on(Scan *scan, const char *path)
{
    if (!strings_contain(scan->depends_on, path))
        strings_add(scan->depends_on, path, nullptr);
}

static void add_software(Scan *scan, const char *path, const char *link, const struct stat *status)
{
    FOR_EACH (const Software, known, scan->software)
        if (g_str_equal(known->path, path))
            return;
    Software *software = record_new(&software_type);
    *software = (Software){g_strdup(path), g_strdup(link), status->st_dev, status->st_ino};
    g_ptr_array_add(scan->software, software);
}

static bool is_admins_folder(const Scan *scan, const char *path, const struct stat *status)
{
    if (!S_ISDIR(status->st_mode) || !software_host_owns(scan->host, status) || status->st_mode & S_IWOTH)
        return false;
    if (!(status->st_mode & S_IWGRP))
        return true;
    /* With an access list, the group's bits stand for every user whom that names. */
    g_autofree char *full = g_strconcat(scan->host->root, path, nullptr);
    bool has_no_list =
        lgetxattr(full, "system.posix_acl_access", nullptr, 0) < 0 && (errno == ENODATA || errno == ENOTSUP);
    return has_no_list && status->st_gid == scan->host->admin_group;
}

static bool is_private(const char *path)
{
    for (gsize i = 0; i < G_N_ELEMENTS(private_trees); i++)
        if (path_below(path, private_trees[i]) || path_below(private_trees[i], path))
            return true;
    return false;
}

static bool add_folder(Scan *scan, const char *path)
{
    struct stat status;
    depend_on(scan, path);
    if (is_private(path) || path_below(scan->opt, path))
        return false;
    if (!software_host_stat(scan->host, path, &status) || !is_admins_folder(scan, path, &status))
        return false;
    add_software(scan, path, nullptr, &status);
    return true;
}

static char *resolve(Scan *scan, const char *path, guint *links_left);

static char *follow_link(Scan *scan, const char *link, const struct stat *status, guint *links_left)
{
    depend_on(scan, link);
    if (!software_host_owns(scan->host, status) || *links_left == 0)
        return nullptr;
    --*links_left;
    g_autofree char *full = g_strconcat(scan->host->root, link, nullptr);
    g_autofree char *target = g_file_read_link(full, nullptr);
    if (!target)
        return nullptr;
    g_autofree char *folder = g_path_get_dirname(link);
    g_autofree char *absolute = path_join(*target == '/' ? "/" : folder, target);
    return resolve(scan, absolute, links_left);
}

static bool is_visible(const Scan *scan, const char *real)
{
    return is_system_path(real) || software_holds(scan->software, real);
}

/* Steps onto an entry of /opt itself, and returns where that leads if the sandbox may have it. */
static char *enter_opt(Scan *scan, const char *path, const struct stat *status, guint *links_left)
{
    if (!S_ISLNK(status->st_mode))
        return is_system_path(path) || add_folder(scan, path) ? g_strdup(path) : nullptr;
    g_autofree char *real = follow_link(scan, path, status, links_left);
    if (!real || (!is_visible(scan, real) && !add_folder(scan, real)))
        return nullptr;
    if (!is_system_path(path))
        add_software(scan, path, real, status);
    return g_steal_pointer(&real);
}

static char *resolve_name(Scan *scan, const char *folder, const char *name, guint *links_left)
{
    if (g_str_equal(name, ".."))
        return g_path_get_dirname(folder);
    g_autofree char *path = path_join(folder, name);
    bool in_opt = g_strcmp0(folder, scan->opt) == 0;
    scan->visits_to_opt += in_opt;
    struct stat status;
    if (!software_host_stat(scan->host, path, &status)) {
        depend_on(scan, path);
        return nullptr;
    }
    if (in_opt)
        return enter_opt(scan, path, &status, links_left);
    return S_ISLNK(status.st_mode) ? follow_link(scan, path, &status, links_left) : g_steal_pointer(&path);
}

/* realpath() that adds the folders of /opt on its way. NULL if the path is missing or not the admin's. */
static char *resolve(Scan *scan, const char *path, guint *links_left)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    char *real = g_strdup("/");
    for (char **name = names; *name && real; name++) {
        if (!**name || g_str_equal(*name, "."))
            continue;
        g_autofree char *folder = real;
        real = resolve_name(scan, folder, *name, links_left);
    }
    return real;
}

/* Whether a path that was come upon is one that leads to software, by the file at its end. */
typedef bool PathFilter(const char *real, const struct stat *status);

static bool is_anything(const char *real, const struct stat *status)
{
    return true;
}

static bool is_folder(const char *real, const struct stat *status)
{
    return S_ISDIR(status->st_mode);
}

static bool is_program(const char *real, const struct stat *status)
{
    if (!S_ISREG(status->st_mode))
        return false;
    for (gsize i = 0; i < G_N_ELEMENTS(code_suffixes); i++)
        if (g_str_has_suffix(real, code_suffixes[i]))
            return true;
    return status->st_mode & S_IXOTH;
}

static bool is_program_or_folder(const char *real, const struct stat *status)
{
    return is_program(real, status) || is_folder(real, status);
}

/* Resolves a path, and keeps the folders on its way only if its end passes the filter. */
static char *follow(Scan *scan, const char *path, PathFilter *filter, struct stat *status)
{
    guint found_before = scan->software->len;
    guint links_left = MAX_LINKS;
    g_autofree char *real = resolve(scan, path, &links_left);
    if (real && software_host_stat(scan->host, real, status) && filter(real, status))
        return g_steal_pointer(&real);
    g_ptr_array_set_size(scan->software, (int)found_before);
    return nullptr;
}

static void scan_path(Scan *scan, const char *path, PathFilter *filter, guint depth);

/* A script that only names a folder, as one for backups does, is no wrapper of what is in it. */
static void scan_script(Scan *scan, const char *real, guint depth)
{
    if (depth == MAX_WRAPPER_DEPTH || !g_hash_table_add(scan->scripts_read, g_strdup(real)))
        return;
    g_autofree char *full = g_strconcat(scan->host->root, real, nullptr);
    g_autofree char *text = script_read(full);
    if (!text)
        return;
    guint visits_before = scan->visits_to_opt;
    PathFilter *filter = script_is_wrapper(text) ? is_program_or_folder : is_program;
    g_autoptr(GPtrArray) paths = script_paths(text);
    FOR_EACH (const char, path, paths)
        scan_path(scan, path, filter, depth + 1);
    if (scan->visits_to_opt != visits_before)
        depend_on(scan, real);
}

/* Most paths lead nowhere near /opt, and the result is not made to depend on those. */
static void scan_path(Scan *scan, const char *path, PathFilter *filter, guint depth)
{
    guint visits_before = scan->visits_to_opt;
    guint dependencies_before = scan->depends_on->len;
    struct stat status;
    g_autofree char *real = follow(scan, path, filter, &status);
    bool is_executable = real && S_ISREG(status.st_mode) && status.st_mode & S_IXOTH;
    if (is_executable && software_host_owns(scan->host, &status) && is_visible(scan, real))
        scan_script(scan, real, depth);
    if (scan->visits_to_opt == visits_before)
        g_ptr_array_set_size(scan->depends_on, (int)dependencies_before);
}

/* Packages replace a file by renaming, which changes its folder. People edit the scripts of /usr/local in
 * place.
 */
static bool may_be_edited(const Scan *scan, const char *path)
{
    if (!path_below(path, "/usr/local/bin") && !path_below(path, "/usr/local/sbin"))
        return false;
    g_autofree char *full = g_strconcat(scan->host->root, path, nullptr);
    g_autofree char *text = script_read(full);
    return text != nullptr;
}

static void scan_bin_folder(Scan *scan, const char *path)
{
    struct stat status;
    g_autofree char *real = follow(scan, path, is_folder, &status);
    if (!real || !g_hash_table_add(scan->folders_read, g_strdup(real)))
        return;
    depend_on(scan, real);
    if (!is_visible(scan, real))
        return;
    g_autofree char *full = g_strconcat(scan->host->root, real, nullptr);
    /* A folder that cannot be listed brings nothing but itself. */
    g_autoptr(GDir) entries = g_dir_open(full, 0, nullptr);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *program = path_join(real, name);
        scan_path(scan, program, is_program, 0);
        if (may_be_edited(scan, program))
            depend_on(scan, program);
    }
}

/* Every format of the cache holds each library's full path as a C string. */
static void scan_loader_cache(Scan *scan)
{
    g_autofree char *full = g_strconcat(scan->host->root, LOADER_CACHE, nullptr);
    g_autofree char *cache = nullptr;
    gsize size;
    depend_on(scan, LOADER_CACHE);
    /* musl and Nix have none. */
    if (!g_file_get_contents(full, &cache, &size, nullptr))
        return;
    for (const char *text = cache; text < cache + size; text += strlen(text) + 1)
        if (*text == '/')
            scan_path(scan, text, is_anything, MAX_WRAPPER_DEPTH);
}

static bool has_entries(const Scan *scan, const char *folder)
{
    g_autofree char *full = g_strconcat(scan->host->root, folder, nullptr);
    g_autoptr(GDir) entries = g_dir_open(full, 0, nullptr);
    /* One that cannot be listed may hold anything. */
    return !entries || g_dir_read_name(entries);
}

static void scan_everything(Scan *scan, const GPtrArray *folders)
{
    depend_on(scan, "/etc/alternatives");
    scan_loader_cache(scan);
    for (const char *const *folder = system_bin_folders; *folder; folder++)
        scan_bin_folder(scan, *folder);
    FOR_EACH (const char, folder, folders)
        scan_bin_folder(scan, folder);

    struct stat status;
    bool is_link = !g_str_equal(scan->opt, OPT_FOLDER);
    bool is_needed = scan->software->len > 0 || is_system_path(scan->opt);
    if (is_link && is_needed && software_host_stat(scan->host, OPT_FOLDER, &status))
        add_software(scan, OPT_FOLDER, scan->opt, &status);
}

void software_scan(const SoftwareHost *host, const GPtrArray *folders, GPtrArray *software,
                   GPtrArray *depends_on)
{
    g_autoptr(GHashTable) scripts_read = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GHashTable) folders_read = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    Scan scan = {host, nullptr, software, depends_on, scripts_read, folders_read};
    guint links_left = MAX_LINKS;
    g_autofree char *opt = resolve(&scan, OPT_FOLDER, &links_left);
    if (!opt)
        return;
    depend_on(&scan, opt);
    scan.opt = opt;
    if (has_entries(&scan, opt))
        scan_everything(&scan, folders);
}
