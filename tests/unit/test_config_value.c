#include "base/memory.h"
#include "base/spelling.h"
#include "config/value.h"
#include "unit/unit.h"

#include <stdlib.h>

/* 2031-05-04T12:30:00Z */
#define NOON INT64_C(1935664200000)

struct example {
    const char *text;
    int64_t value;       /* if it is good */
    const char *refusal; /* else part of the error */
};

static void check_examples(bool (*parse)(const char *, int64_t *, struct error *),
                           const struct example *examples, size_t count)
{
    for (const struct example *each = examples; each < examples + count; each++) {
        struct error err = {""};
        int64_t value = -1;
        bool ok = parse(each->text, &value, &err);
        if (each->refusal)
            ck_assert_msg(!ok && value == -1 && strstr(err.text, each->refusal), "%s: %s", each->text,
                          err.text);
        else
            ck_assert_msg(ok && value == each->value, "%s gave %lld: %s", each->text, (long long)value,
                          err.text);
    }
}

START_TEST(durations_need_a_unit)
{
    static const struct example examples[] = {
        {"3s", 3000},
        {"3000 ms", 3000},
        {"3 S", 3000},
        {"1.5s", 1500},
        {"0.007s", 7},
        {"1h30m", 5400000},
        {"1h 30 min", 5400000},
        {"2 days", 172800000},
        {"3秒", 3000},
        {"3,000ms", 3000},
        {"0", 0},
        {"3000", 0, "needs a unit"},
        {"1h30", 0, "needs a unit"},
        {"1,5s", 0, "not understood"},
        {"0,500s", 0, "not understood"},
        {"3 weeks", 0, "not understood"},
        {"1s1s", 0, "not understood"},
        {"-3s", 0, "a number"},
        {"", 0, "a number"},
        {"0.1ms", 0, "too small"},
        {"999999999999d", 0, "too large"},
        {"99999999999999999999s", 0, "a number"},
    };
    check_examples(value_duration, examples, ARRAY_COUNT(examples));
}
END_TEST

START_TEST(sizes_counts_and_shares)
{
    static const struct example sizes[] = {
        {"32MiB", 32 << 20}, {"32 mb", 32 << 20}, {"0.5Gi", 512 << 20}, {"32", 0, "needs a unit"}};
    static const struct example counts[] = {{"100000", 100000},
                                            {"100,000", 100000},
                                            {"1_000_000", 1000000},
                                            {"1,5", 0, "whole"},
                                            {"1.0", 0, "whole"},
                                            {"-1", 0, "whole"},
                                            {"9223372036854775808", 0, "whole"}};
    static const struct example shares[] = {{"20%", 20}, {"20 %", 20}, {"20", 0, "20%"}, {"0.2", 0, "20%"}};
    check_examples(value_size, sizes, ARRAY_COUNT(sizes));
    check_examples(value_count, counts, ARRAY_COUNT(counts));
    check_examples(value_percent, shares, ARRAY_COUNT(shares));
}
END_TEST

static bool parse_time(const char *text, int64_t *unix_ms, struct error *err)
{
    return value_time(text, NOON, unix_ms, err);
}

START_TEST(times_need_a_zone)
{
    static const struct example examples[] = {
        {"2031-05-04T12:30:00Z", NOON},     {"2031-05-04 20:30:00.250+08:00", NOON + 250},
        {"2031-05-04t07:00 -0530", NOON},   {"2031-05-04 12:30:00 UTC", NOON},
        {"15m ago", NOON - 900000},         {"now", NOON},
        {"2031-05-04 12:30:00", 0, "zone"}, {"2031-02-30T00:00:00Z", 0, "such as"},
        {"2031-05-04", 0, "such as"},       {"15 ago", 0, "unit"},
        {"99999d ago", 0, "1970"},
    };
    check_examples(parse_time, examples, ARRAY_COUNT(examples));
}
END_TEST

START_TEST(a_bare_number_is_an_offset)
{
    struct position position;
    struct error err;
    ck_assert(value_position("Latest", NOON, &position, &err) && position.kind == POSITION_LATEST);
    ck_assert(value_position("42", NOON, &position, &err));
    ck_assert(position.kind == POSITION_OFFSET && position.value == 42);
    ck_assert(value_position("1s ago", NOON, &position, &err));
    ck_assert(position.kind == POSITION_TIME && position.value == NOON - 1000);
    ck_assert(!value_position("newest", NOON, &position, &err) && strstr(err.text, "earliest, latest"));
}
END_TEST

START_TEST(keys_keep_their_letter_case)
{
    struct key_source source;
    struct error err;
    ck_assert(value_key("JSON: /Order/a~1b~0", &source, &err));
    ck_assert(source.kind == KEY_JSON && source.path.count == 2);
    ck_assert_str_eq(source.path.words[0], "Order");
    ck_assert_str_eq(source.path.words[1], "a/b~");
    value_key_clear(&source);
    ck_assert(value_key("property:Shop-Id", &source, &err));
    ck_assert_str_eq(source.property, "Shop-Id");
    value_key_clear(&source);
    static const char *const bad[] = {"orderId",    "json:orderId", "json:$.orderId",  "json:/",
                                      "json:/a~",   "property:",    "none:x",          "json:/data/*/id",
                                      "json:/a ||", "|| message",   "json:/a || none", "none || message"};
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        ck_assert_msg(!value_key(bad[i], &source, &err), "%s was taken", bad[i]);
}
END_TEST

START_TEST(key_alternatives_have_one_canonical_text)
{
    struct key_source source;
    struct error err;
    ck_assert(value_key("JSON:/a~1b/id||property: p  ||  Message", &source, &err));
    char *text = value_key_format(&source);
    ck_assert_str_eq(text, "json:/a~1b/id || property:p || message");
    free(text);
    value_key_clear(&source);
}
END_TEST

START_TEST(the_likely_word_is_near_or_none)
{
    static const char *const words[] = {"topic", "ack_deadline", "ack_deadline_min", "retries", NULL};
    ck_assert_str_eq(spelling_likely("tpoic", words), "topic");
    ck_assert_str_eq(spelling_likely("ackDeadline", words), "ack_deadline");
    ck_assert_str_eq(spelling_likely("deadline", words), "ack_deadline");
    ck_assert_str_eq(spelling_likely("max_retries", words), "retries");
    ck_assert_ptr_null(spelling_likely("colour", words));
}
END_TEST

UNIT_MAIN("config_value", durations_need_a_unit, sizes_counts_and_shares, times_need_a_zone,
          a_bare_number_is_an_offset, keys_keep_their_letter_case, key_alternatives_have_one_canonical_text,
          the_likely_word_is_near_or_none)
