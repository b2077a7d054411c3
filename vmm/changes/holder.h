/*
 * Takes triggers out of the host's way, and into a workspace's held files. A throwaway workspace gets a store
 * only when it needs one for that. These calls block, and one thread at a time may make them.
 */
#pragma once

#include "state/store.h"
#include "triggers/surveyor.h"

/* What a person has to be told. */
typedef struct {
    char *path;
    char *sentence;
    char *workspace; /* that keeps it; NULL if it could only be renamed */
    bool is_throwaway;
} HeldFile;

void held_file_free(gpointer data);

typedef struct Holder Holder;

/* `workspace` names the store, and is NULL for a throwaway workspace. */
Holder *holder_new(const char *workspace, bool is_throwaway);
void holder_free(Holder *holder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Holder, holder_free)

/* Both are NULL while there is no store. */
const char *holder_workspace(const Holder *holder);
const Store *holder_existing_store(Holder *holder);
/* Opens the store, or makes one with the definition `spec`. */
const Store *holder_store(Holder *holder, const Spec *spec, GError **error);

/*
 * Surveys and holds until nothing is left, or until it is plain that a command keeps making more. Returns the
 * last survey. Fails if a trigger stays where it was.
 */
Survey *holder_sweep(Holder *holder, Surveyor *surveyor, const Spec *spec, SurveyOptions options,
                     GError **error);
/* From now on, commands write to the held files directly when they write below this path of the host. */
void holder_note_overlay(Holder *holder, const char *path);
/* Finds what they have written there. If they `are_idle`, it also drops the copies that equal the host's
 * files. */
void holder_collect(Holder *holder, bool are_idle);
/* Removes the new folders that holding has left empty. */
void holder_tidy(Holder *holder);
/* Whether anything is held. If not, a throwaway workspace's store is removed. */
bool holder_conclude(Holder *holder);

/* The HeldFiles since the last call. */
GPtrArray *holder_take_news(Holder *holder);
/* The lines that tell a person of such files, and of what to do with them. */
GPtrArray *held_files_describe(const GPtrArray *files);
