/* Work on many queues at once, for commands: each errand is one or more requests about one queue. */
#ifndef MQS_CLI_REMOTE_ERRAND_H
#define MQS_CLI_REMOTE_ERRAND_H

#include "cli/remote/remote.h"

enum errand_kind {
    ERRAND_FIND,       /* sets `offset` to that of `position` */
    ERRAND_GET_COMMIT, /* sets `offset` to the group's, or -1 */
    ERRAND_COMMIT,     /* stores `offset` as the group's */
    ERRAND_READ,       /* reads from `offset` up to `stop` or the end, and moves `offset` along */
    ERRAND_WRITE,      /* stores `messages` in order, and counts them in `written` */
};

struct errand {
    enum errand_kind kind;
    struct place place;
    const char *group; /* NULL means the remote's */
    int64_t offset;
    struct position position;

    int64_t stop; /* the first offset that is not wanted, or INT64_MAX; on_message may lower it */
    /* May be NULL. False ends the whole run as failed; it sets remote->err first. */
    bool (*on_message)(struct errand *errand, const struct message *message);
    void *ctx;

    const struct message *messages;
    size_t count;
    size_t written;
    int64_t *offsets; /* NULL, or room for where each was stored */
};

/* Runs them side by side. Requests other than writes are tried again for a few seconds. At the first failure
 * it starts no more, waits for the writes under way, and returns false with remote->err set. */
bool errands_run(struct remote *remote, struct errand *errands, size_t count);

/* A copy of `model` for each queue of the list, for free(). They borrow the queues' names. */
struct errand *errands_for_queues(const struct queue_list *list, struct errand model);

/* The offset that a FIND or GET_COMMIT like `model` gives for each queue, for free(); NULL on failure. */
int64_t *errands_offsets(struct remote *remote, const struct queue_list *list, struct errand model);
int64_t *errands_find(struct remote *remote, const char *topic, const struct queue_list *list,
                      struct position position);

#endif
