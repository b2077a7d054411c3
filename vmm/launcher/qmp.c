#include "launcher/qmp.h"

#include <json-glib/json-glib.h>

/* NULL unless `node` is an object with that member. */
static JsonNode *member(JsonNode *node, const char *name)
{
    if (!node || !JSON_NODE_HOLDS_OBJECT(node))
        return nullptr;
    return json_object_get_member(json_node_get_object(node), name);
}

/* NULL unless that member is a string. */
static const char *string_member(JsonNode *node, const char *name)
{
    JsonNode *value = member(node, name);
    if (!value || json_node_get_value_type(value) != G_TYPE_STRING)
        return nullptr;
    return json_node_get_string(value);
}

static JsonNode *read_message(FILE *monitor, GError **error)
{
    g_autofree char *line = nullptr;
    size_t size = 0;
    if (getline(&line, &size, monitor) < 0 || !g_str_has_suffix(line, "\n")) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_BROKEN, "QEMU has closed its monitor");
        return nullptr;
    }
    /* The line itself says more than the parser's complaint would. */
    g_autoptr(JsonNode) message = json_from_string(line, nullptr);
    if (!message || !JSON_NODE_HOLDS_OBJECT(message)) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_PROTOCOL, "QEMU's monitor sent what is no QMP: %.200s",
                    g_strchomp(line));
        return nullptr;
    }
    return g_steal_pointer(&message);
}

/* QEMU answers in order, so the next answer is this command's. It leaves out the id if it could not parse
 * one. */
static bool await_answer(FILE *monitor, const char *command, GError **error)
{
    for (;;) {
        g_autoptr(JsonNode) message = read_message(monitor, error);
        if (!message)
            return false;
        JsonNode *refusal = member(message, "error");
        if (refusal) {
            const char *reason = string_member(refusal, "desc");
            return fail(error, BERTH_ERROR_FAILED, "QEMU refused '%s': %s", command,
                        reason ? reason : "it gave no reason");
        }
        if (!member(message, "return"))
            continue; /* the greeting, or an event */
        if (g_strcmp0(string_member(message, "id"), command) != 0)
            return fail(error, BERTH_ERROR_PROTOCOL, "QEMU answered another command than '%s'", command);
        return true;
    }
}

static bool await_answers(FILE *monitor, const char *const *commands, GError **error)
{
    for (const char *const *command = commands; *command; command++)
        if (!await_answer(monitor, *command, error))
            return false;
    return true;
}

bool qmp_execute(int monitor, const char *const *commands, GError **error)
{
    g_autoptr(GString) requests = g_string_new(nullptr);
    for (const char *const *command = commands; *command; command++)
        g_string_append_printf(requests, "{\"execute\":\"%s\",\"id\":\"%s\"}\n", *command, *command);
    if (!write_all(monitor, requests->str, requests->len))
        return fail(error, BERTH_ERROR_BROKEN, "QEMU has closed its monitor");

    int copy = fcntl(monitor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return fail_errno(error, "cannot read QEMU's monitor");
    FILE *answers = fdopen(copy, "r");
    if (!answers) {
        close_fd(&copy);
        return fail_errno(error, "cannot read QEMU's monitor");
    }
    bool done = await_answers(answers, commands, error);
    fclose(answers);
    return done;
}
