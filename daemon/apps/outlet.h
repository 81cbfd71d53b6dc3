/* The sending half of an app's connection. Frames gather in a buffer that all outlets share, and leave in one
 * write at the end of the turn. Large bodies are not copied. It also knows how far the app has read. */
#ifndef MQS_APPS_OUTLET_H
#define MQS_APPS_OUTLET_H

#include "core/app.h"

enum { STAGE_BYTES = 128 * 1024, OUTLET_WRITES = 64 };

struct evbuffer;

struct stage {
    struct outlet *owner;
    size_t size;
    char bytes[STAGE_BYTES];
};

struct outlet {
    int fd;
    struct stage *stage;
    struct evbuffer *unsent; /* goes before whatever is staged */
    bool blocked;            /* the socket is full: wait until it is writable */
    bool broken;
    uint64_t queued, written, read;
    uint64_t write_count;
    uint64_t write_starts[OUTLET_WRITES]; /* where the last few writes began */
};

void outlet_init(struct outlet *outlet, int fd, struct stage *stage);
void outlet_clear(struct outlet *outlet);

/* Both return a mark: how many bytes have been queued in all. They may write, if much has gathered. */
uint64_t outlet_add(struct outlet *outlet, struct span bytes);
uint64_t outlet_add_delivery(struct outlet *outlet, const struct handover *handover);

/* Writes what the socket will take, and sets `blocked` if that is not all. */
void outlet_flush(struct outlet *outlet);

/* The highest mark that the app has surely read. `reset`: it has closed its socket with bytes unread. */
uint64_t outlet_read_mark(struct outlet *outlet, bool reset);

#endif
