#include "guest-agent/doorman.h"

#include "base/watch.h"
#include "guest-agent/network.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

static constexpr guint MAX_KNOCKS = 4096;
static constexpr gsize MAX_TCP_HEADER_SIZE = 60;
static constexpr guint32 WHOLE_PACKET = G_MAXUINT32;

struct Doorman {
    int family, fd;
    Watch *watch;
    Link *host;
    guint scope;
    ForwardedHostFunc host_of;
    gpointer data;
};

/* A SYN that waits for the host's answer. IPv6 has only ::1 here, and its raw sockets show no IP header. */
typedef struct {
    Doorman *doorman;
    struct iphdr ip;
    union {
        struct tcphdr tcp;
        guint8 with_options[MAX_TCP_HEADER_SIZE];
    };
} Knock;

/* By the id of their MSG_PROBE, for all scopes. */
static GHashTable *knocks;

/* Keeps `if_new` bytes of a SYN that has no mark, and `otherwise` bytes of any other packet. */
static bool attach_filter(int fd, guint32 tcp_offset, guint32 if_new, guint32 otherwise)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, tcp_offset + offsetof(struct tcphdr, th_flags)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, TH_SYN | TH_ACK),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (guint32)(SKF_AD_OFF + SKF_AD_MARK)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, if_new),
        BPF_STMT(BPF_RET | BPF_K, otherwise),
    };
    struct sock_fprog filter = {G_N_ELEMENTS(steps), steps};
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0;
}

bool doorman_guard(int listener)
{
    return attach_filter(listener, 0, 0, WHOLE_PACKET);
}

static guint32 sum_of_words(const void *data, gsize size)
{
    const guint8 *bytes = data;
    guint32 sum = 0;
    for (gsize i = 0; i < size; i += 2)
        sum += (guint32)bytes[i] << 8 | bytes[i + 1];
    return sum;
}

/* RFC 9293, 3.1. The loopback device leaves it unfinished in what it carries. */
static void set_checksum(Knock *knock, gsize size)
{
    knock->tcp.check = 0;
    guint32 sum = IPPROTO_TCP + (guint32)size + sum_of_words(knock->with_options, size);
    if (knock->doorman->family == AF_INET)
        sum += sum_of_words(&knock->ip.saddr, 4) + sum_of_words(&knock->ip.daddr, 4);
    else
        sum += 2 * sum_of_words(&in6addr_loopback, sizeof in6addr_loopback);
    while (sum > G_MAXUINT16)
        sum = (sum >> 16) + (sum & G_MAXUINT16);
    knock->tcp.check = htons((guint16)~sum);
}

/* A client that gets no answer sends its SYN again. */
static void send_segment(Knock *knock)
{
    gsize size = (gsize)knock->tcp.doff * 4;
    set_checksum(knock, size);
    struct sockaddr_in to_v4 = {.sin_family = AF_INET, .sin_addr = {knock->ip.daddr}};
    struct sockaddr_in6 to_v6 = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    struct iovec parts[] = {{&knock->ip, sizeof knock->ip}, {knock->with_options, size}};
    struct msghdr as_v4 = {&to_v4, sizeof to_v4, parts, 2};
    struct msghdr as_v6 = {&to_v6, sizeof to_v6, parts + 1, 1};
    (void)sendmsg(knock->doorman->fd, knock->doorman->family == AF_INET ? &as_v4 : &as_v6, MSG_DONTWAIT);
}

static void turn_into_reset(Knock *knock)
{
    guint32 client = knock->ip.saddr;
    knock->ip.saddr = knock->ip.daddr;
    knock->ip.daddr = client;
    knock->tcp = (struct tcphdr){
        .th_sport = knock->tcp.th_dport,
        .th_dport = knock->tcp.th_sport,
        .th_ack = htonl(ntohl(knock->tcp.th_seq) + 1),
        .th_off = sizeof(struct tcphdr) / 4,
        .th_flags = TH_RST | TH_ACK,
    };
}

void doorman_take_answer(guint32 id, bool is_open)
{
    Knock *knock = knocks ? g_hash_table_lookup(knocks, GUINT_TO_POINTER(id)) : nullptr;
    if (!knock)
        return;
    if (!is_open)
        turn_into_reset(knock);
    send_segment(knock);
    g_hash_table_remove(knocks, GUINT_TO_POINTER(id));
}

static bool receive_knock(Knock *knock)
{
    bool has_ip_header = knock->doorman->family == AF_INET;
    struct iovec parts[] = {{&knock->ip, sizeof knock->ip}, {knock->with_options, MAX_TCP_HEADER_SIZE}};
    struct msghdr message = {.msg_iov = has_ip_header ? parts : parts + 1, .msg_iovlen = 1U + has_ip_header};
    if (recvmsg(knock->doorman->fd, &message, MSG_DONTWAIT) < 0)
        return false;
    return !has_ip_header || knock->ip.ihl == sizeof knock->ip / 4;
}

static void on_syn(gpointer data)
{
    static guint32 last_id;
    Doorman *doorman = data;
    g_autofree Knock *knock = g_new0(Knock, 1);
    knock->doorman = doorman;
    if (!receive_knock(knock) || g_hash_table_size(knocks) >= MAX_KNOCKS)
        return;
    char address[INET_ADDRSTRLEN] = "::1";
    if (doorman->family == AF_INET)
        inet_ntop(AF_INET, &knock->ip.daddr, address, sizeof address);
    guint port = ntohs(knock->tcp.th_dport);
    const char *host = doorman->host_of(address, port, doorman->data);
    if (!host)
        return;
    link_send(doorman->host, MSG_PROBE, ++last_id, g_variant_new("(u^ayq)", doorman->scope, host, port));
    g_hash_table_insert(knocks, GUINT_TO_POINTER(last_id), g_steal_pointer(&knock));
}

Doorman *doorman_new(int family, Link *host, guint scope, ForwardedHostFunc host_of, gpointer data)
{
    auto_fd fd = socket(family, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_TCP);
    if (fd < 0 || !attach_filter(fd, family == AF_INET ? sizeof(struct iphdr) : 0, WHOLE_PACKET, 0))
        return nullptr;
    if (setsockopt(fd, SOL_SOCKET, SO_MARK, &(int){AGENT_MARK}, sizeof(int)) < 0)
        return nullptr;
    if (family == AF_INET && setsockopt(fd, IPPROTO_IP, IP_HDRINCL, &(int){1}, sizeof(int)) < 0)
        return nullptr;
    /* For a burst of connections. The kernel caps it, and a SYN that finds no room comes again. */
    (void)setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){G_MAXINT / 2}, sizeof(int));
    if (!knocks)
        knocks = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    Doorman *doorman = g_new(Doorman, 1);
    *doorman = (Doorman){family, g_steal_fd(&fd), nullptr, host, scope, host_of, data};
    doorman->watch = watch_new(doorman->fd, G_IO_IN, on_syn, doorman);
    return doorman;
}

static gboolean is_at(gpointer id, gpointer knock, gpointer doorman)
{
    return ((Knock *)knock)->doorman == doorman;
}

void doorman_free(Doorman *doorman)
{
    g_hash_table_foreach_remove(knocks, is_at, doorman);
    watch_clear(&doorman->watch);
    close_fd(&doorman->fd);
    g_free(doorman);
}
