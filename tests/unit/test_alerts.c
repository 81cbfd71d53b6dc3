/* What is told and when. tests/e2e/test_alerts.py covers the posting. */
#include "alerts/reminders.h"
#include "alerts/service.h"
#include "base/memory.h"
#include "unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

static const struct sender sender = {"pod-1", "mq-sidecar-1", "/etc/my conf"};
static struct digest digest;

static void add(struct digest *to, struct notice notice)
{
    notice.subscription = notice.subscription ? notice.subscription : "orders";
    struct item *item = item_new(&notice, (int)notice.kind, 0);
    digest_add(to, (int)notice.kind, item);
    item_release(item);
}

static void assert_has(const char *text, const char *part)
{
    ck_assert_msg(strstr(text, part), "no \"%s\" in:\n%.2000s", part, text);
}

START_TEST(one_message_is_told_in_full)
{
    add(&digest, (struct notice){NOTICE_POISONED, "orders", "a/2", "no handler\nfor it", SPAN("C0A8"),
                                 SPAN("order-7"), SPAN("REFUND"), SPAN("4bf9"), REASON_REJECTED, 3});
    char *text = render_text(&digest, &sender, MARKUP_NONE, 2048);
    ck_assert_str_eq(
        text, "mq-sidecar on pod-1\n\n[ALERT] message poisoned: orders, queue a/2\nid: C0A8\nkey: order-7\n"
              "tag: REFUND\nreason: rejected\nerror: no handler\\nfor it\ntrace id: 4bf9\nheld: 3\n"
              "time: 1970-01-01T00:00:00.000Z\nmq-sidecar poison show -c '/etc/my conf' -s orders C0A8");
    free(text);
    digest_clear(&digest);
}
END_TEST

START_TEST(an_id_stays_one_word_of_the_command)
{
    static const char *const examples[][2] = {
        {"a'; $(b)", "mq-sidecar poison show -c f -s orders 'a'\\''; $(b)'"},
        {"--all", "mq-sidecar poison show -c f -s orders -- --all"},
        {"a\nb", "mq-sidecar poison list -c f -s orders"},
        {"<at>", "mq-sidecar poison list -c f -s orders"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(examples); i++) {
        struct item *item = item_new(
            &(struct notice){.subscription = "orders", .id = span_of(examples[i][0])}, NOTICE_POISONED, 0);
        char *command = item_command(item, "f");
        ck_assert_str_eq(command, examples[i][1]);
        free(command);
        item_release(item);
    }
}
END_TEST

START_TEST(text_from_messages_pings_nobody)
{
    add(&digest, (struct notice){.id = SPAN("1"), .key = SPAN("a@b.cn"), .detail = "<!channel> & <at>@all"});
    char *text = render_text(&digest, &sender, MARKUP_ENTITIES, 2048);
    assert_has(text, "error: &lt;!channel&gt; &amp; &lt;at&gt;＠all\n");
    assert_has(text, "key: a@b.cn\n");
    free(text);
    text = render_text(&digest, &sender, MARKUP_LOOKALIKES, 2048);
    assert_has(text, "error: ＜!channel> & ＜at>＠all\n");
    free(text);
    digest_clear(&digest);
}
END_TEST

START_TEST(a_flood_is_counted_and_hides_no_rare_notice)
{
    for (int i = 0; i < 100000; i++)
        add(&digest, (struct notice){NOTICE_POISONED, .id = SPAN("flood")});
    add(&digest, (struct notice){NOTICE_COPY_LOST, .id = SPAN("rare")});
    ck_assert_uint_eq(digest.item_count, DIGEST_ITEMS_PER_KIND + 1);
    char *text = render_text(&digest, &sender, MARKUP_LOOKALIKES, 2048);
    assert_has(text, "100000 x message poisoned\n");
    assert_has(text, "-s orders rare");
    free(text);
    digest_clear(&digest);
}
END_TEST

START_TEST(the_worst_digest_fits_the_smallest_limit)
{
    char wild[2000] = "";
    memset(wild, '<', sizeof wild - 1);
    struct span text = span_of(wild);
    for (int kind = 0; kind < NOTICE_COUNT; kind++) {
        for (int i = 0; item_kinds[kind].name && i < 30; i++)
            add(&digest, (struct notice){(enum notice_kind)kind, wild, wild, wild, text, text, text, text});
        char *told = render_text(&digest, &sender, MARKUP_LOOKALIKES, 2048);
        ck_assert_uint_le(strlen(told), 2048);
        assert_has(told, "30 x message poisoned");
        free(told);
    }
    digest_clear(&digest);
}
END_TEST

START_TEST(a_flapping_state_ends_on_its_last_value)
{
    static struct digest later;
    add(&digest, (struct notice){NOTICE_BREAKER_OPENED, .detail = "first"});
    add(&digest, (struct notice){NOTICE_BREAKER_CLOSED});
    add(&later, (struct notice){NOTICE_BREAKER_OPENED, .detail = "second"});
    digest_merge(&digest, &later);
    ck_assert(digest.item_count == 2 && digest.counts[NOTICE_BREAKER_OPENED] == 2 &&
              digest_total(&later) == 0);
    ck_assert_str_eq(digest.items[1]->detail, "second");
    digest_clear(&digest);
}
END_TEST

START_TEST(reminders_last_until_the_case_closes_or_leaves)
{
    struct reminders reminders = {0};
    char id[16];
    for (int i = 0; i < 2 * REMINDERS_MAX; i++) {
        (void)snprintf(id, sizeof id, "%d", i / 2 ? i : 0);
        reminders_notice(&reminders, &(struct notice){NOTICE_NEEDS_PERSON, "orders", "0", .id = span_of(id)},
                         0);
    }
    ck_assert_uint_eq(reminders_count(&reminders), REMINDERS_MAX);
    reminders_notice(&reminders, &(struct notice){NOTICE_CASE_CLOSED, "orders", "0", .id = SPAN("0")}, 0);
    reminders_notice(&reminders, &(struct notice){NOTICE_CASE_LEFT, "orders", "0", .id = SPAN("2")}, 0);
    reminders_notice(&reminders, &(struct notice){NOTICE_CASE_CLOSED, "refunds", "0", .id = SPAN("3")}, 0);
    reminders_recall(&reminders, &digest);
    reminders_recall(&reminders, &digest);
    reminders_clear(&reminders);
    ck_assert_uint_eq(digest_total(&digest), REMINDERS_MAX - 2);
    ck_assert_str_eq(digest.items[0]->id, "3");
    digest_clear(&digest);
}
END_TEST

START_TEST(posts_slow_down_in_a_storm_and_recover_after_it)
{
    struct pace_limits limits = service_limits(ALERT_DINGTALK);
    struct pace pace = {0};
    int64_t now_ms = 1000;
    static const int64_t gaps_ms[] = {250, 3000, 6000, 12000, 24000, 48000, 60000, 60000};
    for (size_t i = 0; i < ARRAY_COUNT(gaps_ms); i++) {
        ck_assert_int_eq(pace_due_ms(&pace, now_ms), now_ms + gaps_ms[i]);
        now_ms += gaps_ms[i];
        pace_sent(&pace, limits, now_ms);
    }
    now_ms += 120000;
    pace_sent(&pace, limits, now_ms);
    ck_assert_int_eq(pace_due_ms(&pace, now_ms), now_ms + 3000);
    for (int i = 0; i < 100; i++)
        pace_failed(&pace, limits, now_ms, 0);
    ck_assert_int_eq(pace_due_ms(&pace, now_ms), now_ms + 60000);
    pace_failed(&pace, limits, now_ms, 600000);
    ck_assert(pace_due_ms(&pace, now_ms) == now_ms + 600000 && pace.earliest_ms == now_ms + 600000);
}
END_TEST

START_TEST(errors_are_found_in_a_200)
{
    static const struct {
        enum alert_format format;
        int status;
        const char *body, *error;
        int64_t ban_ms;
    } examples[] = {
        {ALERT_JSON, 204, "", ""},
        {ALERT_JSON, 302, "", "HTTP 302"},
        {ALERT_WECOM, 200, "{\"errcode\":0}", ""},
        {ALERT_WECOM, 200, "{\"errcode\":7,\"errmsg\":\"key=hunter2\"}", "errcode 7"},
        {ALERT_WECOM, 200, "<html>", "the answer has no errcode; check url and format"},
        {ALERT_DINGTALK, 200, "{\"errcode\":130101}", "errcode 130101: the robot's rate limit is used up",
         600000},
        {ALERT_FEISHU, 400, "{\"code\":9499}", "code 9499"},
        {ALERT_SLACK, 404, "no_service", "HTTP 404: no_service"},
        {ALERT_SLACK, 429, "/hooks/hunter2", "HTTP 429", 60000},
    };
    for (size_t i = 0; i < ARRAY_COUNT(examples); i++) {
        struct http_response response = {.status = examples[i].status, .body = span_of(examples[i].body)};
        struct error err = {""};
        int64_t ban_ms = -1;
        ck_assert(service_accepted(examples[i].format, &response, &ban_ms, &err) == !*examples[i].error);
        ck_assert_str_eq(err.text, examples[i].error);
        ck_assert_int_eq(ban_ms, examples[i].ban_ms);
    }
}
END_TEST

UNIT_MAIN("alerts", one_message_is_told_in_full, an_id_stays_one_word_of_the_command,
          text_from_messages_pings_nobody, a_flood_is_counted_and_hides_no_rare_notice,
          the_worst_digest_fits_the_smallest_limit, a_flapping_state_ends_on_its_last_value,
          reminders_last_until_the_case_closes_or_leaves, posts_slow_down_in_a_storm_and_recover_after_it,
          errors_are_found_in_a_200)
