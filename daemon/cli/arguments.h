/* Turning the command line into a call. */
#ifndef MQS_CLI_ARGUMENTS_H
#define MQS_CLI_ARGUMENTS_H

#include "cli/command.h"

enum { ARGUMENTS_MAX_OPTIONS = 32 };

/* The options that a command takes, its own and then the common ones; returns how many. With no command,
 * those that may stand before one. */
size_t arguments_options(const struct command *command,
                         const struct command_option *list[ARGUMENTS_MAX_OPTIONS]);

/* The length of the first word of a command's name. */
size_t arguments_first_word(const struct command *command);

/* The command that the words start with, or NULL. *used tells how many words its name has. */
const struct command *arguments_find(char *const *words, size_t *used);

/* Whether this is the first word of several commands, as "poison" is. */
bool arguments_is_family(const char *word);

/* Fills *call, which the caller clears in any case. False after saying what is wrong. When the line asks for
 * help or the version, that option is given and the command may be NULL; the operands then start with a
 * family, if any. */
bool arguments_parse(struct call *call, int argc, char **argv);

#endif
