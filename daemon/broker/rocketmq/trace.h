/* Writes a member's attempts to the trace topic, in the form that mqadmin and the dashboard read.
 *
 * Tracing never holds up messages: what cannot be written in time is dropped, and the log says so. Every
 * function accepts a NULL tracer. */
#ifndef MQS_ROCKETMQ_TRACE_H
#define MQS_ROCKETMQ_TRACE_H

#include "broker/rocketmq/client.h"

struct rmq_tracer;

/* `on_idle` is run whenever it has nothing left to write. */
struct rmq_tracer *rmq_tracer_new(struct rmq_client *client, const char *group, struct task *on_idle);
void rmq_tracer_free(struct rmq_tracer *tracer);

/* Takes the broker's region, and its wish not to be traced, from a message. */
void rmq_tracer_note(struct rmq_tracer *tracer, const struct rmq_notes *notes);

void rmq_tracer_add(struct rmq_tracer *tracer, const struct trace_record *record);
void rmq_tracer_flush(struct rmq_tracer *tracer);
bool rmq_tracer_idle(const struct rmq_tracer *tracer);

#endif
