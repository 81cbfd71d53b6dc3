#include "sim/history.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

enum {
    MAX_DESCRIBED = 3,
    HEARING_MS = 1000, /* seen from outside, an answer may take this long to be heard */
    UNREACHABLE_STRIKES = 1000
};

const char *const rule_names[RULE_COUNT] = {
    "P1 commit",   "P1 loss",    "P1 expiry",   "P2 overlap",   "P2 running",   "P2 order",
    "P3 deadline", "P4 lease",   "P4 repeat",   "P5 innocence", "P6 key order", "P6 moved key",
    "P6 settings", "P6 dropped", "P7 late ack", "P8 outage",    "P9 memory",    "P10 silence"};

struct checker *checker_new(FILE *out)
{
    struct checker *checker = xcalloc(1, sizeof *checker);
    checker->out = out;
    checker->unclean_until = checker->rewinding_until = checker->resized_ms = -1;
    for (size_t i = 0; i < HISTORY_MAX_QUEUES; i++)
        TAILQ_INIT(&checker->queues[i].open);
    return checker;
}

void checker_free(struct checker *checker)
{
    struct delivery *delivery = checker->deliveries;
    HASH_CLEAR(hh, checker->deliveries);
    for (struct delivery *next; delivery; delivery = next) {
        next = delivery->hh.next;
        free(delivery->offsets);
        free(delivery->handler.conflicts);
        free(delivery);
    }
    for (size_t i = 0; i < checker->queue_count; i++) {
        struct key_tail *tail = checker->queues[i].tails;
        HASH_CLEAR(hh, checker->queues[i].tails);
        for (struct key_tail *next; tail; tail = next) {
            next = tail->hh.next;
            free(tail);
        }
        free(checker->queues[i].stories);
    }
    struct key_history *key = checker->keys;
    HASH_CLEAR(hh, checker->keys);
    for (struct key_history *next; key; key = next) {
        next = key->hh.next;
        free(key);
    }
    free(checker->sidecars);
    free(checker);
}

unsigned checker_broken(const struct checker *checker)
{
    return checker->broken;
}

void history_breach(struct checker *checker, enum rule rule, const struct event *event, const char *format,
                    ...)
{
    checker->broken |= 1U << rule;
    if (!checker->out || ++checker->breaches[rule] > MAX_DESCRIBED)
        return;
    va_list args;
    va_start(args, format);
    (void)fprintf(checker->out, "BROKEN %s: ", rule_names[rule]);
    (void)vfprintf(checker->out, format, args);
    (void)fputs(", at:", checker->out);
    event_print(checker->out, event);
    (void)fputc('\n', checker->out);
    va_end(args);
}

struct sidecar_history *history_sidecar(struct checker *checker, int64_t number)
{
    while (checker->sidecar_count <= (size_t)number)
        ARRAY_PUSH(checker->sidecars, checker->sidecar_count) =
            (struct sidecar_history){.frozen_until = -1, .impaired_until_ms = INT64_MIN};
    return &checker->sidecars[number];
}

static struct key_tail *find_tail(struct queue_history *queue, int64_t key)
{
    struct key_tail *tail = NULL;
    HASH_FIND(hh, queue->tails, &key, sizeof key, tail);
    return tail;
}

static struct key_history *get_key_history(struct checker *checker, int64_t key, int64_t queue)
{
    struct key_history *history = nullptr;
    HASH_FIND(hh, checker->keys, &key, sizeof key, history);
    if (!history && key) {
        history = xmalloc(sizeof *history);
        *history = (struct key_history){key, queue};
        HASH_ADD(hh, checker->keys, key, sizeof key, history);
    }
    return history;
}

void history_advance(struct queue_history *queue)
{
    struct story *stories = queue->stories;
    int64_t end = (int64_t)queue->count;
    while (queue->finished < end && story_is_finished(&stories[queue->finished]))
        queue->finished++;
    while (queue->settled < end &&
           (story_is_finished(&stories[queue->settled]) || stories[queue->settled].copied))
        queue->settled++;
    if (queue->passed < queue->settled)
        queue->passed = queue->settled;
    for (; queue->passed < end; queue->passed++) {
        struct story *story = &stories[queue->passed];
        if (!story_is_finished(story) && !story->copied && !story->had_cancelled_handler &&
            !(story->key_history && story->key_history->may_be_held))
            break;
    }
}

bool checker_caught_up(struct checker *checker)
{
    for (size_t i = 0; i < checker->queue_count; i++) {
        struct queue_history *queue = &checker->queues[i];
        history_advance(queue);
        if (queue->finished < (int64_t)queue->count ||
            (queue->committed < (int64_t)queue->count && !queue->is_removed))
            return false;
    }
    return true;
}

static void add_message(struct checker *checker, const struct event *event)
{
    struct queue_history *queue = &checker->queues[event->queue];
    if (checker->queue_count <= (size_t)event->queue)
        checker->queue_count = (size_t)event->queue + 1;
    while (queue->count < (size_t)event->offset) /* a gap, such as Kafka can leave */
        ARRAY_PUSH(queue->stories, queue->count) = (struct story){.previous = -1, .optional = true};
    history_advance(queue);
    if (queue->settled == (int64_t)queue->count)
        queue->active_ms = event->ms;
    struct key_tail *tail = find_tail(queue, event->key);
    if (!tail) {
        tail = xmalloc(sizeof *tail);
        *tail = (struct key_tail){event->key, -1};
        HASH_ADD(hh, queue->tails, key, sizeof tail->key, tail);
    }
    enum nature nature = (enum nature)event->what;
    ARRAY_PUSH(queue->stories, queue->count) =
        (struct story){event->key, tail->offset, nature, .optional = nature == NATURE_FILTERED};
    struct story *story = &queue->stories[event->offset];
    story->key_history = get_key_history(
        checker, event->key || !checker->settings.key_setting ? event->key : -1 - event->queue, event->queue);
    if (story->key_history && story->key_history->queue != event->queue)
        story->key_history->may_be_held = true;
    story->produced_ms = event->ms;
    story->resized_ms = checker->resized_ms;
    story->tried_ms = nature == NATURE_SIDELINED || nature == NATURE_UNDECODABLE ? event->ms : -1;
    if (nature == NATURE_DUPLICATE && (story[-1].acked || story[-1].optional))
        story->optional = true;
    tail->offset = event->offset;
}

static struct delivery *find_delivery(struct checker *checker, const struct event *event)
{
    struct delivery_name name = {event->app, event->token};
    struct delivery *delivery = NULL;
    HASH_FIND(hh, checker->deliveries, &name, sizeof name, delivery);
    return delivery;
}

static struct story *story_in(struct checker *checker, const struct delivery *delivery, size_t index)
{
    return &checker->queues[delivery->event.queue].stories[delivery->offsets[index]];
}

static void add_delivery(struct checker *checker, const struct event *event)
{
    struct queue_history *queue = &checker->queues[event->queue];
    struct delivery *delivery = find_delivery(checker, event);
    if (!delivery) {
        delivery = xmalloc(sizeof *delivery);
        *delivery = (struct delivery){{event->app, event->token}, *event, .listed = true};
        HASH_ADD(hh, checker->deliveries, name, sizeof delivery->name, delivery);
        TAILQ_INSERT_TAIL(&queue->open, delivery, link);
    }
    ARRAY_PUSH(delivery->offsets, delivery->count) = event->offset;
    if (queue->stories[event->offset].tried_ms < 0)
        queue->stories[event->offset].tried_ms = event->ms;
    running_on_deliver(checker, event, delivery);
    if (event->late)
        return;
    rules_on_deliver(checker, event, delivery);
    entries_on_deliver(checker, event);
    queue->epoch = event->epoch > queue->epoch ? event->epoch : queue->epoch;
    queue->stories[event->offset].last = delivery;
    queue->stories[event->offset].settled_by = NULL;
}

static void unlist(struct checker *checker, struct delivery *delivery)
{
    if (delivery->listed)
        TAILQ_REMOVE(&checker->queues[delivery->event.queue].open, delivery, link);
    delivery->listed = false;
}

/* How many of the delivery's messages its answer acks. */
static size_t acked_count(const struct delivery *delivery)
{
    const struct event *answer = &delivery->answer;
    if (answer->what == ANSWER_ACK)
        return delivery->count;
    return answer->count > 0 && (size_t)answer->count <= delivery->count ? (size_t)answer->count - 1 : 0;
}

/* A duplicate has the id of the message before it. An ack for one of such a run excuses the others. */
static void ack_story(struct queue_history *queue, size_t offset)
{
    struct story *stories = queue->stories;
    stories[offset].acked = true;
    for (size_t i = offset; stories[i].nature == NATURE_DUPLICATE; i--)
        stories[i - 1].optional = true;
    for (size_t i = offset + 1; i < queue->count && stories[i].nature == NATURE_DUPLICATE; i++)
        stories[i].optional = true;
}

static void add_answer(struct checker *checker, const struct event *event, struct delivery *delivery)
{
    delivery->answered = true;
    delivery->answer = *event;
    size_t acked = acked_count(delivery);
    for (size_t i = 0; i < acked; i++)
        ack_story(&checker->queues[delivery->event.queue], (size_t)delivery->offsets[i]);
    checker->may_probe |= event->what == ANSWER_UNAVAILABLE;
    if (acked < delivery->count && (event->count || delivery->count == 1)) {
        story_in(checker, delivery, acked)->failures += event->what == ANSWER_FAILED;
        story_in(checker, delivery, acked)->rejections += event->what == ANSWER_REJECT;
    }
}

static void note_health(struct checker *checker, int64_t number, int64_t ms)
{
    struct sidecar_history *sidecar = history_sidecar(checker, number);
    sidecar->healthy_ms = ms;
    sidecar->strikes = 0;
}

static void add_heard(struct checker *checker, const struct event *event, struct delivery *delivery)
{
    delivery->heard = true;
    unlist(checker, delivery);
    bool on_time = !delivery->cancelled &&
                   event->ms < delivery->event.until - (checker->settings.exact ? 0 : HEARING_MS);
    if (acked_count(delivery) && !delivery->cancelled)
        note_health(checker, delivery->event.sidecar, event->ms);
    for (size_t i = 0; i < acked_count(delivery); i++) {
        struct story *story = story_in(checker, delivery, i);
        story->acked_late |= !on_time;
        if (story->last == delivery &&
            (on_time || (delivery->timed_out && delivery->answer.what == ANSWER_ACK))) {
            story->settled_by = delivery;
            story->settled_ms = event->ms;
        }
    }
}

static void add_hang_up(struct checker *checker, const struct event *event)
{
    for (size_t i = 0; i < checker->queue_count; i++) {
        struct delivery *delivery;
        TAILQ_FOREACH (delivery, &checker->queues[i].open, link) {
            if (delivery->handler.connection == event->app)
                running_on_event(checker, event, delivery);
            if (delivery->name.app != event->app || delivery->hung_up)
                continue;
            rules_on_open_delivery(checker, event, delivery);
            delivery->hung_up = true;
            if (delivery->read && delivery->count == 1)
                story_in(checker, delivery, 0)->crashes++;
        }
    }
}

static void add_to_delivery(struct checker *checker, const struct event *event)
{
    struct delivery *delivery = find_delivery(checker, event);
    if (!delivery)
        return;
    checker->queues[delivery->event.queue].active_ms = event->ms;
    rules_on_open_delivery(checker, event, delivery);
    running_on_event(checker, event, delivery);
    /* From outside, a Cancel may be seen late or never, so any delivery that the app read might time out. */
    bool blames = !checker->settings.exact && event->kind == EVENT_READ;
    if (event->kind == EVENT_READ) {
        delivery->read = true;
        delivery->answers_cancelled = event->what;
    } else if (event->kind == EVENT_EXTEND) {
        delivery->event.until = event->until > delivery->event.until ? event->until : delivery->event.until;
    } else if (event->kind == EVENT_CANCEL) {
        delivery->cancelled = true;
        blames = delivery->read && event->ms >= delivery->event.until;
        /* After a freeze, the cause may be the lease. */
        delivery->timed_out = blames && (event->ms == delivery->event.until || !checker->settings.exact);
    } else if (event->kind == EVENT_ANSWER) {
        add_answer(checker, event, delivery);
    } else if (event->kind == EVENT_REPORT) {
        delivery->cancelled = true;
    } else if (event->kind == EVENT_HEARD) {
        add_heard(checker, event, delivery);
    }
    if (blames && delivery->count == 1)
        story_in(checker, delivery, 0)->timeouts++;
}

static void add_lease(struct checker *checker, const struct event *event)
{
    struct sidecar_history *sidecar = history_sidecar(checker, event->sidecar);
    if (sidecar->lease_until[event->queue] <= event->ms)
        sidecar->lease_from[event->queue] = event->ms;
    sidecar->lease_until[event->queue] = event->until;
}

static void add_fault(struct checker *checker, const struct event *event)
{
    if (event->until > checker->unclean_until)
        checker->unclean_until = event->until;
    if (event->what && event->until > checker->rewinding_until)
        checker->rewinding_until = event->until;
    if (event->sidecar)
        history_sidecar(checker, event->sidecar)->frozen_until = event->until;
}

static void add_to_message(struct checker *checker, const struct event *event)
{
    struct queue_history *queue = &checker->queues[event->queue];
    if ((size_t)event->offset >= queue->count) {
        history_breach(checker, RULE_ORDER, event, "no such message was produced");
        return;
    }
    queue->active_ms = event->ms;
    if (event->kind == EVENT_DELIVER) {
        add_delivery(checker, event);
    } else if (event->kind == EVENT_COPY) {
        rules_on_copy(checker, event);
        queue->stories[event->offset].copied = true;
        if (queue->stories[event->offset].key_history && checker->settings.policy != AFTER_POISON_CONTINUE)
            queue->stories[event->offset].key_history->may_be_held = true;
    } else {
        if (event->kind == EVENT_EXPIRE)
            rules_on_expire(checker, event);
        queue->stories[event->offset].optional = true;
    }
}

void checker_add(struct checker *checker, const struct event *event)
{
    if (event->queue >= HISTORY_MAX_QUEUES)
        abort();
    struct queue_history *queue = &checker->queues[event->queue];
    switch (event->kind) {
    case EVENT_SETTINGS:
        checker->settings = *event;
        checker->may_probe = event->limit < UNREACHABLE_STRIKES;
        break;
    case EVENT_PRODUCE:
        add_message(checker, event);
        break;
    case EVENT_DELIVER:
    case EVENT_COPY:
    case EVENT_DROP:
    case EVENT_EXPIRE:
        add_to_message(checker, event);
        break;
    case EVENT_OPEN:
    case EVENT_CLOSE:
        entries_on_record(checker, event);
        break;
    case EVENT_FORGET:
        entries_on_forget(checker, event);
        break;
    case EVENT_RESIZE:
        entries_on_resize(checker, event);
        break;
    case EVENT_IMPAIR:
        running_on_impair(checker, event);
        break;
    case EVENT_HANG_UP:
        add_hang_up(checker, event);
        break;
    case EVENT_COMMIT:
        rules_on_commit(checker, event);
        queue->committed = event->what ? queue->committed : event->offset;
        break;
    case EVENT_LEASE:
        add_lease(checker, event);
        break;
    case EVENT_WRITE:
        rules_on_write(checker, event);
        break;
    case EVENT_SKIP:
        for (size_t i = 0; i < (size_t)event->offset && i < queue->count; i++)
            queue->stories[i].optional = true;
        break;
    case EVENT_FAULT:
        add_fault(checker, event);
        break;
    case EVENT_STEP:
        checker->has_stepped = true;
        checker->max_skew_ms += imaxabs(event->count);
        break;
    case EVENT_BREAKER:
        checker->may_probe = true;
        note_health(checker, event->sidecar, event->ms);
        break;
    case EVENT_REORDER:
        history_sidecar(checker, event->sidecar)->reordered_ms = event->ms;
        break;
    case EVENT_MEMORY:
        rules_on_memory(checker, event);
        break;
    case EVENT_STATUS:
        rules_on_status(checker, event);
        break;
    case EVENT_END:
        rules_on_end(checker, event);
        break;
    default:
        add_to_delivery(checker, event);
    }
}
