/* Decides for a path whether the sandbox can have written it, and whether what is there is the user's. */
#include "triggers/pass.h"

#include "triggers/released.h"
#include "util/content.h"

static constexpr guint MAX_LINKS = 40;
/* A file deeper than this in a place runs only if one nearer the top names it. */
static constexpr guint MAX_DEPTH = 32;
static constexpr gint64 SAVING_TIME_US = 500'000;
static constexpr gint64 MAX_SMALL_FILE = (gint64)1024 * 1024;

/* Who can write where. */

static bool is_git_name(const char *path)
{
    return g_str_has_suffix(path, "/.git");
}

static bool is_exempt(const Pass *pass, const char *path)
{
    FOR_EACH (const char, unprotected, pass->spec->unprotected)
        if (!is_git_name(unprotected) && path_below(path, unprotected))
            return true;
    return false;
}

/* Sharing a path that is protected by default is asking to write to it, so only what is below the top counts.
 */
static bool is_writable_through(const Pass *pass, const Root *root, const char *path)
{
    const char *below = path_below(path, root->share->source);
    if (!below || !*below || root->share->mode == SHARE_RO || is_exempt(pass, path))
        return false;
    g_autofree char *above = g_strdup(path);
    for (char *end = strchr(above, '\0'); end >= above + (below - path); end--) {
        if (*end != '/' && *end)
            continue;
        *end = '\0';
        if (g_hash_table_contains(pass->sealed, above))
            return false;
    }
    return true;
}

static const Root *nearest_root(const Pass *pass, const char *path, bool must_be_suspect)
{
    const Root *nearest = nullptr;
    FOR_EACH (const Root, root, pass->roots) {
        if ((must_be_suspect && !root->is_suspect) || !is_writable_through(pass, root, path))
            continue;
        if (!nearest || path_below(root->share->source, nearest->share->source))
            nearest = root;
    }
    return nearest;
}

const Root *pass_writable_root(const Pass *pass, const char *path)
{
    return nearest_root(pass, path, false);
}

bool pass_is_suspect(const Pass *pass, const char *path)
{
    return !pass->is_adopting && nearest_root(pass, path, true);
}

bool pass_git_is_unprotected(const Pass *pass, const char *work_tree)
{
    FOR_EACH (const char, unprotected, pass->spec->unprotected) {
        g_autofree char *top = g_path_get_dirname(unprotected);
        if (is_git_name(unprotected) && path_below(work_tree, top))
            return true;
    }
    return false;
}

/* The git folder of a linked work tree is shared by itself. */
static bool may_be_checked_out(const Pass *pass, const char *path)
{
    FOR_EACH (const Root, root, pass->roots)
        if (is_git_name(root->share->source) && root->share->mode != SHARE_RO)
            return true;
    return pass_git_is_unprotected(pass, path);
}

bool pass_first_visit(Pass *pass, const char *kind, const char *path)
{
    return g_hash_table_add(pass->seen, g_strconcat(kind, "\n", path, nullptr));
}

/* Looking at files. */

bool pass_look(Pass *pass, const char *path, struct statx *status)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
    gpointer earlier;
    if (g_hash_table_lookup_extended(pass->looks, path, nullptr, &earlier)) {
        if (earlier)
            *status = *(const struct statx *)earlier;
        return earlier != nullptr;
    }
    bool is_there = statx(AT_FDCWD, path, flags, STATX_BASIC_STATS | STATX_BTIME, status) == 0;
    if (!is_there && (errno == ENOMEM || errno == EIO) && !pass->failure && pass_is_suspect(pass, path))
        set_errno_error(&pass->failure, "cannot look at %s", path);
    g_hash_table_insert(pass->looks, g_strdup(path), is_there ? g_memdup2(status, sizeof *status) : nullptr);
    return is_there;
}

/* A file system gives a deleted file's number to the next. Device numbers change when the host restarts. */
char *identity_of(const struct statx *status)
{
    struct statx_timestamp born =
        status->stx_mask & STATX_BTIME ? status->stx_btime : (struct statx_timestamp){};
    return g_strdup_printf("%llx-%llx.%x", status->stx_ino, born.tv_sec, born.tv_nsec);
}

/* A name for the path that survives the renaming of the folders above it. */
static char *lasting_name(Pass *pass, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    struct statx status;
    if (!pass_look(pass, parent, &status))
        return g_strdup(path);
    g_autofree char *identity = identity_of(&status);
    return g_strconcat(identity, strrchr(path, '/'), nullptr);
}

/* Any other failure meets the user's tools too. */
static void note_lack_of_resources(Pass *pass, const char *path)
{
    if ((errno == EMFILE || errno == ENFILE || errno == ENOMEM) && !pass->failure)
        set_errno_error(&pass->failure, "cannot read %s", path);
}

GBytes *pass_read(Pass *pass, const char *path)
{
    Stamp stamp;
    if (!stamp_read(AT_FDCWD, path, &stamp, nullptr) || !S_ISREG(stamp.mode) || stamp.size > MAX_SMALL_FILE)
        return nullptr;
    GBytes *content = content_read(AT_FDCWD, path, &stamp, nullptr);
    if (!content)
        note_lack_of_resources(pass, path);
    return content;
}

/* Verdicts. */

Verdict pass_judge(Pass *pass, const char *path, const char *what, GBytes *content)
{
    g_autofree char *by_path = g_strconcat(path, "\n", what, nullptr);
    if (trust_has(pass->trust, by_path))
        return VERDICT_KNOWN;
    g_autofree char *name = lasting_name(pass, path);
    g_autofree char *by_identity = g_strconcat(name, "\n", what, nullptr);
    if (trust_has(pass->trust, by_identity))
        return VERDICT_KNOWN;
    if (pass_is_suspect(pass, path) && !released_has(path, content))
        return VERDICT_SUSPECT;
    trust_add(pass->trust, by_path);
    trust_add(pass->trust, by_identity);
    return VERDICT_ADOPTED;
}

Trigger *pass_add_trigger(Pass *pass, const char *path, const char *reason)
{
    Trigger *trigger = g_new(Trigger, 1);
    Share *share = record_copy(nearest_root(pass, path, true)->share);
    *trigger = (Trigger){g_strdup(path), share, reason, strings_new(), strings_new()};
    g_ptr_array_add(pass->survey->triggers, trigger);
    return trigger;
}

static Place *list_place(Pass *pass, const char *path)
{
    Place *place = g_new(Place, 1);
    *place = (Place){.path = g_strdup(path)};
    g_ptr_array_add(pass->survey->places, place);
    return place;
}

Place *pass_protect(Pass *pass, const char *path, bool is_pinned)
{
    Place *place = list_place(pass, path);
    place->is_protected = true;
    place->is_pinned = is_pinned;
    place->is_checked_out = !strstr(path, "/.git/") && !is_git_name(path) && may_be_checked_out(pass, path);
    g_hash_table_add(pass->sealed, g_strdup(path));
    return place;
}

/* An editor that saves a file leaves its name free for only a moment. */
static bool has_gone_for_good(Pass *pass, const char *fingerprint)
{
    gint64 now = g_get_monotonic_time();
    const gint64 *since = g_hash_table_lookup(pass->absent_since, fingerprint);
    if (!since)
        g_hash_table_insert(pass->absent_since, g_strdup(fingerprint), g_memdup2(&now, sizeof now));
    return since && now - *since > SAVING_TIME_US;
}

/* By name, since editors replace a file to save it. The sandbox's own calls on that name are refused. */
bool pass_protect_own_file(Pass *pass, const char *path, bool is_pinned)
{
    struct statx status;
    if (!pass_writable_root(pass, path))
        return true;
    bool is_there = pass_look(pass, path, &status);
    if (is_there && S_ISDIR(status.stx_mode))
        return false;
    g_autofree char *name = lasting_name(pass, path);
    if (!trust_has(pass->trust, name) && (!is_there || pass_is_suspect(pass, path)))
        return false;
    if (!is_there && has_gone_for_good(pass, name)) {
        trust_remove(pass->trust, name);
        return false;
    }
    if (is_there)
        g_hash_table_remove(pass->absent_since, name);
    trust_add(pass->trust, name);
    pass_protect(pass, path, is_pinned);
    return true;
}

/* Links. */

static Verdict judge_link(Pass *pass, const char *path, const char *text)
{
    g_autofree char *what = g_strconcat("a link to ", text, nullptr);
    g_autoptr(GBytes) content = g_bytes_new_static(text, strlen(text));
    return pass_judge(pass, path, what, content);
}

/* NULL if the link is the sandbox's. */
static char *read_own_link(Pass *pass, const char *path, const PlaceKind *kind)
{
    g_autofree char *text = g_file_read_link(path, nullptr);
    if (!text || !pass_writable_root(pass, path))
        return g_steal_pointer(&text);
    if (judge_link(pass, path, text) != VERDICT_SUSPECT) {
        pass_protect(pass, path, kind->is_pinned);
        return g_steal_pointer(&text);
    }
    if (pass_first_visit(pass, "link", path))
        pass_add_trigger(pass, path, kind->reason);
    return nullptr;
}

static char *step(const char *folder, const char *name, gsize length)
{
    if (length == 2 && g_str_has_prefix(name, ".."))
        return g_path_get_dirname(folder);
    if (length == 0 || (length == 1 && *name == '.'))
        return g_strdup(folder);
    GString *path = g_string_new(folder[1] ? folder : "");
    g_string_append_len(g_string_append_c(path, '/'), name, (gssize)length);
    return g_string_free(path, false);
}

static char *follow(Pass *pass, const char *base, const char *path, const PlaceKind *kind, guint *links)
{
    g_autofree char *here = g_strdup(*path == '/' ? "/" : base);
    for (const char *name = path, *end; *name; name = end + (*end == '/')) {
        end = strchrnul(name, '/');
        g_autofree char *next = step(here, name, (gsize)(end - name));
        struct statx status;
        /* Its links lead elsewhere for each process. */
        if (path_below(next, "/proc"))
            return nullptr;
        if (strlen(next) > strlen(here) && pass_look(pass, next, &status) && S_ISLNK(status.stx_mode)) {
            g_autofree char *text = ++*links <= MAX_LINKS ? read_own_link(pass, next, kind) : nullptr;
            g_free(next);
            next = text ? follow(pass, here, text, kind, links) : nullptr;
        }
        if (!next)
            return nullptr;
        g_free(here);
        here = g_steal_pointer(&next);
    }
    return g_steal_pointer(&here);
}

char *pass_follow(Pass *pass, const char *base, const char *path, const PlaceKind *kind)
{
    guint links = 0;
    return follow(pass, base, path, kind, &links);
}

/* Places. */

static GPtrArray *active_names(Pass *pass, const char *folder, const PlaceKind *kind)
{
    auto_fd fd = open_no_links(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
    GPtrArray *names = fd >= 0 ? list_folder(fd, nullptr) : nullptr;
    if (!names) {
        note_lack_of_resources(pass, folder);
        return strings_new();
    }
    for (guint i = names->len; kind->is_hooks && i-- > 0;)
        if (g_str_has_suffix(names->pdata[i], ".sample"))
            g_ptr_array_remove_index_fast(names, i);
    return names;
}

/* A hook is often a link to a script in the work tree. */
static void follow_links_in(Pass *pass, const char *folder, const GPtrArray *names, const PlaceKind *kind)
{
    FOR_EACH (const char, name, names) {
        g_autofree char *path = path_join(folder, name);
        g_autofree char *text = g_file_read_link(path, nullptr);
        if (!text)
            continue;
        bool was_adopting = pass->is_adopting;
        pass->is_adopting |= judge_link(pass, path, text) == VERDICT_ADOPTED;
        pass_add_place(pass, folder, text,
                       &(PlaceKind){kind->reason, kind->is_pinned, .is_file = kind->is_hooks});
        pass->is_adopting = was_adopting;
    }
}

static bool equals_twin(Pass *pass, const char *path, const char *twin)
{
    if (!twin || pass_is_suspect(pass, twin))
        return false;
    g_autoptr(GBytes) content = pass_read(pass, path);
    g_autoptr(GBytes) original = pass_read(pass, twin);
    return content && original && g_bytes_equal(content, original);
}

static void suspect_all(Pass *pass, const char *path, const char *twin, const PlaceKind *kind, guint depth)
{
    struct statx status;
    if (depth > MAX_DEPTH || !pass_is_suspect(pass, path) || !pass_look(pass, path, &status))
        return;
    if (!S_ISDIR(status.stx_mode)) {
        /* A link counts whatever its name, since it can lead to a folder of skills. */
        bool is_set_aside = S_ISREG(status.stx_mode) && g_str_has_suffix(path, SET_ASIDE_SUFFIX);
        if (is_set_aside || equals_twin(pass, path, twin) || released_has(path, nullptr))
            return;
        if (pass_first_visit(pass, "file", path))
            pass_add_trigger(pass, path, kind->reason);
        return;
    }
    g_autoptr(GPtrArray) names = active_names(pass, path, kind);
    FOR_EACH (const char, name, names) {
        g_autofree char *inner = path_join(path, name);
        g_autofree char *inner_twin = twin ? path_join(twin, name) : nullptr;
        suspect_all(pass, inner, inner_twin, kind, depth + 1);
    }
}

/* By identity: a folder that the host removes loses its mount, and the sandbox could make the next one. */
static void add_folder_place(Pass *pass, const char *path, const struct statx *status, const PlaceKind *kind)
{
    g_autofree char *identity = identity_of(status);
    bool is_writable = pass_writable_root(pass, path);
    Place *place = nullptr;
    if (pass_is_suspect(pass, path) && !trust_has(pass->trust, identity)) {
        place = list_place(pass, path);
        suspect_all(pass, path, kind->twin, kind, 0);
    } else {
        g_autoptr(GPtrArray) names = active_names(pass, path, kind);
        bool needs_mount = names->len > 0 || !kind->stays_removable || trust_has(pass->trust, identity);
        if (is_writable)
            place = needs_mount ? pass_protect(pass, path, kind->is_pinned) : list_place(pass, path);
        if (is_writable && needs_mount)
            trust_add(pass->trust, identity);
        pass->n_trusted += names->len;
        follow_links_in(pass, path, names, kind);
    }
    if (place)
        place->is_work_folder = !kind->is_in_git_folder;
}

void pass_add_place(Pass *pass, const char *base, const char *path, const PlaceKind *kind)
{
    g_autofree char *real = pass_follow(pass, base, path, kind);
    if (!real || !pass_first_visit(pass, "place", real))
        return;
    struct statx status;
    bool is_there = pass_look(pass, real, &status);
    if (is_there && S_ISDIR(status.stx_mode)) {
        if (!kind->is_file)
            add_folder_place(pass, real, &status, kind);
        return;
    }
    if (pass_protect_own_file(pass, real, kind->is_pinned))
        return;
    list_place(pass, real);
    if (is_there)
        suspect_all(pass, real, kind->twin, kind, 0);
}
