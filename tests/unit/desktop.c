/* What `berth serve` decides without a sandbox: peers, variables, hosts, signals, mounts and events. */
#include "json-literal.h"
#include "support.h"

#include "desktop/connection.h"
#include "desktop/mount.h"
#include "desktop/params.h"
#include "desktop/peer.h"
#include "desktop/process.h"

#include <signal.h>

static char *scratch_path(const char *name)
{
    return g_build_filename(g_get_user_data_dir(), name, nullptr);
}

static void put_file(const char *name, const char *text)
{
    g_autofree char *path = scratch_path(name);
    g_autofree char *folder = g_path_get_dirname(path);
    g_assert_cmpint(g_mkdir_with_parents(folder, 0700), ==, 0);
    g_assert_true(g_file_set_contents(path, text, -1, nullptr));
}

/* The test's folder stands in for /proc. */
static bool admits(pid_t pid, uid_t uid)
{
    g_autoptr(GError) error = nullptr;
    bool admitted = peer_check(g_get_user_data_dir(), &(struct ucred){.pid = pid, .uid = uid}, &error);
    g_assert_cmpint(admitted, ==, error == nullptr);
    return admitted;
}

static void test_peers(void)
{
    uid_t own = geteuid();
    g_assert_false(admits(7, own));
    put_file("7/status", "Name:\tapp\nSeccomp:\t0\n");
    g_assert_true(admits(7, own));
    g_assert_false(admits(7, own + 1));
    put_file("0/status", "Name:\tapp\nSeccomp:\t0\n");
    g_assert_false(admits(0, own));
    put_file("7/status", "Name:\tSeccomp:\t0\n");
    g_assert_false(admits(7, own));

    /* Under a filter: neither namespace readable, only the server's, two different ones, and the same. */
    put_file("7/status", "Name:\tapp\nSeccomp:\t2\n");
    g_assert_false(admits(7, own));
    put_file("self/ns/user", "");
    g_assert_false(admits(7, own));
    put_file("7/ns/user", "");
    g_assert_false(admits(7, own));
    g_autofree char *own_namespace = scratch_path("self/ns/user");
    g_autofree char *peer_namespace = scratch_path("7/ns/user");
    g_assert_no_errno(unlink(peer_namespace));
    g_assert_no_errno(link(own_namespace, peer_namespace));
    g_assert_true(admits(7, own));
}

static void test_environment(void)
{
    static const char *const cases[][2] = {
        {"{'env':{'A':'','B':null},'oauthToken':''}", "TMPDIR=/h/tmp A="},
        {"{'env':{'ANTHROPIC_API_KEY':''},'oauthToken':'t'}", "TMPDIR=/h/tmp CLAUDE_CODE_OAUTH_TOKEN=t"},
        {"{'env':{'CLAUDE_CODE_USE_BEDROCK':'1'},'oauthToken':'t'}",
         "TMPDIR=/h/tmp CLAUDE_CODE_USE_BEDROCK=1"},
        {"{'env':{'A':1}}", nullptr},
        {"{'env':{'ANTHROPIC_API_KEY=a':'b'}}", nullptr},
        {"{'env':{'A\\u0000':'b'}}", nullptr},
        {"{'env':['A=b']}", nullptr},
        {"{'oauthToken':{}}", nullptr},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(JsonObject) params = object_from(cases[i][0]);
        g_autoptr(GPtrArray) variables = params_environment(params, "/h", &error);
        if (cases[i][1])
            assert_list_is(variables, cases[i][1]);
        else
            g_assert_error(error, BERTH_ERROR, BERTH_ERROR_INVALID);
    }
}

static void test_hosts(void)
{
    static const char *const cases[][2] = {
        {"https://gateway.test/v1", " private:gateway.test:443"},
        {"http://user:secret@[2001:db8::1]:8080", " [2001:db8::1]:8080"},
        {"https://*.test", ""},
        {"other://gateway.test", ""},
        {"gateway.test", ""},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *literal =
            g_strdup_printf("{'allowedDomains':['a.test'],'env':{'ANTHROPIC_BASE_URL':'%s'}}", cases[i][0]);
        g_autoptr(JsonObject) params = object_from(literal);
        g_autoptr(GPtrArray) hosts = params_hosts(params, nullptr);
        g_autofree char *expected = g_strconcat("a.test api.anthropic.com", cases[i][1], nullptr);
        assert_list_is(hosts, expected);
    }
}

static void test_signals(void)
{
    static const struct {
        const char *params;
        int number;
    } cases[] = {
        {"{}", SIGTERM},
        {"{'signal':'SIGKILL'}", SIGKILL},
        {"{'signal':'int'}", SIGINT},
        {"{'signal':'SIG'}", 0},
        {"{'signal':9}", 0},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(JsonObject) params = object_from(cases[i].params);
        int number;
        bool known = params_signal(params, &number, nullptr);
        g_assert_cmpint(known ? number : 0, ==, cases[i].number);
    }
}

static Mount *read_mount(const char *name, const char *members)
{
    g_autofree char *path = scratch_path(name);
    g_autofree char *literal = g_strdup_printf("{'path':'%s'%s}", path + 1, members);
    g_autoptr(JsonObject) description = object_from(literal);
    return mount_read(description, "path", nullptr);
}

static void test_mount_descriptions(void)
{
    g_assert_null(read_mount("new", ",'mode':'ro'"));
    g_autoptr(Mount) made = read_mount("new", "");
    g_assert_cmpint(made->mode, ==, BERTH_MODE_NODELETE);
    g_autoptr(Mount) read_only = read_mount("new", ",'mode':'ro','hide':[]");
    g_assert_cmpint(read_only->mode, ==, BERTH_MODE_RO);
    g_autoptr(Mount) deletable = read_mount("new", ",'mode':'rwd'");
    g_assert_cmpint(deletable->mode, ==, BERTH_MODE_RW);
    g_assert_true(mount_has_same_source(made, read_only));
    g_assert_null(read_mount("new", ",'mode':'rwx'"));
    g_assert_null(read_mount("new", ",'hide':['x']"));
    g_assert_null(read_mount("new", ",'hide':'x'"));
    g_assert_null(read_mount("new/..", ""));
    g_assert_null(mount_parse("", "ro", nullptr));

    g_autofree char *target = mount_target("/h", ".a/b c", nullptr);
    g_assert_cmpstr(target, ==, "/h/mnt/.a/b c");
    static const char *const bad_names[] = {"", ".", "a/..", "/a", "a/", "a//b"};
    for (gsize i = 0; i < G_N_ELEMENTS(bad_names); i++)
        g_assert_null(mount_target("/h", bad_names[i], nullptr));
}

static GHashTable *table_of(const char *writable, const char *read_only)
{
    GHashTable *table = mount_table_new();
    g_auto(GStrv) targets = g_strsplit(writable, " ", -1);
    for (char **target = targets; *target; target++)
        g_hash_table_insert(table, g_strdup(*target), mount_new("/", BERTH_MODE_RW));
    g_hash_table_insert(table, g_strdup(read_only), mount_new("/", BERTH_MODE_RO));
    return table;
}

static void test_a_process_gets_only_its_mounts(void)
{
    g_autoptr(GHashTable) mounted = table_of("/a /a/inner /ab /strict", "/same");
    g_autoptr(GHashTable) wanted = table_of("/a/inner /ab", "/strict");
    g_hash_table_insert(wanted, g_strdup("/same"), mount_new("/", BERTH_MODE_RO));
    g_autoptr(GPtrArray) left_out = strings_new();
    g_autoptr(GPtrArray) read_only = strings_new();
    mount_table_restrict(mounted, wanted, left_out, read_only);
    assert_list_is(left_out, "/a");
    assert_list_is(read_only, "/strict");
    g_autoptr(GPtrArray) kept = mount_table_targets(wanted);
    assert_list_is(kept, "/ab /same /strict");
}

static void test_split_characters(void)
{
    static const struct {
        const char *text;
        gsize tail;
    } cases[] = {
        {"", 0},      {"a\xe2", 1},        {"a\xe2\x82", 2},        {"\xe2\x82\xac", 0},
        {"\xe2z", 0}, {"\xf0\x9f\x98", 3}, {"\xf0\x9f\x98\x80", 0},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        g_assert_cmpuint(utf8_incomplete_tail(cases[i].text, strlen(cases[i].text)), ==, cases[i].tail);
}

static void subscribe(Connection *connection, JsonNode *message, gpointer unused)
{
    connection_subscribe(connection);
    connection_end_request(connection);
    json_node_unref(message);
}

static void note_congestion(bool congested, gpointer flag)
{
    *(bool *)flag = congested;
}

static int connect_subscriber(Connections *connections)
{
    int ends[2];
    g_assert_true(make_socket_pair(ends, nullptr));
    g_assert_true(connections_add(connections, ends[0], nullptr));
    g_assert_true(write_all(ends[1], "\0\0\0\2{}", 6));
    return ends[1];
}

static void test_events_wait_for_a_subscriber(void)
{
    static const ConnectionHandlers handlers = {subscribe, note_congestion};
    constexpr gsize size = (gsize)9 * 1024 * 1024;
    bool congested = false;
    g_autoptr(Connections) connections = connections_new(&handlers, &congested);
    g_autofree char *event = g_strnfill(size, 'x');
    connections_emit_json(connections, g_string_new(event));
    g_assert_true(congested);

    /* One that leaves in the middle of a frame loses the next one nothing. */
    int first = connect_subscriber(connections);
    g_main_context_iteration(nullptr, true);
    close_fd(&first);
    g_main_context_iteration(nullptr, true);
    g_assert_true(congested);

    auto_fd second = connect_subscriber(connections);
    for (gsize received = 0; received < 4 + size;) {
        g_main_context_iteration(nullptr, true);
        for (ssize_t count; (count = recv(second, event, size, MSG_DONTWAIT)) > 0;)
            received += (gsize)count;
    }
    g_assert_false(congested);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_test_add_func("/desktop/peers", test_peers);
    g_test_add_func("/desktop/environment", test_environment);
    g_test_add_func("/desktop/hosts", test_hosts);
    g_test_add_func("/desktop/signals", test_signals);
    g_test_add_func("/desktop/mount-descriptions", test_mount_descriptions);
    g_test_add_func("/desktop/a-process-gets-only-its-mounts", test_a_process_gets_only_its_mounts);
    g_test_add_func("/desktop/split-characters", test_split_characters);
    g_test_add_func("/desktop/events-wait-for-a-subscriber", test_events_wait_for_a_subscriber);
    return g_test_run();
}
