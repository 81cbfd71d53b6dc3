/* Between Kafka's records and our messages. */
#ifndef MQS_BROKER_KAFKA_RECORD_H
#define MQS_BROKER_KAFKA_RECORD_H

#include "broker/broker.h"

#include <librdkafka/rdkafka.h>

/* What decoding one partition's records needs, kept so that no record costs an allocation. */
struct kafka_decoder {
    char *id;
    size_t id_prefix_bytes;
    struct property *properties;
    size_t property_room;
};

void kafka_decoder_init(struct kafka_decoder *decoder, const char *topic, int32_t partition);
void kafka_decoder_clear(struct kafka_decoder *decoder);

/* *message points into the record and the decoder, and is good until the next call. */
void kafka_record_decode(struct kafka_decoder *decoder, const rd_kafka_message_t *record,
                         struct message *message);

/* The message's properties and tag. The caller owns the result. */
rd_kafka_headers_t *kafka_record_headers(const struct message *message);

/* As in broker.h. */
size_t kafka_queue_for_key(struct span key, size_t count);
char *kafka_id_at(struct place place, int64_t offset);

#endif
