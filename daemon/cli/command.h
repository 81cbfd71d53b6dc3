/* What a command is, and what it is given. Each command is one `const struct command`,
 * listed in commands.c. Parsing, --help, the man page and completion all follow from these structs. */
#ifndef MQS_CLI_COMMAND_H
#define MQS_CLI_COMMAND_H

#include "config/config.h"

#include <stdlib.h>

/* Beside EXIT_SUCCESS and EXIT_FAILURE: the command line itself is wrong. */
enum { EXIT_USAGE = 2 };

struct command_option {
    const char *name;  /* without the dashes; NULL ends a list */
    const char *value; /* what help calls its value, such as "FILE"; NULL if it takes none */
    const char *help;  /* a sentence */
    char letter;       /* its short form, or 0 */
    bool repeats;      /* else giving it twice is refused */
};

enum command_flag {
    COMMAND_JSON = 1,         /* takes --json */
    COMMAND_SUBSCRIPTION = 2, /* takes -s NAME */
    COMMAND_WRAPS = 4,        /* options end at the first operand, since the rest is another program's */
};

enum { OPERANDS_ANY = 1 << 30 };

struct call;

struct command {
    const char *name;     /* one word, or two as in "poison list" */
    const char *operands; /* for the usage line, such as "ID..."; or NULL */
    size_t min_operands, max_operands;
    const char *summary; /* a few words, with no full stop */
    /* Or NULL. Each line is a paragraph, which is wrapped unless it starts with a space. */
    const char *details;
    unsigned flags;
    const struct command_option *options; /* or NULL */
    int (*run)(struct call *call);        /* returns the exit status */
};

struct given_option {
    const char *name;
    const char *value; /* "" if it takes none */
};

/* One use of a command. */
struct call {
    const struct command *command;
    const char *config_path;
    bool config_named;        /* by -c or the environment, and so not the default */
    const char *subscription; /* -s, or NULL */
    bool json;
    char **operands; /* ends in NULL */
    size_t operand_count;
    struct given_option *options; /* in the order given */
    size_t option_count;
    struct config *config; /* see call_config() */
};

/* The option's value, or NULL if it was not given. */
const char *call_option(const struct call *call, const char *name);

/* Reads the option into *value, if it was given. False, after saying why, unless it is a number from min to
 * max. */
bool call_number(const struct call *call, const char *name, int64_t min, int64_t max, int64_t *value);

/* The settings, loaded on first use and freed with the call. NULL after saying why. */
const struct config *call_config(struct call *call);

/* The subscription that -s names, or else the only one. NULL after saying why. */
const struct subscription_config *call_subscription(struct call *call);

/* Each prints one line on stderr, escaped, so text from outside can be passed as it is. call_fail() returns
 * EXIT_FAILURE. call_misuse() also points to --help, and returns EXIT_USAGE. */
__attribute__((format(printf, 2, 3))) void call_note(const struct call *call, const char *format, ...);
__attribute__((format(printf, 2, 3))) int call_fail(const struct call *call, const char *format, ...);
__attribute__((format(printf, 2, 3))) int call_misuse(const struct call *call, const char *format, ...);

void call_clear(struct call *call);

/* Every command, in the order of --help. Ends in NULL. */
extern const struct command *const commands[];

#endif
