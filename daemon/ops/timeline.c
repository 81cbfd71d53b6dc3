#include "ops/timeline.h"

#include "base/hash.h"
#include "core/engine.h"
#include "ops/json_writer.h"

#include <stdlib.h>

enum { STEP_MS = 5000, STEPS = 120 };

struct step {
    uint32_t acked, failed;
    uint32_t handler_time[HISTOGRAM_BUCKETS];
    enum breaker_state breaker;
};

struct track {
    char *name;
    uint64_t first_step;
    bool reported;
    /* The counters as last seen. */
    uint64_t acked, failed, breaker_openings;
    uint64_t handler_time[HISTOGRAM_BUCKETS];
    struct step steps[STEPS];
    UT_hash_handle hh;
};

struct timeline {
    struct clock *clock;
    struct engine *engine;
    struct timer tick;
    uint64_t step; /* the number of the running one */
    int64_t began_ms[STEPS];
    struct track *tracks;
};

/* A subscription that is removed and added again starts its counters again. */
static uint32_t rise(uint64_t *seen, uint64_t now)
{
    uint64_t change = now >= *seen ? now - *seen : now;
    *seen = now;
    return (uint32_t)change;
}

static struct track *find_track(struct timeline *timeline, const char *name)
{
    struct track *track = NULL;
    HASH_FIND_STR(timeline->tracks, name, track);
    if (!track) {
        track = xcalloc(1, sizeof *track);
        track->name = xstrdup(name);
        track->first_step = timeline->step;
        HASH_ADD_KEYPTR(hh, timeline->tracks, track->name, strlen(name), track);
    }
    return track;
}

static void on_report(void *ctx, const struct subscription_report *report)
{
    struct timeline *timeline = ctx;
    struct track *track = find_track(timeline, report->config->name);
    struct step *step = &track->steps[timeline->step % STEPS];
    const uint64_t *outcomes = report->outcomes;
    track->reported = true;
    step->acked += rise(&track->acked, outcomes[OUTCOME_ACKED]);
    step->failed += rise(&track->failed, outcomes[OUTCOME_RETRIED] + outcomes[OUTCOME_TIMED_OUT] +
                                             outcomes[OUTCOME_REJECTED]);
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        step->handler_time[i] += rise(&track->handler_time[i], report->handler_time->buckets[i]);
    if (rise(&track->breaker_openings, report->breaker_openings))
        step->breaker = BREAKER_OPEN;
    if (report->breaker > step->breaker)
        step->breaker = report->breaker;
}

/* Forgets the tracks that were not reported since the last call. */
static void sweep(struct timeline *timeline)
{
    struct track *track = NULL;
    struct track *next = NULL;
    HASH_ITER (hh, timeline->tracks, track, next) {
        if (track->reported) {
            track->reported = false;
        } else {
            HASH_DEL(timeline->tracks, track);
            free(track->name);
            free(track);
        }
    }
}

static void sample(struct timeline *timeline)
{
    engine_report(timeline->engine, on_report, timeline);
    sweep(timeline);
}

static void begin_step(struct timeline *timeline)
{
    timeline->began_ms[timeline->step % STEPS] = clock_now_ms(timeline->clock);
    for (struct track *track = timeline->tracks; track; track = track->hh.next)
        track->steps[timeline->step % STEPS] = (struct step){0};
    timer_after(&timeline->tick, STEP_MS);
}

static void on_tick(void *ctx)
{
    struct timeline *timeline = ctx;
    sample(timeline);
    timeline->step++;
    begin_step(timeline);
}

struct timeline *timeline_new(struct clock *clock, struct engine *engine)
{
    struct timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->clock = clock;
    timeline->engine = engine;
    timer_init(&timeline->tick, clock, on_tick, timeline);
    begin_step(timeline);
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    timer_stop(&timeline->tick);
    sweep(timeline);
    free(timeline);
}

static void write_step(struct json_writer *json, struct timeline *timeline, const struct track *track,
                       uint64_t number)
{
    const struct step *step = &track->steps[number % STEPS];
    int64_t now_ms = clock_now_ms(timeline->clock);
    int64_t began_ms = timeline->began_ms[number % STEPS];
    int64_t ended_ms = number == timeline->step ? now_ms : timeline->began_ms[(number + 1) % STEPS];
    json_write_object(json, NULL);
    json_write_int(json, "ago_ms", now_ms - began_ms);
    json_write_int(json, "ms", ended_ms - began_ms);
    json_write_int(json, "acked", step->acked);
    json_write_int(json, "failed", step->failed);
    json_write_text(json, "breaker", breaker_state_names[step->breaker]);
    json_write_array(json, "handler_time");
    int used = HISTOGRAM_BUCKETS;
    while (used && !step->handler_time[used - 1])
        used--;
    for (int i = 0; i < used; i++)
        json_write_int(json, NULL, step->handler_time[i]);
    json_write_array_end(json);
    json_write_object_end(json);
}

void timeline_write(struct timeline *timeline, struct evbuffer *out)
{
    sample(timeline);
    uint64_t oldest = timeline->step >= STEPS ? timeline->step - STEPS + 1 : 0;
    struct json_writer *json = json_writer_new(out);
    json_write_int(json, "step_ms", STEP_MS);
    json_write_array(json, "bounds_us");
    for (int i = 0; i < HISTOGRAM_BUCKETS - 1; i++)
        json_write_int(json, NULL, histogram_bounds_us[i]);
    json_write_array_end(json);
    json_write_array(json, "subscriptions");
    for (const struct track *track = timeline->tracks; track; track = track->hh.next) {
        json_write_object(json, NULL);
        json_write_text(json, "name", track->name);
        json_write_array(json, "steps");
        for (uint64_t i = track->first_step > oldest ? track->first_step : oldest; i <= timeline->step; i++)
            write_step(json, timeline, track, i);
        json_write_array_end(json);
        json_write_object_end(json);
    }
    json_write_array_end(json);
    json_writer_free(json);
}
