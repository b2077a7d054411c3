/* The launcher's QMP client, against what a monitor might answer. */
#include "support.h"

#include "launcher/qmp.h"

#include <sys/socket.h>

/* Each ' stands for a ". */
#define READY "{'QMP': {'version': {}, 'capabilities': []}}\r\n{'return': {}, 'id': 'qmp_capabilities'}\r\n"

typedef struct {
    const char *name, *answers;
    const char *complaint; /* NULL for success */
    BerthError code;
} Case;

static const Case cases[] = {
    {"success", READY "{'return': {}, 'id': 'cont'}\r\n"},
    {"event-first", READY "{'event': 'RESUME', 'data': {'error': 1}}\r\n{'id': 'cont', 'return': {}}\r\n"},
    {"error-with-the-id", READY "{'id': 'cont', 'error': {'class': 'GenericError', 'desc': 'reset it'}}\r\n",
     "QEMU refused 'cont': reset it", BERTH_ERROR_FAILED},
    {"error-without-an-id", READY "{'error': {'desc': 'JSON parse error'}}\r\n", "JSON parse error",
     BERTH_ERROR_FAILED},
    {"error-of-another-shape", READY "{'error': {'desc': {}}}\r\n", "no reason", BERTH_ERROR_FAILED},
    {"first-command-refused", "{'error': 1, 'id': 'qmp_capabilities'}\r\n{'return': {}, 'id': 'cont'}\r\n",
     "refused 'qmp_capabilities'", BERTH_ERROR_FAILED},
    {"id-in-an-event", READY "{'event': 'DEVICE_DELETED', 'id': 'cont'}\r\n", "closed", BERTH_ERROR_BROKEN},
    {"another-id", READY "{'return': {}, 'id': 'stop'}\r\n", "another command", BERTH_ERROR_PROTOCOL},
    {"id-of-another-type", READY "{'return': {}, 'id': ['cont']}\r\n", "another command",
     BERTH_ERROR_PROTOCOL},
    {"no-json", READY "(qemu) cont\r\n", "no QMP: (qemu) cont", BERTH_ERROR_PROTOCOL},
    {"no-object", READY "['return', 'cont']\r\n", "no QMP", BERTH_ERROR_PROTOCOL},
    {"cut-off", READY "{'return': {}, 'id': 'co", "closed", BERTH_ERROR_BROKEN},
    {"silence", "", "closed", BERTH_ERROR_BROKEN},
};

static void test_answers(gconstpointer data)
{
    const Case *test = data;
    int ends[2];
    g_assert_true(make_socket_pair(ends, nullptr));
    auto_fd client = ends[0];
    auto_fd qemu = ends[1];
    g_autofree char *answers = g_strdelimit(g_strdup(test->answers), "'", '"');
    g_assert_true(write_all(qemu, answers, strlen(answers)));
    g_assert_no_errno(shutdown(qemu, SHUT_WR));

    g_autoptr(GError) error = nullptr;
    bool done = qmp_execute(client, (const char *[]){"qmp_capabilities", "cont", nullptr}, &error);
    g_assert_cmpint(done, ==, test->complaint == nullptr);
    if (test->complaint)
        assert_error_says(error, test->code, test->complaint);

    char sent[256] = "";
    g_assert_cmpint(read(qemu, sent, sizeof sent - 1), >, 0);
    g_assert_cmpstr(
        g_strdelimit(sent, "\"", '\''), ==,
        "{'execute':'qmp_capabilities','id':'qmp_capabilities'}\n{'execute':'cont','id':'cont'}\n");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/qmp/", cases[i].name, nullptr);
        g_test_add_data_func(path, &cases[i], test_answers);
    }
    return g_test_run();
}
