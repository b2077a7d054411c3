/*
 * runner [GTEST OPTIONS] BACKEND PROGRAMS SUITE...
 *
 * Runs each test_ function of the shell files SUITE as a GTest case: as an unprivileged user, in fresh
 * folders, against a copy of the programs in the folder PROGRAMS. A case also fails when it leaves a process
 * behind or a sanitizer speaks. BACKEND is "namespace", "vm" (emulated) or "auto"; "root" is "auto" without
 * leaving root. The folder EXTRA_SUPPORT, if that is set, is copied too.
 */
#include "util/files.h"

#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Different on purpose, and nobody's. */
#define TEST_UID 61234
#define TEST_GID 61235
#define TEST_FURTHER_GID 61236
#define LEFTOVER_DEADLINE_US ((gint64)2 * G_USEC_PER_SEC)

static char *base;

typedef struct {
    char *file, *function;
} Case;

static void case_free(gpointer data)
{
    Case *test = data;
    g_free(test->file);
    g_free(test->function);
    g_free(test);
}

static bool run_script(const char *script, const char *first, const char *second)
{
    const char *argv[] = {"/bin/sh", "-ec", script, "sh", first, second, nullptr};
    int status = -1;
    bool ran = g_spawn_sync(nullptr, (char **)argv, nullptr, G_SPAWN_CHILD_INHERITS_STDIN, nullptr, nullptr,
                            nullptr, nullptr, &status, nullptr);
    return ran && status == 0;
}

/* Orphans become this process's children, so whatever a case has left is found here, and ended by its id. */
static GString *end_leftovers(void)
{
    GString *names = g_string_new(nullptr);
    g_autofree char *list = g_strdup_printf("/proc/self/task/%d/children", getpid());
    gint64 deadline = g_get_monotonic_time() + LEFTOVER_DEADLINE_US;
    for (pid_t reaped; (reaped = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
        pid_t child = reaped == 0 && g_get_monotonic_time() > deadline ? (pid_t)read_counter(list, "") : 0;
        g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", child);
        g_autofree char *name = nullptr;
        if (child > 0 && g_file_get_contents(path, &name, nullptr, nullptr) && kill(child, SIGKILL) == 0)
            g_string_append_printf(names, " %s", name);
        if (reaped == 0)
            g_usleep(5000);
    }
    return names;
}

static void print_log(const char *path)
{
    g_autofree char *text = nullptr;
    g_auto(GStrv) lines =
        g_strsplit(g_file_get_contents(path, &text, nullptr, nullptr) ? text : "", "\n", 40);
    for (char **line = lines; *line; line++) {
        g_autofree char *safe = printable(*line);
        fprintf(stderr, "%.2000s\n", safe);
    }
}

static void run_case(gconstpointer data)
{
    const Case *test = data;
    g_autofree char *folder = path_join(base, "case");
    g_autofree char *log = path_join(folder, "log");
    g_assert_cmpint(mkdir(folder, 0755), ==, 0);
    g_setenv("CASE", folder, true);
    bool passed = run_script("timeout -k 5 \"${CASE_DEADLINE:-400}\" bash \"$SUPPORT/case.sh\" \"$1\" "
                             "\"$2\" </dev/null >\"$CASE/log\" 2>&1",
                             test->file, test->function);
    g_autoptr(GString) leftovers = end_leftovers();
    bool clean = run_script(
        "set -- \"$CASE\"/sanitizer.*; test ! -e \"$1\" || { cat \"$@\" >>\"$CASE/log\"; exit 1; }", nullptr,
        nullptr);
    if (!passed || !clean || leftovers->len) {
        print_log(log);
        g_test_fail_printf("%s%s%s%s", passed ? "" : "it failed. ", clean ? "" : "a sanitizer has reported. ",
                           leftovers->len ? "it left processes:" : "", leftovers->str);
    }
    g_autofree char *summary_path = path_join(folder, "summary");
    g_autofree char *summary = nullptr;
    if (g_file_get_contents(summary_path, &summary, nullptr, nullptr))
        g_test_message("%s", g_strchomp(summary));
    g_autofree char *skipped = path_join(folder, "skipped");
    g_autofree char *reason = nullptr;
    if (g_file_get_contents(skipped, &reason, nullptr, nullptr))
        g_test_skip(g_strchomp(reason));
    g_assert_true(remove_tree(AT_FDCWD, folder, nullptr));
}

static int report_unusable(const char *backend)
{
    bool required = g_getenv("CI") != nullptr;
    printf("1..1\n%s 1 %s # %sthe backend does not work here\n", required ? "not ok" : "ok", backend,
           required ? "" : "SKIP ");
    return required;
}

static void add_suite(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *copy = path_join(base, name);
    g_autofree char *text = nullptr;
    g_assert_true(g_file_get_contents(path, &text, nullptr, nullptr) &&
                  g_file_set_contents(copy, text, -1, nullptr));
    *strrchr(name, '.') = '\0';
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (!g_str_has_prefix(*line, "test_"))
            continue;
        Case *test = g_new(Case, 1);
        *test = (Case){g_strdup(copy), g_strndup(*line, strcspn(*line, "("))};
        g_autofree char *id = g_strdup_printf("/%s/%s", name, test->function + strlen("test_"));
        g_test_add_data_func_full(id, test, run_case, case_free);
    }
}

/* The kernel is downloaded once, into a cache that outlasts the run. */
static void leave_root(void)
{
    g_autofree char *cache = g_strdup_printf("/var/tmp/berth-tests-%d", TEST_UID);
    const struct group *kvm = getgrnam("kvm");
    g_assert_true(mkdir(cache, 0700) == 0 ? chown(cache, TEST_UID, TEST_GID) == 0 : errno == EEXIST);
    g_assert_cmpint(chown(base, TEST_UID, TEST_GID), ==, 0);
    g_assert_cmpint(setgroups(2, (gid_t[]){TEST_FURTHER_GID, kvm ? kvm->gr_gid : TEST_GID}), ==, 0);
    g_assert_cmpint(setresgid(TEST_GID, TEST_GID, TEST_GID), ==, 0);
    g_assert_cmpint(setresuid(TEST_UID, TEST_UID, TEST_UID), ==, 0);
    g_assert_cmpint(prctl(PR_SET_DUMPABLE, 1), ==, 0);
    struct stat status;
    g_assert_true(lstat(cache, &status) == 0 && status.st_uid == TEST_UID);
    g_setenv("XDG_CACHE_HOME", cache, true);
    g_setenv("HOME", base, true);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_set_nonfatal_assertions();
    g_assert_cmpint(argc, >=, 4);
    const char *backend = argv[1];
    umask(022);
    base = g_dir_make_tmp("berth-test-XXXXXX", nullptr);
    g_autofree char *support = path_join(base, "support");
    g_setenv("SUPPORT", support, true);
    g_setenv("BACKEND", backend, true);
    g_setenv("XDG_CACHE_HOME", g_get_user_cache_dir(), true);
    g_assert_true(run_script(
        "chmod 755 \"$2\"; mkdir \"$2/bin\"; cp -r \"${SUPPORT_SOURCE:?}\" \"$SUPPORT\"; cp "
        "\"$1/tests/probe\" \"$1/tests/stand-in-agent\" \"$1/tests/hold-review\" \"$SUPPORT\";"
        "test -z \"${EXTRA_SUPPORT:-}\" || cp -a \"$EXTRA_SUPPORT\" \"$SUPPORT/extra\";"
        "find \"$1\" -maxdepth 1 -type f -name 'berth*' -exec cp -t \"$2/bin\" {} +; chmod -R a+rX \"$2\"",
        argv[2], base));
    for (int i = 3; i < argc; i++)
        add_suite(argv[i]);
    if (geteuid() == 0 && !g_str_equal(backend, "root")) {
        /* Only root can make a folder that is the user's through a group alone. */
        g_assert_true(run_script(
            "chown -R " G_STRINGIFY(TEST_UID) " \"$1\"; install -d -m 2770 -g $2 \"$SUPPORT/team\";"
                                              "install -m 660 -g $2 /dev/null \"$SUPPORT/team/file\"",
            base, G_STRINGIFY(TEST_FURTHER_GID)));
        leave_root();
    }
    g_assert_cmpint(chdir(base), ==, 0);
    g_assert_cmpint(prctl(PR_SET_CHILD_SUBREAPER, 1), ==, 0);

    bool named = g_str_equal(backend, "vm") || g_str_equal(backend, "namespace");
    bool usable = !named || run_script("timeout 600 bin/berth doctor --boot --backend \"$1\" --accel tcg "
                                       ">doctor || { cat doctor >&2; exit 1; }",
                                       backend, nullptr);
    int status = usable ? g_test_run() : report_unusable(backend);
    g_string_free(end_leftovers(), true);
    /* What root has made for the cases cannot be removed by their user. */
    (void)remove_tree(AT_FDCWD, base, nullptr);
    return status;
}
