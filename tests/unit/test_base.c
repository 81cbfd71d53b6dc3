#include "unit/unit.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>

START_TEST(printable_text_cannot_steer_a_terminal_or_forge_a_line)
{
    char *text = text_printable(SPAN("订单\n\x1b[2J\xff\xe2\x80\xa8"), 100);
    ck_assert_str_eq(text, "订单\\n\\x1b[2J\\xff\\xe2\\x80\\xa8");
    free(text);
    text = text_printable(SPAN("\uFEFF{}"), 100);
    ck_assert_str_eq(text, "\\xef\\xbb\\xbf{}");
    free(text);
    text = text_printable(SPAN("订单号"), 7);
    ck_assert_str_eq(text, "订单...");
    free(text);
}
END_TEST

START_TEST(durations_read_as_people_write_them)
{
    char text[TEXT_DURATION_BYTES];
    ck_assert_str_eq(text_duration(text, 250), "250ms");
    ck_assert_str_eq(text_duration(text, 1500), "1.5s");
    ck_assert_str_eq(text_duration(text, 300000), "5m");
    ck_assert_str_eq(text_duration(text, 7500000), "2h5m");
}
END_TEST

static struct clock clock_under_test;
static char order[8];
static int64_t last_ms;

static void note(void *name)
{
    order[strlen(order)] = *(char *)name;
    last_ms = clock_now_ms(&clock_under_test);
}

START_TEST(timers_fire_by_time_then_by_turn_and_a_task_runs_once)
{
    struct timer timers[4];
    struct task task;
    clock_init(&clock_under_test, 1000, 0);
    for (int i = 0; i < 4; i++) {
        timer_init(&timers[i], &clock_under_test, note, &"abcd"[i]);
        timer_after(&timers[i], 50);
    }
    timer_by(&timers[2], 1010);
    timer_by(&timers[0], 1090);
    timer_stop(&timers[3]);
    task_init(&task, &clock_under_test, note, "t");
    task_soon(&task);
    task_soon(&task);
    clock_advance(&clock_under_test, 100);
    ck_assert_str_eq(order, "tcab");
    ck_assert_int_eq(last_ms, 1050);
}
END_TEST

UNIT_MAIN("base", printable_text_cannot_steer_a_terminal_or_forge_a_line, durations_read_as_people_write_them,
          timers_fire_by_time_then_by_turn_and_a_task_runs_once)
