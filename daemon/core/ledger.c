#include "core/ledger.h"

#include "base/memory.h"
#include "base/text.h"
#include "config/config.h"
#include "core/budget.h"
#include "core/key.h"

#include <stdlib.h>

enum { MAX_ID_BYTES = 512, MAX_TAG_BYTES = 256, MAX_DETAIL_BYTES = 256 };

const char *const reason_names[REASON_COUNT] = {"held",  "deadline",    "rejected",  "retries",
                                                "crash", "undecodable", "sidelined", "breaker"};
const char *const verdict_names[VERDICT_COUNT] = {"open",    "replayed", "late_ack",
                                                  "dropped", "expired",  "passed"};

/* After a fail-over a broker can use an offset twice, so the id is part of an entry's identity. */
static int compare_entry(int64_t offset, struct span id, const struct entry *entry)
{
    if (offset != entry->offset)
        return offset < entry->offset ? -1 : 1;
    if (id.size != entry->id_size)
        return id.size < entry->id_size ? -1 : 1;
    return id.size ? memcmp(id.data, entry->text, id.size) : 0;
}

static int compare_entries(const struct entry *a, const struct entry *b)
{
    return compare_entry(a->offset, entry_id(a), b);
}

RB_GENERATE_INTERNAL(entry_tree, entry, node, compare_entries, __attribute__((unused)) static) // NOLINT

static struct span at_most(struct span bytes, size_t max_bytes)
{
    return (struct span){bytes.data, bytes.size < max_bytes ? bytes.size : max_bytes};
}

static struct span span_from(ProtobufCBinaryData bytes)
{
    return (struct span){(const char *)bytes.data, bytes.len};
}

static ProtobufCBinaryData bytes_from(struct span span)
{
    return (ProtobufCBinaryData){span.size, (uint8_t *)span.data};
}

bool entry_needs_person(const struct entry *entry, const struct subscription_config *config, int64_t unix_ms)
{
    if (entry->lost || entry_is_untried(entry))
        return entry->lost;
    if (entry->reason == REASON_UNDECODABLE && !entry->repaired)
        return true;
    if (entry->reason == REASON_SIDELINED && word_list_index(&config->sideline_tags, entry_tag(entry)) >= 0)
        return true;
    return !config->replay_every_ms || entry->failed_replays >= config->replay_limit ||
           entry->opened_unix_ms <= unix_ms - config->replay_window_ms;
}

static struct entry *first_from(struct ledger *ledger, int64_t offset, struct span id)
{
    struct entry *found = NULL;
    for (struct entry *entry = RB_ROOT(&ledger->entries); entry;) {
        bool fits = compare_entry(offset, id, entry) <= 0;
        found = fits ? entry : found;
        entry = fits ? RB_LEFT(entry, node) : RB_RIGHT(entry, node);
    }
    return found;
}

struct entry *ledger_find(struct ledger *ledger, int64_t offset, struct span id)
{
    id = at_most(id, MAX_ID_BYTES);
    struct entry *entry = first_from(ledger, offset, id);
    return entry && compare_entry(offset, id, entry) == 0 ? entry : NULL;
}

struct entry *ledger_from(struct ledger *ledger, int64_t offset)
{
    return first_from(ledger, offset, (struct span){0});
}

struct entry *ledger_next(struct entry *entry)
{
    return RB_NEXT(entry_tree, NULL, entry);
}

struct entry *ledger_last(struct ledger *ledger)
{
    return RB_MAX(entry_tree, &ledger->entries);
}

static size_t entry_bytes(const struct entry *entry)
{
    return heap_bytes(sizeof *entry + entry->id_size + entry->key_size + entry->tag_size);
}

struct entry *ledger_add(struct ledger *ledger, int64_t offset, struct span id, struct span key,
                         struct span tag)
{
    id = at_most(id, MAX_ID_BYTES);
    key = at_most(key, KEY_MAX_BYTES);
    tag = at_most(tag, MAX_TAG_BYTES);
    struct entry *entry = xcalloc(1, sizeof *entry + id.size + key.size + tag.size);
    char *cursor = entry->text;
    entry->id_size = (uint16_t)span_put(&cursor, id).size;
    entry->key_size = (uint16_t)span_put(&cursor, key).size;
    entry->tag_size = (uint16_t)span_put(&cursor, tag).size;
    entry->offset = offset;
    entry->copy_offset = entry->page_offset = -1;
    RB_INSERT(entry_tree, &ledger->entries, entry);
    ledger->count++;
    ledger->bytes += entry_bytes(entry);
    return entry;
}

void ledger_set_detail(struct ledger *ledger, struct entry *entry, struct span detail)
{
    char *text = detail.size ? text_printable(detail, MAX_DETAIL_BYTES) : NULL;
    if (entry->detail)
        ledger->bytes -= heap_bytes(strlen(entry->detail) + 1);
    free(entry->detail);
    entry->detail = text ? xstrdup(text) : NULL; /* `text` has room to spare */
    if (text)
        ledger->bytes += heap_bytes(strlen(text) + 1);
    free(text);
}

void ledger_remove(struct ledger *ledger, struct entry *entry)
{
    ledger_set_detail(ledger, entry, (struct span){0});
    RB_REMOVE(entry_tree, &ledger->entries, entry);
    ledger->count--;
    ledger->bytes -= entry_bytes(entry);
    free(entry);
}

void ledger_clear(struct ledger *ledger)
{
    while (!RB_EMPTY(&ledger->entries))
        ledger_remove(ledger, RB_ROOT(&ledger->entries));
    tombstones_clear(&ledger->tombstones);
    free(ledger->source.group);
    free(ledger->source.topic);
    free(ledger->source.key_setting);
    free(ledger->owner);
    *ledger = (struct ledger){0};
}

char *ledger_describe_open(struct ledger *ledger)
{
    enum { MAX_NAMED_COUNT = 3, MAX_NAME_BYTES = 64 };
    struct word_list names = {};
    size_t count = 0;
    for (struct entry *entry = ledger_from(ledger, INT64_MIN); entry; entry = ledger_next(entry)) {
        if (entry->verdict || count++ >= MAX_NAMED_COUNT)
            continue;
        char *id = text_printable(entry_id(entry), 2 * (size_t)MAX_NAME_BYTES);
        char *key = text_printable(entry_key(entry), MAX_NAME_BYTES);
        ARRAY_PUSH(names.words, names.count) = xprintf("%s%s%s", id, key[0] ? " with key " : "", key);
        free(key);
        free(id);
    }
    char *list = word_list_join(&names, ", ");
    char *text = xprintf("%zu open message%s (%s%s)", count, count == 1 ? "" : "s", list,
                         count > names.count ? ", ..." : "");
    free(list);
    word_list_clear(&names);
    return text;
}

/* A time from outside, kept where sums with it cannot overflow. */
static int64_t sane_time(int64_t unix_ms)
{
    return unix_ms < 0 ? 0 : unix_ms > INT64_MAX / 4 ? INT64_MAX / 4 : unix_ms;
}

void ledger_add_tombstone(struct ledger *ledger, struct tombstone tombstone, int64_t page_offset,
                          int64_t page_unix_ms)
{
    struct tombstones *tombstones = &ledger->tombstones;
    if (!tombstones->count) {
        tombstones->page_offset = page_offset;
        tombstones->page_unix_ms = sane_time(page_unix_ms);
        tombstones->serial = ledger->serial;
    }
    tombstones_add(tombstones, tombstone);
}

static void record_closing(struct ledger *ledger, const State__Record *record, int64_t page_offset,
                           int64_t page_unix_ms)
{
    if (record->verdict != STATE__RECORD__VERDICT__DROPPED &&
        record->verdict != STATE__RECORD__VERDICT__EXPIRED)
        return;
    uint64_t identity = tombstone_get_identity(span_from(record->id), record->stored_unix_ms);
    ledger_add_tombstone(ledger, (struct tombstone){record->origin_offset, identity}, page_offset,
                         page_unix_ms);
}

void ledger_record_drop(struct ledger *ledger, const struct entry *entry, int64_t page_offset,
                        int64_t page_unix_ms)
{
    State__Record record;
    record_init(&record, STATE__RECORD__KIND__CLOSED, entry);
    record_closing(ledger, &record, page_offset, page_unix_ms);
}

/* The writer may not have seen a command that stands just before its page, so what commands set is kept. */
static void apply_open(struct ledger *ledger, struct entry *entry, const State__Record *record,
                       int64_t offset)
{
    if (record->asked >= entry->asked || !entry->repaired) {
        entry->copy_offset = record->copy > 0 ? record->copy - 1 : -1;
        entry->repaired = record->repaired;
        entry->in_source = record->in_source;
        entry->lost = record->lost;
    }
    if (record->asked > entry->asked)
        entry->asked = record->asked;
    if (!entry->verdict && (unsigned)record->verdict < VERDICT_COUNT)
        entry->verdict = (uint8_t)record->verdict;
    entry->answered = record->answered;
    entry->page_offset = offset;
    entry->serial = ledger->serial;
    entry->reason = (unsigned)record->reason < REASON_COUNT ? (uint8_t)record->reason : REASON_REJECTED;
    entry->attempts = record->attempts;
    entry->failed_replays =
        record->failed_replays < REPLAYS_UNKNOWN ? (uint16_t)record->failed_replays : REPLAYS_UNKNOWN;
    entry->size = record->size;
    if (record->stored_unix_ms)
        entry->stored_unix_ms = record->stored_unix_ms;
    entry->opened_unix_ms = sane_time(record->opened_unix_ms);
    entry->failed_unix_ms = sane_time(record->failed_unix_ms);
    entry->copied_unix_ms = sane_time(record->copied_unix_ms);
    entry->halts = record->halts;
    entry->loose = record->loose;
    ledger_set_detail(ledger, entry, span_from(record->detail));
}

static void apply_replay(struct entry *entry, const State__Record *record, int64_t offset)
{
    entry->asked = offset + 1;
    entry->lost = false; /* look again */
    if (record->copy > 0) {
        entry->copy_offset = record->copy - 1;
        entry->repaired = true;
        entry->in_source = false;
    }
}

static void apply_record(struct ledger *ledger, const State__Page *page, const State__Record *record,
                         int64_t offset)
{
    struct entry *entry = ledger_find(ledger, record->origin_offset, span_from(record->id));
    bool closed = record->kind == STATE__RECORD__KIND__CLOSED;
    ledger->serial++;
    if (closed && page->tenure)
        record_closing(ledger, record, offset, page->unix_ms);
    if (record->kind == STATE__RECORD__KIND__OPEN) {
        if (record->origin_offset < INT64_MAX)
            tombstones_remove(&ledger->tombstones, record->origin_offset, record->origin_offset + 1);
        if (entry && !page->tenure)
            return;
        if (!entry)
            entry = ledger_add(ledger, record->origin_offset, span_from(record->id), span_from(record->key),
                               span_from(record->tag));
        apply_open(ledger, entry, record, offset);
    } else if (!entry) {
        return;
    } else if (record->kind == STATE__RECORD__KIND__REPLAY) {
        apply_replay(entry, record, offset);
    } else if (closed && page->tenure && record->verdict && (unsigned)record->verdict < VERDICT_COUNT) {
        entry->verdict = (uint8_t)record->verdict;
    } else if (!entry->verdict && (closed || record->kind == STATE__RECORD__KIND__DROP)) {
        entry->verdict = closed ? VERDICT_LATE_ACK : VERDICT_DROPPED;
    }
    if (ledger->on_record)
        ledger->on_record(ledger->ctx, entry, page, record);
    if (closed && page->tenure)
        ledger_remove(ledger, entry);
}

/* A reader that starts after a takeover learns of the tenure from any of its later pages. */
bool ledger_is_new_tenure(const struct ledger *ledger, const State__Page *page)
{
    if (!page->tenure || page->tenure == ledger->tenure)
        return false;
    return !ledger->tenure || page->sequence == 0 || page->epoch > ledger->epoch;
}

/* Takes note of an owner's page. False if it is void. */
static bool follow_tenure(struct ledger *ledger, const State__Page *page, int64_t offset)
{
    /* A takeover can be stored twice, and a reader that starts between the two takes the second for it. */
    if (ledger->epoch_is_guess && page->tenure == ledger->tenure && page->sequence &&
        page->epoch < ledger->epoch)
        ledger->epoch = page->epoch;
    if (ledger_is_new_tenure(ledger, page)) {
        ledger->epoch_is_guess = !ledger->tenure && page->sequence == 0;
        ledger->tenure = page->tenure;
        ledger->epoch = page->sequence == 0 ? offset : page->epoch;
        free(ledger->owner);
        ledger->owner = xstrdup(page->writer);
    } else if (page->tenure != ledger->tenure || page->epoch != ledger->epoch ||
               page->sequence <= ledger->sequence) {
        return false;
    }
    ledger->sequence = page->sequence;
    ledger->released = page->release != NULL;
    ledger->alone = page->alone;
    return true;
}

static void set_text(char **text, const char *value)
{
    if (span_equal(span_of(*text), span_of(value)))
        return;
    free(*text);
    *text = value && value[0] ? xstrdup(value) : NULL;
}

/* A takeover says nothing yet: its writer may still be refused. */
static void apply_source(struct ledger_source *source, const State__Page *page)
{
    const State__Source *written = page->source ? page->source : &(State__Source)STATE__SOURCE__INIT;
    if (!page->sequence && source->unix_ms)
        return;
    set_text(&source->group, written->group);
    set_text(&source->topic, written->topic);
    if (!page->sequence)
        return;
    set_text(&source->key_setting, written->key_setting);
    source->unix_ms = sane_time(page->unix_ms);
    if (written->layout_id)
        source->layout_id = written->layout_id;
    if (written->layout_changed_unix_ms)
        source->layout_changed_unix_ms = sane_time(written->layout_changed_unix_ms);
}

bool ledger_apply(struct ledger *ledger, const State__Page *page, int64_t offset)
{
    if (page->tenure && !follow_tenure(ledger, page, offset))
        return false;
    if (page->tenure)
        apply_source(&ledger->source, page);
    const State__Dropped *dropped = page->tenure ? page->dropped : NULL;
    for (size_t i = 0; dropped && i < dropped->n_offsets && i < dropped->n_identities; i++)
        ledger_add_tombstone(ledger, (struct tombstone){dropped->offsets[i], dropped->identities[i]}, offset,
                             page->unix_ms);
    for (size_t i = 0; i < page->n_records; i++)
        apply_record(ledger, page, page->records[i], offset);
    return true;
}

void record_init(State__Record *record, State__Record__Kind kind, const struct entry *entry)
{
    state__record__init(record);
    record->kind = kind;
    record->origin_offset = entry->offset;
    record->id = bytes_from(entry_id(entry));
    record->verdict = (State__Record__Verdict)entry->verdict;
    record->stored_unix_ms = entry->stored_unix_ms;
    if (kind != STATE__RECORD__KIND__OPEN)
        return;
    record->detail = bytes_from(span_of(entry->detail));
    record->copy = entry->copy_offset + 1;
    record->key = bytes_from(entry_key(entry));
    record->tag = bytes_from(entry_tag(entry));
    record->reason = (State__Record__Reason)entry->reason;
    record->attempts = entry->attempts;
    record->failed_replays = entry->failed_replays;
    record->size = entry->size;
    record->opened_unix_ms = entry->opened_unix_ms;
    record->failed_unix_ms = entry->failed_unix_ms;
    record->copied_unix_ms = entry->copied_unix_ms;
    record->asked = entry->asked;
    record->answered = entry->answered;
    record->halts = entry->halts;
    record->lost = entry->lost;
    record->in_source = entry->in_source;
    record->repaired = entry->repaired;
    record->loose = entry->loose;
}
