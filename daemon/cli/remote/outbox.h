/* Messages gathered for one topic's queues, to be written in few requests. Each queue keeps its order. */
#ifndef MQS_CLI_REMOTE_OUTBOX_H
#define MQS_CLI_REMOTE_OUTBOX_H

#include "cli/remote/remote.h"

struct letter {
    struct message *message;
    size_t queue;   /* an index in the outbox's list */
    int64_t offset; /* -1 until it is stored */
};

/* Set the first three fields, and leave the rest zero. */
struct outbox {
    struct remote *remote;
    const char *topic;
    const struct queue_list *queues;
    struct letter *letters; /* in the order added */
    size_t count;
    size_t bytes;
};

/* Takes the message, which is one allocation. */
void outbox_add(struct outbox *outbox, size_t queue, struct message *message);

/* Whether it holds enough to be worth writing. */
bool outbox_is_full(const struct outbox *outbox);

/* Writes the letters and sets their offsets. After a failure, those left at -1 may or may not be stored. */
bool outbox_write(struct outbox *outbox);

/* Frees the letters. The outbox can then be used again. */
void outbox_clear(struct outbox *outbox);

#endif
