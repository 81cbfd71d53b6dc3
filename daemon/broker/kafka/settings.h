/* Builds librdkafka's configuration: our defaults, then the user's `librdkafka.NAME` lines, less those that
 * would break a promise. */
#ifndef MQS_BROKER_KAFKA_SETTINGS_H
#define MQS_BROKER_KAFKA_SETTINGS_H

#include "broker/kafka/kafka.h"

enum kafka_role { KAFKA_ADMIN, KAFKA_PRODUCER, KAFKA_FETCHER, KAFKA_MEMBER };

/* The caller owns the result. NULL if a setting is refused, by us or by librdkafka. */
rd_kafka_conf_t *kafka_settings(const struct kafka *kafka, enum kafka_role role, struct error *err);

/* Tries the settings of every role, certificate files included, without connecting. */
bool kafka_settings_check(const struct kafka *kafka, struct error *err);

/* For values of our own. One that this version of librdkafka does not know is left out. */
void kafka_set(rd_kafka_conf_t *conf, const char *name, const char *value);
void kafka_set_int(rd_kafka_conf_t *conf, const char *name, int64_t value);
int64_t kafka_get_int(const rd_kafka_conf_t *conf, const char *name);

#endif
