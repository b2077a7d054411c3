/* The inside of a BerthOptions, and the steps from the text of options to a workspace's definition. */
#pragma once

#include "lib/berth.h"
#include "model/config.h"
#include "model/option-table.h"

struct _BerthOptions {
    GObject parent;
    Spec *spec; /* its paths to hide, protect and unprotect are as they were typed */
    Command *command;
    LaunchOptions launch;
    GPtrArray *preset_names;  /* those applied so far */
    GPtrArray *preset_shares; /* they yield to the caller's own, and do not replace the current directory */
    GPtrArray *preset_paths;  /* ConfigItems to hide, protect or unprotect, which need not exist */
    GPtrArray *caches;        /* shares whose source is only a name */
};

/* options.c */

/* A new reference to `options`, or for NULL to empty ones. */
BerthOptions *options_or_empty(BerthOptions *options);

/* option-values.c */

typedef struct {
    BerthOptions *options;
    const Option *option;
    const char *text;       /* NULL for an option that takes no value */
    const ConfigItem *item; /* where a preset has it, or NULL */
} Assignment;

[[nodiscard]] bool option_assign(const Assignment *assignment, GError **error);

/* presets.c */

[[nodiscard]] bool preset_apply(BerthOptions *options, const char *name, GError **error);

/* share-text.c */

/* With "~" and links resolved. NULL, with errno set, if it does not exist. */
char *resolve_host_path(const char *text);
/* SRC[:DST][:MODE] */
Share *share_parse(const char *text, GError **error);
Share *share_resolve(const char *source, const char *target, ShareMode mode, GError **error);
/* The path inside that DST stands for. */
char *target_parse(const char *text, GError **error);

/* definition.c */

/* The definition of a new workspace, with the defaults filled in. */
Spec *definition_build(BerthWorkspace *workspace, const BerthOptions *options, GError **error);
