#include "unit/unit.h"

#include "base/memory.h"
#include "core/copy.h"
#include "core/ledger.h"

#include <stdlib.h>

enum { A = 11, B = 13, COMMAND = 0, NO_RECORD = -1 };
enum { OPEN = STATE__RECORD__KIND__OPEN, CLOSED, DROP, REPLAY };

static struct ledger ledger;

/* Applies a page with one record about the message at offset 5. */
static bool apply(int64_t at, uint64_t tenure, int64_t epoch, uint64_t sequence, int kind)
{
    State__Record record = STATE__RECORD__INIT;
    State__Record *records[] = {&record};
    State__Page page = STATE__PAGE__INIT;
    record.kind = (State__Record__Kind)kind;
    record.origin_offset = 5;
    page.tenure = tenure;
    page.epoch = epoch;
    page.sequence = sequence;
    page.records = records;
    page.n_records = kind != NO_RECORD;
    return ledger_apply(&ledger, &page, at);
}

START_TEST(an_earlier_owners_pages_are_void_after_a_takeover)
{
    apply(10, A, 0, 0, NO_RECORD);
    apply(11, B, 0, 0, NO_RECORD);
    ck_assert(!apply(12, A, 10, 1, OPEN));
    ck_assert_uint_eq(ledger.count, 0);
    ck_assert(apply(13, B, 11, 1, OPEN));
    ck_assert(!apply(14, A, 10, 2, CLOSED));
    ck_assert_uint_eq(ledger.count, 1);
    ledger_clear(&ledger);
}
END_TEST

START_TEST(a_write_that_lands_twice_counts_once)
{
    apply(10, A, 0, 0, NO_RECORD);
    apply(11, A, 10, 1, OPEN);
    apply(12, A, 10, 2, CLOSED);
    ck_assert(!apply(13, A, 10, 1, OPEN));
    ck_assert(!apply(14, A, 0, 0, NO_RECORD));
    ck_assert_uint_eq(ledger.count, 0);
    ck_assert_int_eq(ledger.epoch, 10);
    ledger_clear(&ledger);
}
END_TEST

START_TEST(a_reader_that_starts_at_a_repeated_takeover_keeps_the_tenures_pages)
{
    apply(11, A, 0, 0, NO_RECORD);
    ck_assert(apply(12, A, 10, 1, OPEN));
    ck_assert_uint_eq(ledger.count, 1);
    ck_assert_int_eq(ledger.epoch, 10);
    ledger_clear(&ledger);
}
END_TEST

START_TEST(a_command_survives_a_rewrite_that_had_not_seen_it)
{
    apply(20, A, 10, 7, OPEN);
    apply(21, COMMAND, 0, 0, REPLAY);
    apply(22, COMMAND, 0, 0, DROP);
    apply(23, A, 10, 8, OPEN);
    const struct entry *entry = ledger_from(&ledger, 0);
    ck_assert_int_eq(entry->verdict, VERDICT_DROPPED);
    ck_assert_int_gt(entry->asked, entry->answered);
    ledger_clear(&ledger);
}
END_TEST

/* These bytes are format 1 as it is stored. They must open in every later release. */
START_TEST(format_1_opens_and_a_later_one_is_refused)
{
    char stored[] = "\x08\x01\x1a\x02me\x29\x0b\0\0\0\0\0\0\0\x30\x0a\x38\x01"
                    "\x42\x10\x10\x05\x1a\x02id\x30\x04\x3a\x02k1\x48\x01\x50\x02";
    struct message message = {.body = {stored, sizeof stored - 1}};
    struct error err;
    bool newer = true;
    State__Page *page = page_decode(&message, &newer, &err);
    ck_assert(page && !newer && ledger_apply(&ledger, page, 11));
    const struct entry *entry = ledger_find(&ledger, 5, SPAN("id"));
    assert_span(entry_key(entry), "k1");
    ck_assert(entry->copy_offset == 3 && entry->reason == REASON_DEADLINE && entry->attempts == 2);
    ck_assert_str_eq(ledger.owner, "me");
    page_free(page);
    ledger_clear(&ledger);
    stored[1] = 2;
    ck_assert(!page_decode(&message, &newer, &err) && newer);
    ck_assert_ptr_nonnull(strstr(err.text, "upgrade"));
}
END_TEST

START_TEST(a_copy_restores_properties_that_share_our_names)
{
    struct property properties[] = {{SPAN("origin_id"), SPAN("theirs")},
                                    {SPAN("poison_kept_x"), SPAN("too")}};
    struct message original = {.id = SPAN("m1"), .body = SPAN("paid"), .offset = 42, .born_unix_ms = 7};
    original.properties = properties;
    original.property_count = 2;
    struct copy_facts facts = {REASON_REJECTED, SPAN("bad\x01"), 1, SPAN("k"), {"t", "0"}, "g"};
    struct message *copy = copy_make(&original, &facts);
    assert_span(message_property(copy, SPAN("origin_id")), "m1");
    assert_span(message_property(copy, SPAN("poison_detail")), "bad\\x01");
    copy->offset = 0;
    struct message *restored = copy_restore(copy);
    ck_assert(restored->offset == 42 && restored->born_unix_ms == 7 && restored->property_count == 2);
    assert_span(message_property(restored, SPAN("origin_id")), "theirs");
    assert_span(message_property(restored, SPAN("poison_kept_x")), "too");
    ck_assert_ptr_null(copy_restore(&original));
    free(restored);
    free(copy);
}
END_TEST

static struct span random_bytes(unsigned *seed)
{
    static const char noise[] = "poison_kept_origin_id\0\xFF\x01 \xE5\x90\x8D";
    size_t from = rand_r(seed) % 2 ? 12 * (size_t)(rand_r(seed) % 2) : (size_t)rand_r(seed) % sizeof noise;
    return (struct span){noise + from, (size_t)rand_r(seed) % (sizeof noise - from)};
}

static int64_t random_number(unsigned *seed)
{
    return (int64_t)rand_r(seed) << rand_r(seed) % 28;
}

static struct entry *random_entry(struct ledger *into, unsigned *seed)
{
    struct span id = random_bytes(seed), key = random_bytes(seed), tag = random_bytes(seed);
    struct entry *entry = ledger_add(into, random_number(seed), id, key, tag);
    int64_t *numbers[] = {&entry->copy_offset,    &entry->opened_unix_ms, &entry->failed_unix_ms,
                          &entry->copied_unix_ms, &entry->asked,          &entry->answered};
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        *numbers[i] = random_number(seed);
    entry->size = (uint32_t)rand_r(seed);
    entry->attempts = (uint32_t)rand_r(seed);
    entry->failed_replays = (uint16_t)rand_r(seed);
    entry->reason = (uint8_t)(rand_r(seed) % REASON_COUNT);
    entry->verdict = (uint8_t)(rand_r(seed) % VERDICT_COUNT);
    entry->halts = rand_r(seed) % 2;
    entry->lost = rand_r(seed) % 2;
    entry->in_source = rand_r(seed) % 2;
    entry->repaired = rand_r(seed) % 2;
    entry->loose = rand_r(seed) % 2;
    entry->page_offset = 0; /* as it will be read */
    return entry;
}

START_TEST(any_entry_is_read_back_as_it_was_recorded)
{
    const size_t from = offsetof(struct entry, offset), to = offsetof(struct entry, list);
    for (unsigned run = 1; run <= 2000; run++) {
        unsigned seed = run;
        struct ledger written = {0};
        const struct entry *entry = random_entry(&written, &seed);
        State__Record record, *records = &record;
        record_init(&record, STATE__RECORD__KIND__OPEN, entry);
        State__Page page = STATE__PAGE__INIT;
        page.records = &records;
        page.n_records = 1;
        struct message *message = page_encode(&page);
        struct error err;
        bool newer = false;
        State__Page *decoded = page_decode(message, &newer, &err);
        ledger_apply(&ledger, decoded, 0);
        const struct entry *read = ledger_find(&ledger, entry->offset, entry_id(entry));
        ck_assert_msg(read && memcmp((const char *)read + from, (const char *)entry + from, to - from) == 0 &&
                          span_equal(entry_key(read), entry_key(entry)) &&
                          span_equal(entry_tag(read), entry_tag(entry)),
                      "seed %u", run);
        page_free(decoded);
        free(message);
        ledger_clear(&written);
        ledger_clear(&ledger);
    }
}
END_TEST

START_TEST(any_message_is_restored_from_its_copy)
{
    for (unsigned run = 1; run <= 2000; run++) {
        unsigned seed = run;
        struct property properties[4];
        struct message original = {.properties = properties, .property_count = run % 5};
        struct span *spans[] = {&original.id, &original.key, &original.tag, &original.body};
        for (size_t i = 0; i < ARRAY_COUNT(spans); i++) {
            *spans[i] = random_bytes(&seed);
            properties[i].name = random_bytes(&seed);
            properties[i].value = random_bytes(&seed);
        }
        original.offset = random_number(&seed);
        struct copy_facts facts = {REASON_CRASH, random_bytes(&seed), 1, original.key, {"t", "0"}, "g"};
        struct message *copy = copy_make(&original, &facts), *back = copy_restore(copy);
        bool same = back->offset == original.offset && back->property_count == original.property_count &&
                    span_equal(back->id, original.id) && span_equal(back->key, original.key) &&
                    span_equal(back->tag, original.tag) && span_equal(back->body, original.body);
        for (size_t i = 0; same && i < original.property_count; i++)
            same = span_equal(back->properties[i].name, properties[i].name) &&
                   span_equal(back->properties[i].value, properties[i].value);
        ck_assert_msg(same, "seed %u", run);
        free(back);
        free(copy);
    }
}
END_TEST

UNIT_MAIN("ledger", any_entry_is_read_back_as_it_was_recorded, any_message_is_restored_from_its_copy,
          an_earlier_owners_pages_are_void_after_a_takeover, a_write_that_lands_twice_counts_once,
          a_reader_that_starts_at_a_repeated_takeover_keeps_the_tenures_pages,
          a_command_survives_a_rewrite_that_had_not_seen_it, format_1_opens_and_a_later_one_is_refused,
          a_copy_restores_properties_that_share_our_names)
