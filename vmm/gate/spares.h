/*
 * A spare is a VM that has booted ahead of time and run nothing of the user's, so that the next start need
 * not wait for a boot. It is stored as a workspace until a caller takes it over.
 */
#pragma once

#include "model/settings.h"

#define SPARE_NAME_FORMAT "berth-spare-%u"
/* To berth-keeper, followed by a name, and a Spec as text. */
#define SPARE_OPTION "--spare"

/*
 * A hash of all that a keeper inherits or has read when it boots: settings, ids, namespaces and the state of
 * the host's packages. A spare serves only a caller with the same.
 */
char *surroundings_digest(void);
