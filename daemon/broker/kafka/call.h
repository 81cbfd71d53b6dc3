/* A request in progress. It completes in time whatever librdkafka does, and the call lives on until
 * librdkafka or a worker is done with it. */
#ifndef MQS_BROKER_KAFKA_CALL_H
#define MQS_BROKER_KAFKA_CALL_H

#include "broker/kafka/client.h"

/* The first field of each kind of call. */
struct kafka_call {
    struct kafka *kafka;
    struct request *request;     /* NULL once completed or cancelled */
    struct kafka_client *client; /* kept until the call is freed */
    char *subject;               /* goes in front of errors, such as "topic orders" */
    void (*on_answer)(struct kafka_call *call, rd_kafka_event_t *event); /* for an admin request's result */
    void (*on_free)(struct kafka_call *call);                            /* frees what the kind has added */

    struct timer timer;
    struct kafka_job job;
    void (*run)(struct kafka_call *call);
    void (*on_ran)(struct kafka_call *call);
    int64_t run_until_ms;
    atomic_bool abandoned;
    bool running;
    struct broker_reply refusal;
    LIST_ENTRY(kafka_call) link;
};

/* Zeroed, `bytes` long. Takes `subject`. */
void *kafka_call_new(struct kafka *kafka, size_t bytes, struct request *request, char *subject);
void kafka_call_free(struct kafka_call *call);

/* Gives the call the admin client or the producer. On failure it refuses the call, and returns false. */
bool kafka_call_use(struct kafka_call *call, enum kafka_role role);

/* Each of these three completes the request and frees the call: the first two now, the last on a later turn.
 */
void kafka_call_finish(struct kafka_call *call, const struct broker_reply *reply);
void kafka_call_fail(struct kafka_call *call, rd_kafka_resp_err_t code, const char *detail);
void kafka_call_refuse(struct kafka_call *call, rd_kafka_resp_err_t code, const char *detail);

/* The options for an admin request to a coordinator, which the caller destroys. `on_answer` finishes the
 * call. If the answer is late, the call fails instead, and the admin client is replaced. */
rd_kafka_AdminOptions_t *kafka_call_await(struct kafka_call *call, rd_kafka_admin_op_t op,
                                          void (*on_answer)(struct kafka_call *call,
                                                            rd_kafka_event_t *event));

/* Has a worker call `run`, then the loop `on_ran`, which finishes the call. */
void kafka_call_run(struct kafka_call *call, int timeout_ms, void (*run)(struct kafka_call *call),
                    void (*on_ran)(struct kafka_call *call));

/* For `run`: what is left of its time, which may be 0. */
int kafka_call_remaining_ms(const struct kafka_call *call);

/* Cancels every request. Calls that a worker has are freed when it is done. */
void kafka_calls_abandon(struct kafka *kafka);

#endif
