/* Reads a source queue ahead of delivery, into its window and lanes, within the queue's share of memory. */
#ifndef MQS_CORE_INTAKE_H
#define MQS_CORE_INTAKE_H

#include "broker/broker.h"
#include "core/ration.h"

struct intake {
    struct stream *stream;
    struct ration ration;
    struct task refill;
    size_t resume_below;   /* the window size at which the stream's room is worth raising */
    size_t last_bytes;     /* of the last message */
    int64_t full_since_ms; /* or 0 */
    bool deep;             /* it prefetches its whole share */
    uint64_t received;
    char *trouble;
    /* The last offsets that the filter skipped, until they have been sampled. */
    int64_t skipped_start, skipped_end;
    struct request sample;
};

/* Reads from the window's position. */
void intake_open(struct queue *queue);
void intake_close(struct queue *queue);

/* Tells the stream how much room there is. */
void intake_refill(struct queue *queue);

void intake_tick(struct queue *queue, int64_t now_ms);

/* The entry for a message that was read from the source queue, or NULL. */
struct entry *intake_find_entry(struct queue *queue, const struct message *message);

/* Reports messages that the broker deleted before they were handled. */
void intake_report_skipped(struct queue *queue, int64_t from, int64_t to, const char *why);

#endif
