/*
 * The single files that are hidden or protected, by name. A mask is a mount, which goes when the host
 * replaces its file and cannot cover a name that does not exist. This table lets the guard stand in for it.
 */
#pragma once

#include "view/caller-paths.h"
#include "view/layout.h"

typedef struct MaskedFiles MaskedFiles;

/* `shares_root` is as for guard_new(). */
MaskedFiles *masked_files_new(const char *shares_root);
void masked_files_free(MaskedFiles *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MaskedFiles, masked_files_free)

/* Takes the masks from a layout of all shares. `hidden` has paths of the host, which a grant may bring in. */
void masked_files_set(MaskedFiles *files, const Layout *layout, const GPtrArray *hidden);
/* Whether any file has a mask of this kind or a stricter one. */
[[nodiscard]] bool masked_files_have(const MaskedFiles *files, MaskKind kind);
/* Whether a path's last name is masked. A folder above a masked file has the kind MASK_NO_RENAME. */
[[nodiscard]] bool masked_files_find(const MaskedFiles *files, Lookup *lookup, MaskKind *kind);
/*
 * Whether a file of this kind or a stricter one is without its mask, as the thread sees it. It says so once
 * for each file, because one that a refresh leaves bare is not berth's to cover.
 */
[[nodiscard]] bool masked_files_lost_mask(MaskedFiles *files, pid_t thread, MaskKind kind);
