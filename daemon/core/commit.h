/* Keeps the group's offset on the broker up with what is finished. One commit at a time, so an old one never
 * wins. */
#ifndef MQS_CORE_COMMIT_H
#define MQS_CORE_COMMIT_H

#include "broker/broker.h"

struct queue;

struct committer {
    struct request request;
    int64_t confirmed; /* -1 until the group has an offset */
    int64_t sent;      /* the last that the broker may have stored */
    int64_t highest_sent;
    int64_t floor; /* where this reading of the queue began, or was moved to */
    bool doubted;  /* the broker may have another offset than `confirmed` */
    int64_t next_ms, repeat_ms;
    int64_t behind_since_ms;
    int64_t failing_since_ms;
    char *trouble;
};

/* The highest offset that may be committed now. */
int64_t commit_target(struct queue *queue);

bool commit_is_current(struct queue *queue);

/* Commits if there is something to commit, and it is time or `urgent`. The caller has checked the lease. */
void commit_step(struct queue *queue, int64_t now_ms, bool urgent);

void commit_clear(struct committer *committer);

#endif
