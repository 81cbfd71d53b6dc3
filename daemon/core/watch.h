/* Nothing waits in silence: finds why a queue or subscription is not moving, logs each change, and raises
 * notices. */
#ifndef MQS_CORE_WATCH_H
#define MQS_CORE_WATCH_H

#include "core/report.h"

struct queue;
struct subscription;

/* What people have been told of one queue or subscription. */
struct watch {
    bool moved;         /* a message has been settled since the last tick */
    int64_t moved_ms;   /* when one last was, or there was last nothing to do */
    int64_t settled_ms; /* when it last finished a message */
    enum wait seen, logged;
    int64_t seen_ms;
    uint64_t logged_detail; /* its hash */
    int64_t logged_ms;
    bool stalled, commits_failing, held_high;
    uint64_t counted; /* messages received, as of the last tick */
    double recent;    /* messages received, with older ones counting for less */
};

struct reason_text {
    char text[1024];
};

enum wait watch_queue_wait(struct queue *queue, struct reason_text *detail);
enum wait watch_subscription_wait(const struct subscription *sub, struct reason_text *detail);

/* The age of the oldest unfinished message. */
int64_t watch_oldest_ms(struct queue *queue);

void watch_queue(struct queue *queue, int64_t now_ms);
void watch_subscription(struct subscription *sub, int64_t now_ms);

/* The queue is leaving, so ends the alerts that it raised. */
void watch_end(struct queue *queue);

/* `queue` may be NULL. */
void watch_notify(struct subscription *sub, const struct queue *queue, enum notice_kind kind,
                  const char *detail);

#endif
