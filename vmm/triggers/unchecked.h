/*
 * While a sandbox can write to its shares, a file in the state folder says so, with the trust to judge them
 * by. Its keeper holds a lock on it. If the keeper dies, the next start of any workspace finds the file
 * without a lock, and holds what that sandbox has left.
 */
#pragma once

#include "model/spec.h"
#include "triggers/trust.h"

typedef struct {
    char *workspace;         /* the store for held files, or NULL if there is none yet */
    bool is_throwaway;       /* so that store is of no use unless it holds something */
    GPtrArray *spec;         /* one Spec */
    GPtrArray *fingerprints; /* of the trust */
} Unchecked;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Unchecked, record_free)

/* Such a file, locked. */
typedef struct UncheckedFile UncheckedFile;

UncheckedFile *unchecked_file_new(void);
/* The file stays, unless it has been removed. */
void unchecked_file_free(UncheckedFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UncheckedFile, unchecked_file_free)

[[nodiscard]] bool unchecked_file_write(UncheckedFile *file, const Spec *spec, const Trust *trust,
                                        const char *workspace, bool is_throwaway, GError **error);
/* Makes it survive a loss of power, which takes too long for a start. */
void unchecked_file_flush(UncheckedFile *file);
/* Says that all has been checked. That costs each command less than removing the file and making it again. */
void unchecked_file_void(UncheckedFile *file);
void unchecked_file_remove(UncheckedFile *file);

/* The UncheckedFiles of dead keepers. */
GPtrArray *unchecked_files_claim(void);
/* NULL if it is void or damaged. */
Unchecked *unchecked_file_read(const UncheckedFile *file);
