/* The keeper's parts that need no sandbox: how it waits, what it decides about shares, and its stored files.
 */
#include "keeper/barrier.h"
#include "keeper/definition.h"
#include "keeper/share-rules.h"
#include "keeper/sources.h"
#include "state/staged.h"
#include "util/files.h"

static char *root;

static char *in_root(const char *name)
{
    return path_join(root, name);
}

static void make_folder(const char *name)
{
    g_autofree char *path = in_root(name);
    g_assert_no_errno(g_mkdir_with_parents(path, 0700));
}

static void move(const char *from, const char *to)
{
    g_autofree char *source = in_root(from);
    g_autofree char *target = in_root(to);
    g_assert_no_errno(rename(source, target));
}

/* In place, as a command writes to a mounted file. */
static void write_file(const char *path, const char *text)
{
    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    g_assert_true(write_all(fd, text, strlen(text)));
}

/* NULL for a file that does not exist. */
static void assert_content(const char *path, const char *expected)
{
    g_autofree char *text = nullptr;
    g_assert_cmpint(g_file_get_contents(path, &text, nullptr, nullptr), ==, expected != nullptr);
    g_assert_cmpstr(text, ==, expected);
}

static void run_pending(void)
{
    while (g_main_context_iteration(nullptr, false))
        continue;
}

/* Callbacks that write down what has happened. */

static GString *events;

static void note(const GError *error, gpointer name)
{
    g_string_append_printf(events, "%s%s ", (const char *)name, error ? "-failed" : "");
}

static Callback noting(const char *name)
{
    return (Callback){note, (gpointer)name};
}

static void assert_events(const char *expected)
{
    run_pending();
    g_assert_cmpstr(events->str, ==, expected);
    g_string_truncate(events, 0);
}

static void wait_for_event(const char *name)
{
    while (!strstr(events->str, name))
        g_main_context_iteration(nullptr, true);
}

static void quick_step(gpointer state, Callback next)
{
    note(nullptr, "quick");
    callback_run(next, nullptr);
}

static void waiting_step(gpointer slot, Callback next)
{
    *(Callback *)slot = next;
}

static bool fail_in_thread(gpointer data, GError **error)
{
    return fail(error, BERTH_ERROR_FAILED, "no");
}

static void failing_step(gpointer state, Callback next)
{
    run_in_thread(fail_in_thread, nullptr, next);
}

static void undo_step(gpointer state, Callback next)
{
    note(nullptr, "undo");
    callback_run(next, nullptr);
}

static void test_a_lock_is_given_in_order(void)
{
    AsyncLock *lock = async_lock_new();
    async_lock_acquire(lock, noting("first"));
    async_lock_acquire(lock, noting("second"));
    async_lock_acquire(lock, noting("third"));
    assert_events("first ");
    async_lock_release(lock);
    assert_events("second ");
    async_lock_close(lock, noting("closed"));
    async_lock_acquire(lock, noting("late"));
    assert_events("third-failed late-failed ");
    async_lock_release(lock);
    assert_events("closed ");
    async_lock_free(lock);
}

static void test_a_failed_change_is_undone_before_the_next(void)
{
    static const Step failing[] = {quick_step, waiting_step, failing_step, quick_step, nullptr};
    static const Step working[] = {quick_step, nullptr};
    Definition *definition = definition_new(record_new(&spec_type), nullptr);
    Callback resume;
    definition_change(definition, failing, undo_step, &resume, noting("first"));
    definition_change(definition, working, undo_step, nullptr, noting("second"));
    assert_events("quick ");
    callback_run(resume, nullptr);
    wait_for_event("second");
    assert_events("undo first-failed quick second ");
    definition_free(definition);
}

static bool is_blocked(const Barrier *barrier, const char *workdir, const char *argument, guint scope)
{
    g_autoptr(Command) command = record_new(&command_type);
    command->workdir = g_strdup(workdir);
    command->scope = scope;
    strings_add(command->argv, "program", argument, nullptr);
    return barrier_blocks(barrier, command);
}

static void test_who_waits_at_the_barrier(void)
{
    Barrier *barrier = barrier_new();
    g_assert_false(is_blocked(barrier, "/a/held", "x", 1));
    barrier_set(barrier, BARRIER_USERS, "/a/held");
    g_assert_false(is_blocked(barrier, "/a/other", "x", 0));
    g_assert_false(is_blocked(barrier, "/a/heldx", "x", 0));
    g_assert_true(is_blocked(barrier, "/a/held/below", "x", 0));
    g_assert_true(is_blocked(barrier, "/a", "x", 0));
    g_assert_true(is_blocked(barrier, "/a/other", "cat /a/held/file", 0));
    g_assert_true(is_blocked(barrier, "/a/other", "../held/file", 0));
    g_assert_true(is_blocked(barrier, "/a/other", "x", 1));
    barrier_set(barrier, BARRIER_EVERYONE, "/a/held");
    g_assert_true(is_blocked(barrier, "/a/other", "x", 0));

    barrier_wait(barrier, noting("woken"));
    assert_events("");
    barrier_set(barrier, BARRIER_OPEN, nullptr);
    assert_events("woken ");
    barrier_free(barrier);
}

static void test_later_masks_delay_nobody(void)
{
    Barrier *barrier = barrier_new();
    barrier_wait_for_masks(barrier, noting("at-once"));
    barrier_begin_masking(barrier);
    barrier_wait_for_masks(barrier, noting("first"));
    barrier_begin_masking(barrier);
    barrier_wait_for_masks(barrier, noting("second"));
    assert_events("at-once ");
    barrier_end_masking(barrier);
    assert_events("first ");
    barrier_end_masking(barrier);
    assert_events("second ");
    barrier_free(barrier);
}

static RemountKind kind_of(const Spec *spec, const char *source, const char *target, ShareMode mode)
{
    g_autoptr(Share) share = share_new(source, target, mode);
    return share_remount_kind(spec, spec_find_share(spec, target), share);
}

static void test_how_much_is_mounted_again(void)
{
    g_autoptr(Spec) spec = record_new(&spec_type);
    g_ptr_array_add(spec->shares, share_new(root, "/ro", SHARE_RO));
    g_ptr_array_add(spec->shares, share_new(root, "/in/rw", SHARE_RW));
    g_assert_cmpint(kind_of(spec, root, "/new", SHARE_RW), ==, REMOUNT_ON_TOP);
    g_assert_cmpint(kind_of(spec, root, "/in", SHARE_RW), ==, REMOUNT_IN_PLACE);
    g_assert_cmpint(kind_of(spec, root, "/ro/inner", SHARE_RW), ==, REMOUNT_IN_PLACE);
    g_assert_cmpint(kind_of(spec, root, "/in/rw", SHARE_NODELETE), ==, REMOUNT_NOTHING);
    g_assert_cmpint(kind_of(spec, root, "/in/rw", SHARE_RO), ==, REMOUNT_IN_PLACE);
    g_assert_cmpint(kind_of(spec, "/usr", "/in/rw", SHARE_RW), ==, REMOUNT_IN_PLACE);
    g_assert_cmpint(share_remount_kind(spec, spec->shares->pdata[0], nullptr), ==, REMOUNT_IN_PLACE);
    g_assert_cmpint(kind_of(spec, root, "/ro", SHARE_RW), ==, REMOUNT_ON_TOP);
    g_ptr_array_add(spec->shares, share_new(root, "/ro/review", SHARE_REVIEW));
    g_assert_cmpint(kind_of(spec, root, "/ro", SHARE_RW), ==, REMOUNT_IN_PLACE);

    g_autoptr(Share) other = share_new("/usr", "/ro", SHARE_RW);
    g_autoptr(Spec) changed = share_changed_definition(spec, "/ro", other, REMOUNT_IN_PLACE);
    g_assert_cmpuint(changed->shares->len, ==, 3);
    g_assert_cmpstr(((Share *)changed->shares->pdata[0])->source, ==, "/usr");
}

static void test_a_source_that_leaves_its_path(void)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Sources) sources = sources_new();
    g_autofree char *path = in_root("above/shared");
    g_autofree char *moved = in_root("moved/shared/sub");
    g_autoptr(Share) share = share_new(path, "/shared", SHARE_RW);
    make_folder("above/shared");
    g_assert_true(sources_record(sources, share));
    g_assert_cmpint(sources_check(sources, share, nullptr), ==, SOURCE_CURRENT);
    move("above", "moved");
    g_assert_cmpint(sources_check(sources, share, &error), ==, SOURCE_MISSING);
    g_assert_nonnull(strstr(error->message, "/moved/shared;"));
    make_folder("above/shared");
    g_assert_cmpint(sources_check(sources, share, nullptr), ==, SOURCE_REPLACED);

    g_assert_true(sources_record(sources, share));
    g_assert_cmpint(sources_check(sources, share, nullptr), ==, SOURCE_CURRENT);
    g_assert_false(sources_check_directory(sources, moved, nullptr));
    g_assert_true(sources_check_directory(sources, root, nullptr));
    g_assert_true(sources_check_directory(sources, nullptr, nullptr));
    g_autoptr(Spec) empty = record_new(&spec_type);
    sources_prune(sources, empty);
    g_assert_true(sources_check_directory(sources, moved, nullptr));
}

static void test_a_shared_file_that_is_saved(void)
{
    g_autoptr(Sources) sources = sources_new();
    g_autofree char *path = in_root("file");
    g_autoptr(Share) share = share_new(path, "/file", SHARE_RW);
    write_file(path, "first");
    g_assert_false(sources_record(sources, share));
    write_file(path, "in place");
    g_assert_cmpint(sources_check(sources, share, nullptr), ==, SOURCE_CURRENT);
    g_assert_true(g_file_set_contents(path, "by a rename", -1, nullptr));
    g_assert_cmpint(sources_check(sources, share, nullptr), ==, SOURCE_FILE_REPLACED);
    g_assert_false(sources_record(sources, share));
    sources_note_failed_mount(sources, "/file");
    g_assert_cmpint(sources_check(sources, share, nullptr), ==, SOURCE_FILE_REPLACED);
}

static Store *new_store(const char *name)
{
    g_autoptr(Spec) spec = record_new(&spec_type);
    spec->format = SPEC_FORMAT;
    Store *store = store_create(name, spec, nullptr);
    g_assert_nonnull(store);
    return store;
}

/* `text` is NULL for a file that the command leaves alone. */
static StagedFile *stage(const Store *store, const char *folder_name, const char *name, bool all_or_nothing,
                         const char *text)
{
    g_autofree char *path = in_root(folder_name);
    make_folder(folder_name);
    auto_fd folder = open(path, O_PATH | O_CLOEXEC);
    StagedFile *file = staged_file_new(store, folder, name, 0644, all_or_nothing, nullptr);
    g_assert_nonnull(file);
    if (text)
        write_file(staged_file_path(file), text);
    return file;
}

static void test_which_staged_files_are_delivered(void)
{
    static const struct {
        const char *name, *written;
        bool all_or_nothing, succeeded;
        const char *delivered;
    } cases[] = {
        {"untouched", nullptr, false, true, nullptr}, {"truncated", "", false, true, ""},
        {"failed", "text", false, false, "text"},     {"tool", "text", true, true, "text"},
        {"failed-tool", "te", true, false, nullptr},
    };
    g_autoptr(Store) store = new_store("delivering");
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(StagedFile) file =
            stage(store, "out", cases[i].name, cases[i].all_or_nothing, cases[i].written);
        g_assert_true(staged_file_deliver(file, cases[i].succeeded));
        assert_content(staged_file_destination(file), cases[i].delivered);
        assert_content(staged_file_path(file), nullptr);
    }
}

static void test_staged_files_are_recovered(void)
{
    g_autoptr(Store) store = new_store("crashed");
    g_autoptr(StagedFile) kept = stage(store, "kept", "file", false, "kept");
    g_autoptr(StagedFile) half = stage(store, "kept", "half", true, "ha");
    g_autoptr(StagedFile) taken = stage(store, "kept", "taken", false, "rescued");
    g_autoptr(StagedFile) swapped = stage(store, "swapped", "file", false, "rescued");
    write_file(staged_file_destination(taken), "host");
    move("swapped", "swapped-aside");
    make_folder("swapped");
    g_autofree char *without_note = store_file(store, STORE_STAGED "/OLDONE");
    write_file(without_note, "rescued");

    g_autoptr(GPtrArray) sentences = staged_recover(store);
    assert_content(staged_file_destination(kept), "kept");
    assert_content(staged_file_destination(half), nullptr);
    assert_content(staged_file_destination(taken), "host");
    assert_content(staged_file_destination(swapped), nullptr);
    g_assert_cmpuint(sentences->len, ==, 3);
    FOR_EACH (const char, sentence, sentences)
        assert_content(strstr(sentence, " is in ") + strlen(" is in "), "rescued");
    g_assert_no_errno(unlinkat(store->dir, STORE_STAGED, AT_REMOVEDIR));
}

static void test_a_store_that_has_moved_is_not_changed(void)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Store) old = new_store("twice");
    g_autoptr(Spec) spec = store_read_spec(old, nullptr);
    g_assert_true(store_check_in_place(old, nullptr));
    g_assert_true(store_write_spec(old, spec, nullptr));
    g_autofree char *aside = in_root("store-aside");
    g_assert_no_errno(rename(old->path, aside));
    g_autoptr(Store) successor = new_store("twice");
    g_assert_false(store_check_in_place(old, &error));
    g_assert_error(error, BERTH_ERROR, BERTH_ERROR_STOPPED);
    g_assert_false(store_write_spec(old, spec, nullptr));
    g_assert_false(store_remove(old, nullptr));
    g_assert_true(store_check_in_place(successor, nullptr));
    g_assert_true(store_remove(successor, nullptr));
}

int main(int argc, char **argv)
{
    g_autofree char *made = g_dir_make_tmp("berth-keeper-XXXXXX", nullptr);
    root = path_resolve(made);
    g_setenv("XDG_STATE_HOME", root, true);
    events = g_string_new(nullptr);
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/async/a-lock-is-given-in-order", test_a_lock_is_given_in_order);
    g_test_add_func("/definition/a-failed-change-is-undone", test_a_failed_change_is_undone_before_the_next);
    g_test_add_func("/barrier/who-waits", test_who_waits_at_the_barrier);
    g_test_add_func("/barrier/later-masks", test_later_masks_delay_nobody);
    g_test_add_func("/share-rules/how-much-is-mounted-again", test_how_much_is_mounted_again);
    g_test_add_func("/sources/a-source-that-leaves-its-path", test_a_source_that_leaves_its_path);
    g_test_add_func("/sources/a-shared-file-that-is-saved", test_a_shared_file_that_is_saved);
    g_test_add_func("/staged/which-are-delivered", test_which_staged_files_are_delivered);
    g_test_add_func("/staged/recovery", test_staged_files_are_recovered);
    g_test_add_func("/store/one-that-has-moved", test_a_store_that_has_moved_is_not_changed);
    int status = g_test_run();
    return remove_tree(AT_FDCWD, root, nullptr) ? status : EXIT_FAILURE;
}
