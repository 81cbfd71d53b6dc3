/* Reads a queue in order, with pulls. broker.h has the contracts.
 *
 * Caught up, a stream keeps one pull held at the broker. Behind, it keeps several in flight at guessed
 * offsets, since a broker returns only 32 messages at a time; each reply is used only if it joins up with the
 * position. With no room, it asks now and then where the queue ends. On each new connection, and after each
 * failure, it first checks that the broker has not reused the offsets that it has passed (tail.h). */
#ifndef MQS_ROCKETMQ_STREAM_H
#define MQS_ROCKETMQ_STREAM_H

#include "broker/rocketmq/client.h"

struct stream *rmq_stream_open(struct broker *broker, const struct stream_options *options);
void rmq_stream_set_room(struct stream *stream, size_t bytes);
void rmq_stream_close(struct stream *stream);

/* Silences the streams of a member that is going. They must still be closed. */
void rmq_streams_detach(struct rmq_client *client, const struct member *member);
void rmq_streams_free(struct rmq_client *client);

#endif
