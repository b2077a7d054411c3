/* The tools and their parameters: one table for the schemas and for checking a call. */
#include "mcp/mcp.h"

typedef enum {
    TEXT,
    COUNT,
    NUMBER,
    FLAG,
    TEXTS,
} Kind;

typedef struct {
    const char *name;
    Kind kind;
    bool required;
    const char *description;
} Parameter;

typedef struct {
    const char *name, *title, *description;
    bool read_only, idempotent;
    Parameter parameters[9];
} Tool;

/* clang-format off */
#define PATH {"path", TEXT, true, "The file, absolute or relative to the working directory."}
#define FOLDER {"path", TEXT, false, "Where to search; by default the working directory."}
#define RESULTS {"limit", COUNT, false, "The most lines to return; by default 500."}
#define ALLOW_READ {"allow_read", TEXTS, false, "Paths of the host to read in this one call, if the user agrees."}
#define ALLOW_WRITE {"allow_write", TEXTS, false, "Paths of the host to write in this one call, if the user agrees. A file need not exist yet."}
#define JUSTIFICATION(required) {"justification", TEXT, required, "Why more access is needed, for the user. Every request needs one."}

static const Tool tools[] = {
    {"bash", "Run a command",
     "Runs a bash command in the sandbox, without input, and returns stdout and stderr together. Files and background "
     "processes last between calls; the directory and variables do not. Long output loses its middle.",
     false, false,
     {{"command", TEXT, true, "The command line."},
      {"timeout", NUMBER, false, "Seconds until it is ended; by default 120."},
      {"workdir", TEXT, false, "The directory to run it in."},
      ALLOW_READ, ALLOW_WRITE,
      {"allow_hosts", TEXTS, false, "HOST[:PORT] to reach in this one call, if the user agrees."},
      {"escalate", FLAG, false, "Run outside the sandbox, if that is enabled and the user agrees. A last resort."},
      JUSTIFICATION(false)}},
    {"read", "Read a file", "Returns a text file's lines as they are, or a PNG, JPEG, GIF or WebP image.", true, true,
     {PATH,
      {"offset", COUNT, false, "The first line to return, counted from 1."},
      {"limit", COUNT, false, "The most lines to return; by default 2000."},
      ALLOW_READ, JUSTIFICATION(false)}},
    {"write", "Write a file", "Creates or replaces a file, and makes missing folders.", false, true,
     {PATH, {"content", TEXT, true, "The whole content."}, ALLOW_WRITE, JUSTIFICATION(false)}},
    {"edit", "Edit a file", "Replaces exact text, which must occur once, and leaves every other byte alone.", false, false,
     {PATH,
      {"old", TEXT, true, "The text to replace."},
      {"new", TEXT, true, "What takes its place."},
      {"all", FLAG, false, "Replace every match."},
      ALLOW_WRITE, JUSTIFICATION(false)}},
    {"glob", "Find files", "Lists the files whose paths match, in order. Folders that git ignores are left out.", true, true,
     {{"pattern", TEXT, true, "Such as *.c or src/**/*.ts. Without a slash it matches at any depth."},
      FOLDER, RESULTS, ALLOW_READ, JUSTIFICATION(false)}},
    {"grep", "Search files", "Returns PATH:LINE:TEXT for each line that matches. What git ignores is left out.", true, true,
     {{"pattern", TEXT, true, "A regular expression, in the syntax of ripgrep."},
      FOLDER,
      {"include", TEXT, false, "Search only the files that match this glob."},
      {"ignore_case", FLAG, false, "Ignore letter case."},
      RESULTS, ALLOW_READ, JUSTIFICATION(false)}},
    {"request_folder", "Ask for a folder", "Asks the user to share a further folder of the host for the rest of the session.", false, true,
     {{"path", TEXT, true, "The folder, on the host."},
      {"writable", FLAG, false, "Ask to write to it too."},
      JUSTIFICATION(true)}},
};
/* clang-format on */

static void append_tool(GString *json, const Tool *tool)
{
    static const char *const types[] = {"\"string\"", "\"integer\",\"minimum\":0", "\"number\"",
                                        "\"boolean\"", "\"array\",\"items\":{\"type\":\"string\"}"};
    g_autoptr(GString) required = g_string_new(nullptr);
    json_append(json, "{'name':%s,'title':%s,'description':%s,'inputSchema':{'type':'object','properties':{",
                tool->name, tool->title, tool->description);
    for (const Parameter *parameter = tool->parameters; parameter->name; parameter++) {
        json_append(json, "%j%s:{'type':%j,'description':%s}", parameter == tool->parameters ? "" : ",",
                    parameter->name, types[parameter->kind], parameter->description);
        if (parameter->required)
            json_append(required, "%j%s", required->len ? "," : "", parameter->name);
    }
    bool is_bash = g_str_equal(tool->name, "bash");
    json_append(json,
                "},'required':[%j],'additionalProperties':false},'annotations':{'readOnlyHint':%j,'"
                "destructiveHint':%j,'idempotentHint':%j,'openWorldHint':%j},",
                required->str, truth(tool->read_only),
                truth(!tool->read_only && !g_str_equal(tool->name, "request_folder")),
                truth(tool->idempotent), truth(is_bash));
    /* Or Claude Code moves a long result to a file of the host, where these tools cannot read it. */
    json_append(json, "'_meta':{'anthropic/maxResultSizeChars':%d}}", (gint64)(2 * MAX_TEXT_SIZE));
}

void catalogue_append(GString *json)
{
    for (gsize i = 0; i < G_N_ELEMENTS(tools); i++) {
        json_append(json, i ? "," : "{'tools':[");
        append_tool(json, &tools[i]);
    }
    json_append(json, "]}");
}

static const Tool *find_tool(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(tools); i++)
        if (g_str_equal(tools[i].name, name))
            return &tools[i];
    return nullptr;
}

bool catalogue_has(const char *tool)
{
    return find_tool(tool) != nullptr;
}

static bool check_parameter(const Parameter *parameter, JsonNode *node, GError **error)
{
    static const char *const names[] = {"a string", "a whole number", "a number", "true or false",
                                        "an array of strings"};
    const GType types[] = {G_TYPE_STRING, G_TYPE_INT64, G_TYPE_DOUBLE, G_TYPE_BOOLEAN, JSON_TYPE_ARRAY};
    GType type = node ? json_node_get_value_type(node) : G_TYPE_NONE;
    return type == types[parameter->kind] || (parameter->kind == NUMBER && type == G_TYPE_INT64) ||
           (!node && !parameter->required) ||
           fail(error, BERTH_ERROR_INVALID, "'%s' must be %s", parameter->name, names[parameter->kind]);
}

bool catalogue_check(const char *tool, JsonObject *arguments, GError **error)
{
    g_autoptr(GPtrArray) known = strings_new();
    for (const Parameter *parameter = find_tool(tool)->parameters; parameter->name; parameter++) {
        strings_add(known, parameter->name, nullptr);
        if (!check_parameter(parameter, member_node(arguments, parameter->name), error))
            return false;
    }
    g_autoptr(GList) given = json_object_get_members(arguments);
    g_autofree char *list = g_strjoinv(", ", strings_get(known));
    for (const GList *name = given; name; name = name->next)
        if (!strings_contain(known, name->data))
            return fail(error, BERTH_ERROR_INVALID, "%s has no parameter '%.80s'; it has %s", tool,
                        (char *)name->data, list);
    return true;
}
