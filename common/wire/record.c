#include "wire/record.h"

/* A record remembers its type just before its own memory, so that lists can free theirs. */
typedef union {
    const RecordType *type;
    max_align_t alignment;
} Prefix;

static const char *const packed_types[] = {
    [FIELD_BOOL] = "u",    [FIELD_UINT] = "u",      [FIELD_UINT64] = "t",
    [FIELD_STRING] = "ay", [FIELD_STRINGS] = "aay", [FIELD_RECORDS] = "aa{sv}",
};

#define MEMBER(type, record, field) G_STRUCT_MEMBER(type, record, (field)->offset)

static const RecordType *type_of(gconstpointer record)
{
    return ((const Prefix *)record)[-1].type;
}

gpointer record_new(const RecordType *type)
{
    Prefix *prefix = g_malloc0(sizeof(Prefix) + type->size);
    prefix->type = type;
    for (const Field *field = type->fields; field->name; field++) {
        if (field->kind == FIELD_STRINGS)
            MEMBER(GPtrArray *, prefix + 1, field) = strings_new();
        if (field->kind == FIELD_RECORDS)
            MEMBER(GPtrArray *, prefix + 1, field) = g_ptr_array_new_with_free_func(record_free);
    }
    return prefix + 1;
}

void record_free(gpointer record)
{
    for (const Field *field = type_of(record)->fields; field->name; field++) {
        if (field->kind == FIELD_STRING)
            g_free(MEMBER(char *, record, field));
        if (field->kind == FIELD_STRINGS || field->kind == FIELD_RECORDS)
            g_ptr_array_unref(MEMBER(GPtrArray *, record, field));
    }
    g_free((Prefix *)record - 1);
}

static GVariant *pack_list(const GPtrArray *list, FieldKind kind)
{
    if (list->len == 0)
        return nullptr;
    g_autofree GVariant **items = g_new(GVariant *, list->len);
    for (guint i = 0; i < list->len; i++)
        items[i] =
            kind == FIELD_STRINGS ? g_variant_new_bytestring(list->pdata[i]) : record_pack(list->pdata[i]);
    return g_variant_new_array(nullptr, items, list->len);
}

static GVariant *pack_field(gconstpointer record, const Field *field)
{
    switch (field->kind) {
    case FIELD_BOOL:
        return MEMBER(bool, record, field) ? g_variant_new_uint32(1) : nullptr;
    case FIELD_UINT:
        return MEMBER(guint, record, field) ? g_variant_new_uint32(MEMBER(guint, record, field)) : nullptr;
    case FIELD_UINT64:
        return MEMBER(guint64, record, field) ? g_variant_new_uint64(MEMBER(guint64, record, field))
                                              : nullptr;
    case FIELD_STRING:
        return MEMBER(char *, record, field) ? g_variant_new_bytestring(MEMBER(char *, record, field))
                                             : nullptr;
    default:
        return pack_list(MEMBER(GPtrArray *, record, field), field->kind);
    }
}

GVariant *record_pack(gconstpointer record)
{
    GVariantBuilder builder;
    g_variant_builder_init(&builder, G_VARIANT_TYPE_VARDICT);
    for (const Field *field = type_of(record)->fields; field->name; field++) {
        GVariant *value = pack_field(record, field);
        if (value)
            g_variant_builder_add_value(&builder, g_variant_new_dict_entry(g_variant_new_string(field->name),
                                                                           g_variant_new_variant(value)));
    }
    return g_variant_builder_end(&builder);
}

static void unpack_field(gpointer record, const Field *field, GVariant *value)
{
    if (field->kind == FIELD_BOOL) {
        MEMBER(bool, record, field) = g_variant_get_uint32(value) != 0;
    } else if (field->kind == FIELD_UINT) {
        MEMBER(guint, record, field) = g_variant_get_uint32(value);
    } else if (field->kind == FIELD_UINT64) {
        MEMBER(guint64, record, field) = g_variant_get_uint64(value);
    } else if (field->kind == FIELD_STRING) {
        g_free(MEMBER(char *, record, field));
        MEMBER(char *, record, field) = g_variant_dup_bytestring(value, nullptr);
    } else {
        for (gsize i = 0, count = g_variant_n_children(value); i < count; i++) {
            g_autoptr(GVariant) item = g_variant_get_child_value(value, i);
            g_ptr_array_add(MEMBER(GPtrArray *, record, field),
                            field->items ? record_unpack(field->items, item)
                                         : g_variant_dup_bytestring(item, nullptr));
        }
    }
}

gpointer record_unpack(const RecordType *type, GVariant *packed)
{
    gpointer record = record_new(type);
    for (gsize i = 0, count = g_variant_n_children(packed); i < count; i++) {
        g_autofree char *name = nullptr;
        g_autoptr(GVariant) value = nullptr;
        g_variant_get_child(packed, i, "{sv}", &name, &value);
        for (const Field *field = type->fields; field->name; field++)
            if (g_str_equal(field->name, name) &&
                g_str_equal(g_variant_get_type_string(value), packed_types[field->kind]))
                unpack_field(record, field, value);
    }
    return record;
}

gpointer record_copy(gconstpointer record)
{
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(record));
    return record_unpack(type_of(record), packed);
}

gpointer record_load(const char *path, const RecordType *type, GError **error)
{
    g_autofree char *text = nullptr;
    if (!g_file_get_contents(path, &text, nullptr, error))
        return nullptr;
    g_autoptr(GVariant) packed = g_variant_parse(G_VARIANT_TYPE_VARDICT, text, nullptr, nullptr, error);
    g_prefix_error(error, "%s is damaged: ", path);
    return packed ? record_unpack(type, packed) : nullptr;
}

bool record_save(const char *path, gconstpointer record, GFileSetContentsFlags flags, GError **error)
{
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(record));
    g_autoptr(GString) text = g_string_append_c(g_variant_print_string(packed, nullptr, true), '\n');
    return g_file_set_contents_full(path, text->str, (gssize)text->len, flags, 0600, error);
}

void put_text(GVariantBuilder *object, const char *key, const char *text)
{
    if (text)
        g_variant_builder_add(object, "{sv}", key, g_variant_new_take_string(g_utf8_make_valid(text, -1)));
}

void put_list(GVariantBuilder *object, const char *key, const GPtrArray *items, const char *stop)
{
    GVariantBuilder list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_STRING_ARRAY);
    FOR_EACH (const char, item, items)
        g_variant_builder_add_value(
            &list, g_variant_new_take_string(g_utf8_make_valid(item, (gssize)strcspn(item, stop))));
    g_variant_builder_add(object, "{sv}", key, g_variant_builder_end(&list));
}

GVariant *variant_load(const char *path, const char *type)
{
    char *data = nullptr;
    gsize size = 0;
    /* No data is a valid, empty value of any type. */
    (void)g_file_get_contents(path, &data, &size, nullptr);
    return g_variant_ref_sink(g_variant_new_from_data(G_VARIANT_TYPE(type), data, size, false, g_free, data));
}

bool variant_save(const char *path, GVariant *value, GError **error)
{
    g_autoptr(GVariant) owned = g_variant_ref_sink(value);
    return g_file_set_contents(path, g_variant_get_data(owned), (gssize)g_variant_get_size(owned), error);
}
