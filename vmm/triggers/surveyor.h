/*
 * A trigger is a file or a git setting by which a tool on the host runs a program that nobody has asked for:
 * a hook, core.fsmonitor, an editor's tasks. A survey finds all that lie in a workspace's shares, and tells
 * the user's own from those that the sandbox has made. It runs no program, and changes nothing for good.
 *
 * What is there before the sandbox can write to a share is the user's, and is trusted. So is whatever appears
 * later in a place that is read-only inside. Anything else is taken for the sandbox's.
 */
#pragma once

#include "model/spec.h"
#include "triggers/folder-index.h"
#include "triggers/trust.h"

/* A trigger that has been renamed to end in this does nothing. */
#define SET_ASIDE_SUFFIX ".berth-held"

/* A file that the sandbox has made, or some settings in one. */
typedef struct {
    char *path;
    Share *share; /* that it lies in, with the source where that is now */
    const char *reason;
    GPtrArray *settings; /* as setting_id() gives them; empty if the whole file is meant */
    GPtrArray *replaced; /* the user's own settings of the same keys */
} Trigger;

/* A path at which a file would be a trigger. */
typedef struct {
    char *path;
    bool is_protected;   /* what is there is the user's, and must be read-only inside */
    bool is_pinned;      /* and the folders above it must stay where they are */
    bool is_work_folder; /* it is a folder, and not inside a git folder */
    bool is_checked_out; /* a git in the sandbox may have to write there, to switch branches */
} Place;

typedef struct {
    GPtrArray *triggers;
    GPtrArray *places;
    GPtrArray *special_files; /* the paths of sockets and named pipes */
} Survey;
void survey_free(Survey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Survey, survey_free)

typedef enum : guint8 {
    SURVEY_FOR_SANDBOX,      /* which cannot write to the folder of a review share */
    SURVEY_FOR_NEAR_SANDBOX, /* the same on the host's kernel, where sockets in any share are within reach */
    SURVEY_FOR_APPLY,        /* which writes to the folders of review shares too */
} SurveyPurpose;

typedef struct {
    RefreshFlags refresh;
    bool git_is_idle; /* no command is running whose rebase would be disturbed */
    bool is_routine;  /* no command waits to start after it */
} SurveyOptions;

/* The folders and the trust that one workspace's surveys share. One thread at a time may use it. */
typedef struct Surveyor Surveyor;

Surveyor *surveyor_new(SurveyPurpose purpose);
void surveyor_free(Surveyor *surveyor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Surveyor, surveyor_free)

/* surveyor_finish() must follow, when the triggers have been dealt with. */
Survey *surveyor_run(Surveyor *surveyor, const Spec *spec, SurveyOptions options, GError **error);
void surveyor_finish(Surveyor *surveyor);

Trust *surveyor_trust(const Surveyor *surveyor);
/* Nothing runs in the sandbox any more, so all that the next survey finds is the user's. */
void surveyor_reset(Surveyor *surveyor);

/* Descriptors, as ints, that are readable when a share has changed. They last until the next survey. */
GArray *surveyor_events(const Surveyor *surveyor);
/* As folder_index_signature(), for a path of the host. */
guint64 surveyor_signature(const Surveyor *surveyor, const char *path);

/* What editors and agents run at the top of a folder. NULL after the last. */
const char *editor_place_name(guint number);

/* A key, and then "\n" and the value if there is one. */
char *setting_id(const char *key, const char *value);
