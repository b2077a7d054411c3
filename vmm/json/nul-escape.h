/*
 * json-glib keeps strings as C strings, so it cannot hold a NUL. In every tree that this folder parses or
 * builds, a string therefore has NUL as NUL_ESCAPE followed by '0', and NUL_ESCAPE itself as NUL_ESCAPE
 * followed by '1'. Read and write strings only through message.h and writer.h, which hide this.
 */
#pragma once

constexpr char NUL_ESCAPE = '\001';
