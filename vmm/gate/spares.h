/* A spare is a booted VM that has run nothing of the user's. It is stored as a workspace until one takes it
 * over. */
#pragma once

#include "model/settings.h"

#define SPARE_NAME_FORMAT "berth-spare-%u"
/* To berth-keeper, followed by a name, and a Spec as text. */
#define SPARE_OPTION "--spare"

/* Stands for all that a keeper inherits or has read when it boots. A spare serves only a caller with the
 * same. */
char *surroundings_digest(void);
