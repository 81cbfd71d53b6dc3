/* Streams: offers what a cursor fetches, keeps what comes before there is room, and stops the cursor when
 * that is more than the stream's share of memory. */
#ifndef MQS_BROKER_KAFKA_STREAM_H
#define MQS_BROKER_KAFKA_STREAM_H

#include "broker/kafka/kafka.h"

struct kafka_streams *kafka_streams_new(struct kafka *kafka);

/* Closes the streams that are still open. */
void kafka_streams_free(struct kafka_streams *streams);

/* Connects now, so that the first stream on `topic` does not wait for that. */
void kafka_streams_prepare(struct kafka_streams *streams, const char *topic);

/* Offers only messages that have one of `tags`, unless that is NULL or empty. It must outlive the stream. */
struct stream *kafka_stream_open(struct kafka_streams *streams, const struct stream_options *options,
                                 const struct word_list *tags);
void kafka_stream_set_room(struct stream *stream, size_t bytes);
void kafka_stream_close(struct stream *stream);

#endif
