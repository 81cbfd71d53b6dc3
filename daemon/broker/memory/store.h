/* The inside of a memory cluster: topics (store.c), groups (groups.c), and carrying out calls (serve.c). */
#ifndef MQS_BROKER_MEMORY_STORE_H
#define MQS_BROKER_MEMORY_STORE_H

#include "base/hash.h"
#include "broker/memory/call.h"

/* One group's place in one queue. */
struct memory_cursor {
    char *group;
    int64_t offset; /* -1 until it commits */
    int64_t reset;  /* for the lock's holder to hear of, or -1 */
    char *holder;
    int64_t locked_ms;
};

struct memory_queue {
    int64_t first, end;
    struct memory_record **records; /* from `first` on */
    size_t capacity;
    struct memory_cursor *cursors;
    size_t cursor_count;
    struct memory_calls held; /* pulls that wait for a message */
};

struct memory_topic {
    char *name;
    struct memory_queue **queues;
    size_t queue_count;     /* 0 if the topic is deleted */
    size_t allocated_count; /* elements of `queues`; those from queue_count on are removed queues */
    UT_hash_handle hh;
};

/* A client that is, or was, in a group. */
struct memory_seat {
    char *group, *topic, *client_id;
    bool present;
    int64_t heard_ms;
    uint64_t serial; /* of its newest call; older ones that arrive late are void */
};

/* A member's wish to hear that its group has changed. */
struct memory_watch {
    const char *group;
    struct task *task;
    TAILQ_ENTRY(memory_watch) link;
};

struct memory_cluster {
    struct clock *clock;
    struct memory_limits limits;
    struct memory_observer observer;
    size_t bytes;
    uint64_t serial;
    struct memory_topic *topics;
    struct memory_seat *seats; /* by client id */
    size_t seat_count;
    TAILQ_HEAD(, memory_watch) watches;
    struct memory_calls calls;
};

/* NULL if there is none. Both also return what has been deleted or removed. */
struct memory_topic *memory_find_topic(struct memory_cluster *cluster, const char *name);
struct memory_queue *memory_find_queue(struct memory_cluster *cluster, struct place place);
/* NULL unless the topic lists the queue. */
struct memory_queue *memory_find_listed_queue(struct memory_cluster *cluster, struct place place);
/* The index that a queue's name stands for, or MEMORY_MAX_QUEUES if the name is invalid. */
size_t memory_parse_queue_index(const char *name);
/* Allocates queues up to `count`, without listing them. */
void memory_allocate_queues(struct memory_topic *topic, size_t count);
/* Adds to `topics` each topic in which `group` has an offset. */
void memory_collect_group_topics(struct memory_cluster *cluster, const char *group, struct word_list *topics);

/* Made on first use, and good until the next is. */
struct memory_cursor *memory_cursor(struct memory_queue *queue, const char *group);

/* Stores a record that is in no other queue, and wakes the pulls that wait. */
void memory_store(struct memory_cluster *cluster, struct place place, struct memory_record *record,
                  const char *client_id);
void memory_store_commit(struct memory_cluster *cluster, const char *group, struct place place,
                         int64_t offset, const char *client_id);
/* Deletes what every group has committed. */
void memory_trim(struct memory_cluster *cluster);

void memory_serve_renewal(struct memory_cluster *cluster, struct memory_call *call,
                          struct memory_topic *topic);
void memory_serve_departure(struct memory_cluster *cluster, struct memory_call *call,
                            struct memory_topic *topic);
void memory_serve_members(struct memory_cluster *cluster, struct memory_call *call);

/* Takes a client's call across the network, and its answer back. */
void memory_serve(struct memory_cluster *cluster, struct memory_call *call);

#endif
