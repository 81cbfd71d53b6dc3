#include "core/copier.h"

#include "core/copy.h"
#include "core/queue.h"
#include "core/subscription.h"

#include <stdlib.h>

enum {
    BATCH_MAX_COUNT = 128,
    BATCH_MAX_BYTES = 256 * 1024,
    COPY_EXTRA_BYTES = 1024,
    ALL_QUEUES_MAX_BYTES = 2 * 1024 * 1024, /* a back end keeps its own copy of what is on its way */
    RETRY_MS = 500,
};

struct copy_job {
    TAILQ_ENTRY(copy_job) link;
    struct entry *entry;
    struct item *item; /* NULL when a copy is written again */
    struct payload *payload;
    int64_t replaces; /* the copy that is being written again */
    char *detail;
};

void copier_init(struct copier *copier)
{
    *copier = (struct copier){0};
    TAILQ_INIT(&copier->jobs);
    TAILQ_INIT(&copier->copied);
}

static void job_free(struct copy_jobs *list, struct copy_job *job)
{
    TAILQ_REMOVE(list, job, link);
    payload_release(job->payload);
    free(job->detail);
    free(job);
}

static void end_sending(struct queue *queue)
{
    queue->sub->engine->copying_bytes -= queue->copier.sending_bytes;
    queue->copier.sending = queue->copier.sending_bytes = 0;
}

void copier_clear(struct queue *queue)
{
    struct copier *copier = &queue->copier;
    struct copy_job *job = NULL;
    struct copy_job *next = NULL;
    broker_cancel(&copier->request);
    end_sending(queue);
    TAILQ_CONCAT(&copier->jobs, &copier->copied, link);
    TAILQ_FOREACH_SAFE (job, &copier->jobs, link, next)
        job_free(&copier->jobs, job);
    free(copier->trouble);
    copier_init(copier);
}

static struct copy_job *add_job(struct queue *queue, struct entry *entry, struct payload *payload)
{
    struct copy_job *job = xmalloc(sizeof *job);
    *job = (struct copy_job){.entry = entry, .payload = payload, .replaces = entry->copy_offset};
    entry->copying = true;
    TAILQ_INSERT_TAIL(&queue->copier.jobs, job, link);
    task_soon(&queue->step);
    return job;
}

void copier_add(struct queue *queue, struct item *item, struct span detail)
{
    struct copy_job *job = add_job(queue, item->entry, payload_retain(item->payload));
    job->item = item;
    job->detail = detail.size ? span_dup(detail) : NULL;
}

void copier_rewrite(struct queue *queue, struct entry *entry, struct payload *copy)
{
    add_job(queue, entry, copy);
}

static void end_rewrite(struct queue *queue, struct copy_job *job)
{
    struct entry *entry = job->entry;
    job_free(&queue->copier.jobs, job);
    entry->copying = false;
    cases_review_entry(queue, entry);
}

static void job_written(struct queue *queue, struct copy_job *job, int64_t offset)
{
    struct copier *copier = &queue->copier;
    struct entry *entry = job->entry;
    if (entry->copy_offset == job->replaces) { /* else a person has repaired it meanwhile */
        entry->copy_offset = offset;
        entry->copied_unix_ms = clock_unix_ms(queue->clock);
        journal_touch(queue, entry);
    }
    copier->singly -= copier->singly > 0;
    if (job->item) {
        TAILQ_REMOVE(&copier->jobs, job, link);
        TAILQ_INSERT_TAIL(&copier->copied, job, link);
    } else {
        end_rewrite(queue, job);
    }
}

/* A message that the broker will never take whole stays in the source queue, where the group's offset waits
 * for it, and the poison topic gets a note. */
static void leave_in_source(struct queue *queue, struct copy_job *job, const char *why)
{
    char *detail = xprintf("%s%sthe poison topic refused the copy (%s), " COPY_NOTE_SUFFIX,
                           job->detail ? job->detail : "", job->detail ? "; " : "", why);
    log_error("a copy does not fit the poison topic", QUEUE_FIELDS(queue),
              log_span("id", entry_id(job->entry)), log_str("cause", why));
    free(job->detail);
    job->detail = detail;
    job->entry->in_source = job->entry->halts = true;
    ledger_set_detail(&queue->journal.ledger, job->entry, span_of(detail));
}

static void write_failed(struct queue *queue, const struct broker_reply *reply)
{
    struct copier *copier = &queue->copier;
    struct copy_job *job = NULL;
    struct copy_job *next = NULL;
    trouble_set_topic(&copier->trouble, "write", queue->sub->config->poison_topic, reply->status,
                      reply->error);
    copier->retry_ms = clock_now_ms(queue->clock) + RETRY_MS;
    TAILQ_FOREACH_SAFE (job, &copier->jobs, link, next)
        if (!job->item) /* the old copy still serves, and the next sweep tries again */
            end_rewrite(queue, job);
    if (TAILQ_EMPTY(&copier->jobs)) {
        log_warning("cannot write old copies again", QUEUE_FIELDS(queue), log_str("cause", copier->trouble));
        trouble_set(&copier->trouble, NULL);
        loader_rest(queue);
    }
}

static void on_written(void *ctx, const struct broker_reply *reply)
{
    struct queue *queue = ctx;
    struct copier *copier = &queue->copier;
    struct copy_job *first = TAILQ_FIRST(&copier->jobs);
    size_t count = copier->sending;
    end_sending(queue);
    if (reply->status == BROKER_OK) {
        trouble_set(&copier->trouble, NULL);
        for (size_t i = 0; i < count; i++)
            job_written(queue, TAILQ_FIRST(&copier->jobs), reply->offsets[i]);
    } else if (reply->status == BROKER_ILLEGAL && count > 1) {
        copier->singly = count;
    } else if (reply->status == BROKER_ILLEGAL && first->item && !first->entry->in_source) {
        leave_in_source(queue, first, reply->error);
    } else {
        write_failed(queue, reply);
    }
    task_soon(&queue->step);
}

static struct message *make_copy(struct queue *queue, const struct copy_job *job)
{
    const struct entry *entry = job->entry;
    struct message original = job->payload->message;
    struct copy_facts facts = {.reason = entry->reason,
                               .detail =
                                   job->detail ? span_of(job->detail) : SPAN("waits behind its key's case"),
                               .attempts = entry->attempts,
                               .key = entry_key(entry),
                               .origin = queue->place,
                               .group = queue->sub->config->group};
    if (entry->in_source)
        original = (struct message){.id = original.id, .offset = original.offset, .body = facts.detail};
    return copy_make(&original, &facts);
}

void copier_step(struct queue *queue, int64_t now_ms)
{
    struct copier *copier = &queue->copier;
    struct engine *engine = queue->sub->engine;
    if (TAILQ_EMPTY(&copier->jobs) || copier->sending || now_ms < copier->retry_ms ||
        engine->copying_bytes >= ALL_QUEUES_MAX_BYTES)
        return;
    struct message batch[BATCH_MAX_COUNT];
    struct message *made[BATCH_MAX_COUNT];
    size_t count = 0;
    const struct copy_job *job = NULL;
    TAILQ_FOREACH (job, &copier->jobs, link) {
        size_t bytes = job->payload->bytes + COPY_EXTRA_BYTES + span_of(job->detail).size;
        if (count &&
            (copier->singly || count == BATCH_MAX_COUNT || copier->sending_bytes + bytes > BATCH_MAX_BYTES))
            break;
        copier->sending_bytes += bytes;
        made[count] = job->item ? make_copy(queue, job) : NULL;
        batch[count] = made[count] ? *made[count] : job->payload->message;
        count++;
    }
    copier->sending = count;
    engine->copying_bytes += copier->sending_bytes;
    copier->request = (struct request){.on_done = on_written, .ctx = queue};
    queue->broker->ops->write(queue->broker,
                              (struct place){queue->sub->config->poison_topic, queue->place.queue}, batch,
                              count, &copier->request);
    while (count)
        free(made[--count]);
}

void copier_recorded(struct queue *queue)
{
    struct copy_job *job = NULL;
    struct copy_job *next = NULL;
    TAILQ_FOREACH_SAFE (job, &queue->copier.copied, link, next) {
        if (job->entry->page_offset < 0)
            break;
        struct item *item = job->item;
        job_free(&queue->copier.copied, job);
        item->entry->copying = false;
        cases_stored(queue, item);
    }
}
