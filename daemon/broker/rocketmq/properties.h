/* A message's properties as RocketMQ stores them: name, 0x01, value, 0x02, with nothing escaped. */
#ifndef MQS_ROCKETMQ_PROPERTIES_H
#define MQS_ROCKETMQ_PROPERTIES_H

#include "broker/message.h"
#include "broker/rocketmq/bytes.h"

/* The bookkeeping that a reader has a use for. */
struct rmq_notes {
    struct span due_unix_ms; /* of a timed message */
    struct span first_topic; /* of a message in the retry topic */
    struct span region;
    struct span trace_on;
};

/* Storage that is used again for each message. All zeroes is empty; release `items` with free(). */
struct rmq_property_list {
    struct property *items;
    size_t capacity;
};

/* Sets the message's id, batch_id, key, tag and properties, which point into `text` and `list`. */
void rmq_properties_decode(struct span text, struct rmq_property_list *list, struct message *message,
                           struct rmq_notes *notes);

/* Appends the message's properties, tag and key, and `id`. Bookkeeping is left out, since it would delay or
 * hide the message. */
void rmq_properties_encode(struct rmq_buffer *out, const struct message *message, struct span id);

/* Appends text in a form that the broker keeps unchanged: valid UTF-8, with spaces for the two separators. */
void rmq_properties_put_text(struct rmq_buffer *out, struct span text);

#endif
