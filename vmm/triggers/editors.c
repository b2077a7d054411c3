/*
 * What editors, shells and coding agents run when they open a folder. A file that a person runs on purpose,
 * such as a Makefile or package.json, does not belong here.
 */
#include "triggers/pass.h"

static const struct {
    const char *name, *reason;
} editor_places[] = {
    {".agents", "coding agents load skills and their scripts from there"},
    {".claude", "Claude Code runs the hooks and servers that are set there"},
    {".codex", "Codex runs the hooks and servers that are set there"},
    {".cursor", "Cursor runs the hooks and servers that are set there"},
    {".devcontainer", "a dev container's initializeCommand runs on the host"},
    {".devcontainer.json", "a dev container's initializeCommand runs on the host"},
    {".envrc", "direnv runs it when a shell enters the folder"},
    {".gemini", "Gemini CLI runs the hooks and servers that are set there"},
    {".idea", "JetBrains IDEs run the startup tasks and file watchers that are set there"},
    {".mcp.json", "coding agents start the servers that it lists"},
    {".opencode", "opencode loads plugins from there"},
    {".vscode", "VS Code runs the tasks and tools that are set there"},
    {".zed", "Zed starts the language servers and formatters that are set there"},
    {"opencode.json", "opencode starts the servers and plugins that it lists"},
    {"opencode.jsonc", "opencode starts the servers and plugins that it lists"},
};

void pass_add_editor_places(Pass *pass, const Root *root)
{
    for (gsize i = 0; i < G_N_ELEMENTS(editor_places); i++) {
        PlaceKind kind = {editor_places[i].reason, .is_pinned = true};
        pass_add_place(pass, root->share->source, editor_places[i].name, &kind);
    }
}

const char *editor_place_name(guint number)
{
    return number < G_N_ELEMENTS(editor_places) ? editor_places[number].name : nullptr;
}
