#include "unit/unit.h"

#include "core/breaker.h"
#include "core/deadline.h"

static struct subscription_config config = {
    .breaker_failures = 5, .breaker_window_ms = 300000, .breaker_open_time_ms = 10000};
static struct breaker breaker;
static int64_t now_ms;

/* Fails messages until one is parked, and returns how many were poisoned before it. */
static int strikes_until_parked(void)
{
    int poisoned = 0;
    while (breaker_strike(&breaker, &config, breaker.state == BREAKER_HALF_OPEN, "down", now_ms))
        poisoned++;
    return poisoned;
}

static void pass(int64_t ms)
{
    now_ms += ms;
    breaker_tick(&breaker, &config, now_ms);
}

START_TEST(quotas_double_up_to_eight)
{
    breaker_init(&breaker, now_ms);
    ck_assert_int_eq(strikes_until_parked(), 4);
    ck_assert_int_eq(breaker.state, BREAKER_HALF_OPEN);
    const int quotas[] = {0, 1, 2, 4, 8, 8};
    for (int i = 0; i < 6; i++) {
        ck_assert_int_eq(strikes_until_parked(), quotas[i]);
        pass(9999);
        ck_assert_int_eq(breaker.state, BREAKER_OPEN);
        pass(1);
    }
    ck_assert(breaker_ack_closes(&breaker, true) && !breaker_ack_closes(&breaker, false));
    breaker_close(&breaker, now_ms);
    ck_assert_int_eq(strikes_until_parked(), 4);
}
END_TEST

START_TEST(strikes_age_out_of_the_window)
{
    breaker_init(&breaker, now_ms);
    for (int i = 0; i < 20; i++) {
        ck_assert(breaker_strike(&breaker, &config, false, "bad", now_ms));
        pass(100000);
    }
}
END_TEST

static void traffic(int seconds, int per_second, int strike_every)
{
    for (int i = 1; i <= seconds * per_second; i++) {
        breaker_count(&breaker, i % strike_every == 0);
        if (i % strike_every == 0 && breaker_strike(&breaker, &config, false, "bad", now_ms))
            breaker_close(&breaker, now_ms);
        if (i % per_second == 0)
            pass(1000);
    }
}

START_TEST(auto_allows_more_strikes_at_a_peak)
{
    config.breaker_failures = 0;
    breaker_init(&breaker, now_ms);
    traffic(100, 50, 1000);
    struct breaker calm = breaker;
    traffic(5, 5000, 1000);
    ck_assert_int_gt(strikes_until_parked(), 40);
    breaker = calm;
    ck_assert_int_eq(strikes_until_parked(), 4);
}
END_TEST

START_TEST(the_ratio_opens_it_between_acks)
{
    config.breaker_ratio_percent = 50;
    breaker_init(&breaker, now_ms);
    traffic(2, 30, 3);
    ck_assert_int_eq(breaker.state, BREAKER_CLOSED);
    traffic(1, 30, 1);
    ck_assert_int_eq(breaker.state, BREAKER_OPEN);
}
END_TEST

static int64_t deadline_after(struct deadline *deadline, struct histogram *times, int64_t handler_us)
{
    struct subscription_config bounds = {.ack_deadline_min_ms = 1000, .ack_deadline_max_ms = 30000};
    for (int second = 0; second < 130; second++) {
        histogram_add(times, handler_us);
        deadline_update(deadline, &bounds, times, now_ms += 1000);
    }
    return deadline->ms;
}

START_TEST(an_auto_deadline_follows_the_handler_both_ways)
{
    struct deadline deadline = {0};
    struct histogram times = {0};
    ck_assert_int_eq(deadline_after(&deadline, &times, 900000), 3000);
    ck_assert_int_eq(deadline_after(&deadline, &times, 20000000), 30000);
    ck_assert_int_eq(deadline_after(&deadline, &times, 2000), 1000);
}
END_TEST

UNIT_MAIN("breaker", quotas_double_up_to_eight, strikes_age_out_of_the_window,
          auto_allows_more_strikes_at_a_peak, the_ratio_opens_it_between_acks,
          an_auto_deadline_follows_the_handler_both_ways)
