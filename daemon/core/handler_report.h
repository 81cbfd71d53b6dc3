/* Exchanges running handlers between sidecars, through the state queue.
 *
 * A report lists all of one sidecar's handlers on one queue, and replaces its earlier reports. It needs no
 * lease. It is written shortly after each change, renewed while it is not empty, and included in a release.
 */
#ifndef MQS_CORE_HANDLER_REPORT_H
#define MQS_CORE_HANDLER_REPORT_H

#include "broker/broker.h"
#include "state.pb-c.h"

struct handler_set;
struct queue;
struct subscription;

/* The report that a remote handler was read from. */
struct report_origin {
    char *client_id;
    uint64_t instance, sequence;
    int64_t page_offset;
    int64_t superseded_unix_ms; /* on the writer's clock: when a later instance first reported; or 0 */
};

/* The writing side, for one set. */
struct handler_report {
    struct request request;
    int64_t due_ms;      /* of the next write, or CLOCK_NEVER */
    int64_t page_offset; /* of our last report, if that is not empty; else -1 */
    bool is_changed;     /* since the last report was built */
    bool is_published;   /* readers may have a report of ours that is not empty */
    bool is_empty;       /* of the report being written */
    int failure_count;   /* of consecutive writes */
};

void handler_report_init(struct handler_report *report);
void handler_report_clear(struct handler_report *report);

/* The set's own handlers have changed. */
void handler_report_schedule(struct handler_set *set);

/* Writes the report if it is due. Returns when to call again, or CLOCK_NEVER. */
int64_t handler_report_step(struct handler_set *set, int64_t now_ms);

/* Fills *running for the queue's release page. The caller frees running->hashes. */
void handler_report_build_for_release(struct queue *queue, State__Running *running);

/* Applies page->running, which was read at page_offset of the queue's state queue. */
void handler_report_apply(struct queue *queue, const State__Page *page, int64_t page_offset);

/* Returns the offset of the oldest report that the queue's next owner must read, or INT64_MAX. */
int64_t handler_report_get_oldest_offset(const struct queue *queue);

/* Returns until when other sidecars' handlers block their lanes on this queue, or 0. */
int64_t handler_report_get_remote_block_ms(const struct queue *queue);

/* Whether a change is still to be written, and no write of it has failed. A shutdown waits for that. */
bool handler_report_is_pending(const struct subscription *sub);

#endif
