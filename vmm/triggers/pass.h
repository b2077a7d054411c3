/* One survey while it is under way: what surveyor.c, places.c and repositories.c share. */
#pragma once

#include "triggers/surveyor.h"

/* A shared folder. */
typedef struct {
    Share *share;    /* its source is where the folder is now */
    char *shared_as; /* the source in the definition */
    int fd;
    char *identity;
    FolderIndex *index;       /* NULL if only its top matters */
    const FolderFinds *finds; /* the same */
    gint64 next_refresh;      /* of a read-only share */
    bool is_suspect;          /* the sandbox may have written to the host's folder since the trust began */
    GPtrArray *made_inside;   /* for the index's notes: the repositories in it that a sandbox has made */
} Root;

typedef struct {
    const Spec *spec;
    SurveyOptions options;
    GPtrArray *roots;
    Trust *trust;
    GHashTable *made_inside; /* identities of git folders */
    GHashTable
        *absent_since; /* for the user's files that have gone, by fingerprint: a gint64 of monotonic time */
    Survey *survey;

    GHashTable *sealed; /* paths at and below which the sandbox cannot write */
    GHashTable *seen;   /* so that nothing is looked at twice */
    GHashTable *looks;  /* a struct statx for each path that has been looked at, or NULL if it is not there */
    bool is_adopting;   /* the user has just pointed git here, and so answers for what there is */
    guint n_trusted;    /* counts the user's hooks and settings that have been met */
    GError *failure;
} Pass;

typedef enum : guint8 {
    VERDICT_SUSPECT,
    VERDICT_KNOWN,
    VERDICT_ADOPTED, /* it is new, and the user's */
} Verdict;

/* How a place is treated. */
typedef struct {
    const char *reason;
    bool is_pinned;
    bool is_file;  /* a folder of that name does nothing */
    bool is_hooks; /* samples do nothing */
    bool is_in_git_folder;
    bool stays_removable; /* it is not made read-only while it does nothing */
    const char *twin;     /* the same place in the main work tree, of which a copy is harmless; or NULL */
} PlaceKind;

/* places.c. Paths are absolute and canonical, except where they are to be followed. */

/* The nearest share through which the sandbox can write to `path`, or NULL. */
const Root *pass_writable_root(const Pass *pass, const char *path);
[[nodiscard]] bool pass_is_suspect(const Pass *pass, const char *path);
/* Whether the repository of a work tree is writable by the user's choice. */
[[nodiscard]] bool pass_git_is_unprotected(const Pass *pass, const char *work_tree);
/* True only the first time. */
[[nodiscard]] bool pass_first_visit(Pass *pass, const char *kind, const char *path);

/* False if there is no such file, or the user's tools could not reach it either. */
[[nodiscard]] bool pass_look(Pass *pass, const char *path, struct statx *status);
/* A regular file of up to 1 MiB, with a NUL added; or NULL. It follows no link. */
GBytes *pass_read(Pass *pass, const char *path);
/* It stays the same when the file is renamed. */
char *identity_of(const struct statx *status);

/*
 * Judges that the file at `path` says `what`, and trusts that from now on unless it is suspect. `content` is
 * all that was read from it, or NULL.
 */
Verdict pass_judge(Pass *pass, const char *path, const char *what, GBytes *content);
Trigger *pass_add_trigger(Pass *pass, const char *path, const char *reason);
/* Makes a path read-only inside. */
Place *pass_protect(Pass *pass, const char *path, bool is_pinned);

/*
 * Resolves `path`, which starts at `base` unless it is absolute, and need not exist. The user's links on the
 * way are protected. NULL if one is the sandbox's, which makes it a trigger, or if the path has no fixed end.
 */
char *pass_follow(Pass *pass, const char *base, const char *path, const PlaceKind *kind);
/* Follows a path, and protects what is there if it is the user's. Otherwise each file there is a trigger. */
void pass_add_place(Pass *pass, const char *base, const char *path, const PlaceKind *kind);
/* Protects a file that is the user's, and returns whether it is. An absent one is, if it was a moment ago. */
bool pass_protect_own_file(Pass *pass, const char *path, bool is_pinned);

/* editors.c */
void pass_add_editor_places(Pass *pass, const Root *root);

/* repositories.c */
void pass_add_repositories(Pass *pass);

/* git-settings.c */

/* A trusted setting that names files. */
typedef struct PathSetting PathSetting;
GPtrArray *path_settings_new(void);
/* Judges a settings file and those that it includes. Adds to `settings`. */
void pass_read_settings(Pass *pass, const char *folder, const char *name, bool is_pinned,
                        GPtrArray *settings);

/* A repository, as git sees it from one work tree. */
typedef struct {
    const char *git_folder;
    const char *work_tree;      /* or NULL */
    const char *main_work_tree; /* if `work_tree` is a linked one */
    bool is_pinned;
} Repository;
/* Adds the places that the settings name. */
void pass_add_setting_places(Pass *pass, const Repository *repository, const GPtrArray *settings);
