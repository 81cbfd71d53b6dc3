/* One attempt at a lane's front items, from hand-over to its end. It is live until it is answered or
 * cancelled. A cancelled one is remembered, because its ack still counts and its handler may still be
 * running. */
#ifndef MQS_CORE_DELIVERY_H
#define MQS_CORE_DELIVERY_H

#include "core/lane.h"
#include "core/slots.h"

struct delivery {
    uint64_t token;
    struct app *app;
    struct lane *lane; /* while it is live */
    uint64_t mark;     /* of the Delivery frame, or once it is cancelled, of the Cancel */
    int64_t started_us;
    int64_t deadline_ms, last_deadline_ms;
    uint32_t attempt;
    bool probe; /* it began while the breaker was half-open */
    bool is_extended;
    struct handler *handler; /* while it is cancelled and keeps its slot */
    int64_t presumed_end_ms; /* of its handler, if the app does not answer cancelled deliveries; or 0 */
    LIST_ENTRY(delivery) by_token;
    TAILQ_ENTRY(delivery) link; /* among the live ones by deadline, or its app's cancelled ones */
    /* Once cancelled, of its first message. The queue may be gone by the time it is answered. */
    char *topic, *queue_name;
    struct span id;
    int64_t offset;
    struct trail {
        int64_t offset;
        uint64_t id_hash;
    } *trails;   /* of every message, to find its entry by */
    bool failed; /* it missed its deadline alone, so its message may be in the poison topic */
    size_t count;
    struct item *items[]; /* NULL where one has finished, or has been delivered again */
};

/* The live and cancelled deliveries of one subscription. */
enum { DELIVERY_BUCKETS = 1024 };
struct deliveries {
    LIST_HEAD(, delivery) by_token[DELIVERY_BUCKETS];
    struct delivery_list live;
    struct timer deadline;
};

static inline bool item_is_live(const struct item *item)
{
    return item->delivery && item->delivery->lane;
}

void deliveries_init(struct subscription *sub);

/* Hands the items, which have bodies and start at the lane's front, to the app. */
void delivery_start(struct app *app, struct lane *lane, struct item *const *items, size_t count);

/* NULL unless this app was given that token and can still answer it. */
struct delivery *delivery_find(struct app *app, uint64_t token);

/* The delivery is no longer live, and its slot is free. Returns its lane, for lane_review(). */
struct lane *delivery_end(struct delivery *delivery);

/* Frees one that is not live. */
void delivery_free(struct delivery *delivery);

/* The item's last delivery no longer speaks for it. */
void delivery_forget_item(struct item *item);

/* Cancels the queue's live deliveries, through no fault of their messages. With no reason, the apps are not
 * told. */
void deliveries_cancel(struct queue *queue, const char *reason);

/* The app has gone. Its live deliveries end, and its handlers are presumed to run on. */
void deliveries_orphan(struct app *app, const char *why);

/* An app that does not answer cancelled deliveries has read up to this mark. */
void deliveries_cancel_read(struct app *app, uint64_t mark);

#endif
