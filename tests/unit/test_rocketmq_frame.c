#include "broker/rocketmq/discovery.h"
#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/frame.h"
#include "broker/rocketmq/pull.h"
#include "unit/unit.h"

#include <stdlib.h>

static const struct broker_config anonymous;

static struct rmq_buffer json_frame(const char *header, const char *body)
{
    struct rmq_buffer out = {0};
    rmq_put_number(&out, 4 + strlen(header) + strlen(body), 4);
    rmq_put_sized(&out, span_of(header), 4);
    rmq_put(&out, span_of(body));
    return out;
}

START_TEST(a_request_reads_back_as_it_was_written)
{
    struct rmq_frame frame = {.code = RMQ_SEND, .body = SPAN("body")};
    rmq_frame_add(&frame, "topic", "订单");
    rmq_frame_add(&frame, "empty", "");
    rmq_frame_add_int(&frame, "lowest", INT64_MIN);
    struct rmq_buffer bytes = rmq_frame_encode(&frame, &anonymous);
    rmq_frame_set_opaque(&bytes, 0xFEDCBA98U);

    ck_assert_uint_eq(rmq_frame_size(rmq_buffer_span(&bytes)), bytes.size);
    ck_assert_uint_eq(rmq_frame_size((struct span){bytes.data, 3}), 0);
    ck_assert(rmq_frame_decode(rmq_buffer_span(&bytes), &frame));
    ck_assert_int_eq(frame.code, RMQ_SEND);
    ck_assert_uint_eq(frame.opaque, 0xFEDCBA98U);
    ck_assert_uint_eq(frame.field_count, 2);
    assert_span(rmq_frame_field(&frame, "topic"), "订单");
    assert_span(rmq_frame_field(&frame, "lowest"), "-9223372036854775808");
    assert_span(frame.body, "body");
    for (size_t size = 0; size < bytes.size - 4; size++)
        ck_assert(!rmq_frame_decode((struct span){bytes.data, size}, &frame));
    rmq_buffer_clear(&bytes);
}
END_TEST

/* printf 'user12body' | openssl dgst -sha1 -hmac secret -binary | base64 */
START_TEST(the_signature_covers_values_in_the_order_of_their_names)
{
    struct rmq_frame frame = {.code = RMQ_LOCK, .body = SPAN("body")};
    rmq_frame_add(&frame, "b", "2");
    rmq_frame_add(&frame, "a", "1");
    struct rmq_buffer bytes =
        rmq_frame_encode(&frame, &(struct broker_config){.username = "user", .password = "secret"});
    ck_assert(rmq_frame_decode(rmq_buffer_span(&bytes), &frame));
    assert_span(rmq_frame_field(&frame, "Signature"), "4oDhQOx89bp8l5DFSd7nwmE18Qs=");
    rmq_buffer_clear(&bytes);
}
END_TEST

START_TEST(a_json_header_is_read_whatever_its_spacing_and_never_when_cut)
{
    const char *header =
        "{ \"code\" : 21, \"extFields\":{\"nextBeginOffset\":\"9007199254740993\",\"x\":null,"
        "\"maxOffset\":\"7\"},\"flag\":1,\"language\":\"JAVA\",\"opaque\":-2,"
        "\"remark\":\"say \\\"}\\\\\",\"version\":479}";
    struct rmq_buffer bytes = json_frame(header, "rest");
    struct rmq_frame frame;
    ck_assert(rmq_frame_decode(rmq_buffer_span(&bytes), &frame));
    ck_assert_uint_eq(frame.opaque, 0xFFFFFFFEU);
    ck_assert_int_eq(frame.version, 479);
    ck_assert_uint_eq(frame.field_count, 2);
    assert_span(frame.remark, "say \\\"}\\\\");
    assert_span(frame.body, "rest");
    struct rmq_pulled pulled;
    ck_assert(rmq_pull_decode(&frame, 0, &pulled));
    ck_assert_int_eq(pulled.next_offset, 9007199254740993);
    rmq_buffer_clear(&bytes);

    for (size_t size = 0; size < strlen(header); size++) {
        char *cut = span_dup((struct span){header, size});
        bytes = json_frame(cut, "}}\"}");
        ck_assert_msg(!rmq_frame_decode(rmq_buffer_span(&bytes), &frame), "%s", cut);
        rmq_buffer_clear(&bytes);
        free(cut);
    }
}
END_TEST

static enum rmq_pull_outcome outcome_of(int code, const char *remark, int64_t next_offset)
{
    struct rmq_frame reply = {.code = code, .remark = span_of(remark)};
    rmq_frame_add_int(&reply, "nextBeginOffset", next_offset);
    rmq_frame_add_int(&reply, "maxOffset", 50);
    struct rmq_pulled pulled;
    ck_assert(rmq_pull_decode(&reply, 10, &pulled));
    return pulled.outcome;
}

START_TEST(a_moved_offset_is_told_from_a_reset)
{
    ck_assert_int_eq(outcome_of(21, "OFFSET_TOO_SMALL", 20), RMQ_EXPIRED);
    ck_assert_int_eq(outcome_of(20, "MESSAGE_WAS_REMOVING", 20), RMQ_EXPIRED);
    ck_assert_int_eq(outcome_of(20, "NO_MATCHED_MESSAGE", 20), RMQ_PULLED);
    ck_assert_int_eq(outcome_of(21, "NO_MESSAGE_IN_QUEUE", 0), RMQ_PAST_END);
    ck_assert_int_eq(outcome_of(21, "OFFSET_RESET", 20), RMQ_RESET);
    ck_assert(!rmq_pull_decode(&(struct rmq_frame){.code = RMQ_NOTHING_NEW}, 0, &(struct rmq_pulled){0}));
}
END_TEST

START_TEST(a_failure_names_its_cause_and_hides_secrets)
{
    const struct broker_config config = {.username = "user", .password = "hunter2"};
    struct rmq_frame reply = {.code = 1, .remark = SPAN("AclException: Check signature failed hunter2\x1b")};
    struct error err;
    ck_assert_int_eq(rmq_frame_explain(&reply, &config, &err), BROKER_DENIED);
    ck_assert_ptr_nonnull(strstr(err.text, "authentication failed"));
    ck_assert_ptr_null(strstr(err.text, "hunter2"));
    ck_assert_ptr_null(strchr(err.text, '\x1b'));
    ck_assert_int_eq(rmq_frame_explain(&(struct rmq_frame){.code = 13}, &config, &err), BROKER_ILLEGAL);
    for (int code = 10; code <= 12; code++)
        ck_assert_int_eq(rmq_frame_explain(&(struct rmq_frame){.code = code}, &config, &err), BROKER_FAILED);
}
END_TEST

START_TEST(keys_may_be_numbers_or_objects)
{
    json_t *root = rmq_json_parse(
        SPAN("{\"a\":{0:\"{1:\", 12:[1,{3:4}]},\"b\":{{\"topic\":\"t:}\",\"queueId\":2}:9007199254740993}}"));
    ck_assert_str_eq(rmq_json_text(json_object_get(root, "a"), "0"), "{1:");
    ck_assert_uint_eq(json_array_size(json_object_get(json_object_get(root, "a"), "12")), 2);
    void *entry = json_object_iter(json_object_get(root, "b"));
    ck_assert_int_eq(json_integer_value(json_object_iter_value(entry)), 9007199254740993);
    json_t *key = rmq_json_parse(span_of(json_object_iter_key(entry)));
    ck_assert_str_eq(rmq_json_text(key, "topic"), "t:}");
    json_decref(key);
    json_decref(root);

    char deep[5000];
    memset(deep, '[', sizeof deep);
    ck_assert_ptr_null(rmq_json_parse((struct span){deep, sizeof deep}));
    ck_assert_ptr_null(rmq_json_parse(SPAN("{{\"a\":1")));
    ck_assert_ptr_null(rmq_json_parse((struct span){0}));
}
END_TEST

START_TEST(discovery_takes_only_a_list_of_addresses)
{
    struct word_list servers = {0};
    ck_assert(!rmq_discovery_parse(SPAN("a:1;<html>"), &servers));
    ck_assert(!rmq_discovery_parse(SPAN("a:70000"), &servers));
    ck_assert(!rmq_discovery_parse(SPAN("\n"), &servers));
    ck_assert(rmq_discovery_parse(SPAN("ns-1:9876; [::1]:9876;\r\nignored"), &servers));
    ck_assert_uint_eq(servers.count, 2);
    ck_assert_str_eq(servers.words[1], "[::1]:9876");
    word_list_clear(&servers);
}
END_TEST

UNIT_MAIN("rocketmq_frame", a_request_reads_back_as_it_was_written,
          the_signature_covers_values_in_the_order_of_their_names,
          a_json_header_is_read_whatever_its_spacing_and_never_when_cut, a_moved_offset_is_told_from_a_reset,
          a_failure_names_its_cause_and_hides_secrets, keys_may_be_numbers_or_objects,
          discovery_takes_only_a_list_of_addresses)
