/* Turns librdkafka's errors into a status and a cause that an operator can act on. */
#ifndef MQS_BROKER_KAFKA_FAILURE_H
#define MQS_BROKER_KAFKA_FAILURE_H

#include "broker/kafka/kafka.h"

/* Remembers a client's error event, if it is about a connection. */
void kafka_note_outage(struct kafka *kafka, rd_kafka_resp_err_t code, const char *detail);

/* Fills `why`. `detail` is librdkafka's own text, and may be NULL or empty. */
enum broker_status kafka_explain(struct kafka *kafka, rd_kafka_resp_err_t code, const char *detail,
                                 struct error *why);

#endif
