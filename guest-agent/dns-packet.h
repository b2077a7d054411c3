/* A DNS query with one question (RFC 1035), which is turned into its answer in place. */
#pragma once

#include "base/base.h"

#include <arpa/nameser.h>

constexpr gsize ANSWER_SIZE = 16;

typedef struct {
    guint8 packet[NS_PACKETSZ + ANSWER_SIZE];
    gsize size; /* up to the end of the question */
    char name[NS_MAXCDNAME + 1];
    guint type;
} Question;

/* `size` bytes of the packet are filled, at most NS_PACKETSZ, and the rest of the struct is zero. */
[[nodiscard]] bool question_read(Question *question, gsize size);
/* With `address` unless that is 0. Returns the answer's size. */
gsize question_answer(Question *question, ns_rcode code, guint32 address);
/*
 * Makes another server's answer to the same question fit this one. What follows its answers is cut off, since
 * the real addresses there lead nowhere inside. Returns the new size, or 0 for a malformed packet.
 */
gsize question_adopt_answer(const Question *question, guint8 *packet, gsize size);
