#include "keeper/git-hint.h"

#include "git/command-line.h"
#include "git/repository.h"
#include "view/plan.h"

static constexpr gsize MAX_SCRIPT_SIZE = (gsize)64 * 1024;

/* A link could lead to a file that the command cannot see, and the hint would tell of its text. */
static char *read_shared_script(const char *inside, gconstpointer data)
{
    const Shares *shares = data;
    g_autofree char *path = spec_path_on_host(shares_spec(shares), inside);
    auto_fd found = path ? open_no_links(AT_FDCWD, path, O_PATH) : -1;
    if (found < 0)
        return nullptr;
    FOR_EACH (const Rule, rule, shares_rules(shares))
        if (rule->kind == MASK_HIDE && path_below(path, rule->target ? rule->target : rule->path))
            return nullptr;
    gsize size = 0;
    g_autofree char *same_file = path_through_fd(found, "");
    g_autofree char *text = git_read_file(same_file, &size);
    return size <= MAX_SCRIPT_SIZE ? g_steal_pointer(&text) : nullptr;
}

/* The .git that git finds from a folder inside, as a path of the host, or NULL. */
static char *nearest_repository(const Spec *spec, const char *inside)
{
    g_autofree char *folder = g_strdup(inside);
    for (char *slash; (slash = strrchr(folder, '/')); *slash = '\0') {
        g_autofree char *on_host = spec_path_on_host(spec, folder);
        if (!on_host || !g_file_test(on_host, G_FILE_TEST_IS_DIR))
            return nullptr;
        g_autofree char *repository = path_join(on_host, ".git");
        if (g_file_test(repository, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&repository);
    }
    return nullptr;
}

/* Whether the default protection, and nothing that the user asked for, makes it read-only. */
static bool is_protected_by_default(const GPtrArray *rules, const char *repository)
{
    bool found = false;
    FOR_EACH (const Rule, rule, rules) {
        if (!rule->by_default && path_below(repository, rule->path))
            return false;
        found |= rule->by_default && rule->kind == MASK_PROTECT && g_str_equal(rule->path, repository);
    }
    return found;
}

/* A relative path would be looked up in the caller's directory first. */
static char *path_to_unprotect(const Spec *spec, const Share *share, const Command *command)
{
    g_autofree char *start = spec_path_on_host(spec, command->workdir);
    g_autofree char *top = path_join(share->source, ".git");
    return shell_word(g_strcmp0(start, share->source) == 0 ? ".git" : top);
}

void git_hint_give(const Shares *shares, const Grants *grants, const Command *command, int status,
                   bool is_lasting, Client *client)
{
    if (status == 0 || command->flags & (COMMAND_FILE_TOOL | COMMAND_ESCALATE))
        return;
    const Spec *spec = shares_spec(shares);
    g_autoptr(Spec) widened = grants_widen(grants, spec);
    g_autoptr(GPtrArray) folders =
        git_folders_of_failed_writes((const char *const *)strings_get(command->argv), command->workdir,
                                     status, read_shared_script, shares);
    FOR_EACH (const char, folder, folders) {
        g_autofree char *repository = nearest_repository(spec, folder);
        if (!repository || !is_protected_by_default(shares_rules(shares), repository))
            continue;
        /* One that is shared or granted by itself has the mode that it was given. */
        const Share *share = spec_share_of(widened, repository);
        if (share->mode == SHARE_RO || g_str_equal(share->source, repository))
            continue;
        g_autofree char *path = path_to_unprotect(spec, share, command);
        client_notify(client, BERTH_NOTICE_WARNING,
                      "%s is read-only in the sandbox; for git to write there, %s --unprotect %s", repository,
                      is_lasting ? "make the workspace with berth create" : "add", path);
        return;
    }
}
