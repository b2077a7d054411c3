/* Help and the manual page, both from the tables of subcommands and options. */
#include "cli/cli.h"

#include "config.h"

static constexpr gsize MAX_COMPARED = 32;

void print_help(FILE *stream)
{
    fputs("berth runs commands against the folders that you choose, and nothing else.\n\nUsage: berth "
          "COMMAND ...\n\n",
          stream);
    for (const Subcommand *subcommand = subcommands; subcommand->name; subcommand++)
        fprintf(stream, "  %-13s %.*s\n", subcommand->name, (int)strcspn(subcommand->summary, "\n"),
                subcommand->summary);
    fputs("\nExample: berth run -- make test\n'berth COMMAND --help' gives a command's options.\n", stream);
}

void print_subcommand_help(const Subcommand *subcommand)
{
    printf("Usage: berth %s %s\n\n%s\n\n", subcommand->name, subcommand->usage, subcommand->summary);
    g_autoptr(GPtrArray) options = options_of(subcommand);
    FOR_EACH (const BerthOptionInfo, option, options) {
        g_autofree char *form = g_strjoin(" ", option->name, option->value, nullptr);
        if (option->letter)
            printf("  -%c, --%-26s %s\n", option->letter, form, option->help);
        else
            printf("      --%-26s %s\n", form, option->help);
    }
    printf("\nExample: berth %s %s\n", subcommand->name, subcommand->example);
}

G_GNUC_PRINTF(1, 2) static void print_roff(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_append_vprintf(text, format, args);
    va_end(args);
    g_string_replace(text, "-", "\\-", 0);
    g_string_replace(text, "'", "\\(aq", 0);
    g_string_replace(text, "~", "\\(ti", 0);
    fputs(text->str, stdout);
}

static void print_manual_option(const BerthOptionInfo *option)
{
    g_autoptr(GString) users = g_string_new(option->subcommands);
    g_string_replace(users, ",", ", ", 0);
    g_string_replace(users, "*", "every command", 0);
    print_roff(".TP\n");
    if (option->letter)
        print_roff("\\fB-%c\\fR, ", option->letter);
    print_roff("\\fB--%s\\fR \\fI%s\\fR\n%s (%s)\n", option->name, option->value ? option->value : "",
               option->help, users->str);
}

void print_manual_page(void)
{
    print_roff(".TH BERTH 1 \"\" \"berth " BERTH_VERSION
               "\"\n.nh\n.ad l\n.SH NAME\nberth - run commands against the folders that you choose, and "
               "nothing else\n"
               ".SH SYNOPSIS\n\\fBberth\\fR \\fICOMMAND\\fR ...\n.SH DESCRIPTION\nberth isolates a command "
               "in a microVM where the host has KVM, and in a "
               "bubblewrap sandbox where it has not.\nThe command has the shared folders, the host's tools, "
               "and no network unless hosts are allowed.\n.SH COMMANDS\n");
    for (const Subcommand *subcommand = subcommands; subcommand->name; subcommand++)
        print_roff(".TP\n\\fBberth %s\\fR %s\n%s\n.br\nExample: berth %s %s\n", subcommand->name,
                   subcommand->usage, subcommand->summary, subcommand->name, subcommand->example);
    print_roff(".SH OPTIONS\n");
    g_autoptr(GPtrArray) options = options_of(nullptr);
    FOR_EACH (const BerthOptionInfo, option, options)
        print_manual_option(option);
    print_roff(".SH ENVIRONMENT\n.TP\n\\fBG_MESSAGES_DEBUG\\fR\n'all' does what --debug does. Names such as "
               "berth-keeper or berth-proxy, with spaces between them, choose among its lines.\n");
    print_roff(".SH EXIT STATUS\nThe command's own; 128+N after signal N; 124 timed out; 125 berth failed; "
               "126 cannot be executed; 127 not found.\n"
               ".SH SEE ALSO\n\\fBberth.conf\\fR(5), and the manual in \\fI" MANUAL_FOLDER "\\fR.\n");
}

/* Edits from one word to the other, with two letters swapped counting as one. */
static guint distance(const char *one, const char *other)
{
    gsize rows = strnlen(one, MAX_COMPARED), columns = strnlen(other, MAX_COMPARED);
    guint cost[MAX_COMPARED + 1][MAX_COMPARED + 1] = {};
    for (gsize i = 0; i <= rows; i++) {
        for (gsize j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (guint)(i + j);
                continue;
            }
            guint best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + (g_ascii_tolower(one[i - 1]) != other[j - 1]));
            bool swapped = i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1];
            cost[i][j] = swapped ? MIN(best, cost[i - 2][j - 2] + 1) : best;
        }
    }
    return cost[rows][columns];
}

char *suggestion(const char *typed, const GPtrArray *names, const char *prefix)
{
    const char *nearest = nullptr;
    guint least = strlen(typed) > 4 ? 3 : 2;
    FOR_EACH (const char, name, names) {
        guint edits = distance(typed, name);
        nearest = edits < least ? name : nearest;
        least = MIN(least, edits);
    }
    return nearest ? g_strdup_printf(" (did you mean '%s%s'?)", prefix, nearest) : g_strdup("");
}
