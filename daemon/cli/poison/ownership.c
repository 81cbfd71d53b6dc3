#include "cli/poison/ownership.h"

#include "base/memory.h"
#include "cli/remote/settings_check.h"
#include "core/source_check.h"

static const char *get_owner_group(const struct book *book)
{
    const char *group = book->ledger.source.group;
    return group ? group : book->survey->remote->subscription->group;
}

static const char *get_owner_topic(const struct book *book)
{
    const char *topic = book->ledger.source.topic;
    return topic ? topic : book->survey->remote->subscription->topic;
}

static bool is_owned_by(const struct book *book, const char *group, const char *topic)
{
    return strcmp(get_owner_group(book), group) == 0 && strcmp(get_owner_topic(book), topic) == 0;
}

/* The first book after `book` that has open entries of another group or source topic, or NULL. */
static struct book *find_foreign_book(const struct survey *survey, struct book *book)
{
    do
        book = survey_next(survey, book);
    while (book && !source_has_foreign_entries(&book->ledger, survey->remote->subscription));
    return book;
}

static void describe_foreign_book(const struct book *book, struct error *description)
{
    const struct subscription_config *config = book->survey->remote->subscription;
    error_set(
        description, "cases in poison topic %s belong to group %s on topic %s, not to group %s on topic %s",
        config->poison_topic, get_owner_group(book), get_owner_topic(book), config->group, config->topic);
}

void ownership_print_foreign(const struct survey *survey)
{
    const struct book *printed = nullptr;
    for (struct book *book = nullptr; (book = find_foreign_book(survey, book));) {
        if (printed && is_owned_by(book, get_owner_group(printed), get_owner_topic(printed)))
            continue;
        struct error description;
        describe_foreign_book(book, &description);
        call_note(survey->remote->call, "%s", description.text);
        printed = book;
    }
}

static char *find_refusal(struct remote *remote)
{
    return call_option(remote->call, "queue") ? nullptr : settings_check_find_refusal(remote);
}

/* Pages of an earlier release name no group, so only the sidecar's own check can tell whose they are. */
static bool check_unnamed_owners(const struct survey *survey)
{
    const struct book *book = survey_next(survey, nullptr);
    while (book && (book->ledger.source.group || !book->ledger.source.unix_ms))
        book = survey_next(survey, book);
    char *refusal = book ? find_refusal(survey->remote) : nullptr;
    bool ok = !refusal || error_set(&survey->remote->err, "nothing was done: %s", refusal);
    free(refusal);
    return ok;
}

bool ownership_check_entries(const struct survey *survey)
{
    const struct book *book = find_foreign_book(survey, nullptr);
    if (!book)
        return check_unnamed_owners(survey);
    struct error description;
    describe_foreign_book(book, &description);
    return error_set(&survey->remote->err,
                     "nothing was done: %s; run this with the settings that they were opened under, or give "
                     "a new service its own poison_topic",
                     description.text);
}

bool ownership_check_queues(const struct survey *survey, const struct queue_list *queues)
{
    const struct subscription_config *config = survey->remote->subscription;
    if (!ownership_check_entries(survey))
        return false;
    for (const struct book *book = nullptr; (book = survey_next(survey, book));)
        if (!book->scope[0] && queue_list_has(queues, book_queue(book)) &&
            !is_owned_by(book, config->group, config->topic))
            return error_set(&survey->remote->err,
                             "nothing was done: new cases in poison topic %s would belong to group %s on "
                             "topic %s, which used it last; give a new service its own poison_topic, or "
                             "after a change of group or topic, run a sidecar with the new settings first",
                             config->poison_topic, get_owner_group(book), get_owner_topic(book));
    return true;
}

void ownership_print_refusal(struct remote *remote)
{
    char *refusal = find_refusal(remote);
    if (refusal)
        call_note(remote->call,
                  SETTINGS_REFUSED ": %s. For cases that were opened before a change of settings, run this "
                                   "command with the previous settings",
                  refusal);
    free(refusal);
}
