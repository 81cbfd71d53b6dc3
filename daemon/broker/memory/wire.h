/* Calls as bytes, between a command and the daemon that holds the memory broker. A request and its reply have
 * the same form: a size, a version, a number that pairs them, and the call's fields, in this machine's byte
 * order. */
#ifndef MQS_BROKER_MEMORY_WIRE_H
#define MQS_BROKER_MEMORY_WIRE_H

#include "broker/memory/call.h"

enum { MEMORY_MAX_FRAME_BYTES = 32 << 20 };

struct evbuffer;

void memory_wire_put(struct evbuffer *out, const struct memory_call *call, uint64_t number);

/* Takes the next call from `in`. NULL if it has not all come, or if it is malformed, which sets *broken. */
struct memory_call *memory_wire_take(struct evbuffer *in, uint64_t *number, bool *broken);

#endif
