/* The account of buffer_memory. */
#ifndef MQS_CORE_BUDGET_H
#define MQS_CORE_BUDGET_H

#include "base/clock.h"

struct budget {
    size_t limit;
    size_t payloads;        /* messages with their bodies */
    size_t promised;        /* set aside for queues whose turn it is to fetch */
    size_t cases;           /* open entries and their cases */
    size_t tombstone_count; /* they are part of `cases` */
    size_t other;           /* items, lanes, and what dedupe_window remembers */
    struct task *on_freed;  /* while set, asked for whenever a payload is freed */
};

static inline size_t budget_used(const struct budget *budget)
{
    return budget->payloads + budget->promised + budget->cases + budget->other;
}

/* One message always fits when there is no other, or a large one could never be delivered. */
static inline bool budget_fits(const struct budget *budget, size_t bytes)
{
    return budget_used(budget) + bytes <= budget->limit || budget->payloads + budget->promised == 0;
}

/* No new cases past this. It leaves room to deliver, and to take over the cases of another sidecar. */
static inline bool budget_cases_full(const struct budget *budget)
{
    return budget->cases >= budget->limit - budget->limit / 8;
}

/* What an allocation of this size really takes. */
static inline size_t heap_bytes(size_t size)
{
    return (size + sizeof(size_t) + 15) & ~(size_t)15;
}

#endif
