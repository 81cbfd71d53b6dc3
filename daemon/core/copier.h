/* Writes one queue's copies to the poison topic, in order and in batches, and sees each through to its
 * record. */
#ifndef MQS_CORE_COPIER_H
#define MQS_CORE_COPIER_H

#include "broker/broker.h"
#include "core/lane.h"

struct copy_job;
TAILQ_HEAD(copy_jobs, copy_job);

struct copier {
    struct copy_jobs jobs;   /* to be written; the first `sending` of them are on their way */
    struct copy_jobs copied; /* waiting for their records */
    struct request request;
    size_t sending, sending_bytes;
    size_t singly; /* so many go one by one, to find which the broker refuses */
    int64_t retry_ms;
    char *trouble;
};

void copier_init(struct copier *copier);

/* Forgets the jobs. Their entries and items stay as they are. */
void copier_clear(struct queue *queue);

/* Stores the item as item->entry, and calls cases_stored() once copy and record count. */
void copier_add(struct queue *queue, struct item *item, struct span detail);

/* Writes a copy again as it is. Takes over the hold on it. */
void copier_rewrite(struct queue *queue, struct entry *entry, struct payload *copy);

/* The caller has checked the lease. */
void copier_step(struct queue *queue, int64_t now_ms);

/* A page has been written. */
void copier_recorded(struct queue *queue);

static inline bool copier_is_idle(const struct copier *copier)
{
    return TAILQ_EMPTY(&copier->jobs) && TAILQ_EMPTY(&copier->copied);
}

#endif
