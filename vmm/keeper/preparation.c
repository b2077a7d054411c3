#include "keeper/preparation.h"

#include "keeper/environment.h"
#include "keeper/follow.h"
#include "keeper/git-setup.h"
#include "keeper/programs.h"

struct Preparation {
    const CommandContext *context;
    Client *client;
    Command *command;
    Grants *grants;
    const char *workspace;
    char *asked_workdir;
    bool is_cancelled;
    ProgramAdvice *advice;
    GPtrArray *granted_shares;

    /* The step to take again after a wait. */
    Step step;
    Callback next;
};

Preparation *preparation_new(const CommandContext *context, Client *client, Command *command, Grants *grants,
                             const char *workspace)
{
    Preparation *preparation = g_new(Preparation, 1);
    *preparation =
        (Preparation){context, client_ref(client), command, grants, workspace, g_strdup(command->workdir)};
    return preparation;
}

void preparation_free(Preparation *preparation)
{
    g_clear_pointer(&preparation->advice, program_advice_free);
    g_clear_pointer(&preparation->granted_shares, g_ptr_array_unref);
    g_free(preparation->asked_workdir);
    client_unref(preparation->client);
    g_free(preparation);
}

void preparation_cancel(Preparation *preparation)
{
    preparation->is_cancelled = true;
}

const char *preparation_advice(const Preparation *preparation)
{
    return preparation->advice ? preparation->advice->if_not_found : nullptr;
}

GPtrArray *preparation_granted_shares(const Preparation *preparation)
{
    return preparation->granted_shares;
}

static void repeat_step(const GError *error, gpointer data)
{
    Preparation *preparation = data;
    Callback next = callback_take(&preparation->next);
    if (error)
        callback_run(next, error);
    else
        preparation->step(preparation, next);
}

/* A callback that takes `step` again. */
static Callback again(Preparation *preparation, Step step, Callback next)
{
    preparation->step = step;
    preparation->next = next;
    return (Callback){repeat_step, preparation};
}

static bool check_can_start(const Preparation *preparation, GError **error)
{
    const GError *failure = sandbox_failure(shares_sandbox(preparation->context->shares));
    if (failure)
        return fail(error, BERTH_ERROR_BROKEN, "%s", failure->message);
    if (preparation->is_cancelled || !client_is_connected(preparation->client))
        return fail(error, BERTH_ERROR_STOPPED, "the command was given up before it started");
    return true;
}

static void wait_at_barrier(gpointer state, Callback next)
{
    Preparation *preparation = state;
    Command *command = preparation->command;
    const Shares *shares = preparation->context->shares;
    g_autoptr(GError) error = nullptr;
    if (!check_can_start(preparation, &error)) {
        callback_run(next, error);
        return;
    }
    /* Anew each time, because it depends on the shares. */
    g_free(command->workdir);
    command->workdir = g_strdup(preparation->asked_workdir);
    environment_resolve_directory(shares_spec(shares), command);
    if (barrier_blocks(shares_barrier(shares), command)) {
        g_debug("a command waits, because shares are being mounted");
        barrier_wait(shares_barrier(shares), again(preparation, wait_at_barrier, next));
    } else {
        callback_run(next, nullptr);
    }
}

static void wait_for_masks(gpointer state, Callback next)
{
    const Preparation *preparation = state;
    barrier_wait_for_masks(shares_barrier(preparation->context->shares), next);
}

static void alert_sentry(gpointer state, Callback next)
{
    Preparation *preparation = state;
    preparation->granted_shares = grants_as_shares(preparation->grants);
    sentry_begin_command(shares_sentry(preparation->context->shares), preparation->granted_shares, next);
}

static void follow_sources(gpointer state, Callback next)
{
    const Preparation *preparation = state;
    const CommandContext *context = preparation->context;
    g_autoptr(GError) error = nullptr;
    bool is_needed;
    if (follow_check(context->shares, &is_needed, &error) && is_needed)
        follow_all(context->definition, context->shares, next);
    else
        callback_run(next, error);
}

/* Whether the command starts in the first share, for want of a shared directory of the caller's. */
static bool falls_back_to_default_directory(const Preparation *preparation, const Spec *spec)
{
    const Command *command = preparation->command;
    const char *asked = preparation->asked_workdir;
    if (spec->workdir || (asked && g_path_is_absolute(asked)) || command->flags & COMMAND_KEEP_DIRECTORY)
        return false;
    return !command->host_directory || !spec_share_of(spec, command->host_directory);
}

/* A shell stays in its directory when that is renamed, and the command would start in another. */
static void check_callers_directory(gpointer state, Callback next)
{
    const Preparation *preparation = state;
    const Shares *shares = preparation->context->shares;
    g_autoptr(GError) error = nullptr;
    if (falls_back_to_default_directory(preparation, shares_spec(shares)) &&
        !sources_check_directory(shares_sources(shares), preparation->command->host_directory, &error))
        callback_run(next, error);
    else
        callback_run(next, nullptr);
}

static void provide_tools(gpointer state, Callback next)
{
    const Preparation *preparation = state;
    const CommandContext *context = preparation->context;
    host_tools_provide(context->tools, shares_spec(context->shares), preparation->command, next);
}

static void attach_grants(gpointer state, Callback next)
{
    const Preparation *preparation = state;
    if (preparation->command->scope)
        grants_attach(preparation->grants, preparation->command, next);
    else
        callback_run(next, nullptr);
}

static void add_image_variables(const Image *image, GPtrArray *variables)
{
    FOR_EACH (const char, variable, image->env)
        if (!g_str_has_prefix(variable, "HOME="))
            strings_add(variables, variable, nullptr);
}

static void complete_inside(gpointer state, Callback next)
{
    Preparation *preparation = state;
    Command *command = preparation->command;
    const Shares *shares = preparation->context->shares;
    g_autoptr(Spec) widened =
        command->scope ? grants_widen(preparation->grants, shares_spec(shares)) : nullptr;
    const Spec *spec = widened ? widened : shares_spec(shares);

    preparation->advice = programs_check(spec, command, preparation->workspace);
    FOR_EACH (const char, warning, preparation->advice->warnings)
        client_notify(preparation->client, BERTH_NOTICE_WARNING, "%s", warning);
    g_autofree char *shared = spec_path_on_host(spec, command->workdir);
    if (!shared && g_file_test(command->workdir, G_FILE_TEST_IS_DIR))
        command->flags |= COMMAND_MAKE_WORKDIR;
    if (sandbox_backend(shares_sandbox(shares))->limits_memory)
        command->flags |= COMMAND_WATCH_MEMORY;

    g_autoptr(GPtrArray) variables = strings_new();
    if (shares_image(shares))
        add_image_variables(shares_image(shares), variables);
    git_setup_add_variables(spec, variables);
    egress_admit(network_egress(preparation->context->network), command, variables);
    environment_complete(spec, variables, command);
    callback_run(next, nullptr);
}

/* An escalation uses nothing of the sandbox, and has the directory that was approved. */
static void complete_outside(gpointer state, Callback next)
{
    const Preparation *preparation = state;
    g_autoptr(GError) error = nullptr;
    g_autoptr(GPtrArray) no_defaults = strings_new();
    if (check_can_start(preparation, &error))
        environment_complete(shares_spec(preparation->context->shares), no_defaults, preparation->command);
    callback_run(next, error);
}

/* The host may have replaced a protected file just before it sent the command. This lets the watcher go
 * first. */
static void yield_to_watcher(gpointer state, Callback next)
{
    const Preparation *preparation = state;
    shares_poll(preparation->context->shares);
    callback_run_later(next, nullptr);
}

void preparation_run(Preparation *preparation, Callback ready)
{
    static const Step inside[] = {
        yield_to_watcher,        wait_at_barrier, alert_sentry,  wait_for_masks,  follow_sources,
        check_callers_directory, provide_tools,   attach_grants, wait_at_barrier, /* again, because the steps
                                                                                     between may have waited
                                                                                   */
        complete_inside,         nullptr,
    };
    static const Step outside[] = {complete_outside, nullptr};
    steps_run(preparation->command->flags & COMMAND_ESCALATE ? outside : inside, preparation, ready);
}
