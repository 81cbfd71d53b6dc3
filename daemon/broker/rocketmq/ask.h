/* A job about one queue: it finds the queue's master and sends it requests, one at a time. */
#ifndef MQS_ROCKETMQ_ASK_H
#define MQS_ROCKETMQ_ASK_H

#include "broker/rocketmq/client.h"

struct rmq_ask {
    struct rmq_job job;
    struct rmq_queue queue;
    char *group; /* with the namespace; may be NULL */

    enum rmq_channel channel;
    struct rmq_buffer unsent;
    struct rmq_waiter waiter;
    struct timer patience;
    struct rmq_call call;
    void (*on_reply)(void *ask, const struct rmq_frame *reply);
};

/* `bytes` of zeroes that start with an ask; the rest may own nothing. End it as any job. */
void *rmq_ask_new(struct rmq_client *client, size_t bytes, struct rmq_topic *topic, const char *queue,
                  const char *group, struct request *request);

/* on_reply gets any reply that the master gives. If there is no master or no reply, the job fails; if its
 * request is cancelled, it ends. RMQ_PULLS needs a readable queue, and RMQ_WRITES a writable one. */
void rmq_ask_send(struct rmq_ask *ask, enum rmq_channel channel, struct rmq_frame *request,
                  void (*on_reply)(void *ask, const struct rmq_frame *reply));

#endif
