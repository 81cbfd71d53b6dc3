/* The frames of sidecar.proto as bytes.
 *
 * Delivery and Ack are every message's cost, so they are written and read here directly: protobuf-c would
 * allocate, and copy each body twice. All other frames go through protobuf-c. */
#ifndef MQS_APPS_WIRE_H
#define MQS_APPS_WIRE_H

#include "core/app.h"
#include "sidecar.pb-c.h"

enum {
    WIRE_REVISION = 2,
    WIRE_LENGTH_BYTES = 4,
    WIRE_MAX_APP_FRAME = 64 * 1024,
    WIRE_MAX_SIDECAR_FRAME = PAYLOAD_MAX_BYTES + 1024 * 1024,
    WIRE_DELIVERY_HEAD_MAX = 64,
};

size_t wire_length(const char *bytes);

/* A Delivery is its head, then for each message that message's head and its body. */
struct wire_sizes {
    size_t topic, queue;
    uint32_t messages[CONFIG_MAX_BATCH];
};

/* Fills `sizes`, writes the frame's start, and returns the end of what it wrote. */
char *wire_delivery_head(char *out, const struct handover *handover, struct wire_sizes *sizes);

/* The most that wire_message_head() writes. */
static inline size_t wire_message_head_max(const struct handover *handover, const struct wire_sizes *sizes,
                                           size_t i)
{
    return sizes->messages[i] - handover->payloads[i]->message.body.size + 8;
}

char *wire_message_head(char *out, const struct handover *handover, const struct wire_sizes *sizes, size_t i);

/* Any other frame, length included, for free(). */
char *wire_pack(const Mqsidecar__V1__SidecarFrame *frame, size_t *size);

/* True if the frame, without its length, is an Ack in its usual form. Otherwise use protobuf-c. */
bool wire_read_ack(struct span frame, uint64_t *token);

#endif
