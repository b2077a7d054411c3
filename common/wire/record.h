/* Structs to and from a{sv}, by table: the form of messages with many fields, and of stored state. */
#pragma once

#include "base/base.h"

typedef enum {
    FIELD_BOOL,    /* bool, which is stored as a number */
    FIELD_UINT,    /* guint or an enum */
    FIELD_UINT64,  /* guint64 */
    FIELD_STRING,  /* char *, any bytes, or NULL */
    FIELD_STRINGS, /* GPtrArray from strings_new() */
    FIELD_RECORDS, /* GPtrArray of records of type `items` */
} FieldKind;

typedef struct RecordType RecordType;

typedef struct {
    const char *name;
    gsize offset;
    FieldKind kind;
    const RecordType *items;
} Field;

struct RecordType {
    gsize size;
    const Field *fields; /* ends with a NULL name */
};

/* The member's type gives its kind, so the two cannot disagree. A list holds strings unless RECORDS names it.
 */
#define FIELD_KIND(member)                                                                                   \
    _Generic((member),                                                                                       \
        bool: FIELD_BOOL,                                                                                    \
        guint: FIELD_UINT,                                                                                   \
        guint64: FIELD_UINT64,                                                                               \
        char *: FIELD_STRING,                                                                                \
        GPtrArray *: FIELD_STRINGS)
#define FIELD(type, member) {#member, offsetof(type, member), FIELD_KIND((type){}.member)}
#define RECORDS(type, member, item_type) {#member, offsetof(type, member), FIELD_RECORDS, item_type}

/* Zeroed, with empty lists. */
gpointer record_new(const RecordType *type);
void record_free(gpointer record);
gpointer record_copy(gconstpointer record);
/* Floating. Empty fields are left out. */
GVariant *record_pack(gconstpointer record);
/* A field that is absent, or of another type, stays empty. */
gpointer record_unpack(const RecordType *type, GVariant *packed);

/* As text, for the owner alone. */
gpointer record_load(const char *path, const RecordType *type, GError **error);
[[nodiscard]] bool record_save(const char *path, gconstpointer record, GFileSetContentsFlags flags,
                               GError **error);

/* For reports, which become JSON: adds `text` to an a{sv} as valid UTF-8, unless it is NULL. */
void put_text(GVariantBuilder *object, const char *key, const char *text);

/* The same for a list of strings, each up to the first character that is in `stop`. */
void put_list(GVariantBuilder *object, const char *key, const GPtrArray *items, const char *stop);

/* Large tables are stored in GVariant's own form. A missing file gives the type's empty value. */
GVariant *variant_load(const char *path, const char *type);
/* Sinks `value`. */
[[nodiscard]] bool variant_save(const char *path, GVariant *value, GError **error);
