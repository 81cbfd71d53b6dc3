/* The man page, in roff. */
#include "cli/arguments.h"
#include "cli/help/help.h"

static void print_line(struct span text)
{
    printf("\\&");
    for (size_t i = 0; i < text.size; i++) {
        const char *escape = text.data[i] == '-'    ? "\\-"
                             : text.data[i] == '\\' ? "\\e"
                             : text.data[i] == '\'' ? "\\(aq"
                                                    : NULL;
        if (escape)
            printf("%s", escape);
        else
            putchar(text.data[i]);
    }
    putchar('\n');
}

static void print_option(const struct command_option *option)
{
    char *form = help_option_form(option);
    printf(".TP\n.B\n");
    print_line(span_of(form));
    print_line(span_of(option->help));
    free(form);
}

static void print_command(const struct command *command)
{
    printf(".SS \"%s%s%s%s%s\"\n", command->name, command->flags & COMMAND_SUBSCRIPTION ? " [\\-s NAME]" : "",
           command->flags & COMMAND_JSON ? " [\\-\\-json]" : "", command->operands ? " " : "",
           command->operands ? command->operands : "");
    print_line(span_of(command->summary));
    bool in_example = false;
    for (const char *line = command->details; line && *line;) {
        size_t size = strcspn(line, "\n");
        if (size) {
            printf("%s%s", in_example && *line == ' ' ? "" : ".PP\n", *line == ' ' ? ".nf\n" : "");
            print_line((struct span){line, size});
            printf("%s", *line == ' ' ? ".fi\n" : "");
        }
        in_example = *line == ' ';
        line += size + (line[size] == '\n');
    }
    for (const struct command_option *option = command->options; option && option->name; option++)
        print_option(option);
}

void help_man(void)
{
    printf(".TH MQ\\-SIDECAR 1 \"\" \"mq\\-sidecar " VERSION "\"\n"
           ".SH NAME\nmq\\-sidecar \\- consume ordered messages for a service, with deadlines and a poison "
           "topic\n"
           ".SH SYNOPSIS\n.B mq\\-sidecar\n.I COMMAND\n.RI [ OPTION ]...\n"
           ".SH DESCRIPTION\nRuns beside a service and consumes from RocketMQ or Kafka for it.\n"
           "Apps get messages over a Unix socket.\n"
           "A message whose ack misses its deadline moves to a poison topic, and its queue goes on.\n"
           ".SH OPTIONS\nThese may stand before or after the command.\n");
    const struct command_option *list[ARGUMENTS_MAX_OPTIONS];
    size_t count = arguments_options(NULL, list);
    for (size_t i = 0; i < count; i++)
        print_option(list[i]);
    printf(".SH COMMANDS\n");
    for (const struct command *const *command = commands; *command; command++)
        print_command(*command);
    printf(".SH ENVIRONMENT\n.TP\n.B MQ_SIDECAR_CONFIG\nThe settings file, unless \\-c names one.\n"
           ".SH \"EXIT STATUS\"\n0 on success, 1 on failure, and 2 if the command line is wrong.\n");
}
