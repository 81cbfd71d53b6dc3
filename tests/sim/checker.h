/* Judges a history of events against the promises P1 to P10. It sees what apps, the broker and operators see,
 * and nothing of the core's insides. The simulator feeds it by calls, and the chaos run through a file. */
#ifndef MQS_SIM_CHECKER_H
#define MQS_SIM_CHECKER_H

#include "sim/event.h"

enum rule {
    RULE_COMMIT,    /* P1: no commit passes an unsettled message */
    RULE_LOSS,      /* P1: in the end every message was acked or given up, and every queue has caught up */
    RULE_EXPIRY,    /* P1: case_expiry drops only what has itself been poisoned for that long */
    RULE_OVERLAP,   /* P2: one live delivery in a lane, so no stale ack has settled a newer attempt */
    RULE_RUNNING,   /* P2: no handler starts while one of its key is known to run, cancelled or not */
    RULE_ORDER,     /* P2: a queue's messages come in order */
    RULE_DEADLINE,  /* P3: an unanswered delivery is cancelled on time */
    RULE_LEASE,     /* P4: nothing happens without a lease, or behind a later owner */
    RULE_REPEAT,    /* P4: nothing is repeated unless a fault explains it */
    RULE_INNOCENCE, /* P5: a poisoned message has earned its reason */
    RULE_KEY_ORDER, /* P6: nothing overtakes an earlier message of its key */
    RULE_MOVED_KEY, /* P6: after a change of queue count, a key that is held on one queue is held on all */
    RULE_SETTINGS,  /* P6: a queue keeps the settings under which its open entries were recorded */
    RULE_DROPPED,   /* P6: a dropped or expired message is not delivered again */
    RULE_LATE_ACK,  /* P7: no replay after a late ack, or beside the original */
    RULE_OUTAGE,    /* P8: the breaker's quotas hold */
    RULE_MEMORY,    /* P9 */
    RULE_SILENCE,   /* P10: a queue that stands still gives a reason */
    RULE_COUNT
};
extern const char *const rule_names[RULE_COUNT];

struct checker;

/* The first few breaches of each rule are described on `out`, unless it is NULL. */
struct checker *checker_new(FILE *out);
void checker_free(struct checker *checker);

/* Events come in the order in which they happened, and a message's `produce` before all else about it. */
void checker_add(struct checker *checker, const struct event *event);

/* A bit for each rule that has been broken. */
unsigned checker_broken(const struct checker *checker);

/* Whether every message is finished and committed. */
bool checker_caught_up(struct checker *checker);

#endif
