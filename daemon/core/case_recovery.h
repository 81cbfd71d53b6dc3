/* Restores a queue's open entries after its state queue has been deleted or cut short.
 *
 * An owner still has them in memory, and records them again. With no owner at the time only the copies are
 * left, and they do not tell which cases were closed. Each then becomes an entry that waits for a person. */
#ifndef MQS_CORE_CASE_RECOVERY_H
#define MQS_CORE_CASE_RECOVERY_H

#include "broker/broker.h"
#include "core/ledger.h"

struct queue;

/* All zeroes is ready for use. */
struct case_recovery {
    enum { RECOVERY_UNCHECKED, RECOVERY_SAVED, RECOVERY_READING, RECOVERY_DONE } state;
    struct ledger saved;
    struct request request;
    int64_t position; /* in the poison queue */
    int64_t retry_ms;
    size_t restored_count;
    char *error;
};

/* Takes over the owner's ledger, whose cases must have been cleared, until the queue starts again. */
void case_recovery_save(struct queue *queue);

/* Call while the queue starts, once it is taken over and its offset is known. Returns whether the ledger is
 * complete; if not, the queue is stepped when there is progress. */
bool case_recovery_step(struct queue *queue, int64_t now_ms);

/* Prepares for the queue's next start. A saved ledger is kept, unless `discard` is set. */
void case_recovery_reset(struct queue *queue, bool discard);

#endif
