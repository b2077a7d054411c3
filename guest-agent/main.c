/* The agent's main loop: it serves the keeper's requests, and passes commands on to the runner of their
 * scope. */
#include "guest-agent/agent.h"

#include "guest-agent/doorman.h"
#include "guest-agent/holders.h"
#include "guest-agent/inodes.h"
#include "guest-agent/network.h"
#include "guest-agent/processes.h"
#include "guest-agent/runner.h"
#include "guest-agent/scope.h"
#include "guest-agent/software.h"
#include "guest-agent/watchdog.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <termios.h>

typedef struct Agent Agent;

typedef struct {
    Agent *agent;
    guint32 command; /* the request that a private scope exists for */
    guint number;    /* 0 for the workspace's own */
    pid_t pid;
    Link *link;
    Network *network;
} Scope;

struct Agent {
    Link *host;
    Setup *setup;
    Root *root;
    MountedSoftware *software;
    Scope *own_scope;
    GHashTable *private_scopes; /* by command */
    guint unanswered;           /* spawns in its own scope */
};

static bool in_guest;

void agent_die(const char *reason)
{
    fprintf(stderr, "berth-agent: %s\n", reason);
    /* The panic that follows the exit of a guest's init would bury the reason. */
    if (in_guest) {
        tcdrain(STDERR_FILENO);
        reboot(RB_AUTOBOOT);
    }
    exit(EXIT_FAILURE);
}

static void scope_free(gpointer data)
{
    Scope *scope = data;
    scope_end(scope->agent->root, scope->number, scope->pid);
    link_free(scope->link);
    g_clear_pointer(&scope->network, network_free);
    g_free(scope);
}

static void on_runner_message(Link *link, Message *message, gpointer data)
{
    const Scope *scope = data;
    if (scope == scope->agent->own_scope && (message->type == MSG_EXITED || message->type == MSG_ERROR))
        scope->agent->unanswered--;
    /* A private scope ends with its command. */
    if (message->type == MSG_IDLE && scope != scope->agent->own_scope)
        return;
    /* The host must know of a command's last connections before it hears of its end, or of the shutdown. */
    if (message->type == MSG_EXITED || message->type == MSG_DONE)
        network_take_waiting(scope->network);
    link_forward(scope->agent->host, message->id, message);
}

static void end_private_scope(Scope *scope)
{
    Agent *agent = scope->agent;
    g_autoptr(GError) error = g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN, "the command's scope was ended");
    link_answer(agent->host, scope->command, error);
    g_hash_table_remove(agent->private_scopes, GUINT_TO_POINTER(scope->command));
}

static void on_runner_closed(Link *link, const GError *reason, gpointer data)
{
    Scope *scope = data;
    if (scope == scope->agent->own_scope)
        agent_die("the runner of commands has ended");
    end_private_scope(scope);
}

static Scope *scope_new(Agent *agent, guint32 id, const Command *command, GError **error)
{
    static const LinkHandlers handlers = {on_runner_message, on_runner_closed};
    pid_t pid;
    int fd = scope_start(agent->root, agent->setup, command, &pid, error);
    if (fd < 0)
        return nullptr;
    Scope *scope = g_new(Scope, 1);
    *scope = (Scope){.agent = agent, .command = id, .number = command ? command->scope : 0, .pid = pid};
    scope->link = link_new(channel_new(fd, true), &handlers, scope);
    scope->network = network_new(agent->host, scope->number, command ? pid : 0, error);
    if (!scope->network) {
        scope_free(scope);
        return nullptr;
    }
    /* Without routes, programs that ignore the proxy reach nothing. The proxy and the isolation are the same.
     */
    if (command)
        (void)network_route(scope->network, command->scope_routes->pdata[0], nullptr);
    return scope;
}

static bool mount_all(Agent *agent, const char *const *paths, GError **error)
{
    for (; *paths; paths++)
        if (!root_mount(agent->root, *paths, error))
            return false;
    return true;
}

static bool build_sandbox(Agent *agent, GError **error)
{
    if (in_guest && !guest_configure(agent->setup, error))
        return false;
    agent->root = root_enter(agent->setup, error);
    if (!agent->root)
        return false;
    agent->software = mounted_software_new(agent->root);
    if (!mount_all(agent, (const char *const *)strings_get(agent->setup->mounts), error))
        return false;
    agent->own_scope = scope_new(agent, 0, nullptr, error);
    return agent->own_scope != nullptr;
}

/* The runner gives the answer, so that success means that commands can run. */
static void set_up(Agent *agent, Message *message)
{
    g_autoptr(GError) error = nullptr;
    agent->setup = record_unpack(&setup_type, message->body);
    if (build_sandbox(agent, &error))
        link_forward(agent->own_scope->link, message->id, message);
    else
        link_answer(agent->host, message->id, error);
}

static void note_process(int pid, int proc_dir, gpointer found)
{
    *(bool *)found = true;
}

static bool is_idle(gpointer data)
{
    const Agent *agent = data;
    if (agent->unanswered > 0 || g_hash_table_size(agent->private_scopes) > 0)
        return false;
    bool found = false;
    return processes_foreach(note_process, &found) && !found;
}

/* Returns the scope that the command runs in. */
static Scope *prepare_command(Agent *agent, guint32 id, const Command *command, GError **error)
{
    if (!mounted_software_update(agent->software, command->software, error))
        return nullptr;
    if (command->scope) {
        Scope *scope = scope_new(agent, id, command, error);
        if (scope)
            g_hash_table_insert(agent->private_scopes, GUINT_TO_POINTER(id), scope);
        return scope;
    }
    if (command->flags & COMMAND_MAKE_WORKDIR)
        root_make_folder(agent->root, command->workdir);
    agent->unanswered++;
    return agent->own_scope;
}

static void spawn(Agent *agent, Message *message)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Command) command = record_unpack(&command_type, message->body);
    const Scope *scope = prepare_command(agent, message->id, command, &error);
    inodes_watch(is_idle, agent);
    if (scope)
        link_forward(scope->link, message->id, message);
    else
        link_answer(agent->host, message->id, error);
}

static bool release(Agent *agent, GVariant *body, GError **error)
{
    const char *path;
    gboolean force;
    g_variant_get(body, "(^&ayb)", &path, &force);
    g_autoptr(GList) scopes = g_hash_table_get_values(agent->private_scopes);
    if (scopes && !force)
        return fail(error, BERTH_ERROR_BUSY,
                    "%s is held by a command that runs with a grant; --force ends it", path);
    for (GList *item = scopes; item; item = item->next)
        end_private_scope(item->data);
    return release_share(agent->root, path, force, error);
}

static bool mount_shares(Agent *agent, GVariant *body, GError **error)
{
    g_autofree const char **paths = g_variant_get_bytestring_array(body, nullptr);
    return mount_all(agent, paths, error);
}

static bool set_routes(Agent *agent, GVariant *body, GError **error)
{
    g_autoptr(Routes) routes = record_unpack(&routes_type, body);
    return network_route(agent->own_scope->network, routes, error);
}

static void serve(Agent *agent, const Message *message, bool (*handler)(Agent *, GVariant *, GError **))
{
    g_autoptr(GError) error = nullptr;
    bool done = handler(agent, message->body, &error);
    link_answer(agent->host, message->id, done ? nullptr : error);
}

/* A signal, a new size or the end of one command. */
static void pass_to_runner(Agent *agent, Message *message)
{
    Scope *scope = g_hash_table_lookup(agent->private_scopes, GUINT_TO_POINTER(message->id));
    if (scope && message->type == MSG_FORGET)
        end_private_scope(scope);
    else
        link_forward((scope ? scope : agent->own_scope)->link, message->id, message);
}

static gboolean has_number(gpointer id, gpointer scope, gpointer number)
{
    return ((Scope *)scope)->number == GPOINTER_TO_UINT(number);
}

static void dial(Agent *agent, const Message *message)
{
    guint number;
    const char *address;
    guint16 port;
    g_variant_get(message->body, "(u^&ayq)", &number, &address, &port);
    const Scope *scope = number
                             ? g_hash_table_find(agent->private_scopes, has_number, GUINT_TO_POINTER(number))
                             : agent->own_scope;
    if (scope)
        network_dial(scope->network, message->id, address, port);
    else
        link_answer(agent->host, message->id, nullptr);
}

static void on_host_message(Link *link, Message *message, gpointer data)
{
    Agent *agent = data;
    if (message->type == MSG_SET_CLOCK) {
        if (in_guest)
            guest_set_clock(g_variant_get_int64(message->body));
        return;
    }
    if (!agent->setup) {
        set_up(agent, message);
        return;
    }
    /* After a failed setup the host ends the sandbox, and nothing is run meanwhile. */
    if (!agent->own_scope)
        return;
    switch (message->type) {
    case MSG_SPAWN:
        spawn(agent, message);
        break;
    case MSG_MOUNT:
        serve(agent, message, mount_shares);
        break;
    case MSG_RELEASE:
        serve(agent, message, release);
        break;
    case MSG_ROUTES:
        serve(agent, message, set_routes);
        break;
    case MSG_DIAL:
        dial(agent, message);
        break;
    case MSG_DONE:
    case MSG_ERROR:
    case MSG_LOCAL_NAME:
    case MSG_RECORDS_FOUND:
        dns_take_answer(message);
        break;
    case MSG_PROBED:
        doorman_take_answer(message->id, g_variant_get_boolean(message->body));
        break;
    case MSG_SHUTDOWN:
        g_hash_table_remove_all(agent->private_scopes);
        link_forward(agent->own_scope->link, message->id, message);
        break;
    default:
        pass_to_runner(agent, message);
    }
}

static void on_host_closed(Link *link, const GError *reason, gpointer data)
{
    agent_die(reason->message);
}

/* Only berth's own profile is left, never one that the user was put under. */
static void leave_apparmor_profile(void)
{
    static const char path[] = "/proc/self/attr/apparmor/current";
    g_autofree char *profile = nullptr;
    if (!g_file_get_contents(path, &profile, nullptr, nullptr))
        return;
    /* A profile from an older release refuses, and the command then runs in it. */
    if (strstr(profile, "/berth-keeper (") || g_str_has_prefix(profile, "berth-dev ("))
        (void)write_control_file(path, "changeprofile unconfined", nullptr);
}

int main(int argc, char **argv)
{
    static const LinkHandlers handlers = {on_host_message, on_host_closed};
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && g_str_equal(argv[1], AGENT_OUTSIDE_OPTION)) {
        if (fcntl(INHERITED_FD, F_SETFD, FD_CLOEXEC) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
            agent_die("cannot become the runner of a command on the host");
        leave_apparmor_profile();
        runner_serve(INHERITED_FD, false);
    }
    if (getpid() != 1)
        agent_die("this program is the init of a berth sandbox, and runs nowhere else");
    /* Or commands could read its memory and descriptors through /proc. Runners inherit this. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        agent_die("cannot keep commands out of the agent");

    g_autoptr(GError) error = nullptr;
    Agent agent = {.private_scopes = g_hash_table_new_full(nullptr, nullptr, nullptr, scope_free)};
    in_guest = g_str_equal(argv[0], "/init");
    int fd = in_guest ? guest_boot(&error) : INHERITED_FD;
    if (fd < 0)
        agent_die(error->message);
    if (in_guest && !watchdog_start(fd, is_idle, &agent, &error))
        agent_die(error->message);
    raise_file_limit();
    agent.host = link_new(channel_new(fd, !in_guest), &handlers, &agent);
    for (;;)
        g_main_context_iteration(nullptr, true);
}
