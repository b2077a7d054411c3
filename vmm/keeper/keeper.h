/*
 * The keeper owns one workspace. Callbacks of its main loop only take note of what has happened. Requests are
 * served one at a time from main(), where they can wait for the agent while commands' streams keep flowing.
 */
#pragma once

#include "base/watch.h"
#include "keeper/sandbox.h"
#include "state/images.h"
#include "state/store.h"
#include "view/guard.h"
#include "view/plan.h"
#include "view/watcher.h"

#define SPARE_MESSAGE "that is a spare, which the next VM takes by itself; 'berth stop' ends it"

typedef struct Keeper Keeper;
typedef struct Job Job;
typedef struct Egress Egress;
typedef struct Ingress Ingress;
typedef struct Delivery Delivery;
typedef struct Grants Grants;
typedef struct Child Child;
typedef struct Spare Spare;

/* A connection, which makes one request at a time. Counted with g_rc_box_acquire() and client_release(). */
typedef struct {
    Keeper *keeper;
    Link *link; /* NULL once it has gone */
    bool greeted, waiting;
    bool of_spare;   /* it can do nothing but claim */
    Message request; /* while `waiting` */
    Job *job;
} Client;

struct Keeper {
    Opening *opening; /* apart from the queue, so that a command can follow it at once */
    bool opened;
    gint64 stage_began;
    bool stopping;
    GError *failure;

    Store *store;     /* NULL for a throwaway workspace */
    Spec *definition; /* as stored */
    Spec *spec;       /* with the lasting HOME among its shares */
    Image *image;     /* NULL for the host's userland */
    char *audit_path;

    Gate *gate;
    Verdict verdict;
    Spare *spare; /* if it began as one */
    guint refill_timer;
    View *early_view; /* started early, for the first sandbox to take */
    Sandbox *sandbox;

    GPtrArray *rules;
    Watcher *watcher;
    Guard *guard;
    GHashTable *source_inodes; /* by target */
    bool sources_replaced;

    Client *owner; /* whose going stops the keeper; NULL once the workspace stands by itself */
    GPtrArray *clients;
    GQueue waiting;
    int listener;
    Watch *listener_watch;

    Egress *egress;
    Ingress *ingress;
    GQueue deliveries;

    GPtrArray *jobs;
    guint commands_started;
    GPtrArray *requests;
    GPtrArray *software; /* the layers that are in the view, by path */
    GPtrArray *ripgrep; /* its command line inside, once a search has needed it */
};

/* clients.c */

Client *client_new(Keeper *keeper, int fd);
void client_release(Client *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Client, client_release)
[[nodiscard]] bool clients_listen(Keeper *keeper, const Store *store, GError **error);
void clients_stop_listening(Keeper *keeper, const Store *store);
/* Moves the waiting request into `request`. */
void client_take_request(Client *client, Message *request);
/* These do nothing for a client that is NULL or has gone. */
void client_send(Client *client, MessageType type, GVariant *body);
void client_answer(Client *client, const GError *error);
void client_notify(Client *client, BerthNotice kind, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Tells every client why, and lets them go. */
void clients_dismiss(Keeper *keeper, const GError *reason);

/* launch.c */

[[nodiscard]] bool keeper_open(Keeper *keeper, GError **error);
/* Ends the sandbox and gives up the workspace. May improve on `*failure`, which is NULL for an orderly stop.
 */
void keeper_close(Keeper *keeper, GError **failure);
/* The steps of an opening which a spare takes early. */
[[nodiscard]] bool keeper_decide(Keeper *keeper, GError **error);
[[nodiscard]] bool keeper_boot_empty(Keeper *keeper, GError **error);
[[nodiscard]] bool keeper_write_status(Keeper *keeper, const Store *store, const char *failure,
                                       GError **error);
Sandbox *keeper_new_sandbox(Keeper *keeper, const Backend *given, GError **error);
/* Begins a line of the audit log with the workspace and its backend. */
GString *keeper_audit(const Keeper *keeper, const char *event);
void keeper_write_audit(Keeper *keeper, GString *line, Client *to_warn);

/* spare.c */

[[nodiscard]] bool spare_open(Keeper *keeper, const char *name, const char *size, GError **error);
/* Makes the client the owner, and its opening the keeper's, unless the VM does not suit that. */
[[nodiscard]] bool spare_claim(Client *client, const Message *message);
void spare_free(Keeper *keeper);
/* After a VM has been used, spares are started soon, or at once by the second call. */
void spares_plan_refill(Keeper *keeper);
void spares_refill(Keeper *keeper);

/* shares.c: the shares as they are. */

/* Derives the spec from the definition, checks it, and makes berth's own folders for it. */
[[nodiscard]] bool shares_prepare(Keeper *keeper, GError **error);
[[nodiscard]] bool shares_check_count(guint count, GError **error);
[[nodiscard]] bool shares_check(const Keeper *keeper, const Share *share, GError **error);
/* Makes a share that a client asked for fit for the definition. */
void shares_adopt(const Keeper *keeper, Share *share);
void shares_audit(Keeper *keeper, const char *event, const Share *share);
/* Fills the view. `mounts` gets what the agent must mount. */
[[nodiscard]] bool shares_populate(Keeper *keeper, GPtrArray *mounts, GError **error);
/* Brings masks, watches and the guard in line with the spec. */
[[nodiscard]] bool shares_refresh(Keeper *keeper, GError **error);
/* Attaches the shares at or below `target`, and has the agent mount them. */
[[nodiscard]] bool shares_attach(Keeper *keeper, const char *target, GError **error);
[[nodiscard]] bool shares_detach(Keeper *keeper, const char *target, GError **error);
[[nodiscard]] bool shares_source_is_current(const Keeper *keeper, const Share *share);
/* Protects and audits the default names that have appeared, and tells `client` unless that is NULL. */
void shares_note_new_files(Keeper *keeper, Client *client);
void shares_follow_replaced_files(Keeper *keeper);

/* reshare.c: requests that change them. */

/* `share` is NULL to remove the one at `target`. */
[[nodiscard]] bool reshare(Keeper *keeper, const char *target, Share *share, bool force, GError **error);
[[nodiscard]] bool reshare_hold_review(Client *client, const char *target, bool force, GError **error);

/* commands.c */

[[nodiscard]] bool command_start(Client *client, Message *request, GError **error);
/* A signal or a new size. */
void command_control(Job *job, const Message *message);
void command_lose_client(Job *job);
/* Remembers it for the commands of a scope, to be told if they fail. */
void commands_note_refusal(Keeper *keeper, guint scope, const char *text);
void command_free(Job *job);

/* grants.c: the paths that one command is given. */

/* Resolves and checks them, and holds each by a descriptor. */
Grants *grants_pin(Keeper *keeper, const Command *command, GError **error);
void grants_free(Grants *grants);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grants, grants_free)
/* The resolved paths that may be written, or only read. */
GPtrArray *grants_list(const Grants *grants, bool writable);
/* Puts them in the view, in the command's `scope_mounts`, and among the shares of `widened`. */
[[nodiscard]] bool grants_attach(Grants *grants, Command *command, Spec *widened, GError **error);
void grants_withdraw(Grants *grants);
[[nodiscard]] bool grants_have_new_files(const Grants *grants);
/* Gives the host the new files that the command has written. */
[[nodiscard]] bool grants_commit(Grants *grants, GError **error);
/* Makes lasting shares of them. */
[[nodiscard]] bool grants_share(Grants *grants, GError **error);

/* requests.c: what waits for a person's approval. */

/* Unless this fails, the client is answered when the request is decided. */
[[nodiscard]] bool requests_ask(Client *client, GVariant *packed, GError **error);
[[nodiscard]] bool requests_decide(Keeper *keeper, const char *id, bool approve, GError **error);
/* Uses up the client's approval of exactly this command, and gives it the directory that was shown. */
Grants *requests_redeem(Client *client, Command *command, GError **error);
void requests_lose_client(Client *client);
/* Also what an earlier keeper has left. */
void requests_drop_all(Keeper *keeper);

/* child.c: one of berth's programs, with a link to it. */

struct Child {
    GPid pid;
    Link *link;
};
/* `argument` may be NULL. */
Child *child_start(const char *name, const char *argument, const LinkHandlers *handlers, gpointer data,
                   GError **error);
/* Closes the link, and waits for the end that this brings. */
void child_free(Child *child);

/* ripgrep.c */

/* Makes the host's ripgrep usable inside, and tells the command how to start it. */
[[nodiscard]] bool ripgrep_provide(Keeper *keeper, Command *command, GError **error);

/* egress.c: the way out. */

/* Call once the agent is connected. */
Egress *egress_new(Keeper *keeper, GError **error);
void egress_free(Egress *egress);
[[nodiscard]] bool egress_change(Client *client, BerthHostChange change, const char *const *rules,
                                 GError **error);
/* Takes the command's own rules into account, and gives it its routes and variables. */
void egress_admit(Egress *egress, Command *command, GPtrArray *variables);
void egress_end_scope(Egress *egress, guint scope);
/* Sends MSG_SETTLE, if there is a proxy. Returns the ticket to ask with. */
guint egress_settle(Egress *egress, guint scope, bool ended);
[[nodiscard]] bool egress_has_settled(const Egress *egress, guint ticket);

/* ingress.c: published ports. */

Ingress *ingress_new(Keeper *keeper, GError **error);
/* Call once the agent is connected. */
void ingress_open(Ingress *ingress);
/* Whether the sandbox has ended its side of every connection, and all of that has been passed on. */
[[nodiscard]] bool ingress_has_replied(const Ingress *ingress);
void ingress_free(Ingress *ingress);

/* delivery.c: waiting for what is still on its way out. */

typedef void (*DeliveryDone)(bool complete, gpointer data);
/*
 * Waits for the scope's verdicts and, if its processes have `ended`, for the bytes that they sent. NULL, and
 * no call of `done`, when there is nothing to wait for.
 */
Delivery *delivery_await(Keeper *keeper, guint scope, bool ended, guint patience_s, DeliveryDone done,
                         gpointer data);
/* Calls `done` now. */
void delivery_end(Delivery *delivery);
/* Call once the sandbox is shut down. */
void deliveries_await_all(Keeper *keeper);
void deliveries_give_up(Keeper *keeper);

/* environment.c */

/* Makes the working directory absolute: a path inside, or for an escalation the host's. */
void environment_settle_directory(const Spec *spec, Command *command);
/* `defaults` yield to the user's variables. */
void environment_complete(const Spec *spec, const GPtrArray *defaults, Command *command);
const char *sandbox_user_name(void);

/* diagnose.c */

/* Floating. */
GVariant *keeper_diagnose(Keeper *keeper, GError **error);
