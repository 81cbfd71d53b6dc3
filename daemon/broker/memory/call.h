/* One request to the memory broker and its answer, as plain data. */
#ifndef MQS_BROKER_MEMORY_CALL_H
#define MQS_BROKER_MEMORY_CALL_H

#include "broker/memory/cluster.h"

/* A message that a queue and the calls that carry it share. */
struct memory_record {
    size_t holders;
    size_t bytes;
    char made_id[24]; /* for a message that came with no id */
    struct message message;
};

struct memory_record *memory_record_new(const struct message *message);
void memory_record_release(struct memory_record *record);

/* What a renewal asks about one queue, and what it learns. */
struct memory_claim {
    bool wanted; /* lock it; else unlock it, if it is ours */
    char *evict;
    bool granted;
    int64_t reset; /* -1 if there is none */
};

struct memory_client;

struct memory_call {
    enum memory_verb verb;
    struct place place;
    const char *group;
    const char *client_id; /* empty for a command */
    int64_t offset;        /* asked about, and then answered */
    enum position_kind position;
    size_t max_count, max_bytes;
    bool waits; /* a pull: hold it while the queue has nothing new */
    struct memory_record **records;
    size_t record_count;
    struct memory_claim *claims;
    size_t claim_count;
    uint64_t serial; /* orders one client's renewals */

    enum broker_status status;
    char *error;
    int64_t first_offset, end_offset;
    size_t queue_count;
    char **members;
    size_t member_count, foreign_count;
    size_t share_start, share_end;
    size_t sidecar_index; /* the caller's index among the members that are sidecars */
    struct word_list topics;

    /* Its caller. The call is freed when on_answer returns. */
    struct memory_client *client; /* NULL once nobody waits for it */
    void (*on_answer)(void *ctx, struct memory_call *call);
    void *ctx;
    struct request *request;
    struct timer timeout;
    TAILQ_ENTRY(memory_call) in_client;

    /* Its way there and back. */
    struct memory_cluster *cluster; /* set while the cluster has it: on its way there, or held */
    struct memory_calls *held_in;
    struct timer timer;
    struct task task;
    TAILQ_ENTRY(memory_call) in_cluster;
    TAILQ_ENTRY(memory_call) in_queue;

    char names[];
};

TAILQ_HEAD(memory_calls, memory_call);

/* The names are copied; NULL is taken as empty. */
struct memory_call *memory_call_new(enum memory_verb verb, struct place place, const char *group,
                                    const char *client_id);
void memory_call_free(struct memory_call *call);
void memory_call_drop_records(struct memory_call *call);
__attribute__((format(printf, 3, 4))) void
memory_call_fail(struct memory_call *call, enum broker_status status, const char *format, ...);

#endif
