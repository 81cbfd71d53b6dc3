/* Remoting frames: written with the binary header and signed, read with either header. No I/O. */
#ifndef MQS_ROCKETMQ_FRAME_H
#define MQS_ROCKETMQ_FRAME_H

#include "base/error.h"
#include "broker/broker.h"
#include "broker/rocketmq/bytes.h"
#include "broker/rocketmq/codes.h"

enum {
    RMQ_MAX_FRAME_BYTES = (16 << 20) + 4,
    RMQ_MAX_FIELDS = 24,
    RMQ_FLAG_REPLY = 1,
    RMQ_FLAG_ONE_WAY = 2,
};

/* A frame only points at bytes that someone else owns. */
struct rmq_frame {
    int code;
    int version;
    uint32_t opaque;
    uint32_t flags;
    struct span remark; /* from a JSON header, this and the fields keep their escapes */
    struct span body;
    struct property fields[RMQ_MAX_FIELDS]; /* any further ones are left out when reading */
    size_t field_count;
    char digits[RMQ_MAX_FIELDS * 8]; /* where rmq_frame_add_int() keeps its text */
    size_t digit_count;
};

/* An empty value is left out, as the server would read it as null. */
void rmq_frame_add_span(struct rmq_frame *frame, const char *name, struct span value);
void rmq_frame_add(struct rmq_frame *frame, const char *name, const char *value);
void rmq_frame_add_int(struct rmq_frame *frame, const char *name, int64_t value);

/* Empty if there is no such field. */
struct span rmq_frame_field(const struct rmq_frame *frame, const char *name);
bool rmq_frame_int(const struct rmq_frame *frame, const char *name, int64_t *value);

/* The frame's bytes. A request is signed if the settings have a username, which adds to its fields. */
struct rmq_buffer rmq_frame_encode(struct rmq_frame *frame, const struct broker_config *config);
void rmq_frame_set_opaque(struct rmq_buffer *encoded, uint32_t opaque);

/* How long the frame at the start of `bytes` is, or 0 if they do not tell yet. */
size_t rmq_frame_size(struct span bytes);

/* `bytes` is one whole frame. False if it is malformed. */
bool rmq_frame_decode(struct span bytes, struct rmq_frame *frame);

/* Words a reply that is not what was hoped for, with no secret of `config` in it. Never BROKER_OK. */
enum broker_status rmq_frame_explain(const struct rmq_frame *reply, const struct broker_config *config,
                                     struct error *err);

#endif
