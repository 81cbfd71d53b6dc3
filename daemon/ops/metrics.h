/* The figures in Prometheus's text format. */
#ifndef MQS_OPS_METRICS_H
#define MQS_OPS_METRICS_H

#include "ops/view.h"

struct evbuffer;

void metrics_write(const struct view *view, struct evbuffer *out);

#endif
