/* RocketMQ's stored records, their properties and their compressed bodies. */
#include "broker/rocketmq/records.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rmq_decoder decoder = {0};
    struct rmq_records records = {&decoder, {(const char *)data, size}};
    struct rmq_buffer properties = {0};
    while (rmq_records_next(&records)) {
        rmq_records_inflate(&records);
        free(message_dup(&records.message)); /* reads every byte that it points at */
        rmq_properties_encode(&properties, &records.message, records.message.id);
    }
    rmq_records_end(&records);
    rmq_buffer_clear(&properties);
    rmq_decoder_clear(&decoder);
    return 0;
}
