/*
 * The namespace backend runs the agent under bubblewrap, on the host's kernel. It needs nothing but user
 * namespaces, so it is what a host without a working VM falls back to. Its limits need a delegated cgroup v2.
 */
#pragma once

#include "backend/backend.h"

extern const BackendType namespace_backend;
