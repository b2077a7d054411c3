/*
 * Path policy: which paths of which shares are hidden or protected, and the layers that follow from that.
 * Besides what the user names, it covers berth's own folders and the files that tools on the host execute,
 * such as git's hooks. It reads the host's folders and changes none.
 */
#pragma once

#include "model/spec.h"
#include "view/layout.h"

typedef struct {
    char *path;   /* on the host */
    char *target; /* where it leads, if it is a link; the rule covers both */
    MaskKind kind;
    Mask *by_default; /* NULL for a rule of the user's or for berth's own folders */
} Rule;

/* The rules that `spec` gives, and those that keep berth's own folders out of every share. */
GPtrArray *rules_new(const Spec *spec);
/* Adds a rule for each of the masks that a survey has found, whose paths are the host's. */
void rules_add_defaults(GPtrArray *rules, const GPtrArray *masks, bool with_overlays);
/* Whether any rule covers a path of the host. */
[[nodiscard]] bool rules_cover(const GPtrArray *rules, const char *path);

[[nodiscard]] bool plan_check_share(const Spec *spec, const Share *share, GError **error);
/* `prefix` is the part of the export that the layer goes to. */
Layer *plan_layer(const Spec *spec, const GPtrArray *rules, const Share *share, const char *prefix);
/* The shares at or below `target`, outer ones first. The list does not own them. */
GPtrArray *plan_shares_below(const Spec *spec, const char *target);
/* The nearest share that `share` lies inside, or NULL. */
const Share *plan_outer_share(const Spec *spec, const Share *share);
