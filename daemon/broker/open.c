#include "broker/open.h"

struct broker *broker_open(const struct broker_setup *setup, struct error *err)
{
    switch (setup->config->broker.kind) {
    case BROKER_ROCKETMQ:
        return rocketmq_open(setup, err);
    case BROKER_KAFKA:
        return kafka_open(setup, err);
    default:
        return memory_open(setup, err);
    }
}
