/* Carries out the admin socket's requests, which admin.h lists. */
#ifndef MQS_OPS_CONTROL_H
#define MQS_OPS_CONTROL_H

#include "ops/view.h"

struct evbuffer;

void control_answer(const struct view *view, struct span line, struct evbuffer *reply);

#endif
