#include "cli/arguments.h"

#include "base/memory.h"
#include "base/spelling.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <stdio.h>

/* getopt_long() reports option number i as this plus i, clear of any letter. */
enum { FIRST_CODE = 256 };

static const struct command_option option_subscription = {
    "subscription", "NAME", "The subscription to work on. Not needed when there is only one.", 's'};
static const struct command_option option_json = {"json", NULL, "Print JSON, for scripts."};
static const struct command_option option_config = {
    "config", "FILE", "The settings. Default: $MQ_SIDECAR_CONFIG, else conf/sidecar.conf.", 'c'};
static const struct command_option option_help = {"help", NULL, "Show this help.", 'h'};
static const struct command_option option_version = {"version", NULL, "Show the version."};

size_t arguments_options(const struct command *command,
                         const struct command_option *list[ARGUMENTS_MAX_OPTIONS])
{
    size_t count = 0;
    for (const struct command_option *own = command ? command->options : NULL; own && own->name; own++) {
        assert(count + 5 < ARGUMENTS_MAX_OPTIONS);
        list[count++] = own;
    }
    if (!command || command->flags & COMMAND_SUBSCRIPTION)
        list[count++] = &option_subscription;
    if (!command || command->flags & COMMAND_JSON)
        list[count++] = &option_json;
    list[count++] = &option_config;
    list[count++] = &option_help;
    if (!command)
        list[count++] = &option_version;
    return count;
}

size_t arguments_first_word(const struct command *command)
{
    return strcspn(command->name, " ");
}

/* What follows `word` in the command's name: "", or a space and the second word. NULL if it is not first. */
static const char *name_after(const struct command *command, const char *word)
{
    size_t size = arguments_first_word(command);
    return span_equal((struct span){command->name, size}, span_of(word)) ? command->name + size : NULL;
}

const struct command *arguments_find(char *const *words, size_t *used)
{
    for (const struct command *const *command = commands; words[0] && *command; command++) {
        const char *rest = name_after(*command, words[0]);
        if (rest && (!*rest || (words[1] && strcmp(rest + 1, words[1]) == 0))) {
            *used = *rest ? 2 : 1;
            return *command;
        }
    }
    return NULL;
}

bool arguments_is_family(const char *word)
{
    for (const struct command *const *command = commands; *command; command++) {
        const char *rest = name_after(*command, word);
        if (rest && *rest)
            return true;
    }
    return false;
}

/* The command nearest to what was typed, or else the one whose second word is, as in "replay". */
static const char *likely_command(const char *typed)
{
    const char **names = NULL, **seconds = NULL;
    size_t name_count = 0, second_count = 0;
    for (const struct command *const *command = commands; *command; command++) {
        const char *gap = strchr((*command)->name, ' ');
        ARRAY_PUSH(names, name_count) = (*command)->name;
        ARRAY_PUSH(seconds, second_count) = gap ? gap + 1 : (*command)->name;
    }
    ARRAY_PUSH(names, name_count) = NULL;
    ARRAY_PUSH(seconds, second_count) = NULL;
    const char *second = spelling_likely(typed, seconds), *best = NULL;
    for (size_t i = 0; second && seconds[i]; i++)
        if (seconds[i] == second)
            best = names[i];
    best = best ? best : spelling_likely(typed, names);
    free(names);
    free(seconds);
    return best;
}

static bool refuse_command(const struct call *call, char *const *words)
{
    bool two = words[1] && words[1][0] != '-';
    char *first = words[0];
    char *both = xprintf("%s %s", first, two ? words[1] : "");
    const char *typed = two && arguments_is_family(first) ? both : first;
    const char *best = likely_command(typed);
    best = best ? best : likely_command(both);
    if (!two && arguments_is_family(first))
        call_misuse(call, "%s needs a second word; 'mq-sidecar %s --help' lists them", first, first);
    else if (best)
        call_misuse(call, "there is no command '%s'; did you mean '%s'?", typed, best);
    else
        call_misuse(call, "there is no command '%s'", typed);
    free(both);
    return false;
}

static bool refuse_option(const struct call *call, const char *word, const struct command_option **list,
                          size_t count)
{
    if (optopt >= FIRST_CODE) {
        call_misuse(call, "--%s takes no value", list[optopt - FIRST_CODE]->name);
    } else if (optopt) {
        call_misuse(call, "there is no option -%c here", optopt);
    } else {
        char *name = span_dup((struct span){word + 2, strcspn(word + 2, "=")});
        const char *names[ARGUMENTS_MAX_OPTIONS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            names[i] = list[i]->name;
        const char *guess = spelling_likely(name, names);
        if (guess)
            call_misuse(call, "there is no option --%s here; did you mean --%s?", name, guess);
        else
            call_misuse(call, "there is no option --%s here", name);
        free(name);
    }
    return false;
}

static bool take_option(struct call *call, int code, const struct command_option **list)
{
    while (code < FIRST_CODE && (*list)->letter != code)
        list++;
    const struct command_option *option = code < FIRST_CODE ? *list : list[code - FIRST_CODE];
    if (option->value && !option->repeats && call_option(call, option->name)) {
        call_misuse(call, "--%s is given twice", option->name);
        return false;
    }
    ARRAY_PUSH(call->options, call->option_count) =
        (struct given_option){option->name, option->value ? optarg : ""};
    return true;
}

/* Reads the options of call->command from argv[1] on, and points call->operands at the rest. */
static bool read_options(struct call *call, int argc, char **argv)
{
    const struct command_option *list[ARGUMENTS_MAX_OPTIONS];
    size_t count = arguments_options(call->command, list);
    struct option longs[ARGUMENTS_MAX_OPTIONS + 1] = {0};
    char letters[2 * ARGUMENTS_MAX_OPTIONS + 3] = {0};
    char *end = stpcpy(letters, !call->command || call->command->flags & COMMAND_WRAPS ? "+:" : ":");
    for (size_t i = 0; i < count; i++) {
        longs[i] = (struct option){list[i]->name, list[i]->value != NULL, NULL, FIRST_CODE + (int)i};
        if (list[i]->letter)
            end += sprintf(end, "%c%s", list[i]->letter, list[i]->value ? ":" : "");
    }
    optind = 0; /* makes getopt start afresh */
    for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;) {
        if (code == ':')
            call_misuse(call, "%s needs a value", argv[optind - 1]);
        if (code == '?')
            refuse_option(call, argv[optind - 1], list, count);
        if (code == ':' || code == '?' || !take_option(call, code, list))
            return false;
    }
    call->operands = argv + optind;
    call->operand_count = (size_t)(argc - optind);
    return true;
}

/* Chat and word processors turn -- into one long dash. `send` would publish such an option as the body. */
static const char *find_pasted_option(const struct call *call)
{
    for (char **word = call->operands; *word && !(call->command->flags & COMMAND_WRAPS); word++) {
        bool dashed = span_starts(span_of(*word), SPAN("–")) || span_starts(span_of(*word), SPAN("—"));
        if (dashed && islower((unsigned char)(*word)[strlen("–")]))
            return *word;
    }
    return NULL;
}

static bool check_call(const struct call *call)
{
    const struct command *command = call->command;
    const char *pasted = find_pasted_option(call);
    if (pasted)
        call_misuse(call, "'%s' starts with a long dash; for an option, write two plain hyphens", pasted);
    else if (call->json && !(command->flags & COMMAND_JSON))
        call_misuse(call, "there is no option --json here");
    else if (call->subscription && !(command->flags & COMMAND_SUBSCRIPTION))
        call_misuse(call, "there is no option --subscription here");
    else if (call->operand_count < command->min_operands)
        call_misuse(call, "it needs %s", command->operands);
    else if (call->operand_count > command->max_operands)
        call_misuse(call, "did not expect '%s'", call->operands[command->max_operands]);
    else
        return true;
    return false;
}

static bool only_asks(const struct call *call)
{
    return call_option(call, "help") || call_option(call, "version");
}

bool arguments_parse(struct call *call, int argc, char **argv)
{
    *call = (struct call){0};
    if (!read_options(call, argc, argv))
        return false;
    char **words = call->operands;
    int count = (int)call->operand_count;
    size_t used = 1;
    call->command = arguments_find(words, &used);
    if (!call->command) {
        if (count > 1 && arguments_is_family(words[0]) &&
            (!strcmp(words[1], "--help") || !strcmp(words[1], "-h")))
            ARRAY_PUSH(call->options, call->option_count) = (struct given_option){"help", ""};
        return !count || only_asks(call) || refuse_command(call, words);
    }
    if (!read_options(call, count - (int)used + 1, words + used - 1))
        return false;
    const char *path = call_option(call, "config");
    path = path ? path : getenv("MQ_SIDECAR_CONFIG");
    call->config_named = path && *path;
    call->config_path = call->config_named ? path : "conf/sidecar.conf";
    call->subscription = call_option(call, "subscription");
    call->json = call_option(call, "json") != NULL;
    return only_asks(call) || check_call(call);
}
