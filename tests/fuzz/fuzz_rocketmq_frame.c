/* A frame from a RocketMQ server, with either header. */
#include "broker/rocketmq/pull.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rmq_frame frame;
    if (rmq_frame_decode((struct span){(const char *)data, size}, &frame)) {
        rmq_pull_decode(&frame, 0, &(struct rmq_pulled){0});
        rmq_frame_explain(&frame, &(struct broker_config){.password = "secret"}, &(struct error){""});
    }
    return 0;
}
