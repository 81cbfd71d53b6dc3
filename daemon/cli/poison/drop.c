/* The `poison drop` command. */
#include "cli/plural.h"
#include "cli/poison/choice.h"
#include "cli/poison/listing.h"
#include "cli/poison/petition.h"

enum { PREVIEW_ROWS = 20 };

/* How many held messages will have nothing in front of them. */
static size_t count_freed(const struct items *items)
{
    size_t freed = 0;
    bool blocked = false;
    for (size_t i = 0; i < items->count; i++) {
        const struct item *item = &items->items[i];
        bool is_head = item->head == item;
        blocked = (blocked && !is_head) || (!item->chosen && (is_head || !entry_is_untried(item->entry)));
        freed += !item->chosen && !blocked;
    }
    return freed;
}

static bool confirmed(const struct choice *choice, const struct call *call)
{
    if (call->operand_count || call_option(call, "yes"))
        return true;
    if (!call->json)
        listing_print(&choice->items, false, PREVIEW_ROWS);
    (void)fflush(stdout);
    size_t freed = count_freed(&choice->items);
    (void)fprintf(stderr, "\nDrop %zu message%s for good", choice->count, plural(choice->count));
    if (freed)
        (void)fprintf(stderr, ", and let %zu held behind go on", freed);
    (void)fputs("? [y/N] ", stderr);
    char line[64];
    if (!fgets(line, sizeof line, stdin)) {
        (void)fputc('\n', stderr);
        return false;
    }
    char answer[8], more = 0;
    if (sscanf(line, "%7s %c", answer, &more) != 1)
        return false;
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0;
}

static bool write_drops(const struct choice *choice)
{
    struct petition *petition = petition_new(&choice->survey);
    /* Last first: a follower that is to be dropped must not be let go by the drop of its head. */
    for (size_t i = choice->items.count; i--;) {
        const struct item *item = &choice->items.items[i];
        if (item->chosen)
            petition_ask(petition, item->book, item->entry, STATE__RECORD__KIND__DROP, -1);
    }
    bool ok = petition_send(petition);
    petition_free(petition);
    return ok || error_wrap(&choice->survey.remote->err, "some may be dropped; run this again for the rest");
}

static void print_result(const struct choice *choice, const struct call *call, const char *verb)
{
    size_t freed = count_freed(&choice->items);
    if (call->json)
        printf("{\"dropped\":%zu,\"freed\":%zu}\n", choice->count, freed);
    else if (freed)
        printf("%s %zu message%s, which frees %zu held behind.\n", verb, choice->count, plural(choice->count),
               freed);
    else
        printf("%s %zu message%s.\n", verb, choice->count, plural(choice->count));
}

static int drop_chosen(const struct choice *choice, struct remote *remote)
{
    const struct call *call = remote->call;
    if (call_option(call, "dry-run")) {
        if (choice->count || call->json)
            listing_print(&choice->items, call->json, SIZE_MAX);
        if (!call->json)
            print_result(choice, call, "Would drop");
        return EXIT_SUCCESS;
    }
    if (choice->count && !confirmed(choice, call))
        return call_fail(call, "nothing was dropped; answer y, or pass --yes");
    if (!write_drops(choice))
        return remote_fail(remote);
    print_result(choice, call, "Dropped");
    if (count_freed(&choice->items))
        petition_warn_if_unheard(remote);
    return EXIT_SUCCESS;
}

static int drop(struct remote *remote)
{
    struct choice choice;
    int status = choice_load(&choice, remote, CHOICE_SPARE_UNTRIED);
    if (choice.spared_count)
        call_note(remote->call, "skipping %zu message%s that never failed; only --held drops those",
                  choice.spared_count, plural(choice.spared_count));
    if (status == EXIT_SUCCESS)
        status = drop_chosen(&choice, remote);
    choice_clear(&choice);
    return status;
}

static int run(struct call *call)
{
    return choice_is_stated(call) && petition_check_note(call) ? remote_for_one(call, drop) : EXIT_USAGE;
}

const struct command command_poison_drop = {
    .name = "poison drop",
    .operands = "[ID]...",
    .max_operands = OPERANDS_ANY,
    .summary = "close messages without running them",
    .details =
        "The app never gets a dropped message, and those held behind it go on without it. Its copy stays in "
        "the poison topic until the broker expires it, and `poison replay ID --dropped` runs it after all. "
        "A message that has never failed is dropped only by its id, or with --held. With filters or --all, "
        "it asks first.\n"
        "  mq-sidecar poison drop ID --note 'refunded by hand'\n"
        "  mq-sidecar poison drop --key 1042 --held --note 'test order'",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {"note", "TEXT", "Why, for the history."},
            {"all", NULL, "Every poisoned message."},
            CHOICE_OPTIONS,
            {"dry-run", NULL, "Only show what would be dropped."},
            {"yes", NULL, "Do not ask.", 'y'},
            {0},
        },
    .run = run,
};
