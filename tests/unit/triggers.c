/* The index of folders against a plain walk, and what a survey protects and suspects. */
#include "base/mounts.h"
#include "made-up-files.h"
#include "support.h"
#include "triggers/surveyor.h"
#include "util/files.h"

/* The index. */

static void walk(const char *top, const char *path, GPtrArray *folders, GPtrArray *finds)
{
    g_autofree char *folder = path_join(top, path);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    strings_add(folders, path, nullptr);
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *inner = path_join(path, name);
        g_autofree char *full = path_join(top, inner);
        struct stat status;
        g_assert_cmpint(lstat(full, &status), ==, 0);
        if (g_str_equal(name, ".git"))
            g_ptr_array_add(finds, g_strconcat("tree:", path, nullptr));
        if (S_ISFIFO(status.st_mode))
            g_ptr_array_add(finds, g_strconcat("pipe:", inner, nullptr));
        if (S_ISDIR(status.st_mode))
            walk(top, inner, folders, finds);
    }
}

static char *random_path(const char *top, const GPtrArray *folders)
{
    static const char *const names[] = {"a", "b", "c", ".git"};
    const char *folder = folders->pdata[g_test_rand_int_range(0, (int)folders->len)];
    return g_build_filename(top, folder, names[g_test_rand_int_range(0, G_N_ELEMENTS(names))], nullptr);
}

/* Most steps can fail, which changes nothing. `open_folders` keeps removed ones alive, as a command can. */
static void change_at_random(const char *top, const GPtrArray *folders, GArray *open_folders)
{
    g_autofree char *path = random_path(top, folders);
    g_autofree char *other = random_path(top, folders);
    switch (g_test_rand_int_range(0, 10)) {
    case 0:
        (void)mkfifo(path, 0600);
        break;
    case 1:
        (void)rename(path, other);
        break;
    case 2:
        (void)renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE);
        break;
    case 3:
        g_array_append_vals(open_folders, &(int){open(path, O_PATH | O_CLOEXEC)}, 1);
        g_assert_true(remove_tree(AT_FDCWD, path, nullptr));
        g_assert_cmpint(mkdir(path, 0755), ==, 0);
        break;
    case 4:
        g_assert_true(symlink("a", path) == 0 || errno == EEXIST);
        break;
    default:
        (void)mkdir(path, 0755);
    }
}

static void assert_finds(FolderIndex *index, RefreshFlags flags, GPtrArray *expected)
{
    const FolderFinds *finds = folder_index_refresh(index, flags, nullptr);
    GPtrArray *found = strings_new();
    FOR_EACH (const char, path, finds->work_trees)
        g_ptr_array_add(found, g_strconcat("tree:", path, nullptr));
    FOR_EACH (const char, path, finds->special_files)
        g_ptr_array_add(found, g_strconcat("pipe:", path, nullptr));
    strings_sort(found);
    strings_sort(expected);
    g_autofree char *joined = g_strjoinv(" ", strings_get(expected));
    assert_list(found, joined);
}

static void test_index_follows_random_changes(void)
{
    const char *top = make_folder("project");
    auto_fd fd = open(top, O_PATH | O_CLOEXEC);
    g_autoptr(GArray) open_folders = descriptors_new();
    FolderIndex *watched = folder_index_new(fd, top);
    FolderIndex *stored = folder_index_new(fd, top);
    for (int round = 0; round < 300; round++) {
        g_autoptr(GPtrArray) folders = strings_new();
        g_autoptr(GPtrArray) expected = strings_new();
        walk(top, "", folders, expected);
        /* Only then is a folder's time relied on. */
        if (round % 10 == 0)
            g_usleep(30'000);
        assert_finds(watched, REFRESH_WATCH, expected);
        assert_finds(stored, 0, expected);
        if (round % 20 == 0) {
            g_autoptr(GPtrArray) notes = strings_new();
            g_ptr_array_add(notes, g_strdup_printf("%d", round));
            folder_index_save(stored, notes);
            folder_index_free(stored);
            stored = folder_index_new(fd, top);
            g_assert_cmpstr(folder_index_notes(stored)->pdata[0], ==, notes->pdata[0]);
        }
        for (int steps = g_test_rand_int_range(1, 4); steps > 0; steps--) {
            g_ptr_array_set_size(folders, 0);
            walk(top, "", folders, expected);
            change_at_random(top, folders, open_folders);
        }
    }
    folder_index_free(watched);
    folder_index_free(stored);
}

static void test_index_survives_an_overflow(void)
{
    const char *top = make_folder("project");
    const char *names[] = {make_file("project/one", "", 0644), at("project/other")};
    make_folder("project/deep");
    auto_fd fd = open(top, O_PATH | O_CLOEXEC);
    FolderIndex *index = folder_index_new(fd, top);
    g_autoptr(GPtrArray) expected = strings_new();
    assert_finds(index, REFRESH_WATCH, expected);
    guint64 room = read_counter("/proc/sys/fs/inotify/max_queued_events", "");
    for (guint64 i = 0; i < room; i++)
        g_assert_cmpint(rename(names[i % 2], names[1 - i % 2]), ==, 0);
    make_folder("project/deep/.git");
    strings_add(expected, "tree:deep", nullptr);
    assert_finds(index, REFRESH_WATCH, expected);
    folder_index_free(index);
}

/* Surveys. */

static Spec *project_spec(ShareMode mode)
{
    Spec *spec = record_new(&spec_type);
    g_ptr_array_add(spec->shares, share_new(make_folder("project"), "/work", mode));
    return spec;
}

static void make_git_folder(const char *path, const char *settings)
{
    static const char *const names[] = {"HEAD", "objects/x", "config"};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *file = g_build_filename("project", path, names[i], nullptr);
        make_file(file, settings, 0644);
    }
}

/* Paths are relative to the project. A trigger's has "!" before it. */
static void assert_survey(Surveyor *surveyor, const Spec *spec, const char *expected)
{
    g_autoptr(Survey) survey = surveyor_run(surveyor, spec, (SurveyOptions){REFRESH_UNBAR, true}, nullptr);
    surveyor_finish(surveyor);
    GPtrArray *found = strings_new();
    FOR_EACH (const Place, place, survey->places)
        if (place->is_protected)
            strings_add(found, path_below(place->path, at("project")), nullptr);
    FOR_EACH (const Trigger, trigger, survey->triggers)
        g_ptr_array_add(found, g_strconcat("!", path_below(trigger->path, at("project")), nullptr));
    strings_sort(found);
    assert_list(found, expected);
}

static void assert_first_survey(const Spec *spec, const char *expected)
{
    g_autoptr(Surveyor) surveyor = surveyor_new(SURVEY_FOR_SANDBOX);
    assert_survey(surveyor, spec, expected);
    assert_survey(surveyor, spec, expected);
}

static void test_what_exists_is_protected(void)
{
    g_autoptr(Spec) spec = project_spec(SHARE_RW);
    assert_first_survey(spec, "");
    make_folder("project/settings");
    make_link("project/.claude", "settings");
    make_git_folder(".git", "[filter \"x\"]\nclean = git-lfs clean tools/x.py %f\n");
    make_folder("project/.git/hooks");
    make_file("project/tools/x.py", "", 0644);
    make_file("project/clean", "", 0644);
    make_git_folder("a/.git", "");
    make_program("project/a/.git/hooks/pre-push");
    assert_first_survey(spec, ".claude .git a/.git settings tools/x.py");
    strings_add(spec->unprotected, at("project/.git"), at("project/.claude"), at("project/settings"),
                nullptr);
    assert_first_survey(spec, ".git/hooks a/.git/hooks tools/x.py");

    g_autoptr(Spec) review = project_spec(SHARE_REVIEW);
    assert_first_survey(review, ".claude .git settings tools/x.py");
    g_autoptr(Spec) read_only = project_spec(SHARE_RO);
    assert_first_survey(read_only, "");
}

static void test_what_is_new_is_suspect_until_a_reset(void)
{
    g_autoptr(Spec) spec = project_spec(SHARE_RW);
    g_autoptr(Surveyor) surveyor = surveyor_new(SURVEY_FOR_SANDBOX);
    assert_survey(surveyor, spec, "");
    make_git_folder("a/.git", "[user]\nname = x\n");
    make_program("project/a/.git/hooks/pre-push.sample");
    make_folder("project/.vscode");
    assert_survey(surveyor, spec, "");
    make_program("project/a/.git/hooks/pre-push");
    make_file("project/.vscode/tasks.json", "", 0644);
    assert_survey(surveyor, spec, "!.vscode/tasks.json !a/.git/hooks/pre-push");
    surveyor_reset(surveyor);
    assert_survey(surveyor, spec, ".vscode a/.git/hooks");

    /* A folder of the same name is another. */
    g_assert_cmpint(rename(at("project/.vscode"), at("project/old")), ==, 0);
    make_file("project/.vscode/tasks.json", "", 0644);
    assert_survey(surveyor, spec, "!.vscode/tasks.json a/.git/hooks");
}

static void test_a_file_stays_the_users_only_while_it_is_saved(void)
{
    g_autoptr(Spec) spec = project_spec(SHARE_RW);
    g_autoptr(Surveyor) surveyor = surveyor_new(SURVEY_FOR_SANDBOX);
    const char *file = make_file("project/.envrc", "", 0644);
    assert_survey(surveyor, spec, ".envrc");
    g_assert_cmpint(unlink(file), ==, 0);
    assert_survey(surveyor, spec, ".envrc");
    make_file("project/.envrc", "saved", 0644);
    assert_survey(surveyor, spec, ".envrc");
    g_assert_cmpint(unlink(file), ==, 0);
    assert_survey(surveyor, spec, ".envrc");
    g_usleep(600'000);
    assert_survey(surveyor, spec, "");
    make_file("project/.envrc", "", 0644);
    assert_survey(surveyor, spec, "!.envrc");
}

static void test_pointers(void)
{
    static const struct {
        const char *text, *expected;
    } cases[] = {
        {"gitdir: ../store\n", ""},
        {"gitdir: /work/store\n", ""},
        {"gitdir: ../../outside\n", "!a/.git"},
        {"gitdir: /proc/self/cwd/x\n", "!a/.git"},
        {"gitdir: ../link\n", "!a/.git !link"},
        {"something else", "!a/.git"},
    };
    g_autoptr(Spec) spec = project_spec(SHARE_RW);
    g_autoptr(Surveyor) surveyor = surveyor_new(SURVEY_FOR_SANDBOX);
    assert_survey(surveyor, spec, "");
    make_git_folder("store", "");
    make_link("project/link", "store");
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        make_file("project/a/.git", cases[i].text, 0644);
        assert_survey(surveyor, spec, cases[i].expected);
    }
}

static void test_settings_that_are_no_file(void)
{
    g_autoptr(Spec) spec = project_spec(SHARE_RW);
    g_autoptr(Surveyor) surveyor = surveyor_new(SURVEY_FOR_SANDBOX);
    assert_survey(surveyor, spec, "");
    g_assert_cmpint(mkfifo(make_parent("project/.git/config"), 0600), ==, 0);
    make_file("project/.git/config.worktree", "", 0);
    assert_survey(surveyor, spec, "!.git/config !.git/config.worktree");
}

static void test_a_moved_share_stays_under_watch(void)
{
    g_autoptr(Spec) spec = record_new(&spec_type);
    g_ptr_array_add(spec->shares, share_new(make_folder("project/before"), "/work", SHARE_RW));
    g_autoptr(Surveyor) surveyor = surveyor_new(SURVEY_FOR_SANDBOX);
    assert_survey(surveyor, spec, "");
    g_assert_cmpint(rename(at("project/before"), at("project/after")), ==, 0);
    make_file("project/before/.envrc", "", 0644);
    make_file("project/after/.envrc", "", 0644);
    assert_survey(surveyor, spec, "!after/.envrc before/.envrc");
}

int main(int argc, char **argv)
{
    begin_tests(&argc, &argv);
    g_test_add_func("/index/random-changes", test_index_follows_random_changes);
    g_test_add_func("/index/overflow", test_index_survives_an_overflow);
    g_test_add_func("/survey/what-exists", test_what_exists_is_protected);
    g_test_add_func("/survey/what-is-new", test_what_is_new_is_suspect_until_a_reset);
    g_test_add_func("/survey/saved-file", test_a_file_stays_the_users_only_while_it_is_saved);
    g_test_add_func("/survey/pointers", test_pointers);
    g_test_add_func("/survey/no-file", test_settings_that_are_no_file);
    g_test_add_func("/survey/moved-share", test_a_moved_share_stays_under_watch);
    return g_test_run();
}
