/* --help, and the `help` command. */
#include "cli/help/help.h"

#include "base/memory.h"
#include "cli/arguments.h"

enum { PAGE_WIDTH = 100, OPTION_COLUMN = 30 };

char *help_option_form(const struct command_option *option)
{
    char letter[] = {'-', option->letter, ',', ' ', '\0'};
    return xprintf("%s--%s%s%s", option->letter ? letter : "", option->name, option->value ? " " : "",
                   option->value ? option->value : "");
}

/* Prints one paragraph, starting where the cursor is, which is at column `indent`. */
static void print_wrapped(FILE *out, struct span text, int indent)
{
    size_t room = PAGE_WIDTH - (size_t)indent;
    const char *gap;
    while (text.size > room && text.data[0] != ' ' && (gap = memrchr(text.data, ' ', room + 1))) {
        size_t size = (size_t)(gap - text.data);
        (void)fprintf(out, "%.*s\n%*s", (int)size, text.data, indent, "");
        text = (struct span){gap + 1, text.size - size - 1};
    }
    (void)fprintf(out, "%.*s\n", (int)text.size, text.data);
}

static void print_options(FILE *out, const struct command *command)
{
    const struct command_option *list[ARGUMENTS_MAX_OPTIONS];
    size_t count = arguments_options(command, list);
    (void)fputs("\nOptions:\n", out);
    for (size_t i = 0; i < count; i++) {
        char *form = help_option_form(list[i]);
        (void)fprintf(out, "  %-*s ", OPTION_COLUMN - 3, form);
        print_wrapped(out, span_of(list[i]->help), OPTION_COLUMN);
        free(form);
    }
}

void help_overview(FILE *out, const char *family)
{
    if (family && !arguments_is_family(family))
        family = NULL;
    (void)fputs("Usage: mq-sidecar COMMAND [OPTION]...\n\n"
                "Consumes ordered messages from RocketMQ or Kafka for the apps on its socket, and moves a\n"
                "message that misses its deadline to a poison topic.\n\nCommands:\n",
                out);
    for (const struct command *const *command = commands; *command; command++)
        if (!family || span_starts(span_of((*command)->name), span_of(family)))
            (void)fprintf(out, "  %-16s %s\n", (*command)->name, (*command)->summary);
    print_options(out, NULL);
    (void)fputs("\n'mq-sidecar COMMAND --help' explains one command.\n", out);
}

void help_command(const struct command *command)
{
    printf("Usage: mq-sidecar %s [OPTION]...%s%s\n\n%s: %s\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->name, command->summary);
    bool in_example = false;
    for (const char *line = command->details; line && *line;) {
        size_t size = strcspn(line, "\n");
        if (size && !(in_example && *line == ' '))
            putchar('\n');
        if (size)
            print_wrapped(stdout, (struct span){line, size}, 0);
        in_example = *line == ' ';
        line += size + (line[size] == '\n');
    }
    print_options(stdout, command);
}

static int run(struct call *call)
{
    size_t used;
    const struct command *command = arguments_find(call->operands, &used);
    if (call_option(call, "man"))
        help_man();
    else if (call_option(call, "bash-completion"))
        help_bash_completion();
    else if (command)
        help_command(command);
    else if (!call->operand_count || arguments_is_family(call->operands[0]))
        help_overview(stdout, call->operands[0]);
    else
        return call_misuse(call, "there is no command '%s'", call->operands[0]);
    return EXIT_SUCCESS;
}

const struct command command_help = {
    .name = "help",
    .operands = "[COMMAND]",
    .max_operands = 2,
    .summary = "explain a command",
    .options =
        (const struct command_option[]){
            {"man", NULL, "Print the man page."},
            {"bash-completion", NULL, "Print the completion script for bash."},
            {0},
        },
    .run = run,
};
