/* A model reads these results, so each says where it was cut and how to get the rest. */
#include "mcp/result.h"

void content_add_text(JsonArray *content, const char *text, gsize size)
{
    JsonObject *item = array_add_object(content);
    object_set_text(item, "type", "text");
    object_set_bytes(item, "text", text, size);
}

static const char *image_type(const char *data, gsize size)
{
    static const struct {
        gsize offset;
        const char *magic, *type;
    } kinds[] = {
        {0, "\x89PNG\r\n", "image/png"}, {0, "\xff\xd8\xff", "image/jpeg"}, {0, "GIF87a", "image/gif"},
        {0, "GIF89a", "image/gif"},      {8, "WEBPVP8", "image/webp"},
    };
    /* No image is shorter, and every signature ends within this. */
    if (size < 16)
        return nullptr;
    for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (memcmp(data + kinds[i].offset, kinds[i].magic, strlen(kinds[i].magic)) == 0)
            return kinds[i].type;
    return nullptr;
}

static void add_image(JsonArray *content, const char *type, const char *data, gsize size)
{
    g_autofree char *encoded = g_base64_encode((const guchar *)data, size);
    JsonObject *item = array_add_object(content);
    object_set_text(item, "type", "image");
    object_set_text(item, "mimeType", type);
    object_set_text(item, "data", encoded);
}

static gint64 count_lines(const char *data, gsize size)
{
    gint64 count = 0;
    for (gsize i = 0; i < size; i++)
        count += data[i] == '\n';
    return count;
}

/* Lines that a limit has cut end with a whole one, unless there is none. */
static void add_lines(JsonArray *content, GString *remarks, const ToolOutput *output, const char *data,
                      gsize size)
{
    bool is_read = g_str_equal(output->tool, "read");
    bool is_cut = output->was_cut || size > MAX_TEXT_SIZE;
    size = MIN(size, MAX_TEXT_SIZE);
    const char *last_end = is_cut ? memrchr(data, '\n', size) : nullptr;
    if (last_end)
        size = (gsize)(last_end + 1 - data);
    if (size > 0)
        content_add_text(content, data, size);

    if (!is_cut && size == 0)
        g_string_append(remarks, is_read ? "[no lines]" : "[no matches]");
    else if (is_cut && !is_read)
        g_string_append(remarks, "[cut: there are more results; narrow the search]");
    else if (is_cut && last_end)
        g_string_append_printf(remarks, "[cut: read on with offset %" G_GINT64_FORMAT "]",
                               output->first_line + count_lines(data, size));
    else if (is_cut)
        g_string_append_printf(remarks, "[cut within a long line: read on with offset %" G_GINT64_FORMAT "]",
                               output->first_line + 1);
}

static bool add_file(JsonArray *content, GString *remarks, const ToolOutput *output, const char *data,
                     gsize size, GError **error)
{
    const char *type = image_type(data, size);
    if (type && output->was_cut)
        return fail(error, BERTH_ERROR_TOO_LARGE,
                    "an image can have at most %zuK under its usual extension, and %zuK under another; scale "
                    "it down",
                    MAX_IMAGE_SIZE / 1024, MAX_TEXT_SIZE / 1024);
    if (type) {
        add_image(content, type, data, size);
        return true;
    }
    if (memchr(data, '\0', size))
        return fail(error, BERTH_ERROR_INVALID,
                    "the file is binary, or in UTF-16; look at it with a command, such as od or iconv");
    add_lines(content, remarks, output, data, size);
    return true;
}

bool content_add_output(JsonArray *content, GString *remarks, const ToolOutput *output, GError **error)
{
    gsize size;
    const char *data = g_bytes_get_data(output->output, &size);
    if (!data) {
        data = "";
        size = 0;
    }
    if (output->status != 0) {
        if (size > 0)
            content_add_text(content, data, size);
        g_string_append_printf(remarks, "[exit status %d]\n", output->status);
        return true;
    }
    if (g_str_equal(output->tool, "read"))
        return add_file(content, remarks, output, data, size, error);
    if (g_str_equal(output->tool, "write"))
        g_string_append_printf(remarks, "wrote %zu bytes", output->written);
    else if (g_str_equal(output->tool, "glob") || g_str_equal(output->tool, "grep"))
        add_lines(content, remarks, output, data, size);
    else if (size > 0 || remarks->len == 0)
        content_add_text(content, data, size);
    return true;
}
