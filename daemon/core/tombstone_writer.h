/* Keeps one queue's tombstones in its state queue. Like open entries they are written again, so that the
 * checkpoint can move and retention does not remove them. Those whose message has left the source are pruned.
 */
#ifndef MQS_CORE_TOMBSTONE_WRITER_H
#define MQS_CORE_TOMBSTONE_WRITER_H

#include "broker/broker.h"
#include "state.pb-c.h"

struct queue;

/* All zeroes is an idle one. */
struct tombstone_writer {
    enum { TOMBSTONES_IDLE, TOMBSTONES_PRUNING, TOMBSTONES_WRITING, TOMBSTONES_LAST_PAGE } state;
    struct request request;
    int64_t next_offset;       /* of the first tombstone that this pass has not written */
    int64_t first_page_offset; /* of this pass; -1 until its first page counts */
    bool is_in_page;           /* the page being written has tombstones of this pass */
};

/* Has the next pages carry every tombstone. The journal is not idle until they have. No pass may be running.
 */
void tombstone_writer_start_pass(struct tombstone_writer *writer);

/* Prunes the tombstones and starts a pass, if one is due. */
void tombstone_writer_step(struct queue *queue);

/* Puts the next tombstones, if any, into *dropped. The caller frees its two arrays. */
void tombstone_writer_fill(struct queue *queue, State__Dropped *dropped);

/* The journal's page counts, at page_offset. */
void tombstone_writer_confirm_page(struct queue *queue, int64_t page_offset);

#endif
