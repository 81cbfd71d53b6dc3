#include "cli/poison/story.h"

#include "base/memory.h"
#include "base/text.h"

static void remember(struct entry **kept, const struct entry *entry)
{
    size_t size = sizeof *entry + entry->id_size + entry->key_size + entry->tag_size;
    *kept = memcpy(xrealloc(*kept, size), entry, size);
    (*kept)->detail = NULL;
}

static struct story *story_for(struct stories *stories, struct book *book, const struct entry *entry)
{
    for (size_t i = 0; i < stories->count; i++)
        if (stories->stories[i].book == book && stories->stories[i].last->offset == entry->offset)
            return &stories->stories[i];
    ARRAY_PUSH(stories->stories, stories->count) = (struct story){book};
    return &stories->stories[stories->count - 1];
}

/* An owner writes an entry's whole state each time, so what happened is the difference. NULL if none. */
static const char *describe_open(const struct entry *last, const struct entry *entry, const State__Page *page)
{
    if (!page->tenure)
        return last ? "reopened" : "imported";
    if (!last || (last->verdict && !entry->verdict))
        return entry->reason == REASON_HELD ? "held" : "poisoned";
    if (entry->lost && !last->lost)
        return "copy found missing";
    if (entry->failed_unix_ms != last->failed_unix_ms && !entry_is_untried(entry))
        return "replay failed";
    return entry->copy_offset != last->copy_offset ? "copy renewed" : NULL;
}

static const char *describe(const struct entry *last, const struct entry *entry, const State__Page *page,
                            const State__Record *record)
{
    static const char *const endings[VERDICT_COUNT] = {
        "closed", "replay succeeded", "acked late", "dropped", "expired", "passed by the group's offset"};
    if (record->kind == STATE__RECORD__KIND__OPEN)
        return describe_open(last, entry, page);
    if (record->kind == STATE__RECORD__KIND__REPLAY)
        return record->copy ? "replay asked, with a new body" : "replay asked";
    return last && last->verdict == entry->verdict ? "closed" : endings[entry->verdict];
}

void stories_on_record(void *ctx, struct book *book, struct entry *entry, const State__Page *page,
                       const State__Record *record)
{
    struct stories *stories = ctx;
    if (!span_equal(entry_id(entry), stories->id))
        return;
    struct story *story = story_for(stories, book, entry);
    struct story_event event = {page->unix_ms, describe(story->last, entry, page, record)};
    if (event.what) {
        bool opened = record->kind == STATE__RECORD__KIND__OPEN;
        bool failed = opened && !entry_is_untried(entry) &&
                      (!story->last || story->last->failed_unix_ms != entry->failed_unix_ms);
        struct span note = {(const char *)record->detail.data, opened ? 0 : record->detail.len};
        event.who = text_printable(span_of(page->writer), SIZE_MAX);
        event.detail = failed ? xprintf("%s%s%s", reason_names[entry->reason], entry->detail ? ": " : "",
                                        entry->detail ? entry->detail : "")
                              : text_printable(note, SIZE_MAX);
        ARRAY_PUSH(story->events, story->event_count) = event;
    }
    remember(&story->last, entry);
    if (!entry->repaired)
        remember(&story->first, entry);
}

void stories_clear(struct stories *stories)
{
    for (size_t i = 0; i < stories->count; i++) {
        struct story *story = &stories->stories[i];
        for (size_t event = 0; event < story->event_count; event++) {
            free(story->events[event].who);
            free(story->events[event].detail);
        }
        free(story->events);
        free(story->last);
        free(story->first);
    }
    free(stories->stories);
    *stories = (struct stories){stories->id};
}
