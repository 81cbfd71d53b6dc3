/* The `tail` command. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/json_out.h"
#include "cli/key_argument.h"
#include "cli/message_json.h"
#include "cli/remote/errand.h"
#include "config/value.h"
#include "core/key.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    DEFAULT_COUNT = 10,
    MAX_RECENT = 100000,
    SEARCH_DEPTH = 10000, /* how far back in each queue a filter looks, unless --from says */
    FOLLOW_MS = 200,
    SHOWN_BODY_BYTES = 1024,
    SHOWN_FIELD_BYTES = 256,
};

struct recent {
    struct message *message;
    const struct errand *read;
    int64_t unix_ms; /* never falls within a queue, as a producer's own times can */
};

struct tail {
    struct remote *remote;
    const char *key, *tag;
    struct queue_list queues;
    struct errand *reads;
    int64_t left; /* how many more to print */
    /* While it gathers the last few, which it then prints in order of time. */
    size_t wanted;
    struct recent *recent;
    size_t recent_count;
    int64_t *newest_unix_ms; /* for each queue */
};

static void print_field(const char *name, struct span value, size_t max_bytes)
{
    char *text = text_printable(value, max_bytes);
    if (value.size)
        printf("  %s%s", name, text);
    free(text);
}

static void print_with_key(const struct tail *tail, struct place place, const struct message *message,
                           struct span key)
{
    if (tail->remote->call->json) {
        json_t *object =
            json_pack("{ss ss sI so so}", "topic", place.topic, "queue", place.queue, "offset",
                      (json_int_t)message->offset, "time", json_out_time(message->stored_unix_ms),
                      "order_key", key_argument_json(key));
        message_json_add(object, message);
        if (message->undecodable)
            json_object_set_new(object, "undecodable", json_out_text(span_of(message->undecodable)));
        json_out_line(object);
        return;
    }
    char time[TEXT_TIME_BYTES];
    printf("%s  %s@%" PRId64, text_time(time, message->stored_unix_ms), place.queue, message->offset);
    print_field("id=", message->id, SHOWN_FIELD_BYTES);
    print_field("key=", key, SHOWN_FIELD_BYTES);
    if (!span_equal(key, message->key))
        print_field("producer_key=", message->key, SHOWN_FIELD_BYTES);
    print_field("tag=", message->tag, SHOWN_FIELD_BYTES);
    print_field("undecodable=", span_of(message->undecodable), SHOWN_FIELD_BYTES);
    print_field("", message->tombstone ? SPAN("(tombstone)") : message->body, SHOWN_BODY_BYTES);
    putchar('\n');
}

static void print_message(const struct tail *tail, struct place place, const struct message *message)
{
    struct order_key key;
    key_read(&tail->remote->subscription->key, message, &key);
    print_with_key(tail, place, message, key.whole);
    order_key_clear(&key);
}

static bool matches_key(const struct tail *tail, const struct message *message)
{
    struct order_key key;
    key_read(&tail->remote->subscription->key, message, &key);
    bool found =
        key_argument_matches(tail->key, key.bounded) || key_argument_matches(tail->key, message->key);
    order_key_clear(&key);
    return found;
}

static bool matches(const struct tail *tail, const struct message *message)
{
    return (!tail->tag || key_argument_matches(tail->tag, message->tag)) &&
           (!tail->key || matches_key(tail, message));
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct recent *a = left, *b = right;
    if (a->unix_ms != b->unix_ms)
        return a->unix_ms < b->unix_ms ? 1 : -1;
    if (a->read != b->read)
        return a->read < b->read ? 1 : -1;
    return (a->message->offset < b->message->offset) - (a->message->offset > b->message->offset);
}

static void keep_newest(struct tail *tail)
{
    qsort(tail->recent, tail->recent_count, sizeof *tail->recent, compare_newest_first);
    while (tail->recent_count > tail->wanted)
        free(tail->recent[--tail->recent_count].message);
}

static bool on_recent(struct errand *errand, const struct message *message)
{
    struct tail *tail = errand->ctx;
    int64_t *newest = &tail->newest_unix_ms[errand - tail->reads];
    *newest = message->stored_unix_ms > *newest ? message->stored_unix_ms : *newest;
    if (matches(tail, message))
        tail->recent[tail->recent_count++] = (struct recent){message_dup(message), errand, *newest};
    if (tail->recent_count > 2 * tail->wanted)
        keep_newest(tail);
    return true;
}

static bool is_done(const struct tail *tail)
{
    return !tail->left || ferror(stdout) || tail->remote->stopped;
}

static bool on_next(struct errand *errand, const struct message *message)
{
    struct tail *tail = errand->ctx;
    if (matches(tail, message)) {
        print_message(tail, errand->place, message);
        tail->left--;
    }
    return !is_done(tail);
}

/* Each read starts at its queue's end, and is there again afterwards. */
static bool print_last(struct tail *tail, size_t count)
{
    /* Twice as far, since Kafka's transaction markers take offsets too. */
    int64_t depth = 2 * (int64_t)count + (count && (tail->key || tail->tag) ? SEARCH_DEPTH : 0);
    tail->wanted = count;
    tail->recent = xcalloc(2 * count + 1, sizeof *tail->recent);
    tail->newest_unix_ms = xcalloc(tail->queues.count, sizeof *tail->newest_unix_ms);
    bool partial = false;
    for (struct errand *read = tail->reads; read < tail->reads + tail->queues.count; read++) {
        read->stop = read->offset;
        read->offset = read->offset > depth ? read->offset - depth : 0;
        read->on_message = on_recent;
        partial = partial || read->offset;
    }
    bool ok = errands_run(tail->remote, tail->reads, tail->queues.count);
    keep_newest(tail);
    for (size_t i = tail->recent_count; i--;) {
        if (ok)
            print_message(tail, tail->recent[i].read->place, tail->recent[i].message);
        free(tail->recent[i].message);
    }
    if (ok && partial && tail->recent_count < count && (tail->key || tail->tag))
        call_note(tail->remote->call, "searched the last %d of each queue; --from earliest searches all",
                  SEARCH_DEPTH);
    free(tail->newest_unix_ms);
    free(tail->recent);
    return ok;
}

static bool print_new(struct tail *tail)
{
    for (size_t i = 0; i < tail->queues.count; i++) {
        tail->reads[i].stop = INT64_MAX;
        tail->reads[i].on_message = on_next;
    }
    return errands_run(tail->remote, tail->reads, tail->queues.count) || is_done(tail);
}

static void follow(struct tail *tail)
{
    struct remote *remote = tail->remote;
    remote_catch_signals(remote);
    for (bool healthy = true; fflush(stdout) == 0 && !is_done(tail);) {
        remote_rest(remote, FOLLOW_MS);
        bool ok = print_new(tail);
        if (!ok && healthy)
            call_note(remote->call, "%s; trying again", remote->err.text);
        healthy = ok;
    }
}

static bool start_at(struct tail *tail, const char *topic, struct position from)
{
    struct remote *remote = tail->remote;
    if (!remote_queues(remote, topic, &tail->queues) ||
        !queue_list_narrow(&tail->queues, call_option(remote->call, "queue"), &remote->err))
        return false;
    tail->reads = errands_for_queues(
        &tail->queues,
        (struct errand){ERRAND_FIND, {topic}, .offset = from.value, .position = from, .ctx = tail});
    bool ok = from.kind == POSITION_OFFSET || errands_run(remote, tail->reads, tail->queues.count);
    for (size_t i = 0; i < tail->queues.count; i++)
        tail->reads[i].kind = ERRAND_READ;
    return ok;
}

static int tail_topic(struct remote *remote)
{
    const struct call *call = remote->call;
    const char *topic = call_option(call, "topic"), *from_text = call_option(call, "from");
    struct position from = {POSITION_LATEST};
    if (from_text && !value_position(from_text, clock_system_unix_ms(), &from, &remote->err))
        return call_misuse(call, "--from %s: %s", from_text, remote->err.text);
    int64_t count = from_text ? INT64_MAX : DEFAULT_COUNT;
    if (!call_number(call, "count", 0, from_text ? INT64_MAX : MAX_RECENT, &count))
        return EXIT_USAGE;
    struct tail tail = {remote, call_option(call, "key"), call_option(call, "tag"),
                        .left = from_text ? count : INT64_MAX};
    bool ok = start_at(&tail, topic ? topic : remote->subscription->topic, from) &&
              (from_text ? is_done(&tail) || print_new(&tail) : print_last(&tail, (size_t)count));
    if (ok && call_option(call, "follow"))
        follow(&tail);
    free(tail.reads);
    queue_list_clear(&tail.queues);
    return ok ? EXIT_SUCCESS : remote_fail(remote);
}

static int run(struct call *call)
{
    return remote_for_one(call, tail_topic);
}

const struct command command_tail = {
    .name = "tail",
    .summary = "print messages without touching the group",
    .details =
        "Prints the last 10 messages of the subscription's topic, whatever their tags. It joins no group and "
        "commits nothing. Text shows the first 1 KiB of each body, and --json all of it, a message a line.\n"
        "  mq-sidecar tail -f\n"
        "  mq-sidecar tail --from '1h ago' --key 1042",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {"follow", NULL, "Then print new messages as they come, until stopped.", 'f'},
            {"count", "N", "Print the last N; with --from, stop after N.", 'n'},
            {"from", "POSITION",
             "Print all from there on: earliest, latest, an offset, a time or '15m ago'."},
            {"key", "KEY", "Only this order key or record key, as it is printed.", 'k'},
            {"tag", "TAG", "Only this tag.", 't'},
            {"queue", "QUEUE", "Only this queue: its name, or its position from 0."},
            {"topic", "TOPIC", "Read this topic instead."},
            {0},
        },
    .run = run,
};
