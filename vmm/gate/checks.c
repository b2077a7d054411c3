#include "gate/checks.h"

#include "seccomp/filters.h"
#include "util/places.h"
#include "util/tools.h"
#include "util/values.h"

#include <linux/landlock.h>
#include <sys/wait.h>

static char *describe_policy(const Policy *policy)
{
    g_autofree char *size = format_size(policy->max_memory);
    g_autoptr(GString) rules = g_string_new(nullptr);
    if (!policy->allow_vm)
        g_string_append(rules, ", forbids VMs (allow-vm)");
    if (!policy->allow_namespace)
        g_string_append(rules, ", forbids the namespace sandbox (allow-namespace)");
    if (!policy->allow_emulation)
        g_string_append(rules, ", forbids emulation (allow-emulation)");
    if (!policy->allow_vsock)
        g_string_append(rules, ", forbids vsock (allow-vsock)");
    if (!policy->allow_unsandboxed)
        g_string_append(rules, ", forbids unsandboxed commands (allow-unsandboxed)");
    if (policy->max_memory)
        g_string_append_printf(rules, ", caps memory at %s (max-memory)", size);
    if (policy->max_cpus)
        g_string_append_printf(rules, ", caps CPUs at %u (max-cpus)", policy->max_cpus);
    FOR_EACH (const char, folder, policy->forbidden_folders)
        g_string_append_printf(rules, ", forbids %s (forbidden-folders)", folder);
    if (rules->len)
        return g_strdup(rules->str + strlen(", "));
    return g_strdup(policy->present ? "restricts nothing" : "does not exist");
}

static void check_policy(Gate *gate, Check *check)
{
    if (!gate->policy) {
        check_set(check, STATUS_FAIL, g_strdup("sudoedit " POLICY_FILE), "%s", gate->policy_fault->message);
        return;
    }
    bool allows_all = true;
    bool allows_some = false;
    for (const BackendRules *const *rules = gate->backends; *rules; rules++) {
        bool allowed = (*rules)->is_allowed(gate->policy);
        allows_all &= allowed;
        allows_some |= allowed;
    }
    g_autofree char *description = describe_policy(gate->policy);
    if (allows_all)
        check_set(check, STATUS_PASS, nullptr, POLICY_FILE " %s", description);
    else
        check_set(check, allows_some ? STATUS_WARN : STATUS_FAIL, g_strdup("ask this host's admin"),
                  POLICY_FILE " %s", description);
}

char *tool_version(const char *path)
{
    char *text = tool_output((const char *[]){path, "--version", nullptr}, true);
    if (text)
        text[strcspn(text, "\n")] = '\0';
    return text;
}

void check_tool(const Gate *gate, Check *check, const Tool *tool)
{
    if (tool->configured && access(tool->configured, X_OK) < 0) {
        const char *cause = strerrordesc_np(errno);
        char *remedy =
            g_strdup_printf("mend or remove [tools] %s in %s/berth.conf", tool->setting, settings_folder());
        check_set(check, STATUS_FAIL, remedy, "cannot run %s, which the settings name: %s", tool->configured,
                  cause);
        check->is_transient = true;
        return;
    }
    g_autoptr(GString) tried = g_string_new(nullptr);
    g_autofree char *found = g_strdup(tool->configured);
    if (!found)
        found = find_tool(tool->name, tool->places, tried);
    if (found)
        check->path = path_resolve(found);
    if (!check->path) {
        check_set(check, STATUS_FAIL, host_install_remedy(tool->package), "%s is not installed: looked in %s",
                  tool->name, tried->str);
        return;
    }
    g_autofree char *version = gate->thorough ? tool_version(check->path) : nullptr;
    if (version)
        check_set(check, STATUS_PASS, nullptr, "%s: %s", check->path, version);
    else
        check_set(check, STATUS_PASS, nullptr, "%s", check->path);
}

static void check_bubblewrap(Gate *gate, Check *check)
{
    check_tool(gate, check, &(Tool){"bwrap", "bwrap", gate->settings->bwrap, PACKAGE_BUBBLEWRAP});
}

/* Only trying tells, and a filter cannot be taken off again. */
static bool is_under_listener(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(filter_install_with_listener(&open_how_filter) < 0 && errno == EBUSY);
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return false;
    return WIFEXITED(status) && WEXITSTATUS(status) == 1;
}

static void check_seccomp(Gate *gate, Check *check)
{
    guint32 action = SECCOMP_RET_USER_NOTIF;
    if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) < 0) {
        const char *cause = strerrordesc_np(errno);
        check_set(check, STATUS_FAIL, g_strdup("boot a kernel with CONFIG_SECCOMP_FILTER"),
                  "seccomp filters do not work: %s", cause);
        return;
    }
    if (gate->thorough && is_under_listener()) {
        check_set(
            check, STATUS_WARN, g_strdup("in WSL2, set networkingMode=nat in .wslconfig"),
            "berth runs under another seccomp listener, so it refuses nodelete shares and hiding a single "
            "file, and the namespace sandbox has no openat2");
        return;
    }
    long landlock = syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
    check_set(check, STATUS_PASS, nullptr,
              "filters work; Landlock ABI %ld %s the namespace sandbox from a socket that the host has just "
              "made in a share",
              MAX(landlock, 0), landlock >= LANDLOCK_ABI_WITH_SOCKETS ? "keeps" : "is too old to keep");
}

/* Only starting a sandbox tests these, and whoever starts one records the result. */
static void check_user_namespaces(Gate *gate, Check *check)
{
    check_set(check, STATUS_SKIP, nullptr, "not tried");
}

const CheckType policy_check = {"policy", 0, check_policy};
const CheckType user_namespaces_check = {"user-namespaces", 200, check_user_namespaces};
const CheckType bubblewrap_check = {"bubblewrap", 210, check_bubblewrap};
const CheckType seccomp_check = {"seccomp", 220, check_seccomp};
