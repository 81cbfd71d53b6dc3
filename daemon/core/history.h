/* What became of recent messages: counted by outcome, and remembered in a ring for `trace`. */
#ifndef MQS_CORE_HISTORY_H
#define MQS_CORE_HISTORY_H

#include "base/hash.h"
#include "core/report.h"

enum { HISTORY_EVENTS = 16384 };

struct queue;

/* The names of a queue and its subscription, kept for as long as the engine lives. */
struct label {
    UT_hash_handle hh;
    uint32_t number; /* from 1 */
    const char *queue;
    char subscription[]; /* and then the queue */
};

struct history {
    struct label *labels;
    struct history_slot *ring;
    uint64_t count;
};

const struct label *history_label(struct history *history, const char *subscription, const char *queue);
void history_clear(struct history *history);

/* Counts the outcome for the queue's subscription, and remembers it. */
void history_add(struct queue *queue, struct span id, int64_t offset, enum outcome outcome, uint32_t attempt,
                 int64_t handler_us);

#endif
