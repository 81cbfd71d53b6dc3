/* Turns the body of a pull's reply, stored records back to back, into messages. They point into that body and
 * into the decoder, so nothing is allocated for each. No I/O. */
#ifndef MQS_ROCKETMQ_RECORDS_H
#define MQS_ROCKETMQ_RECORDS_H

#include "broker/rocketmq/compression.h"
#include "broker/rocketmq/properties.h"

/* Serves one run of records at a time. All zeroes is ready for use. */
struct rmq_decoder {
    struct rmq_property_list properties;
    struct rmq_inflater *inflater;
    char offset_id[2 * (16 + 4 + 8) + sizeof "@9223372036854775807"];
};

void rmq_decoder_clear(struct rmq_decoder *decoder);

/* Set `decoder` and `rest`, and leave the others zero. */
struct rmq_records {
    struct rmq_decoder *decoder;
    struct span rest;
    bool broken; /* what is left cannot even be split into records, or given an offset */

    /* The record last read, valid until the next. */
    struct message message;
    struct rmq_notes notes;
    uint32_t sys_flag;
    struct span store_host, log_position;
    struct span batch; /* what is left of a record that holds several messages */
    int64_t store_unix_ms;
};

/* Fills `message`, but leaves its body compressed. False at the end, or if `broken`. A record that is
 * malformed inside becomes an undecodable message. */
bool rmq_records_next(struct rmq_records *records);

/* Inflates the message's body if need be, or marks it undecodable. */
void rmq_records_inflate(struct rmq_records *records);

/* Call it after the last message has been used. */
void rmq_records_end(struct rmq_records *records);

#endif
