#include "cli/poison/listing.h"

#include "base/memory.h"
#include "cli/json_out.h"
#include "cli/key_argument.h"
#include "cli/table.h"

enum { SHOWN_KEY_BYTES = 40, SHOWN_ERROR_BYTES = 80 };

const char *listing_next(const struct item *item, int64_t unix_ms, char out[LISTING_NEXT_BYTES])
{
    static const char *const words[] = {"waits its turn", "replay asked", "replay due", "needs a person",
                                        "copy lost"};
    enum prospect prospect = item_prospect(item, unix_ms);
    int64_t left_s = (item_due_unix_ms(item) - unix_ms) / 1000;
    if (prospect != PROSPECT_SCHEDULED || left_s <= 0)
        return words[prospect];
    char left[TEXT_DURATION_BYTES];
    (void)snprintf(out, LISTING_NEXT_BYTES, "replay in %s", text_duration(left, left_s * 1000));
    return out;
}

const char *listing_age(const struct entry *entry, int64_t unix_ms, char out[TEXT_DURATION_BYTES])
{
    int64_t age_s = (unix_ms - entry->opened_unix_ms) / 1000;
    return age_s > 0 ? text_duration(out, age_s * 1000) : "0s";
}

json_t *listing_json(const struct item *item, int64_t unix_ms)
{
    static const char *const states[] = {"held", "replay_asked", "scheduled", "needs_person", "copy_lost"};
    const struct entry *entry = item->entry;
    const struct book *book = item->book;
    enum prospect prospect = item_prospect(item, unix_ms);
    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"id", json_out_text(entry_id(entry))},
        {"topic", json_out_text(span_of(book_topic(book)))},
        {"queue", json_out_text(span_of(book_queue(book)))},
        {"offset", json_integer(entry->offset)},
        {"key", key_argument_json(entry_key(entry))},
        {"tag", json_out_text_or_null(entry_tag(entry))},
        {"reason", json_string(reason_names[entry->reason])},
        {"error", json_out_text_or_null(span_of(entry->detail))},
        {"state", json_string(states[prospect])},
        {"held", json_integer((json_int_t)item->held)},
        {"behind", item->head == item ? json_null() : json_out_text(entry_id(item->head->entry))},
        {"attempts", json_integer(entry->attempts)},
        {"failed_replays",
         entry->failed_replays == REPLAYS_UNKNOWN ? json_null() : json_integer(entry->failed_replays)},
        {"poisoned_at", json_out_time(entry->opened_unix_ms)},
        {"next_replay_at", json_out_time(prospect == PROSPECT_SCHEDULED ? item_due_unix_ms(item) : 0)},
        {"halts_queue", json_boolean(entry->halts)},
        {"repaired", json_boolean(entry->repaired)},
        {"sidecar", json_out_text_or_null(span_of(page_sidecar(book->scope)))},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
        json_object_set_new_nocheck(object, fields[i].name, fields[i].value);
    return object;
}

static void add_row(struct table *table, const struct item *item, int64_t unix_ms)
{
    const struct entry *entry = item->entry;
    char age[TEXT_DURATION_BYTES], next[LISTING_NEXT_BYTES];
    table_text(table, entry_id(entry), SIZE_MAX);
    table_cell(table, "%s", listing_age(entry, unix_ms, age));
    table_cell(table, "%s", reason_names[entry->reason]);
    table_text(table, entry_key(entry), SHOWN_KEY_BYTES);
    table_text(table, entry_tag(entry), SHOWN_KEY_BYTES);
    if (entry->halts)
        table_cell(table, "queue");
    else
        table_cell(table, "%zu", item->held);
    table_cell(table, "%s", listing_next(item, unix_ms, next));
    table_text(table, span_of(entry->detail), SHOWN_ERROR_BYTES);
}

static void print_json(const struct items *items, size_t limit, int64_t unix_ms)
{
    size_t shown = 0;
    for (size_t i = 0; i < items->count && shown < limit && !ferror(stdout); i++) {
        if (!items->items[i].chosen)
            continue;
        putchar(shown++ ? ',' : '[');
        json_out_line(listing_json(&items->items[i], unix_ms));
    }
    puts(shown ? "]" : "[]");
}

void listing_print(const struct items *items, bool json, size_t limit)
{
    int64_t unix_ms = clock_system_unix_ms();
    if (json) {
        print_json(items, limit, unix_ms);
        return;
    }
    struct table *table = table_new("ID|>AGE|REASON|KEY|TAG|>HELD|NEXT|ERROR");
    size_t chosen = 0;
    for (size_t i = 0; i < items->count; i++)
        if (items->items[i].chosen && chosen++ < limit)
            add_row(table, &items->items[i], unix_ms);
    table_finish(table, stdout, "");
    if (chosen > limit)
        printf("... and %zu more\n", chosen - limit);
}
