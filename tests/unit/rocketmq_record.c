#include "unit/rocketmq_record.h"

static void put_host(struct rmq_buffer *out, bool v6)
{
    for (int i = 0; i < (v6 ? 20 : 8); i++)
        rmq_put_number(out, 0x7F, 1);
}

void stored_record_put(struct rmq_buffer *out, struct stored_record record)
{
    size_t start = out->size;
    rmq_put_number(out, 0, 4);
    rmq_put_number(out, record.long_topic ? 0xDAA320ABU : 0xDAA320A7U, 4);
    rmq_put_number(out, 0, 8); /* CRC and queue id */
    rmq_put_number(out, 0, 4); /* flag */
    rmq_put_number(out, (uint64_t)record.offset, 8);
    rmq_put_number(out, 0xAB, 8);
    rmq_put_number(out, record.sys_flag, 4);
    rmq_put_number(out, 1000, 8);
    put_host(out, record.sys_flag & 0x10U);
    rmq_put_number(out, (uint64_t)(5000 + record.later_ms), 8);
    put_host(out, record.sys_flag & 0x20U);
    rmq_put_number(out, 0, 4); /* reconsume count */
    rmq_put_number(out, 0, 8); /* transaction position */
    rmq_put_sized(out, record.body, 4);
    rmq_put_sized(out, SPAN("orders"), record.long_topic ? 2 : 1);
    rmq_put_sized(out, record.properties, 2);
    rmq_store(out->data + start, out->size - start, 4);
}
