/* A few threads for the librdkafka calls that have no asynchronous form. */
#ifndef MQS_BROKER_KAFKA_WORKER_H
#define MQS_BROKER_KAFKA_WORKER_H

#include "base/error.h"
#include "base/loop.h"

/* Embed one in what it works on, which the loop must leave alone from submit until on_done. */
struct kafka_job {
    void (*run)(struct kafka_job *job);     /* on a worker: no logging, no clock */
    void (*on_done)(struct kafka_job *job); /* on the loop */
    STAILQ_ENTRY(kafka_job) link;
};

struct kafka_workers *kafka_workers_new(struct loop *loop, struct error *err);
void kafka_workers_submit(struct kafka_workers *workers, struct kafka_job *job);

/* Sees every job through, including those that on_done submits, and frees the workers. If that takes longer
 * than timeout_ms it returns false, and the jobs' memory must stay valid for as long as the process lives. */
bool kafka_workers_finish(struct kafka_workers *workers, int timeout_ms);

#endif
