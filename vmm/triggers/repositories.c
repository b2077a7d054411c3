/*
 * Finds each repository that git could use in or around a share, as gitrepository-layout(5) describes them,
 * and the files in it through which git runs programs.
 */
#include "triggers/pass.h"

#include "git/config-file.h"

/* The room that the paths inside a git folder need. */
static constexpr gsize PATH_ROOM = 512;

static const char pointer_reason[] = "it leads git to other hooks and settings";

/* What `git rebase --continue` and its like go on to run. A strategy with a slash is a path to a program. */
static const struct {
    const char *name, *pattern;
} unfinished_work[] = {
    {"rebase-merge/git-rebase-todo", "^\\s*(x|exec)\\s.*"},
    {"rebase-merge/strategy", ".*/.*"},
    {"sequencer/opts", ".*/.*"},
};

typedef struct {
    Pass *pass;
    GPtrArray *user_settings;
} Search;

/* What a file that points to a git folder holds, after `prefix`; or NULL. */
static char *pointer_target(GBytes *content, const char *prefix)
{
    const char *text = content ? g_bytes_get_data(content, nullptr) : nullptr;
    if (!text || !g_str_has_prefix(text, prefix) || strlen(text) != g_bytes_get_size(content))
        return nullptr;
    char *target = g_strdup(text + strlen(prefix));
    for (gsize length = strlen(target); length > 0 && strchr("\r\n", target[length - 1]); length--)
        target[length - 1] = '\0';
    return target;
}

static bool is_in_a_root(const Pass *pass, const char *path)
{
    FOR_EACH (const Root, root, pass->roots)
        if (root->index && root->share->mode != SHARE_RO && path_below(path, root->share->source))
            return true;
    return false;
}

/* git in the sandbox writes the paths that it sees, and on the host those may lead nowhere. */
static bool is_only_inside(const Pass *pass, const char *path)
{
    g_autofree char *on_host = spec_path_on_host(pass->spec, path);
    return on_host && access(path, F_OK) < 0 && errno == ENOENT;
}

static void judge_unfinished_work(Pass *pass, const char *git_folder, const char *name, const char *pattern)
{
    static const PlaceKind kind = {"git runs what it says when a rebase or cherry-pick is continued"};
    g_autofree char *named = path_join(git_folder, name);
    struct statx status;
    if (!pass_look(pass, named, &status))
        return;
    g_autofree char *path = pass_follow(pass, git_folder, name, &kind);
    if (!path)
        return;
    g_autoptr(GBytes) content = pass_read(pass, path);
    bool is_suspect = !content && pass_judge(pass, path, "unreadable", nullptr) == VERDICT_SUSPECT;
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    if (content)
        g_regex_match_full(regex, g_bytes_get_data(content, nullptr), (gssize)g_bytes_get_size(content), 0, 0,
                           &match, nullptr);
    for (; match && g_match_info_matches(match); g_match_info_next(match, nullptr)) {
        g_autofree char *line = g_match_info_fetch(match, 0);
        is_suspect |= pass_judge(pass, path, line, content) == VERDICT_SUSPECT;
    }
    if (is_suspect && pass->options.git_is_idle)
        pass_add_trigger(pass, path, kind.reason);
}

/* Where the hooks and settings are. An honest `commondir` is in COMMON/worktrees/NAME. */
static char *find_common_folder(Pass *pass, const Repository *repository)
{
    const PlaceKind kind = {pointer_reason, repository->is_pinned};
    const char *git_folder = repository->git_folder;
    g_autofree char *pointer = pass_follow(pass, git_folder, "commondir", &kind);
    struct statx status;
    if (!pointer || !pass_look(pass, pointer, &status))
        return g_strdup(git_folder);
    g_autoptr(GBytes) content = pass_read(pass, pointer);
    g_autofree char *text = pointer_target(content, "");
    g_autofree char *common = text ? pass_follow(pass, git_folder, text, &kind) : nullptr;
    g_autofree char *above = g_path_get_dirname(git_folder);
    g_autofree char *worktrees = common ? path_join(common, "worktrees") : nullptr;
    bool is_honest = g_strcmp0(above, worktrees) == 0;
    if (!is_honest && pass_judge(pass, pointer, text ? text : "", content) == VERDICT_SUSPECT) {
        if (pass_first_visit(pass, "pointer", pointer))
            pass_add_trigger(pass, pointer, pointer_reason);
        return g_strdup(git_folder);
    }
    return common ? g_steal_pointer(&common) : g_strdup(git_folder);
}

/* Its files could not be named, while git reaches them by relative paths. It is nothing without HEAD. */
static bool reject_if_too_deep(Pass *pass, const char *git_folder)
{
    g_autofree char *head = path_join(git_folder, "HEAD");
    struct statx status;
    if (strlen(git_folder) + PATH_ROOM < PATH_MAX)
        return false;
    if (pass_look(pass, head, &status) && pass_judge(pass, head, "too deep", nullptr) == VERDICT_SUSPECT)
        pass_add_trigger(pass, head, "its repository lies too deep to be checked");
    return true;
}

/*
 * A clone can bring a bare repository with hooks or settings of its author's. That is dormant: it runs
 * nothing until git is led there, so the sandbox must neither move it nor give it a work tree. NULL if there
 * is no folder.
 */
static char *dormant_fingerprint(Pass *pass, const char *git_folder)
{
    struct statx status;
    if (!pass_look(pass, git_folder, &status))
        return nullptr;
    g_autofree char *identity = identity_of(&status);
    return g_strconcat("dormant ", identity, nullptr);
}

static bool is_dormant(Pass *pass, const char *git_folder)
{
    g_autofree char *fingerprint = dormant_fingerprint(pass, git_folder);
    return fingerprint && trust_has(pass->trust, fingerprint);
}

static void note_dormant(Pass *pass, const char *git_folder)
{
    g_autofree char *fingerprint = dormant_fingerprint(pass, git_folder);
    g_autofree char *place = g_strconcat("dormant at ", git_folder, nullptr);
    if (!fingerprint || pass_is_suspect(pass, git_folder))
        return;
    trust_add(pass->trust, fingerprint);
    trust_add(pass->trust, place);
}

static void reject_if_woken(Pass *pass, const char *git_folder)
{
    g_autofree char *place = g_strconcat("dormant at ", git_folder, nullptr);
    if (!is_dormant(pass, git_folder) || trust_has(pass->trust, place))
        return;
    g_autofree char *head = path_join(git_folder, "HEAD");
    struct statx status;
    if (pass_look(pass, head, &status) && pass_judge(pass, head, "moved", nullptr) == VERDICT_SUSPECT)
        pass_add_trigger(pass, head, "its repository, which has hooks or settings, was moved");
}

static bool leads_to_dormant(Pass *pass, const char *git_folder)
{
    g_autofree char *common = find_common_folder(pass, &(Repository){git_folder});
    return is_dormant(pass, git_folder) || is_dormant(pass, common);
}

static void add_repository(const Search *search, Repository repository, bool stays_removable)
{
    Pass *pass = search->pass;
    const char *git_folder = repository.git_folder;
    if (!pass_first_visit(pass, "git folder", git_folder) && !repository.work_tree)
        return;
    if (reject_if_too_deep(pass, git_folder))
        return;
    reject_if_woken(pass, git_folder);
    g_autofree char *common = find_common_folder(pass, &repository);
    /* Work trees come first. No clone has anything named .git. */
    bool is_unused =
        pass_first_visit(pass, "common folder", common) && !repository.work_tree && !strstr(common, "/.git/");
    guint trusted_before = pass->n_trusted;
    g_autofree char *main_work_tree = g_path_get_dirname(common);
    if (!g_str_equal(common, git_folder))
        repository.main_work_tree = main_work_tree;
    PlaceKind hooks = {"git runs it as a hook", repository.is_pinned, .is_hooks = true,
                       .is_in_git_folder = true, .stays_removable = stays_removable};
    pass_add_place(pass, common, "hooks", &hooks);

    g_autoptr(GPtrArray) own = path_settings_new();
    pass_read_settings(pass, common, "config", repository.is_pinned, own);
    pass_read_settings(pass, git_folder, "config.worktree", repository.is_pinned, own);
    if (is_unused && pass->n_trusted > trusted_before)
        note_dormant(pass, common);
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    g_ptr_array_extend(all, search->user_settings, nullptr, nullptr);
    g_ptr_array_extend(all, own, nullptr, nullptr);
    pass_add_setting_places(pass, &repository, all);
    for (gsize i = 0; i < G_N_ELEMENTS(unfinished_work); i++)
        judge_unfinished_work(pass, git_folder, unfinished_work[i].name, unfinished_work[i].pattern);
}

/* One that a command has made stays writable, or a build could not update or remove what it has cloned. */
static bool is_made_inside(Pass *pass, Root *root, const char *git_folder, const char *identity, bool is_top)
{
    g_autofree char *known = g_strconcat("a repository ", identity, nullptr);
    if (pass_is_suspect(pass, git_folder) && !trust_has(pass->trust, known))
        g_hash_table_add(pass->made_inside, g_strdup(identity));
    trust_add(pass->trust, known);
    bool is_made = g_hash_table_contains(pass->made_inside, identity);
    /* A share's own repository is the user's from the next start on. */
    if (is_made && !is_top)
        strings_add(root->made_inside, identity, nullptr);
    return is_made;
}

/* `root` is NULL for a work tree above the shares. */
static void add_own_git_folder(const Search *search, Root *root, const char *work_tree)
{
    Pass *pass = search->pass;
    bool is_top = !root || g_str_equal(work_tree, root->share->source);
    g_autofree char *git_folder = pass_follow(pass, work_tree, ".git", &(PlaceKind){pointer_reason, is_top});
    struct statx status;
    if (!git_folder || !pass_look(pass, git_folder, &status) || !S_ISDIR(status.stx_mode))
        return;
    bool is_made = false;
    if (root && pass_writable_root(pass, git_folder)) {
        g_autofree char *identity = identity_of(&status);
        g_autofree char *sealed = g_strconcat("read-only ", identity, nullptr);
        is_made = is_made_inside(pass, root, git_folder, identity, is_top);
        bool is_open = is_made || pass_git_is_unprotected(pass, work_tree) ||
                       (!is_top && root->share->mode == SHARE_REVIEW);
        /* Only what has been read-only all along is the user's, wherever it has been moved. */
        if (trust_has(pass->trust, sealed) || (!is_open && !pass_is_suspect(pass, git_folder))) {
            trust_add(pass->trust, sealed);
            pass_protect(pass, git_folder, is_top);
        }
    }
    add_repository(search, (Repository){git_folder, work_tree, .is_pinned = is_top}, is_made || !is_top);
}

/* Submodules and linked work trees have a file in place of the folder. */
static void add_pointed_git_folder(const Search *search, Root *root, const char *work_tree)
{
    Pass *pass = search->pass;
    bool is_top = !root || g_str_equal(work_tree, root->share->source);
    const PlaceKind kind = {pointer_reason, is_top};
    g_autofree char *pointer = pass_follow(pass, work_tree, ".git", &kind);
    struct statx status;
    if (!pointer || !pass_look(pass, pointer, &status) || !S_ISREG(status.stx_mode))
        return;
    /* git rewrites these as it moves submodules and work trees. */
    bool is_open = !is_top && (pass_git_is_unprotected(pass, work_tree) || root->share->mode == SHARE_REVIEW);
    g_autoptr(GBytes) content = pass_read(pass, pointer);
    g_autofree char *text = pointer_target(content, "gitdir: ");
    g_autofree char *git_folder = text ? pass_follow(pass, work_tree, text, &kind) : nullptr;
    bool is_harmless = status.stx_size == 0 ||
                       (git_folder && (is_in_a_root(pass, git_folder) || is_only_inside(pass, git_folder)));
    is_harmless &= !git_folder || !leads_to_dormant(pass, git_folder);
    bool is_writable_repository = git_folder && pass_writable_root(pass, git_folder);
    if (!is_open && (is_top || !is_writable_repository) && status.stx_size > 0)
        pass_protect_own_file(pass, pointer, is_top);
    if (pass_judge(pass, pointer, text ? text : "", content) == VERDICT_SUSPECT && !is_harmless) {
        pass_add_trigger(pass, pointer, pointer_reason);
        return;
    }
    g_autofree char *head = git_folder ? path_join(git_folder, "HEAD") : nullptr;
    if (head && pass_look(pass, head, &status))
        add_repository(search, (Repository){git_folder, work_tree, .is_pinned = is_top}, true);
}

typedef void (*WorkTreeFunc)(const Search *search, Root *root, const char *work_tree);

static void for_each_work_tree(const Search *search, Root *root, WorkTreeFunc func)
{
    const char *top = root->share->source;
    g_autofree char *above = g_strdup(top);
    while (!g_str_equal(above, "/")) {
        g_autofree char *below = above;
        above = g_path_get_dirname(below);
        func(search, nullptr, above);
    }
    func(search, root, top);
    for (guint i = 0; root->finds && i < root->finds->work_trees->len; i++) {
        const char *relative = root->finds->work_trees->pdata[i];
        g_autofree char *work_tree = path_join(top, relative);
        if (*relative)
            func(search, root, work_tree);
    }
}

static void add_other_git_folders(const Search *search, const Root *root)
{
    for (guint i = 0; root->finds && i < root->finds->git_folders->len; i++) {
        g_autofree char *git_folder = path_join(root->share->source, root->finds->git_folders->pdata[i]);
        add_repository(search, (Repository){git_folder}, true);
    }
}

/* In this order, so that all which is read-only is known before a pointer leads there. */
void pass_add_repositories(Pass *pass)
{
    g_autoptr(GPtrArray) user_settings = path_settings_new();
    g_autoptr(GPtrArray) user_files = git_user_config_files();
    FOR_EACH (const char, path, user_files) {
        g_autofree char *folder = g_path_get_dirname(path);
        pass_read_settings(pass, folder, path, true, user_settings);
    }
    Search search = {pass, user_settings};
    g_autoptr(GPtrArray) writable = g_ptr_array_new();
    FOR_EACH (Root, root, pass->roots)
        if (root->share->mode != SHARE_RO)
            g_ptr_array_add(writable, root);
    FOR_EACH (Root, root, writable)
        for_each_work_tree(&search, root, add_own_git_folder);
    FOR_EACH (Root, root, writable)
        for_each_work_tree(&search, root, add_pointed_git_folder);
    FOR_EACH (const Root, root, writable)
        add_other_git_folders(&search, root);
}
