/* The `poison verify` command. */
#include "base/memory.h"
#include "cli/json_out.h"
#include "cli/plural.h"
#include "cli/poison/fetch.h"
#include "cli/poison/items.h"
#include "cli/poison/marks.h"
#include "cli/poison/ownership.h"
#include "cli/table.h"
#include "core/copy.h"

#include <inttypes.h>

enum { SHOWN_PROBLEMS = 50 };

enum copy_state { COPY_GONE, COPY_WRONG, COPY_GOOD };

struct check {
    const struct item *item;
    enum copy_state state;
};

/* A message of the poison topic. */
struct sighting {
    uint64_t mark;
    const char *queue;
    int64_t offset;
};

struct audit {
    struct survey survey;
    struct marks recorded;
    struct sighting *copies;
    size_t copy_count;
    size_t foreign; /* messages in the poison topic that are not copies */
    size_t open;
    json_t *problems, *notes;
};

static bool on_poison_message(struct errand *errand, const struct message *message)
{
    struct audit *audit = errand->ctx;
    int64_t offset;
    struct span id;
    if (copy_origin(message, &offset, &id))
        ARRAY_PUSH(audit->copies, audit->copy_count) =
            (struct sighting){marks_make(offset, id), errand->place.queue, message->offset};
    else
        audit->foreign++;
    return true;
}

static bool scan_copies(struct audit *audit)
{
    struct remote *remote = audit->survey.remote;
    struct errand model = {ERRAND_READ,
                           {remote->subscription->poison_topic},
                           .stop = INT64_MAX,
                           .on_message = on_poison_message,
                           .ctx = audit};
    struct errand *errands = errands_for_queues(&audit->survey.queues, model);
    bool ok = errands_run(remote, errands, audit->survey.queues.count);
    free(errands);
    return ok;
}

static void on_found(const struct fetch *fetch, const struct message *message)
{
    struct check *check = fetch->ctx;
    check->state = fetch_is_entry(check->item->entry, message) ? COPY_GOOD : COPY_WRONG;
}

static void add_problem(struct audit *audit, const struct check *check)
{
    const struct item *item = check->item;
    json_array_append_new(
        audit->problems,
        json_pack(
            "{so ss so sI ss}", "id", json_out_text(entry_id(item->entry)), "queue", book_queue(item->book),
            "key", json_out_text_or_null(entry_key(item->entry)), "held", (json_int_t)item->held, "problem",
            check->state == COPY_GONE ? "its copy is gone" : "another message is where its copy should be"));
}

static bool check_entries(struct audit *audit)
{
    struct items items;
    items_gather(&items, &audit->survey);
    struct check *checks = xcalloc(items.count, sizeof *checks);
    struct fetch *fetches = xcalloc(items.count, sizeof *fetches);
    for (size_t i = 0; i < items.count; i++) {
        checks[i].item = &items.items[i];
        fetches[i] = fetch_content(items.items[i].book, items.items[i].entry, &checks[i]);
    }
    bool ok = fetch_all(audit->survey.remote, fetches, items.count, on_found);
    for (size_t i = 0; i < items.count; i++)
        if (checks[i].state != COPY_GOOD)
            add_problem(audit, &checks[i]);
    audit->open = items.count;
    free(fetches);
    free(checks);
    items_clear(&items);
    return ok;
}

static void take_notes(struct audit *audit)
{
    const struct subscription_config *config = audit->survey.remote->subscription;
    const struct sighting *first = NULL;
    size_t orphans = 0;
    for (size_t i = 0; i < audit->copy_count; i++)
        if (!marks_have(&audit->recorded, audit->copies[i].mark) && !orphans++)
            first = &audit->copies[i];
    if (first)
        json_array_append_new(
            audit->notes, json_sprintf("Copies with no record: %zu, the first in queue %s at offset %" PRId64
                                       ". A crash between the two writes leaves one, and that message is "
                                       "delivered again. Many mean that %s lost data.",
                                       orphans, first->queue, first->offset, config->state_topic));
    if (audit->foreign)
        json_array_append_new(
            audit->notes, json_sprintf("Messages in %s that are not poisoned copies: %zu. They are ignored.",
                                       config->poison_topic, audit->foreign));
    if (audit->survey.strays)
        json_array_append_new(audit->notes,
                              json_sprintf("Messages in %s that are not state pages: %zu. They are ignored.",
                                           config->state_topic, audit->survey.strays));
}

static void print_problems(const json_t *problems)
{
    struct table *table = table_new("ID|QUEUE|KEY|PROBLEM");
    static const char *const fields[] = {"id", "queue", "key", "problem"};
    for (size_t i = 0; i < json_array_size(problems) && i < SHOWN_PROBLEMS; i++) {
        for (size_t field = 0; field < ARRAY_COUNT(fields); field++) {
            const json_t *text = json_object_get(json_array_get(problems, i), fields[field]);
            table_text(table, (struct span){json_string_value(text), json_string_length(text)}, SIZE_MAX);
        }
    }
    table_finish(table, stdout, "");
    puts("\nEach stays open, with its key held. Put it back with 'poison replay ID --body-file FILE' (an "
         "archive\n"
         "may have the body), or give it up with 'poison drop ID'.\n");
}

static void print_audit(const struct audit *audit)
{
    size_t problems = json_array_size(audit->problems);
    if (audit->survey.remote->call->json) {
        json_out_line(json_pack("{sI sI sO sO}", "open", (json_int_t)audit->open, "copies",
                                (json_int_t)audit->copy_count, "problems", audit->problems, "notes",
                                audit->notes));
        return;
    }
    if (problems)
        print_problems(audit->problems);
    for (size_t i = 0; i < json_array_size(audit->notes); i++)
        puts(json_string_value(json_array_get(audit->notes, i)));
    printf("Checked %zu open message%s: %zu problem%s.\n", audit->open, plural(audit->open), problems,
           plural(problems));
}

static int verify(struct remote *remote)
{
    struct audit audit = {
        {remote, marks_on_record, &audit.recorded}, .problems = json_array(), .notes = json_array()};
    /* Copies first: a record follows its copy, so one written meanwhile does not look like an orphan. */
    bool ok = survey_open(&audit.survey, call_option(remote->call, "queue")) && scan_copies(&audit) &&
              survey_read(&audit.survey) && check_entries(&audit);
    if (ok) {
        ownership_print_foreign(&audit.survey);
        take_notes(&audit);
        print_audit(&audit);
    }
    int status = !ok ? remote_fail(remote) : json_array_size(audit.problems) ? EXIT_FAILURE : EXIT_SUCCESS;
    json_decref(audit.problems);
    json_decref(audit.notes);
    free(audit.copies);
    free(audit.recorded.marks);
    survey_clear(&audit.survey);
    return status;
}

static int run(struct call *call)
{
    return remote_for_one(call, verify);
}

const struct command command_poison_verify = {
    .name = "poison verify",
    .summary = "check the state against the copies",
    .details = "Checks that every open message still has its copy, and notes copies that have no record. It "
               "changes nothing. The exit status is 1 if an open message could not be replayed.",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {"queue", "QUEUE", "Check only this queue."},
            {0},
        },
    .run = run,
};
