/* What a seed stands for: the size of the world, its settings, and its messages. */
#include "sim/world.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const order_names[] = {"queue", "key", "none"};
static const char *const after_poison_names[] = {"hold-key", "continue", "halt"};

/* A quarter, a half or all of the bits. */
static uint64_t some_bits(struct world *world)
{
    uint64_t bits = random_bits(world);
    int64_t density = random_in(world, 0, 9);
    return density < 5 ? bits & random_bits(world) : density < 9 ? bits : UINT64_MAX;
}

void scenario_choose(struct world *world)
{
    struct scenario *scenario = &world->scenario;
    scenario->sidecars = (size_t)random_in(world, 1, MAX_SIDECARS);
    scenario->feeds = random_percent(world, 15) ? MAX_FEEDS : 1;
    scenario->storm_ms = RANDOM_OF(world, 5000, 20000, 40000, 60000);
    scenario->fault_gap_ms = RANDOM_OF(world, 700, 2000, 5000);
    scenario->latency_ms = RANDOM_OF(world, 0, 2, 20, 150);
    scenario->faults = some_bits(world);
    scenario->stays_clean = random_percent(world, 25);
    if (random_percent(world, scenario->feeds > 1 ? 40 : 5))
        scenario->reserved_bytes = BUFFER_BYTES - (size_t)RANDOM_OF(world, 4000, 12000, 40000);
    world_note(world, "%zu sidecars, each with %zu bytes to spend; the storm lasts %" PRId64 " ms",
               scenario->sidecars, BUFFER_BYTES - scenario->reserved_bytes, scenario->storm_ms);
}

static void choose_messages(struct world *world, struct profile *profile)
{
    profile->queues = (size_t)RANDOM_OF(world, 1, 2, 2, 3, MAX_QUEUES);
    profile->large_bodies = random_percent(world, world->scenario.feeds > 1 ? 30 : 6);
    profile->messages = (size_t)(profile->large_bodies ? 24 : RANDOM_OF(world, 10, 30, 60, 100, 200));
    profile->keys = (size_t)RANDOM_OF(world, 1, 2, 4, 10, 100);
    profile->handler_ms = RANDOM_OF(world, 0, 5, 50, 400);
    profile->max_overrun_ms = RANDOM_OF(world, 3000, 12000, 12000, 45000, 120000);
    profile->resizes = random_percent(world, 25);
    profile->habits = some_bits(world);
    profile->bad_percent = RANDOM_OF(world, 3, 10, 30, 80);
    profile->oddities = random_percent(world, 20);
}

static void choose_settings(struct world *world, struct profile *profile)
{
    profile->filters = random_percent(world, 20);
    profile->sidelines = random_percent(world, 15);
    profile->dedupes = random_percent(world, 15);
    profile->diverts = random_percent(world, 8);
    profile->broadcasts = random_percent(world, 8);
    if (!profile->broadcasts && random_percent(world, 16))
        profile->source_change = random_percent(world, 50) ? CHANGES_POISON_TOPIC : CHANGES_GROUP;
    profile->changes_key = random_percent(world, 20);
    profile->after_poison =
        (enum after_poison)RANDOM_OF(world, 0, 0, 0, 0, AFTER_POISON_CONTINUE, AFTER_POISON_HALT);
    profile->order = (enum order)RANDOM_OF(world, ORDER_QUEUE, ORDER_QUEUE, ORDER_KEY, ORDER_KEY, ORDER_NONE);
    profile->ack_deadline_ms = RANDOM_OF(world, 500, 1000, 1000, 3000, 3000, 8000, 0);
    profile->retries = RANDOM_OF(world, 0, 1, 3);
    profile->breaker_failures = RANDOM_OF(world, 2, 5, 5, 1000, 0);
    profile->breaker_open_time_ms = RANDOM_OF(world, 1000, 3000, 10000);
    profile->odd_breaker = random_percent(world, 15);
    profile->case_expiry_ms = random_percent(world, 15) ? RANDOM_OF(world, 100, 2000, 15000) : 0;
}

void scenario_choose_profile(struct feed *feed)
{
    struct world *world = feed->world;
    struct profile *profile = &feed->profile;
    choose_messages(world, profile);
    choose_settings(world, profile);
    /* Few keys, batches and slow writes: cases open and close while the lanes are busy. */
    profile->crowded = random_percent(world, 30);
    if (profile->crowded) {
        profile->keys = (size_t)random_in(world, 2, 4);
        world->scenario.latency_ms = RANDOM_OF(world, 20, 150, 300);
        profile->ack_deadline_ms = 500;
        profile->habits |= 1U << HABIT_SLOW;
    }
    /* `auto` leaves its ceiling only after many answers, and few of them slow. */
    if (!profile->ack_deadline_ms && !profile->large_bodies) {
        profile->messages = 200;
        profile->bad_percent = RANDOM_OF(world, 1, 3, 10);
    }
    world_note(world, "%s has %zu queues and %zu messages", feed->name, profile->queues, profile->messages);
    int64_t strikes = profile->breaker_failures ? profile->breaker_failures : EVENT_AUTO;
    feed_emit(feed, (struct event){.kind = EVENT_SETTINGS,
                                   .policy = profile->after_poison,
                                   .count = profile->retries,
                                   .limit = profile->diverts || profile->odd_breaker ? 0 : strikes,
                                   .until = profile->breaker_open_time_ms,
                                   .expiry = profile->case_expiry_ms,
                                   .deadline = profile->ack_deadline_ms,
                                   .key_setting = profile->changes_key,
                                   .what = world->scenario.reserved_bytes != 0,
                                   .exact = true,
                                   .diverts = profile->diverts});
}

static void put_number(FILE *out, const char *name, int64_t value, const char *unit, const char *zero_word)
{
    if (value || !zero_word)
        (void)fprintf(out, "%s = %" PRId64 "%s\n", name, value, unit);
    else
        (void)fprintf(out, "%s = %s\n", name, zero_word);
}

static void put_promised_settings(const struct consumer *consumer, FILE *out)
{
    const struct profile *profile = &consumer->feed->profile;
    struct world *world = consumer->feed->world;
    enum plant plant = world->plant;
    enum after_poison after_poison = plant == PLANT_NO_HOLD ? AFTER_POISON_CONTINUE : profile->after_poison;
    if (after_poison == AFTER_POISON_HOLD_KEY && random_percent(world, 5))
        after_poison = AFTER_POISON_HALT; /* which keeps all that hold-key promises */
    (void)fprintf(out, "order = %s\nafter_poison = %s\n",
                  order_names[plant == PLANT_NO_LANES ? ORDER_NONE : consumer->order],
                  after_poison_names[after_poison]);
    put_number(out, "ack_deadline", profile->ack_deadline_ms, "ms", "auto");
    put_number(out, "retries", profile->retries, "", NULL);
    put_number(out, "breaker_failures", plant == PLANT_NO_BREAKER ? 1000 : profile->breaker_failures, "",
               "auto");
    put_number(out, "breaker_open_time", profile->breaker_open_time_ms, "ms", NULL);
    put_number(out, "case_expiry", plant == PLANT_EARLY_EXPIRY ? 100 : profile->case_expiry_ms, "ms",
               "never");
    if (profile->ack_deadline_ms)
        put_number(out, "max_extension", 2 * profile->ack_deadline_ms, "ms", NULL);
    else
        (void)fputs("ack_deadline_min = 500ms\nack_deadline_max = 8s\n", out);
    if (profile->broadcasts)
        (void)fputs("broadcast = on\n", out);
    if (profile->diverts)
        (void)fputs("breaker_action = divert\n", out);
    if (profile->filters)
        (void)fprintf(out, "tags = plain || side%s\n", random_percent(world, 50) ? " || unused" : "");
    if (profile->odd_breaker)
        (void)fprintf(out, "breaker_ratio = %d%%\nbreaker_window = 10s\n", (int)RANDOM_OF(world, 20, 60));
    if (profile->sidelines && !world->calm)
        (void)fputs("sideline_tags = side\n", out);
    if (profile->dedupes)
        (void)fputs("dedupe_window = 10s\n", out);
}

static void put_free_settings(const struct feed *feed, FILE *out)
{
    struct world *world = feed->world;
    static const struct {
        const char *name, *values[3];
    } choices[] = {
        {"batch", {"2", "5", "32"}},
        {"retry_delay", {"0ms", "50ms", "300ms"}},
        {"retry_delay_max", {"off", "2s", "4s"}},
        {"max_held", {"1", "5", "20"}},
        {"replay_every", {"1s", "5s", "never"}},
        {"replay_limit", {"1", "2", "10"}},
        {"replay_concurrency", {"1", "2", "16"}},
        {"replay_rate", {"off", "5", "50"}},
        {"rate_limit", {"off", "10", "200"}},
        {"stuck_timeout", {"10s", "15s", "20s"}},
        {"rewrite_after", {"3s", "10s", "20s"}},
        {"breaker_probe", {"1%", "50%", "100%"}},
        {"replay_window", {"10s", "30s", "1h"}},
        {"replay_first", {"side", "plain", "side, plain"}},
    };
    for (size_t i = 0; i < ARRAY_COUNT(choices); i++)
        if (random_percent(world, feed->profile.crowded && i == 0 ? 90 : 40))
            (void)fprintf(out, "%s = %s\n", choices[i].name, choices[i].values[random_in(world, 0, 2)]);
}

struct config *scenario_config(const struct sidecar *sidecar)
{
    struct world *world = sidecar->world;
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    /* The core never looks at the kind, and only this one allows `broadcast`. */
    (void)fprintf(out, "[sidecar]\nbuffer_memory = %dMiB\n[broker]\nkind = rocketmq\naddress = 127.0.0.1:1\n",
                  world->plant == PLANT_NO_BUDGET ? 64 : 1);
    long shown_from = ftell(out);
    for (size_t i = 0; i < world->scenario.feeds; i++) {
        const struct feed *feed = &world->feeds[i];
        if (sidecar->consumers[i].removed)
            continue;
        enum source source = sidecar->consumers[i].source;
        bool uses_property = sidecar->consumers[i].key_setting == KEY_SETTING_PROPERTY &&
                             world->plant != PLANT_KEY_CHANGES_EARLY;
        (void)fprintf(out, "[subscription %s]\ntopic = %s\ngroup = %s\npoison_topic = %s\nkey = %s\n",
                      feed->name, feed->topics[source][TOPIC_SOURCE], feed->group_names[source],
                      feed->topics[source][TOPIC_POISON], uses_property ? "property:account" : "message");
        put_promised_settings(&sidecar->consumers[i], out);
        put_free_settings(feed, out);
    }
    (void)fclose(out);
    struct error err;
    struct config *config = config_parse("simulated.conf", (struct span){text, size}, &err);
    if (!config) {
        (void)fprintf(stderr, "%s\n%s", err.text, text);
        abort();
    }
    for (char *line_end = text; (line_end = strchr(line_end, '\n'));)
        *line_end = ';';
    world_note(world, "settings: %s", text + shown_from);
    free(text);
    return config;
}

static enum nature choose_nature(struct world *world, const struct profile *profile, int64_t offset)
{
    if (profile->filters && random_percent(world, 30))
        return NATURE_FILTERED;
    if (profile->sidelines && random_percent(world, 8))
        return NATURE_SIDELINED;
    if (profile->oddities && random_percent(world, 3))
        return NATURE_UNDECODABLE;
    return profile->dedupes && offset && random_percent(world, 15) ? NATURE_DUPLICATE : NATURE_PLAIN;
}

static enum habit choose_habit(struct world *world, const struct profile *profile)
{
    int64_t habit = random_in(world, HABIT_GOOD + 1, HABIT_COUNT - 1);
    for (int tries = 0; tries < 3 && !(profile->habits >> habit & 1); tries++)
        habit = random_in(world, HABIT_GOOD + 1, HABIT_COUNT - 1);
    bool is_bad = profile->habits >> habit & 1 && random_percent(world, profile->bad_percent);
    return is_bad ? (enum habit)habit : HABIT_GOOD;
}

struct span scenario_format_key(char buffer[NAME_BYTES], int64_t key, enum key_setting setting)
{
    (void)snprintf(buffer, NAME_BYTES, "%s-%" PRId64, setting == KEY_SETTING_PROPERTY ? "account" : "order",
                   key);
    return span_of(key ? buffer : nullptr);
}

enum key_setting scenario_parse_key_setting(struct span key)
{
    if (!key.size)
        return KEY_SETTING_UNKNOWN;
    return span_starts(key, SPAN("account")) || key_is_shared(key) ? KEY_SETTING_PROPERTY
                                                                   : KEY_SETTING_MESSAGE;
}

void scenario_produce(struct feed *feed)
{
    static const char filler[LARGE_BODY_BYTES];
    struct world *world = feed->world;
    const struct profile *profile = &feed->profile;
    int64_t queue = random_in(world, 0, (int64_t)feed->queue_count - 1);
    int64_t key = random_in(world, 1, (int64_t)profile->keys) + 1000 * queue;
    if (profile->resizes) {
        key = random_in(world, 1, 2 * (int64_t)profile->keys);
        queue = key % (int64_t)feed->queue_count;
    }
    if (profile->oddities && random_percent(world, 20))
        key = 0;
    struct place place = feed_place(feed, TOPIC_SOURCE, (size_t)queue);
    int64_t offset = memory_end(world->cluster, place);
    enum nature nature = choose_nature(world, profile, offset);

    struct produced_message *produced = &feed->messages[queue][offset];
    *produced = (struct produced_message){choose_habit(world, profile), key};
    if (nature == NATURE_DUPLICATE)
        memcpy(produced->id, produced[-1].id, sizeof produced->id);
    else
        (void)snprintf(produced->id, sizeof produced->id, "%" PRId64 "@%" PRId64, queue, offset);
    char key_text[NAME_BYTES], account_text[NAME_BYTES];
    struct property account = {SPAN("account"), scenario_format_key(account_text, key, KEY_SETTING_PROPERTY)};
    struct message message = {.id = span_of(produced->id),
                              .key = scenario_format_key(key_text, key, KEY_SETTING_MESSAGE),
                              .tag = SPAN("plain"),
                              .properties = &account,
                              .property_count = key && profile->changes_key};
    message.body =
        (struct span){filler, (size_t)random_in(world, 0, profile->large_bodies ? LARGE_BODY_BYTES : 100)};
    if (nature == NATURE_FILTERED || nature == NATURE_SIDELINED)
        message.tag = nature == NATURE_FILTERED ? SPAN("other") : SPAN("side");
    if (nature == NATURE_UNDECODABLE)
        message.undecodable = "its body does not inflate";

    feed->produced++;
    feed_emit(feed, (struct event){
                        .kind = EVENT_PRODUCE, .queue = queue, .offset = offset, .key = key, .what = nature});
    memory_append(world->cluster, place, &message);
}
