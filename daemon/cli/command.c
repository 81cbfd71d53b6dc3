#include "cli/command.h"

#include "base/text.h"
#include "config/value.h"
#include "live/live.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

const char *call_option(const struct call *call, const char *name)
{
    for (size_t i = 0; i < call->option_count; i++)
        if (strcmp(call->options[i].name, name) == 0)
            return call->options[i].value;
    return NULL;
}

bool call_number(const struct call *call, const char *name, int64_t min, int64_t max, int64_t *value)
{
    const char *text = call_option(call, name);
    struct error unused;
    if (!text || (value_count(text, value, &unused) && *value >= min && *value <= max))
        return true;
    call_misuse(call, "--%s %s: use a whole number from %" PRId64 " to %" PRId64, name, text, min, max);
    return false;
}

const struct config *call_config(struct call *call)
{
    struct error err;
    if (!call->config && !(call->config = live_load(call->config_path, &err)))
        call_fail(call, "%s%s", err.text,
                  call->config_named ? "" : " (name another file with -c FILE or MQ_SIDECAR_CONFIG)");
    return call->config;
}

static void refuse_subscription(const struct call *call)
{
    const struct config *config = call->config;
    struct word_list list = {0};
    for (size_t i = 0; i < config->subscription_count; i++)
        word_list_add(&list, span_of(config->subscriptions[i].name));
    char *names = word_list_join(&list, ", ");
    word_list_clear(&list);
    if (call->subscription)
        call_fail(call, "no subscription is named %s; %s has %s", call->subscription, config->path, names);
    else
        call_fail(call, "choose a subscription with -s NAME; %s has %s", config->path, names);
    free(names);
}

const struct subscription_config *call_subscription(struct call *call)
{
    const struct config *config = call_config(call);
    if (!config)
        return NULL;
    const struct subscription_config *found = NULL;
    if (call->subscription)
        found = config_subscription(config, call->subscription);
    else if (config->subscription_count == 1)
        found = config->subscriptions;
    if (!found)
        refuse_subscription(call);
    return found;
}

__attribute__((format(printf, 2, 0))) static void say(const struct call *call, const char *format,
                                                      va_list args)
{
    char raw[4096];
    (void)vsnprintf(raw, sizeof raw, format, args);
    char *line = text_printable(span_of(raw), sizeof raw - 2);
    (void)fflush(stdout); /* so that the two keep their order in one pipe */
    (void)fprintf(stderr, "mq-sidecar%s%s: %s\n", call->command ? " " : "",
                  call->command ? call->command->name : "", line);
    free(line);
}

void call_note(const struct call *call, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(call, format, args);
    va_end(args);
}

int call_fail(const struct call *call, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(call, format, args);
    va_end(args);
    return EXIT_FAILURE;
}

int call_misuse(const struct call *call, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(call, format, args);
    va_end(args);
    (void)fprintf(stderr, "Try 'mq-sidecar %s%s--help'.\n", call->command ? call->command->name : "",
                  call->command ? " " : "");
    return EXIT_USAGE;
}

void call_clear(struct call *call)
{
    config_free(call->config);
    free(call->options);
    *call = (struct call){0};
}
