#include "cli/poison/choice.h"

#include "base/memory.h"
#include "cli/key_argument.h"
#include "cli/poison/ownership.h"
#include "cli/poison/reopen.h"
#include "config/value.h"

#include <jansson.h>
#include <openssl/rand.h>

struct filter {
    int reason; /* -1 for any */
    const char *tag, *key, *error;
    int64_t since_unix_ms;
    int64_t sample; /* 0 for all */
    bool followers;
    bool spares_untried;
};

bool choice_is_stated(const struct call *call)
{
    static const char *const narrowing[] = {"all", "reason", "tag", "key", "error", "since", "sample"};
    bool filtered = false;
    for (size_t i = 0; i < ARRAY_COUNT(narrowing); i++)
        filtered = filtered || call_option(call, narrowing[i]);
    if (call->operand_count && filtered)
        call_misuse(call, "give ids or filters, not both");
    else if (!call->operand_count && !filtered && !call_option(call, "queue"))
        call_misuse(call, "say which messages: ids, a filter such as --tag, or --all");
    else
        return true;
    return false;
}

static bool read_reason(const char *text, int *reason, struct error *err)
{
    const char *names[REASON_COUNT + 1] = {0};
    memcpy(names, reason_names, sizeof reason_names);
    return !text || value_choice(text, names, reason, err) || error_wrap(err, "--reason %s", text);
}

static bool read_since(const char *text, int64_t *unix_ms, struct error *err)
{
    int64_t now_ms = clock_system_unix_ms(), age_ms;
    if (text && value_duration(text, &age_ms, err)) {
        *unix_ms = now_ms - age_ms;
        return true;
    }
    return !text || value_time(text, now_ms, unix_ms, err) || error_wrap(err, "--since %s", text);
}

static bool read_filter(const struct call *call, struct filter *filter)
{
    *filter =
        (struct filter){-1, call_option(call, "tag"), call_option(call, "key"), call_option(call, "error")};
    struct error err;
    if (!read_reason(call_option(call, "reason"), &filter->reason, &err) ||
        !read_since(call_option(call, "since"), &filter->since_unix_ms, &err)) {
        call_misuse(call, "%s", err.text);
        return false;
    }
    filter->followers = call_option(call, "held") || filter->reason == REASON_HELD;
    return call_number(call, "sample", 1, INT32_MAX, &filter->sample);
}

static bool passes(const struct filter *filter, const struct item *item)
{
    const struct entry *entry = item->entry;
    return (filter->followers || item->head == item) &&
           (filter->reason < 0 || filter->reason == entry->reason) &&
           (!filter->tag || key_argument_matches(filter->tag, entry_tag(entry))) &&
           (!filter->key || key_argument_matches(filter->key, entry_key(entry))) &&
           (!filter->error || (entry->detail && strcasestr(entry->detail, filter->error))) &&
           entry->opened_unix_ms >= filter->since_unix_ms;
}

/* Each is kept with the chance that leaves every subset equally likely. */
static void keep_sample(struct items *items, size_t left, size_t wanted)
{
    unsigned short seed[3];
    RAND_bytes((unsigned char *)seed, sizeof seed);
    for (size_t i = 0; i < items->count; i++) {
        struct item *item = &items->items[i];
        if (item->chosen) {
            item->chosen = erand48(seed) * (double)left-- < (double)wanted;
            wanted -= item->chosen;
        }
    }
}

static void choose_by_filter(struct choice *choice, const struct filter *filter)
{
    for (size_t i = 0; i < choice->items.count; i++) {
        struct item *item = &choice->items.items[i];
        if (!passes(filter, item))
            continue;
        item->chosen = !filter->spares_untried || !entry_is_untried(item->entry);
        choice->count += item->chosen;
        choice->spared_count += !item->chosen;
    }
    if (filter->sample && (size_t)filter->sample < choice->count) {
        keep_sample(&choice->items, choice->count, (size_t)filter->sample);
        choice->count = (size_t)filter->sample;
    }
}

/* An id may name several: a producer can send one twice, and each broadcasting sidecar has its own cases. */
static int choose_by_id(struct choice *choice, const struct call *call)
{
    int status = EXIT_SUCCESS;
    json_t *found = json_object(); /* a set of ids, each true once it is found */
    for (char **id = call->operands; *id; id++)
        json_object_set_new_nocheck(found, *id, json_false());
    for (size_t i = 0; i < choice->items.count; i++) {
        struct item *item = &choice->items.items[i];
        char *id = span_dup(entry_id(item->entry));
        item->chosen = json_object_get(found, id) != NULL;
        if (item->chosen)
            json_object_set_new_nocheck(found, id, json_true());
        choice->count += item->chosen;
        free(id);
    }
    for (char **id = call->operands; *id; id++)
        if (json_is_false(json_object_get(found, *id)))
            status = call_fail(
                call, "%s is not open, so nothing was done; 'poison show' tells what became of it", *id);
    json_decref(found);
    return status;
}

int choice_load(struct choice *choice, struct remote *remote, enum choice_mode mode)
{
    *choice = (struct choice){.survey.remote = remote};
    struct filter filter;
    if (!read_filter(remote->call, &filter))
        return EXIT_USAGE;
    filter.spares_untried = mode == CHOICE_SPARE_UNTRIED && !call_option(remote->call, "held");
    if (mode == CHOICE_REOPEN ? !reopen_load_survey(&choice->survey)
                              : !survey_load(&choice->survey, call_option(remote->call, "queue"))) {
        remote_fail(remote);
        if (remote->status == BROKER_OK || remote->status == BROKER_MISSING)
            ownership_print_refusal(remote);
        return EXIT_FAILURE;
    }
    if (mode == CHOICE_READ_ONLY)
        ownership_print_foreign(&choice->survey);
    else if (!ownership_check_entries(&choice->survey))
        return remote_fail(remote);
    items_gather(&choice->items, &choice->survey);
    int status = EXIT_SUCCESS;
    if (remote->call->operand_count)
        status = choose_by_id(choice, remote->call);
    else
        choose_by_filter(choice, &filter);
    if (status != EXIT_SUCCESS || !choice->items.count)
        ownership_print_refusal(remote);
    return status;
}

void choice_clear(struct choice *choice)
{
    items_clear(&choice->items);
    survey_clear(&choice->survey);
}
