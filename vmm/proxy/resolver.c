#include "proxy/resolver.h"

#include "base/watch.h"
#include "proxy/proxy.h"
#include "seccomp/confine.h"

#include <gio/gunixinputstream.h>
#include <netdb.h>
#include <resolv.h>

/* An answer is addresses, each ended by a newline, or this and the reason why there are none. */
static constexpr char FAILURE_MARK = '!';
static constexpr gsize MAX_ANSWER_SIZE = (gsize)16 * 1024;
static constexpr gsize MAX_NAME_SIZE = 255;

/* The child. */

typedef struct {
    char *name;
    guint type; /* of record, or 0 for addresses */
    int answer_fd;
} Lookup;

static bool is_plain_name(const char *name)
{
    gsize length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_");
    return name[length] == '\0' && length <= MAX_NAME_SIZE;
}

static char *answer_for(const char *name)
{
    static const struct addrinfo hints = {.ai_flags = AI_ADDRCONFIG, .ai_socktype = SOCK_STREAM};
    if (!is_plain_name(name))
        return g_strdup_printf("%cthat is no host name", FAILURE_MARK);
    struct addrinfo *found;
    int code = getaddrinfo(name, nullptr, &hints, &found);
    if (code != 0)
        return g_strdup_printf("%c%s", FAILURE_MARK, gai_strerror(code));
    GString *answer = g_string_new(nullptr);
    for (const struct addrinfo *item = found; item; item = item->ai_next) {
        char text[NI_MAXHOST];
        if (getnameinfo(item->ai_addr, item->ai_addrlen, text, sizeof text, nullptr, 0, NI_NUMERICHOST) != 0)
            continue;
        if (answer->len + strlen(text) < MAX_ANSWER_SIZE)
            g_string_append_printf(answer, "%s\n", text);
    }
    freeaddrinfo(found);
    return g_string_free(answer, false);
}

/* The name server's packet as it came. */
static void answer_query(const Lookup *lookup)
{
    guint8 packet[MAX_DNS_ANSWER_SIZE];
    int size = is_plain_name(lookup->name)
                   ? res_query(lookup->name, ns_c_in, (int)lookup->type, packet, sizeof packet)
                   : -1;
    /* This fails only when the proxy no longer waits for it. */
    if (size > 0 && (gsize)size <= sizeof packet)
        (void)write_all(lookup->answer_fd, packet, (gsize)size);
}

static void answer_lookup(gpointer data, gpointer unused)
{
    g_autofree Lookup *lookup = data;
    g_autofree char *name = lookup->name;
    auto_fd answer_fd = lookup->answer_fd;
    if (lookup->type) {
        answer_query(lookup);
        return;
    }
    g_autofree char *answer = answer_for(name);
    /* This fails only when the proxy no longer waits for it. */
    (void)write_all(answer_fd, answer, strlen(answer));
}

[[noreturn]] static void serve_lookups(int fd)
{
    static const char *const settings[] = {"RES_OPTIONS", "LOCALDOMAIN", "HOSTALIASES", "RESOLV_HOST_CONF",
                                           nullptr};
    g_autoptr(GError) error = nullptr;
    close_other_fds(fd);
    /* Neither is vital: the name is for people, and the end of its channel ends it too. */
    (void)prctl(PR_SET_NAME, "berth-resolver");
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!confine_helper(&resolver_filter, settings, &error)) {
        g_printerr("berth-resolver: %s\n", error->message);
        _exit(EXIT_FAILURE);
    }
    Channel *proxy = channel_new(fd, true);
    /* A lookup can take many seconds, and must not hold up the others. */
    GThreadPool *threads = g_thread_pool_new(answer_lookup, nullptr, MAX_CONNECTIONS, false, nullptr);
    for (;;) {
        g_auto(Message) request = {};
        if (!channel_receive(proxy, &request, -1, nullptr))
            _exit(EXIT_SUCCESS);
        if (request.type != MSG_LOOK_UP || request.n_fds != 1)
            _exit(EXIT_FAILURE);
        Lookup *lookup = g_new(Lookup, 1);
        lookup->answer_fd = g_steal_fd(&request.fds[0]);
        g_variant_get(request.body, "(u^ay)", &lookup->type, &lookup->name);
        /* Without a new thread it stays queued for one of the others. */
        (void)g_thread_pool_push(threads, lookup, nullptr);
    }
}

/* The proxy's side. */

/* NOLINTNEXTLINE(misc-use-internal-linkage): GObject has no static form of this. */
G_DECLARE_FINAL_TYPE(ChildResolver, child_resolver, BERTH, CHILD_RESOLVER, GResolver)

struct _ChildResolver { /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): GObject's name */
    GResolver parent;
    GMutex lock; /* of the channel */
    Channel *child;
};

G_DEFINE_FINAL_TYPE(ChildResolver, child_resolver, G_TYPE_RESOLVER)

/* Takes `answer_fd`. */
static bool send_lookup(ChildResolver *resolver, const char *name, guint type, int answer_fd, GError **error)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&resolver->lock);
    return channel_send(resolver->child, MSG_LOOK_UP, g_variant_new("(u^ay)", type, name), &answer_fd, 1,
                        error);
}

/* The child's answer, with a NUL behind it. */
static char *ask_child(GResolver *resolver, const char *name, guint type, gsize *size,
                       GCancellable *cancellable, GError **error)
{
    int ends[2];
    if (!make_pipe(ends, error))
        return nullptr;
    g_autoptr(GInputStream) input = g_unix_input_stream_new(ends[0], true);
    if (!send_lookup(BERTH_CHILD_RESOLVER(resolver), name, type, ends[1], error))
        return nullptr;
    g_autofree char *answer = g_malloc0(MAX_ANSWER_SIZE + 1);
    if (!g_input_stream_read_all(input, answer, MAX_ANSWER_SIZE, size, cancellable, error))
        return nullptr;
    return g_steal_pointer(&answer);
}

GBytes *resolver_query(const char *name, guint type)
{
    g_autoptr(GResolver) resolver = g_resolver_get_default();
    gsize size;
    char *packet = ask_child(resolver, name, type, &size, nullptr, nullptr);
    return packet ? g_bytes_new_take(packet, size) : nullptr;
}

static GList *parse_answer(const char *name, const char *answer, GError **error)
{
    GList *addresses = nullptr;
    g_auto(GStrv) lines = g_strsplit(answer, "\n", -1);
    for (char **line = lines; *line; line++) {
        GInetAddress *address = g_inet_address_new_from_string(*line);
        if (address)
            addresses = g_list_append(addresses, address);
    }
    if (!addresses)
        g_set_error(error, G_RESOLVER_ERROR, G_RESOLVER_ERROR_NOT_FOUND, "cannot resolve %s: %s", name,
                    *answer == FAILURE_MARK ? answer + 1 : "it has no address");
    return addresses;
}

static GList *lookup_by_name(GResolver *resolver, const char *name, GCancellable *cancellable, GError **error)
{
    g_autofree char *answer = ask_child(resolver, name, 0, nullptr, cancellable, error);
    return answer ? parse_answer(name, answer, error) : nullptr;
}

static void child_resolver_class_init(ChildResolverClass *class)
{
    G_RESOLVER_CLASS(class)->lookup_by_name = lookup_by_name;
}

static void child_resolver_init(ChildResolver *resolver)
{
    g_mutex_init(&resolver->lock);
}

static void on_child_ended(gpointer unused)
{
    g_debug("the resolver has ended, and so does the proxy");
    _exit(EXIT_FAILURE);
}

bool resolver_start(GError **error)
{
    int ends[2];
    if (!make_socket_pair(ends, error))
        return false;
    auto_fd own_end = ends[0];
    auto_fd far_end = ends[1];
    pid_t child = fork();
    if (child < 0)
        return fail_errno(error, "cannot start the resolver");
    if (child == 0)
        serve_lookups(far_end);

    g_autoptr(ChildResolver) resolver = g_object_new(child_resolver_get_type(), nullptr);
    /* The child never writes there, so it is readable only at its end. */
    watch_new(own_end, G_IO_IN, on_child_ended, nullptr);
    resolver->child = channel_new(g_steal_fd(&own_end), true);
    g_resolver_set_default(G_RESOLVER(resolver));
    return true;
}
