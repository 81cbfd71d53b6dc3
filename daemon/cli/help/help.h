/* What the table of commands says of itself: --help, the man page and bash completion. */
#ifndef MQS_CLI_HELP_HELP_H
#define MQS_CLI_HELP_HELP_H

#include "cli/command.h"

#include <stdio.h>

/* Lists the commands of a family such as "poison", or all of them if `family` is NULL or names none. */
void help_overview(FILE *out, const char *family);
void help_command(const struct command *command);
void help_man(void);
void help_bash_completion(void);

/* "-c, --config FILE", for free(). */
char *help_option_form(const struct command_option *option);

#endif
