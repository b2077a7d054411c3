/*
 * A scan reads thousands of files, so its result is kept in the cache folder together with the inode numbers
 * and change times of the few dozen that it depends on. A start checks only those.
 */
#include "view/software.h"

#include "util/places.h"
#include "util/stamp.h"
#include "view/plan.h"
#include "view/software-scan.h"

typedef struct {
    GPtrArray *software;
    GPtrArray *depends_on;
    char *fingerprint; /* of those files, as they were */
} ScanResult;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ScanResult, record_free)

static const RecordType scan_result_type = {
    sizeof(ScanResult),
    (const Field[]){
        RECORDS(ScanResult, software, &software_type),
        FIELD(ScanResult, depends_on),
        FIELD(ScanResult, fingerprint),
        {},
    },
};

/* `last_change` is raised to the latest change time among them that is not in the future. */
static char *fingerprint(const SoftwareHost *host, const GPtrArray *paths, gint64 *last_change)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    FOR_EACH (const char, path, paths) {
        struct stat status;
        if (!software_host_stat(host, path, &status))
            status = (struct stat){};
        /* Another user's folder stays out whatever changes in it, and a server's may change all the time. */
        bool holds_software = is_system_path(path) || g_str_equal(path, OPT_FOLDER);
        if (S_ISDIR(status.st_mode) && !software_host_owns(host, &status) && !holds_software)
            status.st_ctim = (struct timespec){};
        gint64 changed = status.st_ctim.tv_sec * G_USEC_PER_SEC + status.st_ctim.tv_nsec / 1000;
        guint64 facts[] = {status.st_dev, status.st_ino, status.st_uid, status.st_mode, (guint64)changed};
        g_checksum_update(sum, (const guchar *)facts, sizeof facts);
        if (changed <= g_get_real_time())
            *last_change = MAX(*last_change, changed);
    }
    return g_strdup(g_checksum_get_string(sum));
}

/*
 * The entries of PATH that may lead to /opt, beyond the system's own. What a command of root's makes is
 * root's, so for that caller a link in any other place may have been planted.
 */
static GPtrArray *further_bin_folders(const SoftwareHost *host, const char *search_path)
{
    GPtrArray *folders = strings_new();
    g_auto(GStrv) entries = g_strsplit(search_path ? search_path : "", ":", -1);
    for (char **entry = entries; *entry; entry++) {
        if (**entry != '/' || g_strv_contains(system_bin_folders, *entry))
            continue;
        g_autofree char *plain = g_canonicalize_filename(*entry, "/");
        bool is_admins_place = path_below(plain, "/usr") || path_below(plain, OPT_FOLDER) ||
                               path_below(plain, "/var" OPT_FOLDER);
        bool is_users_place =
            path_below(plain, "/home") || path_below(plain, "/tmp") || is_system_path(plain);
        bool may_lead_to_opt = is_admins_place || (!host->caller_is_admin && !is_users_place);
        if (may_lead_to_opt && !strings_contain(folders, plain))
            strings_add(folders, plain, nullptr);
    }
    strings_sort(folders);
    return folders;
}

static char *cache_path(const SoftwareHost *host, const GPtrArray *folders)
{
    g_autofree char *joined = g_strjoinv(":", strings_get(folders));
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_MD5, joined, -1);
    return path_join(host->cache, name);
}

static ScanResult *load_if_current(const SoftwareHost *host, const char *path)
{
    g_autoptr(GVariant) packed = variant_load(path, "a{sv}");
    g_autoptr(ScanResult) result = record_unpack(&scan_result_type, packed);
    gint64 last_change = 0;
    g_autofree char *now = fingerprint(host, result->depends_on, &last_change);
    if (result->depends_on->len == 0 || g_strcmp0(now, result->fingerprint) != 0)
        return nullptr;
    FOR_EACH (const Software, software, result->software)
        if (!software->path || *software->path != '/')
            return nullptr;
    return g_steal_pointer(&result);
}

/* Without a cache folder that can be written, each start scans again, and is only slower. */
static void save(const SoftwareHost *host, const char *path, const ScanResult *result)
{
    g_autoptr(GError) error = nullptr;
    if (g_mkdir_with_parents(host->cache, 0700) < 0)
        g_debug("cannot make %s: %s", host->cache, strerrordesc_np(errno));
    else if (!variant_save(path, record_pack(result), &error))
        g_debug("%s", error->message);
}

static ScanResult *scan_and_save(const SoftwareHost *host, const GPtrArray *folders, const char *path)
{
    ScanResult *result = record_new(&scan_result_type);
    gint64 began = g_get_real_time();
    software_scan(host, folders, result->software, result->depends_on);
    g_debug("scanned for software in /opt, and found %u folders and links", result->software->len);
    gint64 last_change = 0;
    result->fingerprint = fingerprint(host, result->depends_on, &last_change);
    if (last_change < began - STAMP_SLACK_NS / 1000)
        save(host, path, result);
    return result;
}

GPtrArray *software_find_on(const SoftwareHost *host, const char *search_path)
{
    struct stat status;
    if (!software_host_stat(host, OPT_FOLDER, &status))
        return g_ptr_array_new_with_free_func(record_free);
    g_autoptr(GPtrArray) folders = further_bin_folders(host, search_path);
    g_autofree char *path = cache_path(host, folders);
    g_autoptr(ScanResult) result = load_if_current(host, path);
    if (!result)
        result = scan_and_save(host, folders, path);
    return g_ptr_array_ref(result->software);
}

GPtrArray *software_find(const char *search_path)
{
    g_autofree char *cache = path_join(cache_folder(), "software");
    SoftwareHost host = {.root = "", .cache = cache};
    /* Where berth itself was started in a user namespace, root's files belong to the overflow user. */
    struct stat usr;
    if (stat("/usr", &usr) == 0) {
        host.admin = usr.st_uid;
        host.admin_group = usr.st_gid;
    }
    host.caller_is_admin = geteuid() == 0 || geteuid() == host.admin;
    return software_find_on(&host, search_path);
}

static bool overlap(const char *one, const char *other)
{
    return path_below(one, other) || path_below(other, one);
}

/* A rule for a link covers where that leads too. */
static bool overlaps_any(const char *path, const GPtrArray *others)
{
    FOR_EACH (const char, other, others) {
        g_autofree char *real = resolve_what_exists(other);
        if (overlap(path, other) || overlap(path, real))
            return true;
    }
    return false;
}

/* A share of a part of the folder, at that part's own path, is mounted on top of it. */
static bool collides_with_share(const Software *software, const Spec *spec)
{
    FOR_EACH (const Share, share, spec->shares) {
        if (path_below(software->path, share->target))
            return true;
        bool fits_inside = !software->link && g_str_equal(share->source, share->target);
        if (path_below(share->target, software->path) && !fits_inside)
            return true;
    }
    return overlap(software->path, spec_home(spec));
}

static bool holds_private_files(const Software *software, const Spec *spec)
{
    if (software->link)
        return false;
    g_autoptr(GPtrArray) own = own_folders();
    FOR_EACH (const char, folder, own)
        if (overlap(software->path, folder))
            return true;
    return overlaps_any(software->path, spec->hidden);
}

void software_fit_to_spec(GPtrArray *software, const Spec *spec)
{
    for (guint i = software->len; i-- > 0;) {
        const Software *entry = software->pdata[i];
        if (collides_with_share(entry, spec) || holds_private_files(entry, spec)) {
            g_debug("leaving out %s, which overlaps a share or a hidden path", entry->path);
            g_ptr_array_remove_index(software, i);
        }
    }
}

bool software_holds(const GPtrArray *software, const char *path)
{
    FOR_EACH (const Software, entry, software)
        if (path_below(path, entry->path))
            return true;
    return false;
}
