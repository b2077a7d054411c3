/*
 * Answers `berth doctor`. Its checks run in a keeper, because only that has the AppArmor profile which a
 * launch has. One of them builds a real sandbox, with the real arguments, and runs nothing in it.
 */
#pragma once

#include "keeper/startup.h"

typedef struct Diagnosis Diagnosis;

/* Sends the report to the client in the end. */
Diagnosis *diagnosis_start(Startup *startup, Client *client, GError **error);
void diagnosis_free(Diagnosis *diagnosis);
