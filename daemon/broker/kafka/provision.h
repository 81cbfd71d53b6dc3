/* Creates, widens and corrects a subscription's poison and state topics. */
#ifndef MQS_BROKER_KAFKA_PROVISION_H
#define MQS_BROKER_KAFKA_PROVISION_H

#include "broker/kafka/kafka.h"

void kafka_provision(struct broker *broker, const struct subscription_config *subscription, bool print_only,
                     struct request *request);

#endif
