/*
 * What a workspace knows to be the user's own, as a set of fingerprints. A fingerprint is a string that says
 * which file it is about, and what that held.
 */
#pragma once

#include "base/base.h"

typedef struct Trust Trust;

Trust *trust_new(void);
void trust_free(Trust *trust);
void trust_clear(Trust *trust);

[[nodiscard]] bool trust_has(const Trust *trust, const char *fingerprint);
/* It counts from the next trust_commit(), so that one survey judges all by the same trust. */
void trust_add(Trust *trust, const char *fingerprint);
void trust_commit(Trust *trust);
void trust_remove(Trust *trust, const char *fingerprint);

guint trust_count(const Trust *trust);
/* The rest of each fingerprint that starts with `prefix`. */
GPtrArray *trust_list(const Trust *trust, const char *prefix);
