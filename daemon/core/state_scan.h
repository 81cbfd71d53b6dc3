/* Reads every queue of a state topic without owning it, and keeps a summary of each.
 *
 * A round reads only the queues that have grown since their summary was made. The ledgers are charged to
 * buffer_memory while they are read, and then freed. */
#ifndef MQS_CORE_STATE_SCAN_H
#define MQS_CORE_STATE_SCAN_H

#include "broker/broker.h"
#include "core/ledger.h"

struct engine;

struct scope_ledger {
    struct scope_ledger *next;
    char *scope;
    struct ledger ledger;
    int64_t owner_unix_ms;   /* when the broker stored an owner's last page that is not a takeover; or 0 */
    int64_t last_unix_ms;    /* the same for the last page of any kind */
    int64_t release_wait_ms; /* of the last release */
    /* Each sidecar's last report of running handlers, unless it is empty. */
    struct scanned_report {
        uint64_t writer_hash;
        int64_t expires_unix_ms; /* on the broker's clock */
    } *reports;
    size_t report_count;
};

struct scanned_queue {
    char *name;
    int64_t end_offset;  /* when `summary` was made, or -1 to read it again */
    bool has_checkpoint; /* options.group has one in this queue */
    void *summary;       /* NULL until it has been read. Released with free() */
};

struct state_scan_options {
    const char *topic;    /* copied */
    const char *group;    /* copied: the state group to read as */
    bool from_checkpoint; /* else from the start. The checkpoint covers only the scope "" */
    /* If the topic is deleted, each queue keeps its summary until an owner has written to it again. */
    bool survives_deletion;
    bool keeps_tombstones; /* else the ledgers have none */
    /* May be NULL. A queue that is skipped keeps its summary. */
    bool (*should_skip)(void *ctx, const char *queue);
    /* `ledgers` is NULL for a queue with no pages. */
    void *(*summarize)(void *ctx, const struct scanned_queue *queue, struct scope_ledger *ledgers);
    /* The round is over. It must not free the scan. */
    void (*on_done)(void *ctx);
    void *ctx;
};

struct state_scan {
    struct engine *engine;
    struct state_scan_options options;
    struct scanned_queue *queues; /* as last listed; they move when a round starts */
    size_t queue_count;
    enum broker_status status; /* of the last round's first failure, or BROKER_OK */
    bool is_out_of_memory;     /* in the last round, a queue had more open entries than fit */
    char *error;               /* NULL with BROKER_OK */

    struct request request;
    size_t next_index, reader_count, max_reader_count;
    /* A ledger that does not fit in memory is read once more: alone, and from its checkpoint. */
    enum { SCAN_FIRST_PASS, SCAN_NEEDS_SECOND_PASS, SCAN_SECOND_PASS } pass;
    LIST_HEAD(, scan_reader) readers;
};

struct state_scan *state_scan_new(struct engine *engine, const struct state_scan_options *options);

/* Accepts NULL. Cancels a round without calling on_done. */
void state_scan_free(struct state_scan *scan);

/* Starts a round. None may be running. */
void state_scan_start(struct state_scan *scan);

/* NULL if the topic had no such queue when it was last listed. */
struct scanned_queue *state_scan_find(const struct state_scan *scan, const char *name);

#endif
