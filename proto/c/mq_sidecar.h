/* The C client of mq-sidecar. Write a handler and pass it to mq_sidecar_run:
 *
 *     static enum mq_result on_message(struct mq_delivery *delivery, const struct mq_message *message)
 *     {
 *         if (message->body.size == 0)
 *             return mq_reject(delivery, "empty body");
 *         return MQ_ACK;
 *     }
 *
 *     struct mq_options options = {.subscription = "orders", .concurrency = 8, .handler = on_message};
 *     return mq_sidecar_run(&options) ? 0 : 1;
 *
 * Build with `pkg-config --cflags --libs mq-sidecar`. The library aborts if memory runs out. */
#ifndef MQ_SIDECAR_H
#define MQ_SIDECAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MQ_DEFAULT_SOCKET "/run/mq-sidecar/sidecar.sock"
#define MQ_MAX_CONCURRENCY 4096
#define MQ_NO_SPARES (-1)

/* Not NUL-terminated. data is never NULL. */
struct mq_bytes {
    const char *data;
    size_t size;
};

struct mq_property {
    const char *name;
    struct mq_bytes value;
};

/* A message, and all that it points to, is valid until the handler returns. */
struct mq_message {
    const char *id; /* the same on every attempt and replay */
    const char *topic;
    const char *queue;
    int64_t offset;
    struct mq_bytes key; /* the whole order key; empty if there is none */
    const char *tag;
    const struct mq_property *properties; /* in the producer's order; a name can repeat */
    size_t property_count;
    struct mq_bytes body;
    bool tombstone; /* a Kafka record with a null value */
    int64_t born_unix_ms;
    int64_t stored_unix_ms;
    /* Kafka's record key; on RocketMQ __SHARDINGKEY, else the first of KEYS. Independent of the `key`
     * setting. */
    struct mq_bytes record_key;
};

/* One attempt at one message, or at several if the subscription sets `batch`. Read it; do not copy it. */
struct mq_delivery {
    const struct mq_message *messages;
    size_t count;
    uint32_t attempt;         /* 1 the first time */
    bool replay;              /* comes back from the poison topic */
    int64_t lease_epoch;      /* rises with each new owner of the queue */
    int64_t deadline_unix_ms; /* moved by mq_extend */
    void *context;            /* mq_options.context */
};

/* What a handler returns. Any other value, such as -1, means MQ_RETRY. */
enum mq_result {
    MQ_ACK,        /* the work is done */
    MQ_RETRY,      /* it failed and may succeed later; spends one retry */
    MQ_REJECT,     /* it can never succeed: poison the message now */
    MQ_UNAVAILABLE /* something the app needs is down; spends nothing, and opens the breaker */
};

struct mq_options {
    const char *subscription; /* NAME of a [subscription NAME] section */

    /* Set one of the two. Handlers run on the library's threads. Under `batch`, `handler` gets the messages
     * one by one, and those before the first failure are acked. */
    enum mq_result (*handler)(struct mq_delivery *delivery, const struct mq_message *message);
    enum mq_result (*batch_handler)(struct mq_delivery *delivery);
    void *context;

    const char *socket_path; /* NULL: $MQ_SIDECAR_SOCKET, else MQ_DEFAULT_SOCKET */
    const char *app_name;    /* shown by `status`; NULL: the program's name */
    int concurrency;         /* deliveries worked on at once; 0: one */
    /* Extra threads that stand in for cancelled handlers which have not returned. 0: as many as concurrency,
     * and at least 16. With MQ_NO_SPARES, never more than `concurrency` handlers run at once. */
    int spare_workers;
    int drain_timeout_ms; /* the longest that a stop waits for handlers; 0: 25 s */

    /* By default SIGTERM and SIGINT call mq_sidecar_stop, and a cancelled handler's thread is sent SIGURG,
     * so that a blocking call fails with EINTR. A signal that already has a handler keeps it, and in a forked
     * child these signals have their default action. Set this to have no signal caught or sent. */
    bool no_signals;

    /* Gets a line when the connection changes or fails. It must not call this library. NULL: stderr. */
    void (*log)(void *context, const char *line);
};

/* Serves the subscription until mq_sidecar_stop, then drains and returns true. Waits for a sidecar that is
 * not there yet, and reconnects. Returns false, having logged why, if the options are wrong or the sidecar
 * refuses the app for good. A cancelled handler that will not stop may still be running on return.
 * For several subscriptions, call it from a thread each. */
bool mq_sidecar_run(const struct mq_options *options);

/* Makes every mq_sidecar_run of this process drain and return, now and from now on. Async-signal-safe. */
void mq_sidecar_stop(void);

/* The rest is for handlers. These give the reason for a failure: `return mq_retry(delivery, "...")`. */
#define MQ_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))
MQ_PRINTF(2) enum mq_result mq_retry(struct mq_delivery *delivery, const char *format, ...);
MQ_PRINTF(2) enum mq_result mq_reject(struct mq_delivery *delivery, const char *format, ...);
MQ_PRINTF(2) enum mq_result mq_unavailable(struct mq_delivery *delivery, const char *format, ...);

/* Asks for this pause before the retry, instead of the subscription's retry_delay. */
void mq_set_retry_delay(struct mq_delivery *delivery, uint32_t delay_ms);

/* For a batch handler: messages[index] is the one that failed, and those before it are done. Without this
 * the sidecar finds the bad message by splitting the batch. */
void mq_set_failed_index(struct mq_delivery *delivery, size_t index);

/* Still working: restarts the deadline, up to the subscription's limit. */
void mq_extend(struct mq_delivery *delivery);

/* True once the deadline has passed, or the queue or the connection was lost. Stop if you can, and return
 * MQ_RETRY. If the work got done anyway, return MQ_ACK, which spares it a second run. */
bool mq_cancelled(const struct mq_delivery *delivery);

/* A descriptor that turns readable on cancellation, to poll beside your own. The library closes it when the
 * handler returns. -1, with errno set, if there is none to be had. */
int mq_cancel_fd(struct mq_delivery *delivery);

/* The value of the last property with this name, or NULL. message->properties has every value. */
const struct mq_bytes *mq_find_property(const struct mq_message *message, const char *name);

#ifdef __cplusplus
}
#endif

#endif
