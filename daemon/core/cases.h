/* The owner's view of one queue's cases: which keys are held, what waits for them, and how entries open and
 * close. */
#ifndef MQS_CORE_CASES_H
#define MQS_CORE_CASES_H

#include "core/journal.h"
#include "core/lane.h"

/* A poisoned message and the followers held behind it. It holds its key until its last entry is recorded as
 * closed. */
struct poison_case {
    struct entry_list entries; /* the open ones, by offset */
    struct item_list waiting;  /* new arrivals for the key, while the case drains */
    struct item *replay;
    RB_ENTRY(poison_case) node;
    int64_t rank; /* when it is next looked at; or, once it is due, its priority */
    int64_t order;
    uint32_t count;    /* of `entries` */
    uint32_t closing;  /* entries whose CLOSED record is on its way */
    uint32_t episode;  /* of the breaker, if an outage may be what poisoned the head; else 0 */
    uint16_t key_size; /* 0 if it holds no key, and then it ends before `queue` */
    enum { PLAN_NONE, PLAN_LATER, PLAN_DUE } plan : 2;
    bool pardoned : 1; /* to be replayed at once, and a failure does not count */
    bool alerted : 1;  /* people have been told that it needs one of them */
    struct queue *queue;
    struct poison_case *next_of_key; /* on another queue. Only the first of a key is in the table */
    TAILQ_ENTRY(poison_case) link;
    UT_hash_handle hh;
    char key[];
};

struct cases {
    TAILQ_HEAD(, poison_case) keyed; /* those that hold a key; the subscription has their table */
    int64_t last_offset;             /* no entry is above this */
    size_t open_count;               /* cases with an open entry */
    size_t held_count;               /* open entries that are not heads */
    size_t loose_count;              /* open entries that have a key and do not hold it */
    size_t waiting_count;
    size_t alerted_count;
};

void cases_init(struct cases *cases);

/* Builds the cases of the entries in the ledger, once the queue is ours. */
void cases_open(struct queue *queue);

/* Forgets them, and sends what waits back to its lane. The ledger stays. */
void cases_clear(struct queue *queue);

/* The first of the key's cases on any of the subscription's queues; NULL if there is none. */
static inline struct poison_case *cases_find_first(struct poison_case *table, struct span key)
{
    struct poison_case *found = NULL;
    if (table && key.size)
        HASH_FIND(hh, table, key.data, key.size, found);
    return found;
}

/* The one on `queue`, given the first. */
static inline struct poison_case *cases_select(struct poison_case *first, const struct queue *queue)
{
    while (first && first->queue != queue)
        first = first->next_of_key;
    return first;
}

struct poison_case *cases_find(const struct queue *queue, struct span key);

/* What the key's cases on other queues mean for a message of `queue`, from least to most. */
enum other_queue_claim {
    OTHER_QUEUE_NONE,
    OTHER_QUEUE_IF_CHANGED, /* one precedes it, and holds it if the topic's queues have changed unnoticed */
    OTHER_QUEUE_CLOSING,    /* it waits until one is recorded as closed */
    OTHER_QUEUE_HOLDS,
};
enum other_queue_claim cases_get_other_queue_claim(const struct queue *queue, const struct poison_case *first,
                                                   struct span key, int64_t order_unix_ms);

/* What the case means for a source message with its key. */
enum case_claim { CLAIM_NONE, CLAIM_HOLD, CLAIM_WAIT };
enum case_claim case_claim(const struct queue *queue, const struct poison_case *held, int64_t offset);

/* What keeps a head from being replayed, apart from its schedule. */
enum case_blocker { BLOCKER_NONE, BLOCKER_HANDLER, BLOCKER_OTHER_QUEUE };
enum case_blocker cases_find_blocker(const struct queue *queue, const struct entry *head);

/* These take an item with a body from the front of its lane; follow with lane_review(). One that failed keeps
 * its lane waiting until it is stored. */
void cases_poison(struct queue *queue, struct item *item, enum reason reason, struct span detail);
void cases_wait(struct queue *queue, struct poison_case *held, struct item *item);

/* Sends every waiting item back to its lane. */
void cases_recall_waiting(struct queue *queue);

/* The item's copy and record count. Frees it. */
void cases_stored(struct queue *queue, struct item *item);

/* Closes the entry, as soon as that is safe. */
void cases_decide(struct queue *queue, struct entry *entry, enum verdict verdict);

/* Its CLOSED record counts. Frees it. */
void cases_closed(struct queue *queue, struct entry *entry);

/* A command has changed or made the entry. */
void cases_commanded(struct queue *queue, struct entry *entry);

/* False if that is of no account for now: the entry is closing, or its replay has the body already. */
bool cases_copy_lost(struct queue *queue, struct entry *entry);

/* Works out what comes next for the entry and its case, after any change to them. */
void cases_review_entry(struct queue *queue, struct entry *entry);
void cases_review(struct queue *queue, struct poison_case *held);
void cases_review_all(struct queue *queue);

/* The entry that stops all behind it, while the subscription halts; else NULL. */
const struct entry *cases_halting(struct queue *queue);

/* Tells people about an entry. `payload` may be NULL. */
void cases_notify(struct queue *queue, const struct entry *entry, enum notice_kind kind, const char *detail,
                  const struct payload *payload);

static inline struct entry *case_head(const struct poison_case *held)
{
    return TAILQ_FIRST(&held->entries);
}

/* Visits each case that has an open entry. The body may change the ledger in no way but through a review. */
#define CASE_FOREACH(entry, queue)                                                                        \
    for ((entry) = ledger_from(&(queue)->journal.ledger, INT64_MIN); entry; (entry) = ledger_next(entry)) \
        if ((entry)->owner && case_head((entry)->owner) == (entry))

#endif
