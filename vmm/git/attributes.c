#include "git/attributes.h"

#include "git/pattern.h"
#include "git/repository.h"

#define BLANKS " \t\r"

typedef struct {
    bool converts;
    bool has_any, has_converting_macro; /* the two together may come to the same */
} Findings;

static bool mentions_conversion(const char *attributes)
{
    return strstr(attributes, "filter") || strstr(attributes, "working-tree-encoding");
}

/* Of a quoted pattern, the closing quote. */
static const char *end_of_pattern(const char *line)
{
    if (*line != '"')
        return line + strcspn(line, BLANKS);
    const char *end = line + 1;
    while (*end && *end != '"')
        end += *end == '\\' && end[1] ? 2 : 1;
    return end;
}

/* Case is ignored, as core.ignoreCase may ask. */
static bool pattern_matches(const char *pattern, const char *relative)
{
    const char *slash = strrchr(relative, '/');
    if (!strchr(pattern, '/'))
        return git_pattern_matches(pattern, slash ? slash + 1 : relative, true);
    return git_pattern_matches(pattern + (*pattern == '/'), relative, true);
}

static void read_line(const char *line, const char *relative, Findings *findings)
{
    if (!*line || *line == '#')
        return;
    const char *end = end_of_pattern(line);
    if (g_str_has_prefix(line, "[attr]")) {
        findings->has_converting_macro |= mentions_conversion(end);
        return;
    }
    bool quoted = *line == '"';
    g_autofree char *written = g_strndup(line + quoted, (gsize)(end - line) - quoted);
    g_autofree char *pattern = quoted && *end ? g_strcompress(written) : g_strdup(written);
    if (!pattern_matches(pattern, relative))
        return;
    findings->has_any = true;
    findings->converts |= mentions_conversion(end);
}

static void read_attributes(const char *folder, const char *name, const char *relative, Findings *findings)
{
    g_autofree char *path = path_join(folder, name);
    g_autofree char *text = git_read_file(path, nullptr);
    if (!text) {
        findings->converts |= g_file_test(path, G_FILE_TEST_IS_REGULAR);
        return;
    }
    g_auto(GStrv) lines = g_strsplit(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0), "\n", -1);
    for (char **line = lines; *line; line++)
        read_line(*line + strspn(*line, BLANKS), relative, findings);
}

bool git_attributes_convert(const char *path)
{
    Findings findings = {};
    g_autofree char *folder = g_strdup(path);
    for (char *slash; (slash = strrchr(folder, '/')) && slash != folder;) {
        *slash = '\0';
        const char *relative = path_below(path, folder);
        read_attributes(folder, ".gitattributes", relative, &findings);
        g_autofree char *git_folder = git_folder_of(folder);
        if (!g_file_test(git_folder, G_FILE_TEST_IS_DIR))
            continue;
        g_autofree char *common = git_common_folder(git_folder);
        read_attributes(common, "info/attributes", relative, &findings);
        break;
    }
    return findings.converts || (findings.has_any && findings.has_converting_macro);
}
