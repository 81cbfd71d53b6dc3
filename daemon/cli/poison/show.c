/* The `poison show` command. */
#include "base/memory.h"
#include "cli/json_out.h"
#include "cli/message_json.h"
#include "cli/poison/fetch.h"
#include "cli/poison/listing.h"
#include "cli/poison/ownership.h"
#include "cli/poison/story.h"
#include "cli/table.h"

#include <inttypes.h>
#include <unistd.h>

enum { SHOWN_BODY_BYTES = 2048, SHOWN_VALUE_BYTES = 256, SHOWN_FOLLOWERS = 20 };

struct view {
    const struct story *story;
    const struct item *item; /* NULL once it is closed */
    struct message *message; /* NULL if it is gone */
    int64_t unix_ms;
};

static void add_field(struct table *table, const char *name, struct span value)
{
    table_cell(table, "%s", name);
    table_text(table, value, SHOWN_BODY_BYTES);
}

static void add_state(struct table *table, const struct view *view)
{
    const struct item *item = view->item;
    char next[LISTING_NEXT_BYTES];
    table_cell(table, "state");
    if (!item)
        table_cell(table, "closed: %s", verdict_names[view->story->last->verdict]);
    else if (item->head != item)
        table_cell(table, "held behind %.*s", (int)item->head->entry->id_size,
                   entry_id(item->head->entry).data);
    else
        table_cell(table, "open: %s%s", listing_next(item, view->unix_ms, next),
                   item->entry->halts ? "; its queue is halted" : "");
}

static void add_content(struct table *table, const struct view *view)
{
    const struct message *message = view->message;
    for (size_t i = 0; message && i < message->property_count; i++) {
        char *name = text_printable(message->properties[i].name, SHOWN_VALUE_BYTES);
        char *value = text_printable(message->properties[i].value, SHOWN_VALUE_BYTES);
        table_cell(table, "property");
        table_cell(table, "%s=%s", name, value);
        free(name);
        free(value);
    }
    if (!message) {
        add_field(table, "body", SPAN("(the broker no longer has it)"));
        return;
    }
    table_cell(table, "size");
    table_cell(table, "%zu bytes%s", message->body.size,
               view->story->last->repaired ? ", repaired; --body --original prints what it was" : "");
    add_field(table, "body", message->body);
}

static void print_facts(const struct view *view)
{
    const struct book *book = view->story->book;
    const struct entry *entry = view->story->last;
    char time[TEXT_TIME_BYTES], age[TEXT_DURATION_BYTES];
    struct table *table = table_new("|");
    add_field(table, "id", entry_id(entry));
    add_state(table, view);
    add_field(table, "reason", span_of(reason_names[entry->reason]));
    if (view->item && view->item->entry->detail)
        add_field(table, "error", span_of(view->item->entry->detail));
    table_cell(table, "attempts");
    table_cell(table, "%" PRIu32, entry->attempts);
    table_cell(table, "poisoned");
    table_cell(table, "%s, %s ago", text_time(time, entry->opened_unix_ms),
               listing_age(entry, view->unix_ms, age));
    table_cell(table, "origin");
    if (entry->offset < 0)
        table_cell(table, "imported to %s, queue %s", book_topic(book), book_queue(book));
    else
        table_cell(table, "%s, queue %s, offset %" PRId64, book_topic(book), book_queue(book), entry->offset);
    if (page_sidecar(book->scope))
        add_field(table, "sidecar", span_of(page_sidecar(book->scope)));
    add_field(table, "key", entry_key(entry));
    add_field(table, "tag", entry_tag(entry));
    add_content(table, view);
    table_finish(table, stdout, "");
}

static void print_followers(const struct item *item)
{
    printf("\nHeld behind it, in order (%zu):\n", item->held);
    struct table *table = table_new("ID|TAG|SINCE");
    for (size_t i = 1; i <= item->held && i <= SHOWN_FOLLOWERS; i++) {
        char time[TEXT_TIME_BYTES];
        table_text(table, entry_id(item[i].entry), SIZE_MAX);
        table_text(table, entry_tag(item[i].entry), SHOWN_VALUE_BYTES);
        table_cell(table, "%s", text_time(time, item[i].entry->opened_unix_ms));
    }
    table_finish(table, stdout, "  ");
    if (item->held > SHOWN_FOLLOWERS)
        printf("  ... and %zu more; --json lists all\n", item->held - SHOWN_FOLLOWERS);
}

static void print_text(const struct view *view)
{
    print_facts(view);
    if (view->item && view->item->held)
        print_followers(view->item);
    puts("\nHistory:");
    struct table *table = table_new("TIME|WHAT|WHO|DETAIL");
    for (size_t i = 0; i < view->story->event_count; i++) {
        const struct story_event *event = &view->story->events[i];
        char time[TEXT_TIME_BYTES];
        table_cell(table, "%s", text_time(time, event->unix_ms));
        table_cell(table, "%s", event->what);
        table_text(table, span_of(event->who), SHOWN_VALUE_BYTES);
        table_text(table, span_of(event->detail), SHOWN_BODY_BYTES);
    }
    table_finish(table, stdout, "  ");
}

static void print_json(const struct view *view)
{
    const struct story *story = view->story;
    struct item closed = {story->book, story->last, &closed};
    const struct item *item = view->item ? view->item : &closed;
    json_t *object = listing_json(item, view->unix_ms), *followers = json_array(), *history = json_array();
    json_object_set_new(object, "verdict", json_string(verdict_names[story->last->verdict]));
    if (!view->item) {
        json_object_set_new(object, "state", json_string("closed"));
        json_object_set_new(object, "next_replay_at", json_null());
    }
    json_t *message = view->message ? json_object() : json_null();
    if (view->message)
        message_json_add(message, view->message);
    json_object_set_new(object, "message", message);
    for (size_t i = 1; i <= item->held; i++)
        json_array_append_new(followers, json_out_text(entry_id(item[i].entry)));
    json_object_set_new(object, "followers", followers);
    for (const struct story_event *event = story->events; event < story->events + story->event_count; event++)
        json_array_append_new(history, json_pack("{so ss ss so}", "time", json_out_time(event->unix_ms),
                                                 "what", event->what, "who", event->who, "detail",
                                                 json_out_text_or_null(span_of(event->detail))));
    json_object_set_new(object, "history", history);
    json_out_line(object);
}

/* Raw into a pipe or a file. A terminal would obey any control sequence in it, so there they are escaped. */
static void write_body(struct span body)
{
    if (!isatty(STDOUT_FILENO)) {
        if (body.size)
            (void)fwrite(body.data, 1, body.size, stdout);
        return;
    }
    while (body.size) {
        const char *newline = memchr(body.data, '\n', body.size);
        size_t size = newline ? (size_t)(newline - body.data) : body.size, used = size + (newline != NULL);
        char *line = text_printable((struct span){body.data, size}, SIZE_MAX);
        puts(line);
        free(line);
        body = (struct span){body.data + used, body.size - used};
    }
}

static int print_body(struct remote *remote, const struct story *story)
{
    const struct entry *entry = call_option(remote->call, "original") ? story->first : story->last;
    struct message *message = NULL;
    if (entry && !fetch_original(story->book, entry, &message))
        return remote_fail(remote);
    if (!message)
        return call_fail(remote->call, "the broker no longer has that body");
    write_body(message->body);
    free(message);
    return EXIT_SUCCESS;
}

static int print_stories(const struct survey *survey, const struct stories *stories)
{
    struct items items;
    items_gather(&items, survey);
    bool ok = true;
    for (size_t i = 0; ok && i < stories->count; i++) {
        struct view view = {&stories->stories[i], .unix_ms = clock_system_unix_ms()};
        const struct entry *open =
            ledger_find(&view.story->book->ledger, view.story->last->offset, stories->id);
        for (size_t rank = 0; open && rank < items.count; rank++)
            if (items.items[rank].entry == open)
                view.item = &items.items[rank];
        ok = fetch_original(view.story->book, view.story->last, &view.message);
        if (ok && survey->remote->call->json) {
            print_json(&view);
        } else if (ok) {
            printf("%s", i ? "\n\n" : "");
            print_text(&view);
        }
        free(view.message);
    }
    items_clear(&items);
    return ok ? EXIT_SUCCESS : remote_fail(survey->remote);
}

/* What is open is quick to read and tells which queue to search. History is long. */
static bool find_stories(struct survey *survey, struct stories *stories)
{
    const struct survey blank = *survey;
    const char *named = call_option(survey->remote->call, "queue");
    if (!survey_load(survey, named))
        return false;
    char *queue = stories->count == 1 ? xstrdup(book_queue(stories->stories[0].book)) : NULL;
    stories_clear(stories);
    survey_clear(survey);
    *survey = blank;
    bool ok = survey_open(survey, queue ? queue : named) && survey_read(survey);
    free(queue);
    return ok;
}

static int show(struct remote *remote)
{
    const struct call *call = remote->call;
    struct stories stories = {span_of(call->operands[0])};
    struct survey survey = {remote, stories_on_record, &stories};
    int status;
    bool is_loaded = find_stories(&survey, &stories);
    if (is_loaded)
        ownership_print_foreign(&survey);
    if (!is_loaded)
        status = remote_fail(remote);
    else if (!stories.count)
        status = call_fail(call,
                           "subscription %s has no record of %s: it was never poisoned, or its history has "
                           "expired",
                           remote->subscription->name, call->operands[0]);
    else if (call_option(call, "body"))
        status = print_body(remote, &stories.stories[stories.count - 1]);
    else
        status = print_stories(&survey, &stories);
    if (is_loaded ? !stories.count : remote->status == BROKER_MISSING)
        ownership_print_refusal(remote);
    stories_clear(&stories);
    survey_clear(&survey);
    return status;
}

static int run(struct call *call)
{
    if (call_option(call, "body") && call->json)
        return call_misuse(call, "give --body or --json, not both");
    if (call_option(call, "original") && !call_option(call, "body"))
        return call_misuse(call, "--original needs --body");
    return remote_for_one(call, show);
}

const struct command command_poison_show = {
    .name = "poison show",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "show a message, its followers and its history",
    .details =
        "Also finds a message that is closed, for as long as the broker keeps its history. To repair one:\n"
        "  mq-sidecar poison show ID --body > body.json\n"
        "  mq-sidecar poison replay ID --body-file body.json --wait",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {"body", NULL, "Print only the body: raw, except on a terminal."},
            {"original", NULL, "With --body: as it was before any repair."},
            {"queue", "QUEUE", "Read only this queue."},
            {0},
        },
    .run = run,
};
