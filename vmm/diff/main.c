/*
 * berth-diff FORMAT: turns the changes on its standard input, as changes/diff-input.h describes them, into a
 * patch, a summary or JSON. Only this program loads libgit2, and it can do nothing but read and write its
 * three streams.
 */
#include "changes/diff-input.h"
#include "diff/patch.h"
#include "seccomp/confine.h"
#include "util/values.h"
#include "wire/record.h"
#include "json/report.h"

#include <git2.h>

typedef struct {
    BerthDiffFormat format;
    bool terminal, colour;
    gsize files, added, removed;
} Printer;

typedef struct {
    DiffHeader header;
    GBytes *texts[N_DIFF_TEXTS];
} Input;

static void input_clear(Input *input)
{
    for (DiffText i = 0; i < N_DIFF_TEXTS; i++)
        g_clear_pointer(&input->texts[i], g_bytes_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Input, input_clear)

static bool read_texts(Input *input, GError **error)
{
    for (DiffText i = 0; i < N_DIFF_TEXTS; i++) {
        if (input->header.sizes[i] == DIFF_NO_TEXT)
            continue;
        gsize size = (gsize)input->header.sizes[i];
        g_autofree char *text = size <= DIFF_MAX_CONTENT_SIZE ? g_malloc0(size + 1) : nullptr;
        if (!text || fread(text, 1, size, stdin) != size)
            return fail(error, BERTH_ERROR_PROTOCOL, "the diff was cut short");
        input->texts[i] = g_bytes_new_take(g_steal_pointer(&text), size);
    }
    return true;
}

static const char *text_of(const Input *input, DiffText which)
{
    return g_bytes_get_data(input->texts[which], nullptr);
}

/* Of what the path has in the end, or of what is deleted. */
static const char *type_name(const DiffHeader *change)
{
    guint32 mode = change->new_mode ? change->new_mode : change->old_mode;
    if (S_ISDIR(mode))
        return "directory";
    return S_ISLNK(mode) ? "symlink" : "file";
}

static const char *status_name(const DiffHeader *change)
{
    if (!change->old_mode)
        return "added";
    return change->new_mode ? "modified" : "deleted";
}

static const char *colour_of(const char *line)
{
    switch (*line) {
    case '+':
        return "32";
    case '-':
        return "31";
    case '@':
        return "36";
    default:
        return g_str_has_prefix(line, "diff ") ? "1" : "0";
    }
}

/* Files hold whatever a command wrote, and a terminal would obey it. */
static void print_for_terminal(const Printer *printer, GString *text)
{
    for (char *nul = text->str; (nul += strlen(nul)) < text->str + text->len;)
        *nul = '?';
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    for (char **line = lines; *line && line[1]; line++) {
        g_auto(GStrv) cells = g_strsplit(*line, "\t", -1);
        if (printer->colour)
            printf("\033[%sm", colour_of(*line));
        for (char **cell = cells; *cell; cell++) {
            g_autofree char *safe = printable(*cell);
            printf("%s%s", cell == cells ? "" : "\t", safe);
        }
        puts(printer->colour ? "\033[m" : "");
    }
}

static void print_stat(const Input *input, const Patch *patch)
{
    const DiffHeader *change = &input->header;
    g_autofree char *safe = printable(text_of(input, DIFF_NAME));
    bool folder = g_str_equal(type_name(change), "directory");
    printf(" %s%s | %s", safe, folder ? "/" : "", status_name(change));
    if (patch->binary)
        printf(", binary");
    else if (patch->added + patch->removed > 0)
        printf(", +%zu -%zu", patch->added, patch->removed);
    if (change->old_mode && change->new_mode && change->old_mode != change->new_mode)
        printf(", mode %o => %o", change->old_mode, change->new_mode);
    puts(change->conflict ? ", changed on the host" : "");
}

static void put_mode(GVariantBuilder *object, const char *key, mode_t mode)
{
    g_autofree char *octal = mode ? g_strdup_printf("%06o", mode) : nullptr;
    put_text(object, key, octal);
}

static void print_json(const Printer *printer, const Input *input, const Patch *patch)
{
    const DiffHeader *change = &input->header;
    GVariantBuilder object = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    put_text(&object, "share", text_of(input, DIFF_SHARE));
    put_text(&object, "path", text_of(input, DIFF_PATH));
    put_text(&object, "status", status_name(change));
    put_text(&object, "type", type_name(change));
    put_mode(&object, "old_mode", change->old_mode);
    put_mode(&object, "new_mode", change->new_mode);
    g_variant_builder_add(&object, "{sv}", "binary", g_variant_new_boolean(patch->binary));
    g_variant_builder_add(&object, "{sv}", "added", g_variant_new_int64((gint64)patch->added));
    g_variant_builder_add(&object, "{sv}", "removed", g_variant_new_int64((gint64)patch->removed));
    g_variant_builder_add(&object, "{sv}", "conflict", g_variant_new_boolean(change->conflict != 0));
    g_autoptr(GVariant) whole = g_variant_ref_sink(g_variant_builder_end(&object));
    g_autofree char *text = json_text(whole, false);
    printf("%s%s", printer->files ? ",\n " : "[", text);
}

static bool print_change(Printer *printer, const Input *input, GError **error)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    Patch patch = {.text = text};
    Side old = {input->header.old_mode, input->texts[DIFF_OLD]};
    Side new = {input->header.new_mode, input->texts[DIFF_NEW]};
    if (!patch_add_change(&patch, &old, &new, text_of(input, DIFF_NAME), error))
        return false;
    if (printer->format == BERTH_DIFF_JSON)
        print_json(printer, input, &patch);
    else if (printer->format == BERTH_DIFF_STAT)
        print_stat(input, &patch);
    else if (printer->terminal)
        print_for_terminal(printer, text);
    else
        fwrite(text->str, 1, text->len, stdout);
    printer->files++;
    printer->added += patch.added;
    printer->removed += patch.removed;
    return true;
}

static bool print_changes(Printer *printer, GError **error)
{
    for (g_auto(Input) input = {}; fread(&input.header, sizeof input.header, 1, stdin) == 1;
         input_clear(&input))
        if (!read_texts(&input, error) || !print_change(printer, &input, error))
            return false;
    if (printer->format == BERTH_DIFF_JSON)
        puts(printer->files ? "]" : "[]");
    if (printer->format == BERTH_DIFF_STAT && printer->files)
        printf(" %zu changed, %zu insertions(+), %zu deletions(-)\n", printer->files, printer->added,
               printer->removed);
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail_errno(error, "cannot write the diff");
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return EXIT_FAILURE;
    g_autoptr(GError) error = nullptr;
    Printer printer = {.format = (BerthDiffFormat)g_ascii_strtoull(argv[1], nullptr, 10),
                       .terminal = isatty(STDOUT_FILENO),
                       .colour = wants_colour(STDOUT_FILENO)};
    reset_signals();
    git_libgit2_init();
    if (confine_helper(&parser_filter, nullptr, &error) && print_changes(&printer, &error))
        return EXIT_SUCCESS;
    fputs(error->message, stderr);
    return EXIT_FAILURE;
}
