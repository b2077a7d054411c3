/*
 * The table of every option that berth has.
 *
 * One row gives an option its place on the command line, in --help, the man page and the completions, in
 * presets and in berth_options_set(). A row whose value goes into a Spec also has it stored with the
 * workspace and shown by `berth inspect`. So a new stored option needs a member in spec.h, a row, and the
 * code that acts on it.
 */
#pragma once

#include "model/spec.h"

/* How an option's text is read. lib/option-values.c has a reader for each. */
typedef enum : guint8 {
    VALUE_NONE, /* it takes no value, and sets a bool or one flag */
    VALUE_TEXT,
    VALUE_NAME, /* like a workspace's */
    VALUE_COUNT,
    VALUE_LINE_NUMBER,
    VALUE_SIZE,
    VALUE_DURATION,
    VALUE_CHOICE,
    VALUE_GLOB,
    VALUE_PATH_INSIDE,
    VALUE_PATH_IN_SHARE, /* looked up once all shares are known */
    VALUE_PATH_ON_HOST,
    VALUE_WORKDIR,
    VALUE_HOME,
    VALUE_SHARE,
    VALUE_TOOLCHAIN,
    VALUE_CACHE,
    VALUE_VARIABLE,
    VALUE_ENV_FILE,
    VALUE_PRESET,
    VALUE_HOST_RULE,
    VALUE_PORT_PAIR,
    N_VALUE_TYPES
} ValueType;

/* The struct that an option's value goes into. */
typedef enum : guint8 {
    TARGET_FRONT_END, /* none: the command line acts on it, and libberth refuses it */
    TARGET_SPEC,
    TARGET_COMMAND,
    TARGET_LAUNCH,
    TARGET_OTHER_OPTIONS, /* it stands for values of other options */
} OptionTarget;

/* Options that concern one start of a workspace, and are not stored. */
typedef struct {
    bool timings, leased, temporary, no_default_share;
    bool cold; /* no spare is used, so that the doctor sees a real boot */
} LaunchOptions;

typedef struct {
    BerthOptionInfo info;
    ValueType type;
    OptionTarget target;
    Field field;                /* the member of the target */
    const char *report_key;     /* in `berth inspect`, or NULL to leave it out there */
    guint flag;                 /* the bit to set, where the member holds flags */
    const char *const *choices; /* for VALUE_CHOICE; the member gets the index */
} Option;

/* Ends with a row that has no name. */
extern const Option option_table[];

/* By its long name, or NULL. */
const Option *option_find(const char *name);
/* Whether `subcommand`, such as "run" or "fs read", takes the option. */
[[nodiscard]] bool option_applies_to(const BerthOptionInfo *info, const char *subcommand);
/* Whether a second value adds to the first. Otherwise it replaces it. */
[[nodiscard]] bool option_is_repeatable(const Option *option);
/* Adds the stored options that have a `report_key` to an a{sv}. */
void options_report(const Spec *spec, GVariantBuilder *object);
