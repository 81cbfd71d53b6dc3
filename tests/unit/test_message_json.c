#include "cli/message_json.h"
#include "unit/unit.h"

#include <stdlib.h>

static void assert_refused(const char *text, const char *complaint)
{
    struct message_line line;
    struct error err;
    ck_assert_msg(!message_json_parse(span_of(text), &line, &err), "accepted %s", text);
    ck_assert_msg(strstr(err.text, complaint), "%s gave: %s", text, err.text);
}

static void assert_body(const char *text, const char *body, bool tombstone)
{
    struct message_line line;
    struct error err;
    ck_assert_msg(message_json_parse(span_of(text), &line, &err), "%s", err.text);
    assert_span(line.message->body, body);
    ck_assert(line.message->tombstone == tombstone);
    free(line.message);
}

START_TEST(a_body_is_text_json_or_base64)
{
    assert_body("{\"body\": \"a\\nb\"}", "a\nb", false);
    assert_body("{\"body\": [1, {\"z\": 0.1, \"a\": 2}]}", "[1,{\"z\":0.1,\"a\":2}]", false);
    assert_body("{\"body\": null}", "", true);
    assert_body("{\"body_base64\": \"\"}", "", false);
    assert_body("{\"body_base64\": \"YQ==\"}", "a", false);
    assert_body("{\"body_base64\": \"YWI=\"}", "ab", false);
}
END_TEST

START_TEST(a_bad_line_names_its_fault)
{
    assert_refused("{\"body\": ", "not JSON at column");
    assert_refused("[", "one whole object on each line");
    assert_refused("{\"body\": \"a\", \"body\": \"b\"}", "duplicate");
    assert_refused("[]", "must be an object");
    assert_refused("{}", "either \"body\" or");
    assert_refused("{\"body\": \"\", \"body_base64\": \"\"}", "either \"body\" or");
    assert_refused("{\"orderId\": 7}", "goes in \"body\"");
    assert_refused("{\"body\": \"\", \"key\": true}", "\"key\" must be");
    assert_refused("{\"body\": \"\", \"properties\": []}", "must be an object");
    assert_refused("{\"body\": \"\", \"properties\": {\"a\": [1]}}", "only strings");
    assert_refused("{\"body_base64\": 7}", "base64");
    assert_refused("{\"body_base64\": \"YQ\"}", "base64");
    assert_refused("{\"body_base64\": \"YWJj-WJj\"}", "base64");
    assert_refused("{\"body\": \"\", \"key\": \"a\", \"key_base64\": \"/w==\"}", "differ");
    assert_refused("{\"body\": \"\", \"properties\": {\"a\": {\"base64\": \"YQ\"}}}",
                   "\"a\": \"base64\" is not");
}
END_TEST

START_TEST(every_byte_of_key_property_and_body_round_trips)
{
    for (int byte = 0; byte < 256; byte++) {
        struct span bytes = {(const char[]){0, '\\', (char)byte}, 3};
        const struct property properties[] = {
            {SPAN("a\n"), bytes}, {SPAN("b"), bytes}, {SPAN("b"), SPAN("")}};
        json_t *object = json_object();
        message_json_add(
            object,
            &(struct message){.key = bytes, .body = bytes, .properties = properties, .property_count = 3});
        char *text = json_dumps(object, JSON_COMPACT);
        struct message_line line;
        struct error err;
        ck_assert_msg(message_json_parse(span_of(text), &line, &err), "%s: %s", text, err.text);
        ck_assert(span_equal(line.message->key, bytes) && span_equal(line.message->body, bytes));
        ck_assert_uint_eq(line.message->property_count, 3);
        for (size_t i = 0; i < 3; i++)
            ck_assert(span_equal(line.message->properties[i].name, properties[i].name) &&
                      span_equal(line.message->properties[i].value, properties[i].value));
        free(line.message);
        free(text);
        json_decref(object);
    }
}
END_TEST

UNIT_MAIN("message_json", every_byte_of_key_property_and_body_round_trips, a_body_is_text_json_or_base64,
          a_bad_line_names_its_fault)
