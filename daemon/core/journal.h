/* One queue's bookkeeping in the state topic: follows it into the ledger, takes it over, and writes the
 * owner's changes to it, one page at a time.
 *
 * A page counts as written only when it is known that no other takeover stands before it. That is what fences
 * an old owner, since a broker would go on accepting its writes. */
#ifndef MQS_CORE_JOURNAL_H
#define MQS_CORE_JOURNAL_H

#include "broker/broker.h"
#include "core/ledger.h"
#include "core/tombstone_writer.h"
#include "core/window.h"

TAILQ_HEAD(entry_list, entry);

/* Records that a new owner may have to read beyond twice the open ones. */
enum { JOURNAL_HISTORY_SLACK = 2000 };

/* How the tenure before ours ended. */
struct handover_note {
    enum { LEFT_NOTHING, LEFT_CLEANLY, LEFT_BY_CRASH, LEFT_BY_LOSS } how; /* a crash: this very sidecar's */
    int64_t commit;
    int64_t wait_ms;
    struct legacy legacy;
};

struct journal {
    struct ledger ledger;
    size_t charged_bytes, charged_tombstone_count;
    struct tombstone_writer tombstone_writer;
    struct entry_list recorded; /* oldest record first */
    struct entry_list changed;
    struct entry_list writing;

    struct stream *stream;
    int64_t position;
    bool caught_up;
    bool starved; /* the open entries do not fit in memory */
    bool ignore_checkpoint;
    bool has_seen_takeover;
    bool has_history; /* an owner has run under this state queue, or pages have expired from it */
    struct handover_note before;
    int64_t alone_from_ms; /* when every earlier owner has surely stopped; 0 until we are running */

    uint64_t tenure; /* ours; 0 until the queue is claimed */
    bool owned;      /* our takeover has been read back */
    bool wants_page; /* even an empty one */
    bool ended;      /* the release is being written, and nothing may follow it */

    struct message *page; /* being written, and repeated as it is until it counts */
    bool page_stored;     /* the broker has it, but what stands before it is still unread */
    struct request write;
    int64_t write_retry_ms;
    int64_t last_page_offset;
    int64_t last_page_ms;

    struct request checkpoint_request;
    int64_t checkpoint_next; /* good once `page` counts; or -1 */
    int64_t checkpoint_good, checkpoint_sent, checkpoint_stored;
    int64_t checkpoint_ms;

    char *read_trouble, *write_trouble;
};

/* journal.c: reading */

void journal_init(struct queue *queue, bool ignore_checkpoint);
void journal_clear(struct queue *queue);

/* Starts or resumes following. This needs no lease. */
void journal_follow(struct queue *queue, int64_t now_ms);

/* The broker has stored `page` at this offset. */
void journal_page_stored(struct queue *queue, int64_t offset);

/* Brings the budget up to date with the ledger. */
void journal_charge(struct queue *queue);

/* journal_write.c: writing */

/* Writes what is due: the takeover, changes, the checkpoint. The caller has checked the lease. */
void journal_write(struct queue *queue, int64_t now_ms);

/* `page` counts. */
void journal_page_counts(struct queue *queue, int64_t offset);

/* Writes the release as the tenure's last page. The journal must be idle. wait_ms is how long
 * handlers of an earlier owner may run on. */
void journal_end(struct queue *queue, int64_t commit, int64_t wait_ms);

/* The entry has changed, and is to be recorded. */
void journal_touch(struct queue *queue, struct entry *entry);

/* Records that the entry is closed, and then removes it through cases_closed(). */
void journal_close(struct queue *queue, struct entry *entry);

enum journal_list { JOURNAL_UNLISTED, JOURNAL_RECORDED, JOURNAL_CHANGED, JOURNAL_WRITING };
void journal_list(struct journal *journal, struct entry *entry, enum journal_list list);

static inline bool journal_has_recorded(const struct entry *entry)
{
    return entry->list == JOURNAL_RECORDED;
}

static inline bool journal_is_idle(const struct journal *journal)
{
    return !journal->page && !journal->wants_page && journal->tombstone_writer.state != TOMBSTONES_WRITING &&
           TAILQ_EMPTY(&journal->changed);
}

/* Why pages are not being written, or NULL. */
static inline const char *journal_trouble(const struct journal *journal)
{
    if (journal->write_trouble)
        return journal->write_trouble;
    return !journal->owned || journal->page_stored ? journal->read_trouble : NULL;
}

#endif
