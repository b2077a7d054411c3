/* What a command starts with, and what its caller is told about programs that the sandbox lacks. */
#include "keeper/environment.h"

#include "keeper/programs.h"
#include "made-up-files.h"

static Spec *spec_with_project(const char *target)
{
    Spec *spec = record_new(&spec_type);
    g_ptr_array_add(spec->shares, share_new(make_folder("project"), target, SHARE_RW));
    return spec;
}

static Command *command_new(const char *line, const char *search_path)
{
    Command *command = record_new(&command_type);
    g_auto(GStrv) argv = nullptr;
    g_assert_true(g_shell_parse_argv(line, nullptr, &argv, nullptr));
    for (char **word = argv; *word; word++)
        strings_add(command->argv, *word, nullptr);
    g_autoptr(GString) path = g_string_new(search_path);
    g_string_replace(path, "@", at(""), 0);
    command->host_path = g_strdup(path->str);
    command->host_directory = g_strdup(at("project"));
    return command;
}

static void test_variables(void)
{
    g_autoptr(Spec) spec = spec_with_project("/work");
    make_folder("project/bin");
    make_folder("unshared");
    g_autoptr(Command) command =
        command_new("true", "/usr/bin:@/unshared:@/project/bin::/usr/local/bin:/usr/bin");
    g_autoptr(GPtrArray) defaults = strings_new();
    strings_add(defaults, "A=default", "B=default", "LANG=default", nullptr);
    strings_add(spec->env, "B=workspace", "C=workspace", nullptr);
    strings_add(command->env, "C=first", "C=last", nullptr);
    command->workdir = g_strdup("bin/../src");
    environment_resolve_directory(spec, command);
    environment_complete(spec, defaults, command);
    static const char *const expected[][2] = {
        {"A", "default"},
        {"B", "workspace"},
        {"C", "last"},
        {"LANG", "default"},
        {"PWD", "/work/src"},
        {"PATH", "/usr/bin:/work/bin:.:/usr/local/bin:/usr/local/sbin:/usr/sbin:/sbin:/bin"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(expected); i++)
        g_assert_cmpstr(g_environ_getenv(strings_get(command->env), expected[i][0]), ==, expected[i][1]);
    g_assert_null(command->host_path);
    g_assert_null(command->host_directory);
}

static void test_an_escalation_has_the_hosts(void)
{
    g_autoptr(Spec) spec = spec_with_project("/work");
    g_autoptr(Command) command = command_new("true", "/usr/bin");
    g_autoptr(GPtrArray) defaults = strings_new();
    command->flags = COMMAND_ESCALATE;
    strings_add(command->host_env, "A=host", nullptr);
    strings_add(spec->env, "A=workspace", nullptr);
    environment_resolve_directory(spec, command);
    environment_complete(spec, defaults, command);
    g_assert_cmpstr(command->workdir, ==, at("project"));
    g_assert_cmpstr(g_environ_getenv(strings_get(command->env), "A"), ==, "host");
    g_assert_null(g_environ_getenv(strings_get(command->env), "PATH"));
}

/* In `search_path` and `expected`, "@" stands for the test's folder. */
static void assert_advice(const Spec *spec, const char *line, const char *search_path, const char *workspace,
                          const char *expected)
{
    g_autoptr(Command) command = command_new(line, search_path);
    g_autoptr(ProgramAdvice) advice = programs_check(spec, command, workspace);
    g_autofree char *warnings = g_strjoinv("\n", strings_get(advice->warnings));
    g_autoptr(GString) text = g_string_new(warnings);
    g_string_append(text, advice->if_not_found ? advice->if_not_found : "");
    g_string_replace(text, at(""), "@", 0);
    g_assert_cmpstr(text->str, ==, expected);
}

static void test_another_program(void)
{
    g_autoptr(Spec) spec = spec_with_project(at("project"));
    make_program("kit/bin/tool");
    make_folder("kit/lib");
    make_program("project/bin/tool");
    const char *path = "@/kit/bin:@/project/bin:/usr/bin";
    const char *warning = "tool is @/project/bin/tool in the sandbox, but @/kit/bin/tool for your shell; to "
                          "use that one, add -v . -v @/kit:ro";
    assert_advice(spec, "tool", path, nullptr, warning);
    assert_advice(spec, "sh -c 'tool; tool'", path, nullptr, warning);
    make_file("project/script", "#!/usr/bin/env tool\n", 0755);
    assert_advice(spec, "./script", path, nullptr, warning);
    assert_advice(spec, "tool", "@/project/bin:@/kit/bin", nullptr, "");
    make_link("links/tool", at("project/bin/tool"));
    assert_advice(spec, "tool", "@/links:@/project/bin", nullptr, "");
    spec->image = g_strdup("box");
    assert_advice(spec, "tool", path, nullptr, "");
    g_clear_pointer(&spec->image, g_free);
    strings_add(spec->env, "PATH=/bin", nullptr);
    assert_advice(spec, "tool", path, nullptr, "");
}

static void test_a_missing_program(void)
{
    g_autoptr(Spec) spec = spec_with_project(at("project"));
    make_program("v1/tool");
    make_link("current", "v1");
    make_link("project/bin/tool", at("current/tool"));
    assert_advice(
        spec, "tool", "bin", "w",
        " in the sandbox; the host has it at @/project/bin/tool, so run berth mount w @/v1:@/current:ro");
    ((Share *)spec->shares->pdata[0])->mode = SHARE_REVIEW;
    assert_advice(spec, "sh -c tool", "@/v1:/usr/bin", nullptr,
                  "tool is not in the sandbox; the host has it at @/v1/tool, so add -v @/v1:ro");
    assert_advice(spec, "absent", "@/v1", nullptr, "");
}

int main(int argc, char **argv)
{
    begin_tests(&argc, &argv);
    g_test_add_func("/environment/variables", test_variables);
    g_test_add_func("/environment/an-escalation-has-the-hosts", test_an_escalation_has_the_hosts);
    g_test_add_func("/programs/another-program", test_another_program);
    g_test_add_func("/programs/a-missing-program", test_a_missing_program);
    return g_test_run();
}
