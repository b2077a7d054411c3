/*
 * Makes the kernel turn a program's direct connections to the agent's own port. That takes addresses and
 * routes, all of which lead to the loopback device, and an nftables rule. The agent is static and small, so
 * it writes the netlink messages itself.
 */
#include "guest-agent/network.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/ip.h>
#include <sys/ioctl.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#define TABLE "berth"
#define CHAIN "output"
static constexpr int PRIORITY_OF_DNAT = -100;
static constexpr guint32 DESTINATION_PORT_OFFSET = 2;

static bool configure(unsigned long request, void *argument)
{
    auto_fd fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    return ioctl(fd, request, argument) == 0 || errno == EEXIST;
}

static struct sockaddr socket_address(guint32 address)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr any;
    } both = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(address)}}};
    return both.any;
}

bool loopback_up(GError **error)
{
    if (!configure(SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK}))
        return fail_errno(error, "cannot bring up the loopback device");
    /* With only 127.0.0.1, glibc's AI_ADDRCONFIG takes IPv4 for absent, and does not even find localhost. */
    if (!configure(SIOCSIFADDR,
                   &(struct ifreq){.ifr_name = "lo:0", .ifr_addr = socket_address(INADDR_LOOPBACK + 0x100)}))
        return fail_errno(error, "cannot give the loopback device its address");
    return true;
}

static bool add_route(guint32 address, guint32 mask)
{
    return configure(SIOCADDRT, &(struct rtentry){.rt_dst = socket_address(address),
                                                  .rt_genmask = socket_address(mask),
                                                  .rt_flags = RTF_UP,
                                                  .rt_dev = "lo"});
}

/* Without a route a connection fails at once, so only what may be allowed gets one. */
static bool add_routes(const Routes *routes)
{
    if (!configure(SIOCSIFADDR, &(struct ifreq){.ifr_name = "lo:1", .ifr_addr = socket_address(OWN_ADDRESS)}))
        return false;
    if (!configure(SIOCSIFNETMASK,
                   &(struct ifreq){.ifr_name = "lo:1", .ifr_netmask = socket_address(STAND_IN_MASK)}))
        return false;
    FOR_EACH (const char, address, routes->addresses)
        if (!add_route(ntohl(inet_addr(address)), G_MAXUINT32))
            return false;
    if (routes->any_address)
        return add_route(0, 0);
    return true;
}

/* Netlink messages and attributes both begin with their length, which is known when they end. */

static guint begin_attribute(GByteArray *out, guint16 type)
{
    g_byte_array_append(out, (guint8 *)&(struct nlattr){.nla_type = type}, NLA_HDRLEN);
    return out->len - NLA_HDRLEN;
}

static void end_attribute(GByteArray *out, guint start)
{
    memcpy(out->data + start, &(guint16){(guint16)(out->len - start)}, sizeof(guint16));
    g_byte_array_append(out, (guint8[NLA_ALIGNTO]){0}, NLA_ALIGN(out->len) - out->len);
}

static void put(GByteArray *out, guint16 type, const void *data, guint size)
{
    guint start = begin_attribute(out, type);
    g_byte_array_append(out, data, size);
    end_attribute(out, start);
}

static void put_number(GByteArray *out, guint16 type, guint32 number)
{
    put(out, type, &(guint32){htonl(number)}, sizeof number);
}

static void put_string(GByteArray *out, guint16 type, const char *text)
{
    put(out, type, text, (guint)strlen(text) + 1);
}

static guint begin_message(GByteArray *out, guint16 type, guint16 flags)
{
    bool batch = type >= NFNL_MSG_BATCH_BEGIN;
    struct {
        struct nlmsghdr header;
        struct nfgenmsg family;
    } head = {
        {.nlmsg_type = batch ? type : NFNL_SUBSYS_NFTABLES << 8 | type, .nlmsg_flags = NLM_F_REQUEST | flags},
        {.nfgen_family = NFPROTO_IPV4, .res_id = batch ? htons(NFNL_SUBSYS_NFTABLES) : 0}};
    g_byte_array_append(out, (guint8 *)&head, sizeof head);
    return out->len - sizeof head;
}

static void end_message(GByteArray *out, guint start)
{
    memcpy(out->data + start, &(guint32){out->len - start}, sizeof(guint32));
}

/* An expression of a rule: numbers for its attributes 1, 2 and so on, and then perhaps one of data. */
static void put_expression(GByteArray *out, const char *name, const guint32 *numbers, guint16 count,
                           const void *data, guint size)
{
    guint element = begin_attribute(out, NLA_F_NESTED | NFTA_LIST_ELEM);
    put_string(out, NFTA_EXPR_NAME, name);
    guint attributes = begin_attribute(out, NLA_F_NESTED | NFTA_EXPR_DATA);
    for (guint16 i = 0; i < count; i++)
        put_number(out, i + 1, numbers[i]);
    if (data) {
        guint value = begin_attribute(out, NLA_F_NESTED | (count + 1));
        put(out, NFTA_DATA_VALUE, data, size);
        end_attribute(out, value);
    }
    end_attribute(out, attributes);
    end_attribute(out, element);
}

static void match_meta(GByteArray *out, guint32 key, guint32 comparison, const void *value, guint size)
{
    put_expression(out, "meta", (guint32[]){NFT_REG_1, key}, 2, nullptr, 0);
    put_expression(out, "cmp", (guint32[]){NFT_REG_1, comparison}, 2, value, size);
}

static void match_payload(GByteArray *out, guint32 header, guint32 offset, guint32 comparison,
                          const void *value, guint size)
{
    put_expression(out, "payload", (guint32[]){NFT_REG_1, header, offset, size}, 4, nullptr, 0);
    put_expression(out, "cmp", (guint32[]){NFT_REG_1, comparison}, 2, value, size);
}

/* TCP to any address outside 127/8, or else to 127.0.0.1 except the proxy, goes to REDIRECT_PORT. */
static void put_rule(GByteArray *out, bool loopback)
{
    const guint32 destination = offsetof(struct iphdr, daddr);
    guint message = begin_message(out, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
    put_string(out, NFTA_RULE_TABLE, TABLE);
    put_string(out, NFTA_RULE_CHAIN, CHAIN);
    guint expressions = begin_attribute(out, NLA_F_NESTED | NFTA_RULE_EXPRESSIONS);
    match_meta(out, NFT_META_L4PROTO, NFT_CMP_EQ, &(guint8){IPPROTO_TCP}, 1);
    match_meta(out, NFT_META_MARK, NFT_CMP_NEQ, &(guint32){AGENT_MARK}, 4);
    match_payload(out, NFT_PAYLOAD_NETWORK_HEADER, destination, loopback ? NFT_CMP_EQ : NFT_CMP_NEQ,
                  (guint8[]){127, 0, 0, 1}, loopback ? 4 : 1);
    if (loopback)
        match_payload(out, NFT_PAYLOAD_TRANSPORT_HEADER, DESTINATION_PORT_OFFSET, NFT_CMP_NEQ,
                      &(guint16){htons(SANDBOX_PROXY_PORT)}, 2);
    put_expression(out, "immediate", (guint32[]){NFT_REG_1}, 1, &(guint16){htons(REDIRECT_PORT)}, 2);
    put_expression(out, "redir", (guint32[]){NFT_REG_1}, 1, nullptr, 0);
    end_attribute(out, expressions);
    end_message(out, message);
}

static void put_empty_chain(GByteArray *out)
{
    guint message = begin_message(out, NFT_MSG_NEWTABLE, NLM_F_CREATE);
    put_string(out, NFTA_TABLE_NAME, TABLE);
    end_message(out, message);

    message = begin_message(out, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    put_string(out, NFTA_CHAIN_TABLE, TABLE);
    put_string(out, NFTA_CHAIN_NAME, CHAIN);
    put_string(out, NFTA_CHAIN_TYPE, "nat");
    guint hook = begin_attribute(out, NLA_F_NESTED | NFTA_CHAIN_HOOK);
    put_number(out, NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT);
    put_number(out, NFTA_HOOK_PRIORITY, (guint32)PRIORITY_OF_DNAT);
    end_attribute(out, hook);
    end_message(out, message);

    message = begin_message(out, NFT_MSG_DELRULE, 0);
    put_string(out, NFTA_RULE_TABLE, TABLE);
    put_string(out, NFTA_RULE_CHAIN, CHAIN);
    end_message(out, message);
}

static bool set_rules(bool any_loopback)
{
    g_autoptr(GByteArray) batch = g_byte_array_new();
    end_message(batch, begin_message(batch, NFNL_MSG_BATCH_BEGIN, 0));
    put_empty_chain(batch);
    put_rule(batch, false);
    if (any_loopback)
        put_rule(batch, true);
    end_message(batch, begin_message(batch, NFNL_MSG_BATCH_END, 0));

    auto_fd fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (fd < 0 || send(fd, batch->data, batch->len, 0) < 0)
        return false;
    /* The batch has run by now, and only a failure is answered. */
    struct {
        struct nlmsghdr header;
        struct nlmsgerr failure;
    } answer;
    if (recv(fd, &answer, sizeof answer, MSG_DONTWAIT) < 0)
        return errno == EAGAIN;
    errno = -answer.failure.error;
    return false;
}

bool redirect_apply(const Routes *routes, GError **error)
{
    if (!guest_load_modules("network", error))
        return false;
    if (set_rules(routes->any_loopback) && add_routes(routes))
        return true;
    return fail(error, BERTH_ERROR_UNAVAILABLE,
                "programs that ignore the proxy variables have no network, because nftables refuses NAT: %s; "
                "try 'sudo modprobe -a nft_chain_nat nft_redir'",
                strerrordesc_np(errno));
}
