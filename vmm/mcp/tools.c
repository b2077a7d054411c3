/* From a tool's arguments to a call of libberth, and from its output to a result. */
#include "mcp/mcp.h"

#include "console/print.h"
#include "util/values.h"

/* In base64 this is the 5 MB that models take. */
#define MAX_IMAGE "3600K"
#define MAX_IMAGE_SIZE ((gsize)3600 * 1024)
#define DEFAULT_TIMEOUT "120s"

typedef struct {
    ToolCall *call;
    const char *tool;
    BerthOptions *options;
    GPtrArray *argv;
    GBytes *input, *output;
    gsize most;
    int status;
    bool cut;
} Operation;

static void operation_clear(Operation *operation)
{
    g_object_unref(operation->options);
    g_ptr_array_unref(operation->argv);
    g_bytes_unref(operation->input);
    g_bytes_unref(operation->output);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Operation, operation_clear)

static bool has_bash(BerthWorkspace *workspace, GCancellable *cancellable)
{
    g_autoptr(BerthProcess) process = berth_workspace_exec(
        workspace, nullptr, (const char *[]){"bash", "-c", "", nullptr}, cancellable, nullptr);
    return process && berth_process_wait(process, nullptr, cancellable, nullptr);
}

bool place_prepare(Place *place, GCancellable *cancellable, GError **error)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&place->lock);
    /* A temporary workspace goes when it breaks, or someone stops it. */
    bool absent = place->options && berth_workspace_get_state(place->handle) == BERTH_STATE_ABSENT;
    if (place->ready && !absent)
        return true;
    place->ready = absent ? berth_workspace_create(place->handle, place->options, cancellable, error)
                          : berth_workspace_start(place->handle, nullptr, cancellable, error);
    g_autoptr(GVariant) report =
        place->ready ? berth_workspace_inspect(place->handle, cancellable, nullptr) : nullptr;
    place->has_timeout = report && g_variant_lookup(report, "timeout_ms", "x", nullptr);
    place->lacks_bash =
        report && g_variant_lookup(report, "image", "&s", nullptr) && !has_bash(place->handle, cancellable);
    return place->ready;
}

static bool set_each(Operation *operation, const char *parameter, const char *option, GError **error)
{
    g_autoptr(GPtrArray) values = member_texts(operation->call->arguments, parameter, error);
    if (!values)
        return false;
    FOR_EACH (const char, value, values)
        if (!berth_options_set(operation->options, option, value, error))
            return false;
    return true;
}

static bool set_text(Operation *operation, const char *parameter, const char *option, GError **error)
{
    if (!member_node(operation->call->arguments, parameter))
        return true;
    g_autofree char *value = member_text(operation->call->arguments, parameter, error);
    return value && berth_options_set(operation->options, option, value, error);
}

static bool set_number(Operation *operation, const char *name, const char *otherwise, GError **error)
{
    double number = member_number(operation->call->arguments, name, 0);
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    const char *value = number == 0 ? otherwise : g_ascii_formatd(text, sizeof text, "%.12g", number);
    return !value || berth_options_set(operation->options, name, value, error);
}

static void set_flag(Operation *operation, const char *parameter, const char *option)
{
    if (member_flag(operation->call->arguments, parameter))
        berth_options_set(operation->options, option, nullptr, nullptr);
}

static bool has_items(JsonObject *arguments, const char *name)
{
    JsonNode *node = member_node(arguments, name);
    return node && json_array_get_length(json_node_get_array(node)) > 0;
}

/* The model is not trusted: whatever widens the sandbox goes with "ask", and so needs an approval. */
static bool set_requests(Operation *operation, GError **error)
{
    JsonObject *arguments = operation->call->arguments;
    if (!has_items(arguments, "allow_read") && !has_items(arguments, "allow_write") &&
        !has_items(arguments, "allow_hosts") && !member_flag(arguments, "escalate") &&
        !g_str_equal(operation->tool, "request_folder"))
        return true;
    g_autofree char *justification = member_text(arguments, "justification", nullptr);
    if (!justification)
        return fail(error, BERTH_ERROR_INVALID,
                    "asking for more access needs a 'justification', which the user will read");
    set_flag(operation, "escalate", "escalate");
    return berth_options_set(operation->options, "ask", justification, error) &&
           berth_options_set(operation->options, "no-wait", nullptr, error) &&
           set_each(operation, "allow_read", "allow-read", error) &&
           set_each(operation, "allow_write", "allow-write", error) &&
           set_each(operation, "allow_hosts", "allow-host", error);
}

static bool add_argument(Operation *operation, const char *parameter, GError **error)
{
    if (!member_node(operation->call->arguments, parameter))
        return true;
    char *value = member_text(operation->call->arguments, parameter, error);
    if (value)
        g_ptr_array_add(operation->argv, value);
    return value != nullptr;
}

static bool describe_command(Operation *operation, GError **error)
{
    strings_add(operation->argv, operation->call->place->lacks_bash ? "sh" : "bash", "-c", nullptr);
    return berth_options_set(operation->options, "merge-stderr", nullptr, error) &&
           add_argument(operation, "command", error) && set_text(operation, "workdir", "workdir", error);
}

static bool describe_file_tool(Operation *operation, GError **error)
{
    bool is_read = g_str_equal(operation->tool, "read");
    strings_add(operation->argv, operation->tool, nullptr);
    if (!add_argument(operation, "pattern", error) || !add_argument(operation, "path", error))
        return false;
    bool is_image = is_read && g_regex_match_simple("\\.(png|jpe?g|gif|webp)$", operation->argv->pdata[1],
                                                    G_REGEX_CASELESS | G_REGEX_RAW, 0);
    operation->most = is_image ? MAX_IMAGE_SIZE : MAX_TEXT_SIZE;
    operation->input = node_bytes(member_node(operation->call->arguments, "content"));
    /* So that an approval is for this content, as it is for any other argument. */
    if (operation->input && has_items(operation->call->arguments, "allow_write")) {
        g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, operation->input);
        g_autofree char *variable = g_strconcat("CONTENT_SHA256=", digest, nullptr);
        berth_options_set(operation->options, "env", variable, nullptr);
    }
    set_flag(operation, "all", "all");
    set_flag(operation, "ignore_case", "ignore-case");
    return berth_options_set(operation->options, "max-bytes", is_image ? MAX_IMAGE : MAX_TEXT, error) &&
           (is_image || (set_number(operation, "offset", nullptr, error) &&
                         set_number(operation, "limit", is_read ? "2000" : "500", error))) &&
           set_text(operation, "old", "old", error) && set_text(operation, "new", "new", error) &&
           set_text(operation, "include", "include", error);
}

static bool attempt_process(BerthWorkspace *workspace, gpointer data, GError **error)
{
    Operation *operation = data;
    GCancellable *cancellable = operation->call->cancellable;
    g_autoptr(BerthProcess) process = (g_str_equal(operation->tool, "bash") ? berth_workspace_exec
                                                                            : berth_workspace_fs)(
        workspace, operation->options, (const char *const *)strings_get(operation->argv), cancellable, error);
    if (!process || !berth_process_communicate(process, operation->input, operation->most, &operation->output,
                                               nullptr, &operation->status, cancellable, error))
        return false;
    operation->cut = berth_process_was_cut(process);
    return true;
}

static bool attempt_folder(BerthWorkspace *workspace, gpointer data, GError **error)
{
    const Operation *operation = data;
    return berth_workspace_request_folders(workspace, operation->options, operation->call->cancellable,
                                           error);
}

static void add_text(ToolCall *call, const char *text, gsize size)
{
    json_append(call->content, "%j{'type':'text','text':", call->content->len ? "," : "");
    append_json_string(call->content, text, size);
    g_string_append_c(call->content, '}');
}

static const char *image_type(const char *data, gsize size)
{
    static const struct {
        gsize offset;
        const char *magic, *type;
    } kinds[] = {{0, "\x89PNG\r\n", "image/png"},
                 {0, "\xff\xd8\xff", "image/jpeg"},
                 {0, "GIF87a", "image/gif"},
                 {0, "GIF89a", "image/gif"},
                 {8, "WEBPVP8", "image/webp"}};
    for (gsize i = 0; size >= 16 && i < G_N_ELEMENTS(kinds); i++)
        if (memcmp(data + kinds[i].offset, kinds[i].magic, strlen(kinds[i].magic)) == 0)
            return kinds[i].type;
    return nullptr;
}

/* Lines that a limit has cut end with a whole one, unless there is none. */
static void add_lines(Operation *operation, const char *data, gsize size)
{
    ToolCall *call = operation->call;
    operation->cut |= size > MAX_TEXT_SIZE;
    size = MIN(size, MAX_TEXT_SIZE);
    const char *last_end = operation->cut && size ? memrchr(data, '\n', size) : nullptr;
    size = last_end ? (gsize)(last_end + 1 - data) : size;
    gint64 next_line = (gint64)MAX(1, member_number(call->arguments, "offset", 1)) + !last_end;
    for (gsize i = 0; i < size; i++)
        next_line += data[i] == '\n';
    if (size > 0)
        add_text(call, data, size);
    if (!operation->cut)
        g_string_append(call->remarks, size                                   ? ""
                                       : g_str_equal(operation->tool, "read") ? "[no lines]"
                                                                              : "[no matches]");
    else if (g_str_equal(operation->tool, "read"))
        g_string_append_printf(call->remarks, "[cut%s: read on with offset %" G_GINT64_FORMAT "]",
                               last_end ? "" : " within a long line", next_line);
    else
        g_string_append(call->remarks, "[cut: there are more results; narrow the search]");
}

static bool add_file(Operation *operation, const char *data, gsize size, GError **error)
{
    const char *type = image_type(data, size);
    if (type && operation->cut)
        return fail(error, BERTH_ERROR_TOO_LARGE,
                    "an image can have at most " MAX_IMAGE " under its usual extension, and " MAX_TEXT
                    " under another; scale it down");
    if (!type && size && memchr(data, '\0', size))
        return fail(error, BERTH_ERROR_INVALID,
                    "the file is binary, or in UTF-16; look at it with a command, such as od or iconv");
    g_autofree char *encoded = type ? g_base64_encode((const guchar *)data, size) : nullptr;
    if (type)
        json_append(operation->call->content, "{'type':'image','mimeType':%s,'data':'%j'}", type, encoded);
    else
        add_lines(operation, data, size);
    return true;
}

static bool report(Operation *operation, GError **error)
{
    ToolCall *call = operation->call;
    gsize size;
    const char *data = g_bytes_get_data(operation->output, &size);
    call->failed = operation->status != 0;
    if (call->failed)
        g_string_append_printf(call->remarks, "[exit status %d]\n", operation->status);
    else if (g_str_equal(operation->tool, "read"))
        return add_file(operation, data, size, error);
    if (g_str_equal(operation->tool, "write") && !call->failed)
        g_string_append_printf(call->remarks, "wrote %zu bytes", g_bytes_get_size(operation->input));
    else if (member_node(call->arguments, "pattern"))
        add_lines(operation, data, size);
    else if (size > 0 || call->remarks->len == 0)
        add_text(call, size ? data : "", size);
    return true;
}

static bool request_folder(Operation *operation, GError **error)
{
    ToolCall *call = operation->call;
    if (!set_text(operation, "path", member_flag(call->arguments, "writable") ? "allow-write" : "allow-read",
                  error) ||
        !attempt_with_approval(call, attempt_folder, operation, error))
        return false;
    g_autofree char *path = member_text(call->arguments, "path", nullptr);
    g_autofree char *expanded = expand_home(path, g_get_home_dir());
    g_autofree char *real = path_resolve(expanded);
    g_string_append_printf(call->remarks, "%s is shared now", real ? real : path);
    return true;
}

static bool perform(const char *tool, ToolCall *call, GError **error)
{
    g_auto(Operation) operation = {call, tool, berth_options_new(), strings_new(), .most = MAX_TEXT_SIZE};
    if (!catalogue_check(tool, call->arguments, error) || !set_requests(&operation, error) ||
        !place_prepare(call->place, call->cancellable, error))
        return false;
    if (g_str_equal(tool, "request_folder"))
        return request_folder(&operation, error);
    return set_number(&operation, "timeout", call->place->has_timeout ? nullptr : DEFAULT_TIMEOUT, error) &&
           (g_str_equal(tool, "bash") ? describe_command : describe_file_tool)(&operation, error) &&
           attempt_with_approval(call, attempt_process, &operation, error) && report(&operation, error);
}

void tool_call(const char *tool, ToolCall *call)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GString) remarks = call->remarks = g_string_new(nullptr);
    if (!perform(tool, call, &error)) {
        g_string_append_printf(remarks, "%s: %s", error_code(error), error->message);
        call->failed = true;
    }
    if (remarks->len > 0)
        add_text(call, remarks->str, strlen(g_strchomp(remarks->str)));
}
