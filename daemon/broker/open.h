/* Makes the back end that the settings name. */
#ifndef MQS_BROKER_OPEN_H
#define MQS_BROKER_OPEN_H

#include "base/loop.h"
#include "broker/broker.h"

struct broker_setup {
    struct loop *loop;
    const struct config *config; /* outlives the broker */
    const char *client_id;       /* outlives the broker; NULL for a command, which joins no group */
};

/* Connects to nothing yet. NULL if the settings cannot work, such as a certificate file that is missing. */
struct broker *broker_open(const struct broker_setup *setup, struct error *err);

/* Each back end's own entry point, with the same contract. */
struct broker *rocketmq_open(const struct broker_setup *setup, struct error *err);
struct broker *kafka_open(const struct broker_setup *setup, struct error *err);
struct broker *memory_open(const struct broker_setup *setup, struct error *err);

#endif
