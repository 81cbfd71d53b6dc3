/* The unfinished messages of one queue, by offset. Everything below the first of them may be committed. */
#ifndef MQS_CORE_WINDOW_H
#define MQS_CORE_WINDOW_H

#include "core/lane.h"

struct range {
    int64_t from, to; /* `to` is not included */
};

struct suspect {
    int64_t offset;
    uint32_t crashes;
};

/* What one reading of a queue leaves to the next, so that nothing is repeated and no crash is forgotten. */
struct legacy {
    struct range *finished; /* rising */
    size_t finished_count;
    struct suspect *suspects; /* rising */
    size_t suspect_count;
};

struct window {
    struct item_list items;
    size_t count;
    size_t bytes;      /* items, lanes and bodies */
    size_t body_bytes; /* bodies alone */
    int64_t position;  /* everything below has been taken in or skipped */
    int64_t end_offset;
    struct legacy legacy;
    size_t next_finished;
};

/* Takes over *legacy, and leaves it empty. */
void window_init(struct window *window, int64_t position, struct legacy *legacy);

/* Forgets every item. None may be in a live delivery, be stored, or wait for a case. */
void window_clear(struct queue *queue);

void window_charge(struct queue *queue, ptrdiff_t bytes);

/* Whether an earlier reading finished this offset. Ask in rising order. */
bool window_was_finished(struct window *window, int64_t offset);

/* A new item with no lane and no body. All but a replay join the window, at its end. */
struct item *window_new_item(struct queue *queue, int64_t offset, bool replay);

/* Gives the item a body or takes it away. It takes over the caller's hold. */
void item_set_payload(struct queue *queue, struct item *item, struct payload *payload);

/* Frees a finished item. If it was in a lane, follow with lane_review(). */
void item_free(struct queue *queue, struct item *item);

static inline int64_t window_first_unfinished(const struct window *window)
{
    return TAILQ_EMPTY(&window->items) ? window->position : TAILQ_FIRST(&window->items)->offset;
}

/* Whether the source can no longer bring this offset, or any below it. */
static inline bool window_has_passed(const struct window *window, int64_t offset)
{
    return offset < window->position || (window->end_offset >= 0 && window->position >= window->end_offset);
}

/* What a reading that starts at `from` needs to know. */
struct legacy window_legacy(struct queue *queue, int64_t from);
void legacy_clear(struct legacy *legacy);

#endif
