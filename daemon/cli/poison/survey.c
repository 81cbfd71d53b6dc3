#include "cli/poison/survey.h"

#include "base/memory.h"

#include <stdlib.h>

static void on_record(void *ctx, struct entry *entry, const State__Page *page, const State__Record *record)
{
    struct book *book = ctx;
    if (book->survey->on_record)
        book->survey->on_record(book->survey->ctx, book, entry, page, record);
}

static struct book *book_for(struct survey *survey, size_t queue, const char *scope)
{
    struct book **link = &survey->books[queue];
    while (*link && strcmp((*link)->scope, scope) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = xmalloc(sizeof **link);
        **link = (struct book){survey, queue, xstrdup(scope), {.on_record = on_record, .ctx = *link}};
    }
    return *link;
}

static bool on_page(struct errand *errand, const struct message *message)
{
    struct survey *survey = errand->ctx;
    bool newer = false;
    survey->page_offset = message->offset;
    State__Page *page = page_decode(message, &newer, &survey->remote->err);
    if (page)
        ledger_apply(&book_for(survey, (size_t)(errand - survey->reads), page->scope)->ledger, page,
                     message->offset);
    survey->strays += !page;
    page_free(page);
    return !newer;
}

bool survey_open(struct survey *survey, const char *only_queue)
{
    struct remote *remote = survey->remote;
    const char *topic = remote->subscription->state_topic;
    if (!remote_queues(remote, topic, &survey->queues)) {
        if (remote->status == BROKER_MISSING)
            error_set(&remote->err, "there is no topic %s; 'mq-sidecar init' creates it", topic);
        return false;
    }
    if (!queue_list_narrow(&survey->queues, only_queue, &remote->err))
        return false;
    survey->books = xcalloc(survey->queues.count, sizeof(struct book *));
    survey->reads = errands_for_queues(
        &survey->queues,
        (struct errand){ERRAND_READ, {topic}, .stop = INT64_MAX, .on_message = on_page, .ctx = survey});
    return true;
}

bool survey_read(struct survey *survey)
{
    return errands_run(survey->remote, survey->reads, survey->queues.count);
}

/* Lowers each queue's start to the checkpoint of this scope, if `among` has the queue. */
static bool heed_checkpoints(struct survey *survey, const char *scope, const struct queue_list *among)
{
    const struct subscription_config *config = survey->remote->subscription;
    struct errand model = {ERRAND_GET_COMMIT, {page_checkpoint_topic(config, scope)}, config->state_group};
    struct errand *errands = errands_for_queues(&survey->queues, model);
    size_t *queues = xcalloc(survey->queues.count, sizeof *queues), count = 0;
    for (size_t i = 0; i < survey->queues.count; i++) {
        if (among && !queue_list_has(among, errands[i].place.queue))
            continue;
        errands[count] = errands[i];
        queues[count++] = i;
    }
    bool ok = errands_run(survey->remote, errands, count);
    for (size_t i = 0; i < count; i++) {
        int64_t *start = &survey->reads[queues[i]].offset;
        if (errands[i].offset < *start)
            *start = errands[i].offset < 0 ? 0 : errands[i].offset;
    }
    free(queues);
    free(errands);
    return ok;
}

static bool heed_retry_checkpoints(struct survey *survey)
{
    struct remote *remote = survey->remote;
    if (!remote->broker->ops->retry_topic)
        return true;
    char *topic = remote->broker->ops->retry_topic(remote->subscription);
    struct queue_list queues;
    bool ok = remote_queues(remote, topic, &queues) ? heed_checkpoints(survey, topic, &queues)
                                                    : remote->status == BROKER_MISSING;
    queue_list_clear(&queues);
    free(topic);
    return ok;
}

bool survey_load(struct survey *survey, const char *only_queue)
{
    const struct remote *remote = survey->remote;
    if (!survey_open(survey, only_queue))
        return false;
    if (remote->subscription->broadcast) /* each sidecar keeps its checkpoints on its own disk */
        return survey_read(survey);
    for (size_t i = 0; i < survey->queues.count; i++)
        survey->reads[i].offset = INT64_MAX;
    return heed_checkpoints(survey, "", NULL) && heed_retry_checkpoints(survey) && survey_read(survey);
}

void survey_clear(struct survey *survey)
{
    for (struct book *book = survey_next(survey, NULL), *next; book; book = next) {
        next = survey_next(survey, book);
        ledger_clear(&book->ledger);
        free(book->scope);
        free(book);
    }
    free(survey->books);
    free(survey->reads);
    queue_list_clear(&survey->queues);
    *survey = (struct survey){.remote = survey->remote};
}

struct book *survey_next(const struct survey *survey, const struct book *book)
{
    if (book && book->next)
        return book->next;
    for (size_t i = book ? book->queue + 1 : 0; survey->books && i < survey->queues.count; i++)
        if (survey->books[i])
            return survey->books[i];
    return NULL;
}

const char *book_queue(const struct book *book)
{
    return book->survey->queues.queues[book->queue].name;
}

const char *book_topic(const struct book *book)
{
    return page_source_topic(book->survey->remote->subscription, book->scope);
}
