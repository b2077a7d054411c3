#include "guest-agent/agent.h"

#include "guest-agent/network.h"
#include "guest-agent/watchdog.h"
#include "guest-agent/software.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>

typedef struct Agent Agent;

typedef struct {
    Agent *agent;
    guint32 command; /* the request that a private scope exists for */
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

/* Returns once everything in the scope is dead: the kernel reaps a namespace before its PID 1. */
static void scope_free(gpointer data)
{
    Scope *scope = data;
    kill(scope->pid, SIGKILL);
    waitpid(scope->pid, nullptr, 0);
    link_free(scope->link);
    g_clear_pointer(&scope->network, network_free);
    g_free(scope);
}

static void on_runner_message(Link *link, Message *message, gpointer data)
{
    const Scope *scope = data;
    if (scope == scope->agent->own_scope && (message->type == MSG_EXITED || message->type == MSG_ERROR))
        scope->agent->unanswered--;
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
    *scope = (Scope){agent, id, pid, link_new(channel_new(fd, true), &handlers, scope)};
    scope->network = network_new(agent->host, command ? command->scope : 0, command ? pid : 0, error);
    /* A route that cannot be had takes nothing from the proxy, or from the isolation. */
    if (scope->network && command)
        network_route(scope->network, command->scope_routes->pdata[0], nullptr);
    if (scope->network)
        return scope;
    scope_free(scope);
    return nullptr;
}

static bool mount_all(Agent *agent, const char *const *paths, GError **error)
{
    for (; *paths; paths++)
        if (!root_mount(agent->root, *paths, error))
            return false;
    return true;
}

/* The runner gives the answer, so that success means that commands can run. */
static void set_up(Agent *agent, Message *message)
{
    g_autoptr(GError) error = nullptr;
    agent->setup = record_unpack(&setup_type, message->body);
    if ((in_guest && !guest_configure(agent->setup, &error)) ||
        !(agent->root = root_enter(agent->setup, &error)) ||
        !mount_all(agent, (const char *const *)strings_get(agent->setup->mounts), &error) ||
        !(agent->own_scope = scope_new(agent, 0, nullptr, &error)))
        link_answer(agent->host, message->id, error);
    else
        link_forward(agent->own_scope->link, message->id, message);
}

static void note_process(int pid, int proc_dir, gpointer found)
{
    *(bool *)found = true;
}

static bool is_idle(gpointer data)
{
    const Agent *agent = data;
    bool busy = agent->unanswered > 0 || g_hash_table_size(agent->private_scopes) > 0;
    if (!busy)
        processes_foreach(note_process, &busy);
    return !busy;
}

static void spawn(Agent *agent, Message *message)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Command) command = record_unpack(&command_type, message->body);
    Scope *scope = agent->own_scope;
    if (!agent->software)
        agent->software = mounted_software_new(agent->root);
    if (!mounted_software_update(agent->software, command->software, &error)) {
        scope = nullptr;
    } else if (command->scope) {
        scope = scope_new(agent, message->id, command, &error);
        if (scope)
            g_hash_table_insert(agent->private_scopes, GUINT_TO_POINTER(message->id), scope);
    } else if (command->flags & COMMAND_MAKE_WORKDIR) {
        root_make_folder(agent->root, command->workdir);
    }
    agent->unanswered += scope == agent->own_scope;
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

static void on_host_message(Link *link, Message *message, gpointer data)
{
    Agent *agent = data;
    g_autoptr(GError) error = nullptr;
    Scope *scope = g_hash_table_lookup(agent->private_scopes, GUINT_TO_POINTER(message->id));
    if (message->type == MSG_SET_CLOCK) {
        if (in_guest)
            guest_set_clock(g_variant_get_int64(message->body));
    } else if (!agent->own_scope) {
        /* After a failed setup the host ends the sandbox, and nothing is run meanwhile. */
        if (!agent->setup)
            set_up(agent, message);
    } else if (message->type == MSG_SPAWN) {
        spawn(agent, message);
    } else if (message->type == MSG_MOUNT) {
        g_autofree const char **paths = g_variant_get_bytestring_array(message->body, nullptr);
        mount_all(agent, paths, &error);
        link_answer(link, message->id, error);
    } else if (message->type == MSG_RELEASE) {
        release(agent, message->body, &error);
        link_answer(link, message->id, error);
    } else if (message->type == MSG_ROUTES) {
        g_autoptr(Routes) routes = record_unpack(&routes_type, message->body);
        network_route(agent->own_scope->network, routes, &error);
        link_answer(link, message->id, error);
    } else if (message->type == MSG_DIAL) {
        network_dial(agent->own_scope->network, message->id, g_variant_get_uint16(message->body));
    } else if (message->type == MSG_DONE || message->type == MSG_ERROR) {
        dns_take_verdict(message->id, message->type == MSG_DONE);
    } else if (message->type == MSG_FORGET && scope) {
        end_private_scope(scope);
    } else {
        if (message->type == MSG_SHUTDOWN)
            g_hash_table_remove_all(agent->private_scopes);
        link_forward((scope ? scope : agent->own_scope)->link, message->id, message);
    }
}

static void on_host_closed(Link *link, const GError *reason, gpointer data)
{
    agent_die(reason->message);
}

int main(int argc, char **argv)
{
    static const LinkHandlers handlers = {on_host_message, on_host_closed};
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && g_str_equal(argv[1], AGENT_OUTSIDE_OPTION)) {
        fcntl(INHERITED_FD, F_SETFD, FD_CLOEXEC);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        runner_serve(INHERITED_FD);
    }
    if (getpid() != 1)
        agent_die("this program is the init of a berth sandbox, and runs nowhere else");
    /* Or commands could read its memory and descriptors through /proc. Runners inherit this. */
    prctl(PR_SET_DUMPABLE, 0);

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
