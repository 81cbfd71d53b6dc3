/* The `poison list` command. */
#include "cli/plural.h"
#include "cli/poison/choice.h"
#include "cli/poison/listing.h"

enum { DEFAULT_ROWS = 100 };

static void print_summary(const struct choice *choice)
{
    size_t reasons[REASON_COUNT] = {0}, stuck = 0, held = 0;
    int64_t unix_ms = clock_system_unix_ms();
    for (size_t i = 0; i < choice->items.count; i++) {
        const struct item *item = &choice->items.items[i];
        held += item->head->chosen && !item->chosen;
        reasons[item->entry->reason] += item->chosen;
        stuck += item->chosen && item_prospect(item, unix_ms) >= PROSPECT_NEEDS_PERSON;
    }
    printf("\n%zu message%s", choice->count, plural(choice->count));
    const char *before = " (";
    for (size_t reason = 0; reason < REASON_COUNT; reason++) {
        if (reasons[reason]) {
            printf("%s%zu %s", before, reasons[reason], reason_names[reason]);
            before = ", ";
        }
    }
    printf(")");
    if (held)
        printf(", with %zu more held behind", held);
    if (stuck)
        printf("; %zu need%s a person", stuck, stuck == 1 ? "s" : "");
    puts(".");
}

static void print_nothing(const struct choice *choice)
{
    const struct remote *remote = choice->survey.remote;
    size_t open = choice->items.count, followers = 0;
    for (size_t i = 0; i < open; i++)
        followers += choice->items.items[i].head != &choice->items.items[i];
    if (!open)
        printf("Nothing is open in %s.\n", remote->subscription->poison_topic);
    else
        printf("Nothing matches, of %zu open.%s\n", open,
               followers && !call_option(remote->call, "held")
                   ? " --held also searches those held behind others."
                   : "");
}

static int list(struct remote *remote)
{
    const struct call *call = remote->call;
    int64_t limit = call->json || call_option(call, "sample") ? 0 : DEFAULT_ROWS;
    if (!call_number(call, "limit", 0, INT32_MAX, &limit))
        return EXIT_USAGE;
    struct choice choice;
    int status = choice_load(&choice, remote, CHOICE_READ_ONLY);
    if (status == EXIT_SUCCESS && !choice.count && !call->json) {
        print_nothing(&choice);
    } else if (status == EXIT_SUCCESS) {
        listing_print(&choice.items, call->json, limit ? (size_t)limit : SIZE_MAX);
        if (!call->json)
            print_summary(&choice);
    }
    choice_clear(&choice);
    return status;
}

static int run(struct call *call)
{
    return remote_for_one(call, list);
}

const struct command command_poison_list = {
    .name = "poison list",
    .summary = "list the open cases",
    .details =
        "Shows each poisoned message that is still open, oldest first. HELD counts the later messages of its "
        "key that wait behind it, or says that its whole queue does. NEXT is what happens if nobody acts.\n"
        "The poison commands read the broker, so they work from any machine and with every sidecar down.",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            CHOICE_OPTIONS,
            {"limit", "N", "Show at most N; 0 shows all. Default: 100 in a table, all in JSON.", 'n'},
            {0},
        },
    .run = run,
};
