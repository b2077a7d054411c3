/* One of berth's own programs, run as a child of the keeper on the host, with a link to it on INHERITED_FD.
 */
#pragma once

#include "wire/link.h"

typedef struct Child Child;

/* `argument` may be NULL. */
Child *child_start(const char *name, const char *argument, const LinkHandlers *handlers, gpointer data,
                   GError **error);
/* Kills it, if it still runs. */
void child_free(Child *child);
Link *child_link(const Child *child);
