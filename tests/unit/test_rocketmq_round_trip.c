/* Seeded random frames and records read back as they were written. */
#include "base/memory.h"
#include "broker/rocketmq/frame.h"
#include "broker/rocketmq/records.h"
#include "unit/rocketmq_record.h"
#include "unit/unit.h"

#include <stdlib.h>

enum { SEEDS = 2000, MAX_PAIRS = 12, MAX_TEXT = 40, MAX_BODY = 5000 };

struct sample {
    unsigned random;
    char text[2 * MAX_PAIRS][MAX_TEXT], bytes[MAX_BODY];
    struct property pairs[MAX_PAIRS];
    size_t count;
    struct span body;
};

static size_t below(struct sample *sample, size_t limit)
{
    return (size_t)rand_r(&sample->random) % limit;
}

/* Never empty, and never a name that RocketMQ keeps for itself. */
static struct span make_text(struct sample *sample, char *out)
{
    static const char *const pieces[] = {"a", "z", " ", "\"", "\\", "%", "=", "é", "订", "😀"};
    char *end = out;
    for (size_t left = 1 + below(sample, MAX_TEXT / 4 - 1); left; left--)
        end = stpcpy(end, pieces[below(sample, ARRAY_COUNT(pieces))]);
    return span_of(out);
}

static void make_sample(struct sample *sample, unsigned seed)
{
    sample->random = seed;
    sample->count = below(sample, MAX_PAIRS + 1);
    for (size_t i = 0; i < sample->count; i++) {
        sample->pairs[i].name = make_text(sample, sample->text[2 * i]);
        sample->pairs[i].value = make_text(sample, sample->text[2 * i + 1]);
    }
    size_t variety = 1 + below(sample, 256);
    sample->body = (struct span){sample->bytes, below(sample, MAX_BODY)};
    for (size_t i = 0; i < sample->body.size; i++)
        sample->bytes[i] = (char)below(sample, variety);
}

static bool has_all(const struct sample *sample, const struct property *pairs, size_t count, struct span body)
{
    bool same = count == sample->count && span_equal(body, sample->body);
    for (size_t i = 0; same && i < count; i++)
        same = span_equal(pairs[i].name, sample->pairs[i].name) &&
               span_equal(pairs[i].value, sample->pairs[i].value);
    return same;
}

START_TEST(frames_read_back)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct sample sample;
        make_sample(&sample, seed);
        int code = (int)below(&sample, INT16_MAX);
        struct rmq_frame frame = {.code = code, .opaque = sample.random, .body = sample.body};
        for (size_t i = 0; i < sample.count; i++)
            rmq_frame_add_span(&frame, sample.pairs[i].name.data, sample.pairs[i].value);
        struct rmq_buffer bytes = rmq_frame_encode(&frame, &(struct broker_config){0});
        struct rmq_frame read;
        ck_assert_msg(rmq_frame_size(rmq_buffer_span(&bytes)) == bytes.size &&
                          rmq_frame_decode(rmq_buffer_span(&bytes), &read) && read.code == code &&
                          read.opaque == sample.random &&
                          has_all(&sample, read.fields, read.field_count, read.body),
                      "seed %u", seed);
        rmq_buffer_clear(&bytes);
    }
}
END_TEST

START_TEST(records_read_back_in_every_layout)
{
    struct rmq_decoder decoder = {0};
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct sample sample;
        make_sample(&sample, seed);
        struct rmq_buffer properties = {0};
        struct rmq_buffer stored = {0};
        struct rmq_buffer deflated = rmq_deflate(sample.body);
        uint32_t flags = (uint32_t)below(&sample, 64) & (0x30U | RMQ_COMPRESSED); /* 0x30: IPv6 hosts */
        rmq_properties_encode(&properties,
                              &(struct message){.properties = sample.pairs, .property_count = sample.count},
                              SPAN("ID"));
        stored_record_put(
            &stored,
            (struct stored_record){seed, flags & RMQ_COMPRESSED ? rmq_buffer_span(&deflated) : sample.body,
                                   rmq_buffer_span(&properties), flags, below(&sample, 2)});
        struct rmq_records records = {&decoder, rmq_buffer_span(&stored)};
        const struct message *read = &records.message;
        ck_assert_msg(rmq_records_next(&records), "seed %u", seed);
        rmq_records_inflate(&records);
        ck_assert_msg(read->offset == seed && span_equal(read->id, SPAN("ID")) && !records.rest.size &&
                          has_all(&sample, read->properties, read->property_count, read->body),
                      "seed %u", seed);
        rmq_buffer_clear(&properties);
        rmq_buffer_clear(&stored);
        rmq_buffer_clear(&deflated);
    }
    rmq_decoder_clear(&decoder);
}
END_TEST

UNIT_MAIN("rocketmq_round_trip", frames_read_back, records_read_back_in_every_layout)
