/* A lasting fault, kept as text for `status`: NULL while there is none. */
#ifndef MQS_CORE_TROUBLE_H
#define MQS_CORE_TROUBLE_H

#include "broker/broker.h"

void trouble_set(char **trouble, const char *why);

/* For the poison and state topics: names the topic, and the cure if it is missing. */
void trouble_set_topic(char **trouble, const char *verb, const char *topic, enum broker_status status,
                       const char *why);

#endif
