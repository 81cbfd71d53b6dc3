/* What one queue has acked within dedupe_window, as 128-bit hashes. It takes at most a quarter of the queue's
 * share of memory: past that the oldest are forgotten early. */
#ifndef MQS_CORE_DEDUPE_H
#define MQS_CORE_DEDUPE_H

#include "broker/message.h"

struct queue;

struct dedupe {
    struct acked *oldest; /* a hash table, in order of arrival */
    size_t bytes;
};

bool dedupe_has(struct queue *queue, const struct message *message);
void dedupe_add(struct queue *queue, const struct message *message);

/* Forgets what was acked before this time. */
void dedupe_forget(struct queue *queue, int64_t before_ms);

#endif
