/*
 * Which hosts may be reached. A rule is written [!][private:]HOST[:PORT], where HOST is a canonical host,
 * *.NAME or *, and ! denies. The last rule that matches decides, and a scope's own rules come after the
 * workspace's.
 */
#pragma once

#include "net/address.h"
#include "wire/protocol.h"

#define PRIVATE_PREFIX "private:"
constexpr guint MAX_HOST_RULES = 10000;

/*
 * Allows or denies `typed` in a list of written rules, and drops those that it makes pointless. A name
 * without a dot is allowed only after "private:".
 */
[[nodiscard]] bool host_rules_change(GPtrArray *rules, const char *typed, bool allow, GError **error);

typedef struct Allowlist Allowlist;

Allowlist *allowlist_new(void);
void allowlist_free(Allowlist *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Allowlist, allowlist_free)
/* Scope 0 is the workspace. */
void allowlist_set(Allowlist *list, guint scope, const char *const *rules);

/* Port 0 asks whether any port is allowed. */
[[nodiscard]] bool allowlist_has_host(const Allowlist *list, guint scope, const char *host, guint port);
/* Whether it is allowed by its own name, and not only by a wildcard. */
[[nodiscard]] bool allowlist_names_host(const Allowlist *list, guint scope, const char *host, guint port);
/* Whether an allowed host may be reached at an address that it has resolved to. */
[[nodiscard]] bool allowlist_has_address(const Allowlist *list, guint scope, const char *host,
                                         const char *address, guint port);
Routes *allowlist_routes(const Allowlist *list, guint scope);

/* Names the host, and the option that would allow it. `rule` is that option's value. */
char *refusal_text(const char *host, guint port, const char *rule);
