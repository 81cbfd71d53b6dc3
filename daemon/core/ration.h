/* Sharing buffer_memory out. Each queue may prefetch an equal share. When a message does not fit, its reader
 * waits in line; if the line stands still, bodies that are not needed yet are shed, and read again later. */
#ifndef MQS_CORE_RATION_H
#define MQS_CORE_RATION_H

#include "core/budget.h"

struct queue;
struct engine;

/* One reader's place in the line. All zeroes is a reader that wants nothing. */
struct ration {
    struct queue *queue;
    size_t wanted;   /* above 0 while it waits */
    size_t promised; /* set aside for its next message */
    int64_t promised_ms;
    TAILQ_ENTRY(ration) link;
};

struct rationing {
    TAILQ_HEAD(, ration) line;
    struct task serve;
    struct timer shed;
    size_t queue_count;
    size_t buffer_bytes; /* buffer_memory, less what the back end sets aside */
};

void rationing_init(struct engine *engine);
void rationing_clear(struct engine *engine);

/* To follow a change of queue_count or buffer_bytes: the queues themselves take up to half of the buffer. */
void rationing_set_limit(struct engine *engine);

size_t ration_share(const struct queue *queue);

/* Whether a message of this size may be kept now. If not, the reader is put in line, and its queue is stepped
 * once the memory has been set aside. */
bool ration_take(struct queue *queue, struct ration *ration, size_t bytes);

/* Whether it fits without any claim: for reading ahead. */
bool ration_is_spare(const struct queue *queue, size_t bytes);

void ration_wait(struct queue *queue, struct ration *ration, size_t bytes);

/* Leaves the line and gives back what was set aside. */
void ration_cancel(struct ration *ration);

/* Gives back what was set aside and has lain unused. */
void ration_tick(struct ration *ration, int64_t now_ms);

/* Sheds bodies, last first, until the queue's window is down to keep_bytes or has none to spare. */
void ration_shed(struct queue *queue, size_t keep_bytes);

#endif
