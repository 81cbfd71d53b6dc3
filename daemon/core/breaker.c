#include "core/breaker.h"

#include "base/text.h"

#include <stdio.h>

enum {
    MAX_QUOTA = 8,
    RATIO_MIN_DELIVERIES = 20,
    AUTO_MIN_FAILURES = 5,
    AUTO_MAX_FAILURES = 200,
    AUTO_SECONDS = 10, /* `auto` allows as many strikes in a row as healthy traffic brings in this time */
};

void breaker_init(struct breaker *breaker, int64_t now_ms)
{
    *breaker = (struct breaker){.episode = 1, .since_ms = now_ms, .bucket_ms = now_ms, .rated_ms = now_ms};
}

static struct breaker_bucket window_total(const struct breaker *breaker)
{
    struct breaker_bucket total = {0};
    for (size_t i = 0; i < BREAKER_BUCKETS; i++) {
        total.deliveries += breaker->buckets[i].deliveries;
        total.bad += breaker->buckets[i].bad;
        total.background += breaker->buckets[i].background;
    }
    return total;
}

static uint64_t failure_limit(const struct breaker *breaker, const struct subscription_config *config)
{
    if (config->breaker_failures)
        return (uint64_t)config->breaker_failures;
    struct breaker_bucket total = window_total(breaker);
    double usual_share = total.deliveries ? (double)total.background / (double)total.deliveries : 0;
    double limit = AUTO_MIN_FAILURES + usual_share * breaker->rate * AUTO_SECONDS;
    return limit < AUTO_MAX_FAILURES ? (uint64_t)limit : AUTO_MAX_FAILURES;
}

static void enter(struct breaker *breaker, enum breaker_state state, const char *cause, int64_t now_ms)
{
    breaker->state = state;
    breaker->since_ms = now_ms;
    if (cause) {
        char *end = breaker->cause;
        span_put(&end, text_cut(span_of(cause), sizeof breaker->cause - 1));
        *end = '\0';
    }
}

void breaker_open(struct breaker *breaker, const char *cause, int64_t now_ms)
{
    if (breaker->state == BREAKER_OPEN)
        return;
    breaker->opened = true;
    breaker->openings++;
    enter(breaker, BREAKER_OPEN, cause, now_ms);
}

bool breaker_strike(struct breaker *breaker, const struct subscription_config *config, bool probe,
                    const char *cause, int64_t now_ms)
{
    if (breaker->state == BREAKER_CLOSED) {
        breaker->buckets[breaker->bucket].strikes++;
        if (++breaker->strikes < failure_limit(breaker, config))
            return true;
        enter(breaker, BREAKER_HALF_OPEN, cause, now_ms);
    } else if (breaker->state == BREAKER_HALF_OPEN && probe) {
        if (breaker->quota) {
            breaker->quota--;
            return true;
        }
        breaker_open(breaker, cause, now_ms);
    }
    return false;
}

void breaker_close(struct breaker *breaker, int64_t now_ms)
{
    for (size_t i = 0; i < BREAKER_BUCKETS; i++) {
        struct breaker_bucket *bucket = &breaker->buckets[i];
        bucket->background += breaker->opened ? 0 : bucket->strikes;
        bucket->bad = breaker->opened ? 0 : bucket->bad;
        bucket->strikes = 0;
    }
    breaker->episode += breaker->episode == UINT32_MAX ? 2 : 1;
    breaker->strikes = breaker->quota = breaker->next_quota = 0;
    breaker->opened = breaker->by_hand = false;
    enter(breaker, BREAKER_CLOSED, "", now_ms);
}

static void slide(struct breaker *breaker, int64_t window_ms, int64_t now_ms)
{
    int64_t step_ms = window_ms / BREAKER_BUCKETS + 1;
    for (size_t i = 0; i < BREAKER_BUCKETS && now_ms - breaker->bucket_ms >= step_ms; i++) {
        breaker->bucket = (breaker->bucket + 1) % BREAKER_BUCKETS;
        breaker->strikes -= breaker->buckets[breaker->bucket].strikes;
        breaker->buckets[breaker->bucket] = (struct breaker_bucket){0};
        breaker->bucket_ms = i + 1 < BREAKER_BUCKETS ? breaker->bucket_ms + step_ms : now_ms;
    }
}

/* Follows a rise at once and a fall slowly, since an outage itself slows deliveries down. */
static void follow_rate(struct breaker *breaker, int64_t now_ms)
{
    if (now_ms - breaker->rated_ms < 1000)
        return;
    double rate = (double)breaker->unrated * 1000 / (double)(now_ms - breaker->rated_ms);
    breaker->rate = rate > breaker->rate ? rate : 0.95 * breaker->rate + 0.05 * rate;
    breaker->unrated = 0;
    breaker->rated_ms = now_ms;
}

static void check_ratio(struct breaker *breaker, const struct subscription_config *config, int64_t now_ms)
{
    struct breaker_bucket total = window_total(breaker);
    if (total.deliveries < RATIO_MIN_DELIVERIES ||
        total.bad * 100 < total.deliveries * (uint64_t)config->breaker_ratio_percent)
        return;
    char cause[96];
    (void)snprintf(cause, sizeof cause, "%llu of the last %llu deliveries failed or were slow",
                   (unsigned long long)total.bad, (unsigned long long)total.deliveries);
    breaker_open(breaker, cause, now_ms);
    for (size_t i = 0; i < BREAKER_BUCKETS; i++)
        breaker->buckets[i] = (struct breaker_bucket){.strikes = breaker->buckets[i].strikes};
}

void breaker_tick(struct breaker *breaker, const struct subscription_config *config, int64_t now_ms)
{
    slide(breaker, config->breaker_window_ms, now_ms);
    follow_rate(breaker, now_ms);
    if (breaker->state == BREAKER_CLOSED && config->breaker_ratio_percent)
        check_ratio(breaker, config, now_ms);
    if (breaker->state == BREAKER_OPEN && !breaker->by_hand &&
        now_ms - breaker->since_ms >= config->breaker_open_time_ms) {
        breaker->quota = breaker->next_quota ? breaker->next_quota : 1;
        breaker->next_quota = breaker->quota < MAX_QUOTA ? breaker->quota * 2 : MAX_QUOTA;
        enter(breaker, BREAKER_HALF_OPEN, NULL, now_ms);
    }
}
