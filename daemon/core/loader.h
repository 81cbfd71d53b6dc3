/* Reads bodies that are not in memory: one that was shed, a copy to replay, or a copy to write again before
 * the broker expires it. One read at a time for each queue. */
#ifndef MQS_CORE_LOADER_H
#define MQS_CORE_LOADER_H

#include "broker/broker.h"
#include "core/lane.h"
#include "core/ration.h"

enum { LOADER_READ_COUNT = 32 };

struct loader {
    struct request request;
    struct ration ration;
    enum { LOAD_SHED, LOAD_REPLAY, LOAD_REWRITE } kind;
    int64_t offset;      /* being read */
    bool seen;           /* the wanted message has come */
    struct item *item;   /* LOAD_SHED: the next that a message could be for */
    struct entry *entry; /* the others: NULL if it has closed meanwhile */
    int64_t retry_ms;
    char *trouble;
    /* Copies that came along with a wanted one. A case's followers lie close together. */
    struct {
        int64_t copy_offset;
        struct payload *payload;
    } ahead[LOADER_READ_COUNT];
    size_t ahead_count;
    int64_t ahead_ms;
    /* The search for old copies. */
    int64_t sweep_offset;
    int64_t sweep_ms;
};

/* For a lane whose front item has no body. True if it has one now; else the lane waits until it has. */
bool loader_want(struct lane *lane);

void loader_step(struct queue *queue, int64_t now_ms);

/* Puts the search for old copies off until its next round. */
void loader_rest(struct queue *queue);

void loader_clear(struct queue *queue);

#endif
