#include "unit/unit.h"

#include "base/memory.h"
#include "config/value.h"
#include "core/key.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static struct key_buffer buffer;

static struct span find(const char *body, char *step, char *next_step)
{
    char *steps[] = {step, next_step};
    struct key_source source = {.kind = KEY_JSON, .path = {steps, next_step ? 2 : 1}};
    return key_find(&source, &(struct message){.body = span_of(body)}, &buffer);
}

START_TEST(a_number_and_its_text_are_one_key)
{
    const char *bodies[] = {"{\"id\":7}",       "{\"id\":\"7\"}",        "{\"id\":7.0}",
                            "{\"id\":0.7e1}",   "{\"id\":\"\\u0037\"}",  "{\"\\u0069d\":7}",
                            " {\n\"id\" : 7 }", "\xEF\xBB\xBF{\"id\":7}"};
    for (size_t i = 0; i < ARRAY_COUNT(bodies); i++)
        assert_span(find(bodies[i], "id", NULL), "7");
    assert_span(find("{\"id\":700}", "id", NULL), "700");
    assert_span(find("{\"id\":123456789012345678901234567891}", "id", NULL),
                "123456789012345678901234567891");
}
END_TEST

START_TEST(only_the_named_level_is_searched)
{
    const char *body = "{\"note\":\"\\\"id\\\":1 "
                       "\\\\\",\"in\":{\"id\":2,\"a\":[{\"id\":\"]\"}]},\"all\":[5,[6],7],\"id\":4}";
    assert_span(find(body, "id", NULL), "4");
    assert_span(find(body, "in", "id"), "2");
    assert_span(find(body, "all", "2"), "7");
    assert_span(find(body, "all", "3"), "");
}
END_TEST

START_TEST(what_is_not_a_scalar_or_is_cut_off_is_no_key)
{
    const char *bodies[] = {
        "",           "not json",    "{\"id\":null}", "{\"id\":{\"a\":1}}", "{\"id\":[1]}",
        "{\"id\":12", "{\"id\":\"1", "{\"other\":1}", "{\"id\":}",          "{\"id\""};
    for (size_t i = 0; i < ARRAY_COUNT(bodies); i++)
        assert_span(find(bodies[i], "id", NULL), "");
}
END_TEST

START_TEST(long_keys_are_bounded_and_stay_apart)
{
    char *one = xprintf("{\"id\":\"%0900d1\"}", 0);
    char *other = xprintf("{\"id\":\"%0900d2\"}", 0);
    char *first = span_dup(find(one, "id", NULL));
    ck_assert_uint_eq(strlen(first), KEY_MAX_BYTES);
    ck_assert(!span_equal(find(other, "id", NULL), span_of(first)));
    assert_span(find(one, "id", NULL), first);
    free(one);
    free(other);
    free(first);
}
END_TEST

static json_t *random_text(unsigned *seed)
{
    static const char *const pieces[] = {"a", "\"", "\\", "}", "]", ",", ":", "订单", "\n", "id", "{"};
    char text[64] = "";
    char *end = text;
    for (int i = rand_r(seed) % 6; i >= 0; i--)
        end = stpcpy(end, pieces[(size_t)rand_r(seed) % ARRAY_COUNT(pieces)]);
    return json_string(text);
}

static json_t *random_nest(unsigned *seed)
{
    json_t *value = random_text(seed);
    for (int depth = rand_r(seed) % 4; depth > 0; depth--)
        value =
            rand_r(seed) % 2 ? json_pack("[io]", depth, value) : json_pack("{soss}", "id", value, "x", "]");
    return value;
}

START_TEST(it_finds_what_jansson_wrote)
{
    for (unsigned run = 1; run <= 3000; run++) {
        unsigned seed = run;
        json_t *key = random_text(&seed);
        json_t *object = json_pack("{sososOso}", "a", random_nest(&seed), "b\"", random_nest(&seed), "id",
                                   key, "c", random_nest(&seed));
        char *body = json_dumps(object, run % 2 ? JSON_ENSURE_ASCII | JSON_COMPACT : JSON_INDENT(2));
        ck_assert_msg(span_equal(find(body, "id", NULL), span_of(json_string_value(key))), "seed %u: %s", run,
                      body);
        free(body);
        json_decref(object);
        json_decref(key);
    }
}
END_TEST

static struct key_source parse_source(const char *text)
{
    struct key_source source;
    struct error err;
    ck_assert_msg(value_key(text, &source, &err), "%s: %s", text, err.text);
    return source;
}

/* Also checks that the whole key maps back to the bounded one. Returns has_other_rows. */
static bool assert_key(const char *source_text, struct message message, const char *expected)
{
    struct key_source source = parse_source(source_text);
    struct order_key key;
    key_read(&source, &message, &key);
    assert_span(key.whole, expected);
    ck_assert(span_equal(key_from_app(&source, key.whole, &buffer), key.bounded));
    ck_assert(key_is_shared(key.bounded) == (!*expected && key_source_has_shared_key(&source)));
    ck_assert_uint_le(key.bounded.size, KEY_MAX_BYTES);
    order_key_clear(&key);
    value_key_clear(&source);
    return key.has_other_rows;
}

static struct message make_message(const char *body)
{
    return (struct message){.body = span_of(body)};
}

START_TEST(confluent_framing_is_skipped_for_any_schema_id)
{
    char body[] = "\0\0\0\0\0{\"id\":\"A\"}";
    for (int byte = 0; byte < 256; byte++) {
        memset(body + 1, byte, 4);
        assert_key("json:/id", (struct message){.body = {body, sizeof body - 1}}, "A");
    }
    for (size_t size = 0; size < sizeof body - 1; size++)
        assert_key("json:/id", (struct message){.body = {body, size}}, "");
}
END_TEST

START_TEST(the_pointer_continues_into_json_inside_a_string)
{
    json_t *value = json_pack("{ss}", "id", "A\"\\\n订😀");
    for (int depth = 0; depth <= 5; depth++) {
        char *body = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        assert_key("json:/id", make_message(body), depth <= 4 ? "A\"\\\n订😀" : "");
        json_decref(value);
        value = json_string(body);
        free(body);
    }
    json_decref(value);
    assert_key("json:/d/id", make_message("{\"d\":\"{\\\"x\\\":\\\"\xB3\xC2\\ud83d\\\",\\\"id\\\":7}\"}"),
               "7");
    assert_key("json:/d/id", make_message("{\"d\":\"text\",\"id\":7}"), "");
    assert_key("json:/d", make_message("{\"d\":\"{\\\"id\\\":7}\"}"), "{\"id\":7}");
}
END_TEST

START_TEST(a_string_that_is_not_valid_json_is_its_own_key)
{
    assert_key("json:/id", make_message("{\"id\":\"a\\qb\"}"), "a\\qb");
    assert_key("json:/id", make_message("{\"id\":\"\\ud83d\\n\"}"), "\\ud83d\\n");
    assert_key("json:/id", make_message("{\"id\":\"\xB3\xC2\\n\"}"), "\xB3\xC2\\n");
}
END_TEST

START_TEST(the_first_alternative_with_a_key_counts)
{
    const char *source = "json:/after/id || json:/before/id||property:id || message";
    const struct property properties[] = {{SPAN("id"), SPAN("first")}, {SPAN("id"), SPAN("last")}};
    assert_key(source, make_message("{\"before\":{\"id\":1},\"after\":{\"id\":2}}"), "2");
    assert_key(source, make_message("{\"before\":{\"id\":1},\"after\":null}"), "1");
    assert_key(source, (struct message){.key = SPAN("k"), .properties = properties, .property_count = 2},
               "last");
    assert_key(source, (struct message){.key = SPAN("k"), .tombstone = true}, "k");
    assert_key(source, make_message("{}"), "");
}
END_TEST

START_TEST(only_json_and_property_sources_have_the_shared_key)
{
    const char *texts[] = {"json:/id", "property:id", "message || json:/id", "message", "none"};
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++) {
        struct key_source source = parse_source(texts[i]);
        struct order_key key;
        key_read(&source, &(struct message){}, &key);
        ck_assert(span_equal(key.bounded, i < 3 ? KEY_SHARED : SPAN("")));
        assert_span(key_find(&source, &(struct message){}, &buffer), "");
        value_key_clear(&source);
    }
}
END_TEST

START_TEST(a_long_key_with_escapes_is_read_whole)
{
    char *body = xprintf("{\"id\":\"\\t%0900d\"}", 1);
    char *expected = xprintf("\t%0900d", 1);
    assert_key("json:/id", make_message(body), expected);
    free(body);
    free(expected);
}
END_TEST

START_TEST(other_rows_are_reported_only_if_their_keys_differ)
{
    ck_assert(assert_key("json:/d/0/id", make_message("{\"d\":[{\"id\":1},{\"id\":1},{\"id\":2}]}"), "1"));
    ck_assert(assert_key("json:/1", make_message("[1,2]"), "2"));
    ck_assert(!assert_key("json:/d/0/id", make_message("{\"d\":[{\"id\":1},{\"id\":\"1\"}],\"id\":2}"), "1"));
    ck_assert(!assert_key("json:/d/0/id", make_message("{\"d\":[{\"id\":1,\"a\":[2,3]}]}"), "1"));
    ck_assert(!assert_key("json:/1/id", make_message("[\"com.example.Order\",{\"id\":1}]"), "1"));
}
END_TEST

START_TEST(a_missing_key_is_explained)
{
    static const char *const cases[][2] = {
        {"", "the body is empty"},
        {"<xml/>", "not JSON"},
        {"{\"n\":\"\xEA\x90\xE5\x5C\",\"a\":{\"id\":1}}", "not UTF-8"},
        {"{\"a\":{\"ID\":1}}", "no such field"},
        {"{\"a\":null}", "is null"},
        {"{\"a\":{\"id\":[1]}}", "an object or an array"},
        {"{\"a\":{\"id\":\"\"}}", "an empty string"},
    };
    struct key_source source = parse_source("json:/a/id || property:p");
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        char *cause = key_explain_missing(&source, &(struct message){.body = span_of(cases[i][0])});
        ck_assert_msg(strstr(cause, cases[i][1]) &&
                          strstr(cause, "under property:p, the property is missing"),
                      "%s", cause);
        free(cause);
    }
    value_key_clear(&source);
}
END_TEST

START_TEST(a_replay_keeps_the_bounded_key_of_its_entry)
{
    const struct {
        const char *body;
        struct span stored;
        const char *whole;
    } cases[] = {{"{\"id\":\"A\"}", SPAN(""), "A"},
                 {"{\"id\":\"A\"}", KEY_SHARED, "A"},
                 {"{}", KEY_SHARED, ""},
                 {"{\"id\":\"B\"}", SPAN("A"), "A"},
                 {"{}", SPAN("A"), "A"}};
    struct key_source source = parse_source("json:/id");
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        struct order_key key;
        key_read_stored(&source, &(struct message){.body = span_of(cases[i].body)}, cases[i].stored, &key);
        ck_assert(span_equal(key.bounded, cases[i].stored));
        assert_span(key.whole, cases[i].whole);
        order_key_clear(&key);
    }
    value_key_clear(&source);
}
END_TEST

START_TEST(messages_with_one_id_are_duplicates_only_with_the_same_tag_and_body)
{
    const struct key_source source = {.kind = KEY_ID};
    const struct message messages[] = {{.id = SPAN("1"), .body = SPAN("a")},
                                       {.id = SPAN("1"), .body = SPAN("b")},
                                       {.id = SPAN("2"), .body = SPAN("a")},
                                       {.id = SPAN("1"), .tag = SPAN("T"), .body = SPAN("a")}};
    struct key_buffer other;
    for (size_t i = 0; i < ARRAY_COUNT(messages); i++)
        ck_assert(span_equal(key_find(&source, &messages[0], &buffer),
                             key_find(&source, &messages[i], &other)) == (i == 0));
}
END_TEST

UNIT_MAIN("key", a_number_and_its_text_are_one_key, only_the_named_level_is_searched,
          what_is_not_a_scalar_or_is_cut_off_is_no_key, long_keys_are_bounded_and_stay_apart,
          it_finds_what_jansson_wrote, confluent_framing_is_skipped_for_any_schema_id,
          the_pointer_continues_into_json_inside_a_string, a_string_that_is_not_valid_json_is_its_own_key,
          the_first_alternative_with_a_key_counts, only_json_and_property_sources_have_the_shared_key,
          a_long_key_with_escapes_is_read_whole, other_rows_are_reported_only_if_their_keys_differ,
          a_missing_key_is_explained, a_replay_keeps_the_bounded_key_of_its_entry,
          messages_with_one_id_are_duplicates_only_with_the_same_tag_and_body)
