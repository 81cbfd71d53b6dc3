/* Builds records as a RocketMQ broker stores them. */
#ifndef MQS_TESTS_ROCKETMQ_RECORD_H
#define MQS_TESTS_ROCKETMQ_RECORD_H

#include "broker/rocketmq/bytes.h"

/* Each is born at 1000 and stored at 5000, at log position 0xAB, by a host whose bytes are all 0x7F. */
struct stored_record {
    int64_t offset;
    struct span body, properties;
    uint32_t sys_flag;
    bool long_topic;
    int64_t later_ms; /* stored this much after 5000 */
};

void stored_record_put(struct rmq_buffer *out, struct stored_record record);

#endif
