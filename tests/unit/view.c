/* Path policy, the plan of a view, and what the nodelete guard decides by. */
#include "made-up-files.h"
#include "support.h"
#include "util/places.h"
#include "view/made-names.h"
#include "view/plan.h"

static Spec *spec_with_project(ShareMode mode)
{
    Spec *spec = record_new(&spec_type);
    g_ptr_array_add(spec->shares, share_new(make_folder("project"), "/work", mode));
    return spec;
}

static GPtrArray *masks_under(const Spec *spec, const GPtrArray *rules)
{
    static const char *const kinds[] = {
        [MASK_NO_RENAME] = "fixed", [MASK_PROTECT] = "ro", [MASK_HIDE] = "hide"};
    g_autoptr(Layer) layer = plan_layer(spec, rules, spec->shares->pdata[0], EXPORT_SHARES);
    GPtrArray *list = strings_new();
    FOR_EACH (const Mask, mask, layer->masks)
        g_ptr_array_add(list, g_strjoin(":", kinds[mask->kind], mask->path, nullptr));
    strings_sort(list);
    return list;
}

static void assert_masks(const Spec *spec, const char *expected)
{
    g_autoptr(GPtrArray) rules = rules_new(spec);
    assert_list(masks_under(spec, rules), expected);
}

static void test_a_link_behind_a_closed_folder(void)
{
    g_autoptr(Spec) spec = spec_with_project(SHARE_RW);
    make_file("project/closed/real", "", 0644);
    make_link("project/.env", "closed/real");
    strings_add(spec->hidden, at("project/.env"), nullptr);
    set_mode("project/closed", 0);
    assert_masks(spec, "hide:.env hide:closed/real");
    set_mode("project/closed", 0755);
}

static void test_nested_shares(void)
{
    g_autoptr(Spec) spec = spec_with_project(SHARE_RW);
    Share *inner = share_new(make_folder("other/deep"), "/work/a/b/c", SHARE_RW);
    g_ptr_array_add(spec->shares, inner);
    g_ptr_array_add(spec->shares, share_new(at("other"), "/workshop", SHARE_RO));
    assert_masks(spec, "fixed:a/b");
    g_assert_true(plan_outer_share(spec, inner) == spec->shares->pdata[0]);
    g_assert_null(plan_outer_share(spec, spec->shares->pdata[2]));
    g_autoptr(GPtrArray) below = plan_shares_below(spec, "/work");
    g_assert_cmpuint(below->len, ==, 2);
    g_assert_true(below->pdata[1] == inner);

    strings_add(spec->protected, at("other"), nullptr);
    g_autoptr(GPtrArray) rules = rules_new(spec);
    g_autoptr(Layer) layer = plan_layer(spec, rules, inner, EXPORT_SHARES);
    g_assert_true(layer->read_only);
    g_assert_cmpstr(layer->path, ==, "/shares/work/a/b/c");
}

static void test_refused_shares(void)
{
    g_autoptr(GPtrArray) own = own_folders();
    const char *const cases[][3] = {
        {"/srv/a", "/srv/a", nullptr},        {own->pdata[0], "/a", "berth's own"},
        {"/proc/1", "/a", "kernel"},          {"/srv/hidden/a", "/a", "both shared and hidden"},
        {"/srv/a", "/", "cannot go at"},      {"/srv/a", "/home", "cannot go at"},
        {"/srv/a", "/dev/a", "cannot go at"},
    };
    g_autoptr(Spec) spec = record_new(&spec_type);
    strings_add(spec->hidden, "/srv/hidden", nullptr);
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(Share) share = share_new(cases[i][0], cases[i][1], SHARE_RO);
        g_assert_cmpint(plan_check_share(spec, share, &error), ==, !cases[i][2]);
        if (cases[i][2])
            assert_error_says(error, BERTH_ERROR_INVALID, cases[i][2]);
    }
}

static void create(MadeNames *names, int dir, const char *name)
{
    made_names_create(names, dir, name);
    make_file(name, "", 0644);
}

static void move(MadeNames *names, int dir, const char *from, const char *to)
{
    made_names_rename(names, dir, from, dir, to, false);
    g_assert_cmpint(renameat(dir, from, dir, to), ==, 0);
}

static void test_made_names(void)
{
    make_file("users", "", 0644);
    make_file("saved", "", 0644);
    auto_fd dir = open(at(""), O_PATH);
    MadeNames *names = made_names_new(at("table"));
    create(names, dir, "users");
    g_assert_cmpint(made_names_remove(names, dir, "users"), ==, EPERM);
    g_assert_cmpint(made_names_remove(names, dir, "absent"), ==, ENOENT);
    move(names, dir, "users", "moved");
    g_assert_cmpint(made_names_remove(names, dir, "moved"), ==, EPERM);
    create(names, dir, "new");
    move(names, dir, "new", "saved");
    g_assert_cmpint(made_names_remove(names, dir, "saved"), ==, EPERM);

    create(names, dir, "first");
    move(names, dir, "first", "own");
    made_names_free(names);
    names = made_names_new(at("table"));
    set_mode("", 0);
    g_assert_cmpint(made_names_remove(names, dir, "moved"), ==, EACCES);
    set_mode("", 0755);
    g_assert_cmpint(made_names_remove(names, dir, "own"), ==, 0);
    /* The host puts a file of its own under the name. */
    g_assert_cmpint(renameat(dir, "moved", dir, "own"), ==, 0);
    g_assert_cmpint(made_names_remove(names, dir, "own"), ==, EPERM);
    made_names_free(names);
}

int main(int argc, char **argv)
{
    begin_tests(&argc, &argv);
    g_test_add_func("/plan/a-link-behind-a-closed-folder", test_a_link_behind_a_closed_folder);
    g_test_add_func("/plan/nested-shares", test_nested_shares);
    g_test_add_func("/plan/refused-shares", test_refused_shares);
    g_test_add_func("/guard/made-names", test_made_names);
    return g_test_run();
}
