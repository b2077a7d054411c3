/* One table of the tools and their parameters gives both the schemas for the client and the check of a call.
 */
#include "mcp/catalogue.h"

#include "mcp/result.h"
#include "json/writer.h"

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

static const struct {
    const char *schema_type, *words;
} kinds[] = {
    [TEXT] = {"string", "a string"},
    [COUNT] = {"integer", "a whole number"},
    [NUMBER] = {"number", "a number"},
    [FLAG] = {"boolean", "true or false"},
    [TEXTS] = {"array", "an array of strings"},
};

/* The protocol's annotations, from which a client decides whether to ask before a call. */
typedef enum : unsigned {
    READ_ONLY = 1 << 0,
    DESTRUCTIVE = 1 << 1,
    IDEMPOTENT = 1 << 2,
    OPEN_WORLD = 1 << 3,
} Hint;

typedef struct {
    const char *name, *title, *description;
    unsigned hints;
    Parameter parameters[9]; /* ends with one that has no name */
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
     DESTRUCTIVE | OPEN_WORLD,
     {{"command", TEXT, true, "The command line."},
      {"timeout", NUMBER, false, "Seconds until it is ended; by default 120."},
      {"workdir", TEXT, false, "The directory to run it in."},
      ALLOW_READ, ALLOW_WRITE,
      {"allow_hosts", TEXTS, false, "HOST[:PORT] to reach in this one call, if the user agrees."},
      {"escalate", FLAG, false, "Run outside the sandbox, if that is enabled and the user agrees. A last resort."},
      JUSTIFICATION(false)}},
    {"read", "Read a file", "Returns a text file's lines as they are, or a PNG, JPEG, GIF or WebP image.", READ_ONLY | IDEMPOTENT,
     {PATH,
      {"offset", COUNT, false, "The first line to return, counted from 1."},
      {"limit", COUNT, false, "The most lines to return; by default 2000."},
      ALLOW_READ, JUSTIFICATION(false)}},
    {"write", "Write a file", "Creates or replaces a file, and makes missing folders.", DESTRUCTIVE | IDEMPOTENT,
     {PATH, {"content", TEXT, true, "The whole content."}, ALLOW_WRITE, JUSTIFICATION(false)}},
    {"edit", "Edit a file", "Replaces exact text, which must occur once, and leaves every other byte alone.", DESTRUCTIVE,
     {PATH,
      {"old", TEXT, true, "The text to replace."},
      {"new", TEXT, true, "What takes its place."},
      {"all", FLAG, false, "Replace every match."},
      ALLOW_WRITE, JUSTIFICATION(false)}},
    {"glob", "Find files", "Lists the files whose paths match, in order. Folders that git ignores are left out.", READ_ONLY | IDEMPOTENT,
     {{"pattern", TEXT, true, "Such as *.c or src/**/*.ts. Without a slash it matches at any depth."},
      FOLDER, RESULTS, ALLOW_READ, JUSTIFICATION(false)}},
    {"grep", "Search files", "Returns PATH:LINE:TEXT for each line that matches. What git ignores is left out.", READ_ONLY | IDEMPOTENT,
     {{"pattern", TEXT, true, "A regular expression, in the syntax of ripgrep."},
      FOLDER,
      {"include", TEXT, false, "Search only the files that match this glob."},
      {"ignore_case", FLAG, false, "Ignore letter case."},
      RESULTS, ALLOW_READ, JUSTIFICATION(false)}},
    {"request_folder", "Ask for a folder", "Asks the user to share a further folder of the host for the rest of the session.", IDEMPOTENT,
     {{"path", TEXT, true, "The folder, on the host."},
      {"writable", FLAG, false, "Ask to write to it too."},
      JUSTIFICATION(true)}},
};
/* clang-format on */

static void describe_parameter(JsonObject *schema, const Parameter *parameter)
{
    object_set_text(schema, "type", kinds[parameter->kind].schema_type);
    if (parameter->kind == COUNT)
        json_object_set_int_member(schema, "minimum", 0);
    if (parameter->kind == TEXTS)
        object_set_text(object_add_object(schema, "items"), "type", "string");
    object_set_text(schema, "description", parameter->description);
}

static void describe_input(JsonObject *schema, const Tool *tool)
{
    object_set_text(schema, "type", "object");
    JsonObject *properties = object_add_object(schema, "properties");
    JsonArray *required = object_add_array(schema, "required");
    for (const Parameter *parameter = tool->parameters; parameter->name; parameter++) {
        describe_parameter(object_add_object(properties, parameter->name), parameter);
        if (parameter->required)
            array_add_text(required, parameter->name);
    }
    json_object_set_boolean_member(schema, "additionalProperties", false);
}

static void describe_tool(JsonObject *object, const Tool *tool)
{
    object_set_text(object, "name", tool->name);
    object_set_text(object, "title", tool->title);
    object_set_text(object, "description", tool->description);
    describe_input(object_add_object(object, "inputSchema"), tool);
    JsonObject *annotations = object_add_object(object, "annotations");
    json_object_set_boolean_member(annotations, "readOnlyHint", (tool->hints & READ_ONLY) != 0);
    json_object_set_boolean_member(annotations, "destructiveHint", (tool->hints & DESTRUCTIVE) != 0);
    json_object_set_boolean_member(annotations, "idempotentHint", (tool->hints & IDEMPOTENT) != 0);
    json_object_set_boolean_member(annotations, "openWorldHint", (tool->hints & OPEN_WORLD) != 0);
    /* Or Claude Code moves a long result to a file of the host, where these tools cannot read it. */
    json_object_set_int_member(object_add_object(object, "_meta"), "anthropic/maxResultSizeChars",
                               2 * MAX_TEXT_SIZE);
}

JsonObject *catalogue_list(void)
{
    JsonObject *result = json_object_new();
    JsonArray *list = object_add_array(result, "tools");
    for (gsize i = 0; i < G_N_ELEMENTS(tools); i++)
        describe_tool(array_add_object(list), &tools[i]);
    return result;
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

static bool is_of_kind(JsonNode *node, Kind kind)
{
    GType type = json_node_get_value_type(node);
    switch (kind) {
    case TEXT:
        return type == G_TYPE_STRING;
    case COUNT:
        return type == G_TYPE_INT64;
    case NUMBER:
        return type == G_TYPE_INT64 || type == G_TYPE_DOUBLE;
    case FLAG:
        return type == G_TYPE_BOOLEAN;
    case TEXTS:
        return type == JSON_TYPE_ARRAY;
    }
    return false;
}

bool catalogue_check(const char *tool, JsonObject *arguments, GError **error)
{
    g_autoptr(GPtrArray) known = strings_new();
    for (const Parameter *parameter = find_tool(tool)->parameters; parameter->name; parameter++) {
        strings_add(known, parameter->name, nullptr);
        JsonNode *node = member_node(arguments, parameter->name);
        if (!node && !parameter->required)
            continue;
        if (!node || !is_of_kind(node, parameter->kind))
            return fail(error, BERTH_ERROR_INVALID, "'%s' must be %s", parameter->name,
                        kinds[parameter->kind].words);
    }
    g_autoptr(GList) given = json_object_get_members(arguments);
    for (const GList *name = given; name; name = name->next) {
        if (strings_contain(known, name->data))
            continue;
        g_autofree char *list = g_strjoinv(", ", strings_get(known));
        return fail(error, BERTH_ERROR_INVALID, "%s has no parameter '%.80s'; it has %s", tool,
                    (char *)name->data, list);
    }
    return true;
}
