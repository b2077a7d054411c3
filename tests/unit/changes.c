/* The changes engine on plain folders. A source with no whiteouts needs no overlay, and so no sandbox. */
#include "support.h"

#include "changes/overlay.h"
#include "changes/share.h"
#include "changes/shown.h"
#include "changes/transaction.h"
#include "util/files.h"

typedef struct {
    char *top;
    ChangeSet set;
} Fixture;

static void shell(const Fixture *fixture, const char *script)
{
    const char *argv[] = {"/bin/sh", "-ec", script, nullptr};
    int status = -1;
    g_assert_true(g_spawn_sync(fixture->top, (char **)argv, nullptr, G_SPAWN_DEFAULT, nullptr, nullptr,
                               nullptr, nullptr, &status, nullptr));
    g_assert_cmpint(status, ==, 0);
}

static int open_below(const Fixture *fixture, const char *name)
{
    g_autofree char *path = path_join(fixture->top, name);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void set_up(Fixture *fixture, gconstpointer unused)
{
    fixture->top = g_dir_make_tmp("berth-changes-XXXXXX", nullptr);
    shell(fixture, "mkdir host source state; echo old | tee host/a host/b >/dev/null");
    ChangeSet *set = &fixture->set;
    *set = (ChangeSet){.folder = "host",
                       .host = open_below(fixture, "host"),
                       .source = open_below(fixture, "source"),
                       .state = open_below(fixture, "state"),
                       .changes = g_ptr_array_new_with_free_func((GDestroyNotify)change_free)};
    set->baseline = baseline_load(set->state, set->host, nullptr);
    gint64 moment = stamp_now();
    baseline_restart(set->baseline, moment);
    g_assert_true(snapshot_begin(set->state, set->host, moment, nullptr));
}

static void tear_down(Fixture *fixture, gconstpointer unused)
{
    ChangeSet *set = &fixture->set;
    baseline_free(set->baseline);
    g_ptr_array_unref(set->changes);
    close_fd(&set->host);
    close_fd(&set->source);
    close_fd(&set->state);
    g_assert_true(remove_tree(AT_FDCWD, fixture->top, nullptr));
    g_free(fixture->top);
}

/* `expected` lists the paths, with a "!" after each conflict. All are selected afterwards. */
static void assert_changes(Fixture *fixture, const char *expected)
{
    g_autoptr(GPtrArray) linked = strings_new();
    g_autoptr(GString) found = g_string_new(nullptr);
    g_ptr_array_set_size(fixture->set.changes, 0);
    g_assert_true(overlay_scan(&fixture->set, linked, nullptr));
    FOR_EACH (const Change, change, fixture->set.changes)
        g_string_append_printf(found, "%s%s%s", found->len ? " " : "", change->path,
                               change->conflict ? "!" : "");
    g_assert_cmpstr(found->str, ==, expected);
    g_assert_true(change_set_select(&fixture->set, "") == (*expected != '\0'));
}

static bool write_changes(Fixture *fixture, int cancel_fd, GError **error)
{
    g_autoptr(GPtrArray) sets = g_ptr_array_new();
    g_ptr_array_add(sets, &fixture->set);
    return transaction_write(sets, fixture->set.state, cancel_fd, error);
}

static void test_three_sides(Fixture *fixture, gconstpointer unused)
{
    shell(fixture,
          "echo old >source/a; echo new >source/b; mkdir source/d; echo new | tee source/d/f >source/d.c");
    assert_changes(fixture, "b d d/f d.c");
    shell(fixture, "echo host | tee host/a host/b host/d.c >/dev/null");
    assert_changes(fixture, "b! d d/f d.c!");
    g_assert_true(write_changes(fixture, -1, nullptr));
    shell(fixture, "test \"$(cat host/a host/b host/d/f | xargs)\" = 'host new new'");
    assert_changes(fixture, "");
    shell(fixture, "rm -r source/d; echo again >source/b");
    assert_changes(fixture, "b d/f d");
}

static void test_late_edit_on_host(Fixture *fixture, gconstpointer unused)
{
    g_autoptr(GError) error = nullptr;
    shell(fixture, "echo new | tee source/a source/b >/dev/null");
    assert_changes(fixture, "a b");
    shell(fixture, "echo host >host/b");
    g_assert_false(write_changes(fixture, -1, &error));
    g_assert_error(error, BERTH_ERROR, BERTH_ERROR_CONFLICT);
    shell(fixture, "test \"$(ls -A host | xargs) $(cat host/a host/b | xargs)\" = 'a b old host'");
    assert_changes(fixture, "a b!");
}

static void test_cancelled(Fixture *fixture, gconstpointer unused)
{
    g_autoptr(GError) error = nullptr;
    auto_fd always_readable = open("/dev/null", O_RDONLY | O_CLOEXEC);
    shell(fixture, "echo new >source/a");
    assert_changes(fixture, "a");
    g_assert_false(write_changes(fixture, always_readable, &error));
    g_assert_error(error, BERTH_ERROR, BERTH_ERROR_STOPPED);
    shell(fixture, "test \"$(ls -A host | xargs) $(cat host/a)\" = 'a b old'");
    g_assert_true(write_changes(fixture, -1, nullptr));
    shell(fixture, "grep -q new host/a");
}

static void test_unseen(Fixture *fixture, gconstpointer unused)
{
    g_autoptr(Shown) shown = shown_load(fixture->set.state, nullptr);
    g_autoptr(GPtrArray) all = strings_new();
    g_autoptr(GHashTable) unseen = path_set_new();
    strings_add(all, "", nullptr);
    shell(fixture, "echo new | tee source/a source/b >/dev/null");
    assert_changes(fixture, "a b");
    g_assert_true(shown_note_diff(shown, &fixture->set, all, nullptr));
    shell(fixture, "touch source/a; echo other >source/b");
    assert_changes(fixture, "a b");
    g_assert_true(shown_find_unseen(shown, &fixture->set, unseen, nullptr));
    g_assert_cmpuint(g_hash_table_size(unseen), ==, 1);
    g_assert_true(g_hash_table_contains(unseen, "b"));
}

static Version version_of(const Fixture *fixture, const char *name)
{
    Stamp stamp;
    Version version;
    g_assert_true(stamp_read(fixture->set.source, name, &stamp, nullptr));
    g_assert_true(version_read(fixture->set.source, name, &stamp, &version, nullptr));
    g_autoptr(GBytes) content = content_read(fixture->set.source, name, &stamp, nullptr);
    Version in_memory = version_of_bytes(stamp.mode, content);
    g_assert_true(version_equal(&version, &in_memory));
    return version;
}

static void test_holes(Fixture *fixture, gconstpointer unused)
{
    shell(fixture,
          "cd source; put() { echo x | dd of=$1 bs=1 seek=$2 status=none; truncate -s $3 $1; };"
          "put sparse 700001 2M; put moved 704097 2M; put longer 700001 3M; cp --sparse=never sparse full");
    Version sparse = version_of(fixture, "sparse"), full = version_of(fixture, "full");
    Version moved = version_of(fixture, "moved"), longer = version_of(fixture, "longer");
    g_assert_true(version_equal(&sparse, &full));
    g_assert_false(version_equal(&sparse, &moved));
    g_assert_false(version_equal(&sparse, &longer));
    assert_changes(fixture, "full longer moved sparse");
    g_assert_true(write_changes(fixture, -1, nullptr));
    shell(fixture,
          "for name in $(ls source); do cmp source/$name host/$name; done; cp source/moved source/sparse");
    assert_changes(fixture, "sparse");
}

static void test_damaged_table(Fixture *fixture, gconstpointer unused)
{
    g_autoptr(GError) error = nullptr;
    baseline_put(fixture->set.baseline, "a", &(Base){.doubtful = true});
    g_assert_true(baseline_save(fixture->set.baseline, nullptr));
    g_autoptr(Baseline) whole = baseline_load(fixture->set.state, fixture->set.host, nullptr);
    g_assert_true(((const Base *)table_find(whole->records, "a"))->doubtful);
    shell(fixture, "truncate -s -1 state/base");
    g_assert_null(baseline_load(fixture->set.state, fixture->set.host, &error));
    g_assert_nonnull(strstr(error->message, "damaged"));
}

static void test_typed_paths(void)
{
    static const char *const cases[][3] = {
        {"/usr/lib", "a/b", "a/b"},   {"/usr/lib", ".", ""},       {"/usr/lib", "../x", nullptr},
        {"/usr/lib", "/work/a", "a"}, {"/usr", "lib/a", "a"},      {"/etc", "a/", "a"},
        {"/etc", "work/a", "a"},      {"/etc", "/usr/lib/a", "a"}, {"/etc", "/usr/libx", nullptr},
        {"/etc", "", nullptr},
    };
    g_autoptr(Share) share = share_new("/usr/lib", "/work", SHARE_REVIEW);
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_cmpint(chdir(cases[i][0]), ==, 0);
        g_autofree char *path = review_share_resolve(share, cases[i][1]);
        g_assert_cmpstr(path, ==, cases[i][2]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add("/changes/three-sides", Fixture, nullptr, set_up, test_three_sides, tear_down);
    g_test_add("/changes/late-edit-on-host", Fixture, nullptr, set_up, test_late_edit_on_host, tear_down);
    g_test_add("/changes/cancelled", Fixture, nullptr, set_up, test_cancelled, tear_down);
    g_test_add("/changes/unseen", Fixture, nullptr, set_up, test_unseen, tear_down);
    g_test_add("/changes/holes", Fixture, nullptr, set_up, test_holes, tear_down);
    g_test_add("/changes/damaged-table", Fixture, nullptr, set_up, test_damaged_table, tear_down);
    g_test_add_func("/changes/typed-paths", test_typed_paths);
    return g_test_run();
}
