#include "base/memory.h"
#include "broker/rocketmq/records.h"
#include "unit/rocketmq_record.h"
#include "unit/unit.h"

#include <lz4frame.h>
#include <stdlib.h>
#include <zstd.h>

static struct rmq_decoder decoder;
static struct rmq_buffer stored;
static struct rmq_records records;

static const struct message *first_of(struct stored_record record)
{
    stored.size = 0;
    stored_record_put(&stored, record);
    records = (struct rmq_records){&decoder, rmq_buffer_span(&stored)};
    ck_assert(rmq_records_next(&records));
    rmq_records_inflate(&records);
    return &records.message;
}

START_TEST(bookkeeping_is_taken_out_of_the_properties)
{
    const struct message *message = first_of((struct stored_record){
        7, SPAN("body"),
        SPAN("KEYS\1 k1 k2\2TAGS\1PAID\2UNIQ_KEY\1ID\2DELAY\0013\2\1x\2empty\1\2TIMER_DELIVER_MS\0014000\2"
             "CLUSTER\1c\2Amount\1a\1b")});
    ck_assert_int_eq(message->offset, 7);
    assert_span(message->id, "ID");
    assert_span(message->key, "k1");
    assert_span(message->tag, "PAID");
    assert_span(message->body, "body");
    ck_assert_uint_eq(message->property_count, 2);
    assert_span(message_property(message, SPAN("Amount")), "a\1b");
    ck_assert_int_eq(message->born_unix_ms, 1000);
    ck_assert_int_eq(message->stored_unix_ms, 4000);

    assert_span(first_of((struct stored_record){.properties = SPAN("KEYS\1k\2__SHARDINGKEY\1s")})->key, "s");
}
END_TEST

START_TEST(the_properties_of_a_batch_do_not_replace_those_of_its_message)
{
    const struct message *message = first_of((struct stored_record){
        .properties = SPAN("KEYS\1b\2UNIQ_KEY\1OWN\2WAIT\1true\2KEYS\1a b\2UNIQ_KEY\1BATCH\2CLUSTER\1c")});
    assert_span(message->id, "OWN");
    assert_span(message->batch_id, "BATCH");
    assert_span(message->key, "b");
    assert_span(message_property(message, SPAN("KEYS")), "b");
}
END_TEST

START_TEST(the_go_clients_sharding_key_is_the_last_choice_of_key)
{
    const struct message *message = first_of((struct stored_record){.properties = SPAN("SHARDING_KEY\1s")});
    assert_span(message->key, "s");
    assert_span(message_property(message, SPAN("SHARDING_KEY")), "s");
    assert_span(first_of((struct stored_record){.properties = SPAN("SHARDING_KEY\1s\2KEYS\1k")})->key, "k");
}
END_TEST

START_TEST(a_name_that_only_starts_like_bookkeeping_is_the_users)
{
    const struct message *message = first_of((struct stored_record){
        .properties = SPAN("INNER_ORDER_NO\1a\2INNER_MULTI_DISPATCH\1x\2TIMER_ID\1b\2TIMER_OUT_MS\1x\2")});
    struct rmq_buffer written = {0};
    rmq_properties_encode(&written, message, SPAN("ID"));
    assert_span(rmq_buffer_span(&written), "INNER_ORDER_NO\1a\2TIMER_ID\1b\2UNIQ_KEY\1ID\2");
    rmq_buffer_clear(&written);
}
END_TEST

START_TEST(every_layout_of_hosts_and_topic_is_read)
{
    for (unsigned layout = 0; layout < 8; layout++) {
        const struct message *message = first_of(
            (struct stored_record){1, SPAN("body"), SPAN("TAGS\1A"), (layout & 3U) << 4U, layout & 4U});
        assert_span(message->tag, "A");
        ck_assert_int_eq(message->stored_unix_ms, 5000);
        assert_span(message->id, layout & 2U ? "7F7F7F7F7F7F7F7F7F7F7F7F7F7F7F7F7F7F7F7F00000000000000AB"
                                             : "7F7F7F7F7F7F7F7F00000000000000AB");
    }
}
END_TEST

START_TEST(a_damaged_record_is_undecodable_or_stops_the_run_but_is_never_skipped)
{
    first_of((struct stored_record){3, SPAN("body"), SPAN("TAGS\1A")});
    size_t whole = stored.size;
    for (size_t size = 1; size < whole; size++) {
        rmq_store(stored.data, whole, 4);
        records = (struct rmq_records){&decoder, {stored.data, size}};
        ck_assert(!rmq_records_next(&records) && records.broken);

        rmq_store(stored.data, size, 4);
        records = (struct rmq_records){&decoder, {stored.data, size}};
        ck_assert(rmq_records_next(&records) == (size >= 28));
        ck_assert(records.broken || (records.message.undecodable && records.message.offset == 3 &&
                                     records.message.body.size == size));
    }
}
END_TEST

START_TEST(a_stored_batch_becomes_one_message_for_each_item)
{
    struct rmq_buffer batch = {0};
    for (const char *body = "abc"; *body; body++) {
        rmq_put_number(&batch, 16 + 4 + 1 + 2 + 6, 4);
        rmq_put_number(&batch, 0, 8);
        rmq_put_number(&batch, 0, 4);
        rmq_put_sized(&batch, (struct span){body, 1}, 4);
        rmq_put_sized(&batch, SPAN("TAGS\1A"), 2);
    }
    assert_span(first_of((struct stored_record){10, rmq_buffer_span(&batch), .sys_flag = 0xC0})->body, "a");
    ck_assert(rmq_records_next(&records) && rmq_records_next(&records));
    ck_assert_int_eq(records.message.offset, 12);
    assert_span(records.message.body, "c");
    assert_span(records.message.id, "7F7F7F7F7F7F7F7F00000000000000AB@12");
    assert_span(records.message.batch_id, "7F7F7F7F7F7F7F7F00000000000000AB");
    assert_span(records.message.tag, "A");
    ck_assert(!rmq_records_next(&records) && !records.broken);
    rmq_buffer_clear(&batch);
}
END_TEST

static struct rmq_buffer compress_with(unsigned codec, struct span body)
{
    struct rmq_buffer out = {0};
    if (codec != 1 && codec != 2)
        return rmq_deflate(body);
    size_t room = LZ4F_compressFrameBound(body.size, NULL) + ZSTD_compressBound(body.size);
    char *into = rmq_buffer_reserve(&out, room);
    out.size = codec == 1 ? LZ4F_compressFrame(into, room, body.data, body.size, NULL)
                          : ZSTD_compress(into, room, body.data, body.size, 1);
    return out;
}

START_TEST(each_codec_inflates_whole_bodies_up_to_the_limit_and_refuses_the_rest)
{
    static const size_t sizes[] = {0, 1, 65536, 300001, MESSAGE_MAX_BODY_BYTES, MESSAGE_MAX_BODY_BYTES + 1};
    char *plain = xcalloc(1, MESSAGE_MAX_BODY_BYTES + 1);
    unsigned seed = 1;
    for (size_t i = 0; i < 100000; i++)
        plain[i] = (char)rand_r(&seed);
    for (unsigned codec = 1; codec <= 3; codec++) {
        for (size_t i = 0; i < ARRAY_COUNT(sizes); i++) {
            struct span body = {plain, sizes[i]};
            struct rmq_buffer packed = compress_with(codec, body);
            struct stored_record record = {.body = rmq_buffer_span(&packed), .sys_flag = 1U | codec << 8U};
            const struct message *message = first_of(record);
            bool fits = body.size <= MESSAGE_MAX_BODY_BYTES;
            ck_assert(!message->undecodable == fits);
            ck_assert(span_equal(message->body, fits ? body : record.body));
            record.body.size--;
            ck_assert(body.size >= MESSAGE_MAX_BODY_BYTES || first_of(record)->undecodable);
            rmq_records_end(&records);
            rmq_buffer_clear(&packed);
        }
    }
    ck_assert_ptr_nonnull(first_of((struct stored_record){.sys_flag = 0x701})->undecodable);
    free(plain);
}
END_TEST

START_TEST(no_value_can_add_a_property_when_written)
{
    const struct property given[] = {{SPAN("detail"), SPAN("a\2DELAY\0013")},
                                     {SPAN("TRAN_MSG"), SPAN("true")},
                                     {SPAN("raw"), SPAN("\xff")},
                                     {SPAN("KEYS"), SPAN("k1 k2")}};
    struct rmq_buffer text = {0};
    rmq_properties_encode(
        &text,
        &(struct message){.key = SPAN("k1"), .tag = SPAN("T"), .properties = given, .property_count = 4},
        SPAN("ID"));
    assert_span(rmq_buffer_span(&text),
                "detail\1a DELAY 3\2raw\1\\xff\2KEYS\1k1 k2\2TAGS\1T\2UNIQ_KEY\1ID\2");
    rmq_buffer_clear(&text);
}
END_TEST

UNIT_MAIN("rocketmq_records", the_properties_of_a_batch_do_not_replace_those_of_its_message,
          the_go_clients_sharding_key_is_the_last_choice_of_key, bookkeeping_is_taken_out_of_the_properties,
          a_name_that_only_starts_like_bookkeeping_is_the_users, every_layout_of_hosts_and_topic_is_read,
          a_damaged_record_is_undecodable_or_stops_the_run_but_is_never_skipped,
          a_stored_batch_becomes_one_message_for_each_item,
          each_codec_inflates_whole_bodies_up_to_the_limit_and_refuses_the_rest,
          no_value_can_add_a_property_when_written)
