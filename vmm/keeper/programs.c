#include "keeper/programs.h"

#include "keeper/environment.h"
#include "util/places.h"
#include "util/scripts.h"
#include "view/software.h"

static constexpr guint MAX_LINKS = 40;

typedef struct {
    const Spec *spec;
    const Command *command;
    const char *workspace;
    GPtrArray *folders; /* the caller's PATH, made absolute, and then what the sandbox's PATH has besides */
    guint callers_folders;
} Lookup;

/* A folder that the sandbox lacks, and the path under which a program expects it. */
typedef struct {
    char *source, *target;
} Missing;

static void missing_free(gpointer data)
{
    Missing *missing = data;
    g_free(missing->source);
    g_free(missing->target);
    g_free(missing);
}

static bool is_visible(const Lookup *lookup, const char *path)
{
    if (is_system_path(path) || path_below(path, "/etc/alternatives"))
        return true;
    return software_holds(lookup->command->software, path) || spec_share_of(lookup->spec, path);
}

static bool is_executable(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Whether sharing the folder would give away much more than one program. */
static bool is_too_wide(const char *folder)
{
    g_autofree char *home = resolve_what_exists(g_get_home_dir());
    g_autofree char *local = path_join(home, ".local");
    bool is_top_level = strchr(folder + 1, '/') == nullptr;
    return is_top_level || path_below(local, folder);
}

/* A program in PREFIX/bin or PREFIX/shims needs the rest of PREFIX, if that is an installation of its own. */
static char *folder_to_share(const char *folder)
{
    static const char *const companions[] = {"lib", "libexec"};
    bool is_bin = g_str_has_suffix(folder, "/bin") || g_str_has_suffix(folder, "/shims");
    g_autofree char *prefix = g_path_get_dirname(folder);
    if (!is_bin || is_too_wide(prefix))
        return g_strdup(folder);
    for (gsize i = 0; i < G_N_ELEMENTS(companions); i++) {
        g_autofree char *companion = path_join(prefix, companions[i]);
        if (g_file_test(companion, G_FILE_TEST_IS_DIR))
            return g_steal_pointer(&prefix);
    }
    return g_strdup(folder);
}

/* `spelled` is the file as a link or a script names it, and `real` the same with its folder resolved. */
static void add_missing(GPtrArray *list, const char *real, const char *spelled)
{
    FOR_EACH (const Missing, known, list)
        if (path_below(spelled, known->target))
            return;
    g_autofree char *folder = g_path_get_dirname(real);
    g_autofree char *spelled_folder = g_path_get_dirname(spelled);
    g_autofree char *source = is_too_wide(folder) ? g_strdup(real) : folder_to_share(folder);
    g_autofree char *way_up = path_join(spelled_folder, g_str_equal(source, folder) ? "." : "..");
    Missing *missing = g_new(Missing, 1);
    missing->target = g_canonicalize_filename(g_str_equal(source, real) ? spelled : way_up, "/");
    missing->source = g_steal_pointer(&source);
    g_ptr_array_add(list, missing);
}

static char *with_real_folder(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *real_folder = resolve_what_exists(folder);
    return path_join(real_folder, strrchr(path, '/') + 1);
}

/* Adds the folder of the file, and of each link on the way from it, unless the sandbox has that. */
static void find_missing(const Lookup *lookup, const char *path, GPtrArray *list)
{
    g_autofree char *spelled = g_strdup(path);
    for (guint links = 0; links < MAX_LINKS; links++) {
        g_autofree char *real = with_real_folder(spelled);
        if (!is_visible(lookup, real))
            add_missing(list, real, is_visible(lookup, spelled) ? real : spelled);
        g_autofree char *target = g_file_read_link(real, nullptr);
        if (!target)
            return;
        g_autofree char *folder = g_path_get_dirname(real);
        g_free(spelled);
        spelled = g_canonicalize_filename(target, folder);
    }
}

/* What the sandbox lacks to reach a program that is found on PATH, whose entries are resolved inside. */
static GPtrArray *missing_folders(const Lookup *lookup, const char *program)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(missing_free);
    g_autofree char *real = with_real_folder(program);
    find_missing(lookup, real, list);
    return list;
}

/* A shim is no use without the program that it starts. */
static void add_wrapped_programs(const Lookup *lookup, const char *program, GPtrArray *list)
{
    g_autofree char *text = script_read(program);
    if (!text)
        return;
    g_autoptr(GPtrArray) paths = script_paths(text);
    FOR_EACH (const char, path, paths) {
        g_autofree char *plain = g_canonicalize_filename(path, "/");
        if (is_executable(plain))
            find_missing(lookup, plain, list);
    }
}

/* Any -v takes the place of the default share, so the hint names that too. Naming a share twice is no error.
 */
static const char *current_directory_option(const Lookup *lookup)
{
    const char *here = lookup->command->host_directory;
    const Share *share = here ? spec_find_share(lookup->spec, here) : nullptr;
    if (!share || !g_str_equal(share->source, here))
        return "";
    if (share->mode == SHARE_RO)
        return " -v .:ro";
    return share->mode == SHARE_RW ? " -v ." : "";
}

static char *remedy(const Lookup *lookup, const GPtrArray *missing)
{
    GString *text = g_string_new(lookup->workspace ? "run" : "add");
    if (!lookup->workspace)
        g_string_append(text, current_directory_option(lookup));
    FOR_EACH (const Missing, folder, missing) {
        bool moved = !g_str_equal(folder->source, folder->target);
        g_autofree char *share = g_strjoin(":", folder->source, moved ? folder->target : nullptr, nullptr);
        g_autofree char *word = shell_word(share);
        if (!lookup->workspace)
            g_string_append_printf(text, " -v %s:ro", word);
        else
            g_string_append_printf(text, "%s berth mount %s %s:ro", folder == missing->pdata[0] ? "" : " &&",
                                   lookup->workspace, word);
    }
    return g_string_free(text, false);
}

/* The first match among the folders from `*index` up to `end`. Leaves `*index` behind it. */
static char *next_match(const Lookup *lookup, const char *name, guint *index, guint end)
{
    while (*index < end) {
        g_autofree char *path = path_join(lookup->folders->pdata[(*index)++], name);
        if (is_executable(path))
            return g_steal_pointer(&path);
    }
    return nullptr;
}

static char *match_inside(const Lookup *lookup, const char *name)
{
    guint index = 0;
    for (char *next; (next = next_match(lookup, name, &index, lookup->folders->len));) {
        g_autofree char *match = next;
        g_autoptr(GPtrArray) missing = missing_folders(lookup, match);
        if (missing->len == 0)
            return g_steal_pointer(&match);
    }
    return nullptr;
}

static char *match_on_host(const Lookup *lookup, const char *name)
{
    guint index = 0;
    if (!strchr(name, '/'))
        return next_match(lookup, name, &index, lookup->callers_folders);
    if (*name != '/' && !lookup->command->host_directory)
        return nullptr;
    g_autofree char *path =
        g_canonicalize_filename(name, *name == '/' ? "/" : lookup->command->host_directory);
    return is_executable(path) ? g_steal_pointer(&path) : nullptr;
}

static bool is_same_program(const char *one, const char *other)
{
    struct stat first, second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && is_same_file(&first, &second);
}

static void check_program(const Lookup *lookup, const char *name, ProgramAdvice *advice)
{
    g_autofree char *on_host = match_on_host(lookup, name);
    if (!on_host)
        return;
    g_autoptr(GPtrArray) missing = missing_folders(lookup, on_host);
    if (missing->len == 0)
        return;
    g_autofree char *inside = strchr(name, '/') ? nullptr : match_inside(lookup, name);
    if (inside && is_same_program(inside, on_host))
        return;
    add_wrapped_programs(lookup, on_host, missing);
    g_autofree char *options = remedy(lookup, missing);
    g_autofree char *warning = nullptr;
    if (inside)
        warning = g_strdup_printf("%s is %s in the sandbox, but %s for your shell; to use that one, %s", name,
                                  inside, on_host, options);
    else if (!g_str_equal(name, lookup->command->argv->pdata[0]))
        warning =
            g_strdup_printf("%s is not in the sandbox; the host has it at %s, so %s", name, on_host, options);
    else if (!advice->if_not_found)
        advice->if_not_found =
            g_strdup_printf(" in the sandbox; the host has it at %s, so %s", on_host, options);
    if (warning && !strings_contain(advice->warnings, warning))
        strings_add(advice->warnings, warning, nullptr);
}

/* "#!/usr/bin/env node" looks its interpreter up on PATH too. */
static void check_interpreter(const Lookup *lookup, const char *program, ProgramAdvice *advice)
{
    g_autofree char *text = script_read(program);
    g_auto(GStrv) interpreter = text ? script_interpreter(text) : nullptr;
    if (!interpreter || !interpreter[0])
        return;
    g_autoptr(GPtrArray) names = command_line_programs((const char *const *)interpreter);
    if (names->len > 1)
        check_program(lookup, names->pdata[1], advice);
}

/* Git looks for its repository in the folders above, which a share of a subfolder leaves out. */
static void check_repository(const Lookup *lookup, ProgramAdvice *advice)
{
    g_autofree char *top = spec_path_on_host(lookup->spec, lookup->command->workdir);
    if (!top || !g_str_equal(top, lookup->command->workdir))
        return;
    for (; !is_too_wide(top); *strrchr(top, '/') = '\0') {
        g_autofree char *repository = path_join(top, ".git");
        if (!g_file_test(repository, G_FILE_TEST_EXISTS))
            continue;
        if (spec_share_of(lookup->spec, repository))
            return;
        g_autoptr(GPtrArray) missing = g_ptr_array_new();
        Missing whole = {top, top};
        g_ptr_array_add(missing, &whole);
        g_autofree char *options = remedy(lookup, missing);
        g_ptr_array_add(advice->warnings,
                        g_strdup_printf("the repository at %s is not in the sandbox; for git to find it, %s",
                                        top, options));
        return;
    }
}

static void list_folders(Lookup *lookup)
{
    const char *here = lookup->command->host_directory;
    g_auto(GStrv) entries = g_strsplit(lookup->command->host_path, ":", -1);
    for (char **entry = entries; *entry; entry++)
        if (**entry == '/' || here)
            g_ptr_array_add(lookup->folders, g_canonicalize_filename(*entry, here ? here : "/"));
    lookup->callers_folders = lookup->folders->len;
    for (const char *const *folder = system_bin_folders; *folder; folder++)
        strings_add(lookup->folders, *folder, nullptr);
}

ProgramAdvice *programs_check(const Spec *spec, const Command *command, const char *workspace)
{
    ProgramAdvice *advice = g_new(ProgramAdvice, 1);
    *advice = (ProgramAdvice){.warnings = strings_new()};
    if (command->flags & COMMAND_FILE_TOOL || !environment_follows_callers_path(spec, command))
        return advice;
    g_autoptr(GPtrArray) folders = strings_new();
    Lookup lookup = {spec, command, workspace, folders};
    list_folders(&lookup);
    g_autoptr(GPtrArray) names = command_line_programs((const char *const *)strings_get(command->argv));
    FOR_EACH (const char, name, names)
        check_program(&lookup, name, advice);
    if (strings_contain(names, "git"))
        check_repository(&lookup, advice);
    g_autofree char *program = match_on_host(&lookup, names->pdata[0]);
    if (program && !advice->if_not_found && advice->warnings->len == 0)
        check_interpreter(&lookup, program, advice);
    return advice;
}

void program_advice_free(ProgramAdvice *advice)
{
    g_ptr_array_unref(advice->warnings);
    g_free(advice->if_not_found);
    g_free(advice);
}
