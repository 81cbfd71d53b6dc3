/* A topic's queues, and finding the one that a person names. */
#ifndef MQS_CLI_REMOTE_QUEUE_LIST_H
#define MQS_CLI_REMOTE_QUEUE_LIST_H

#include "broker/broker.h"

/* It owns the names. */
struct queue_list {
    struct queue_info *queues;
    size_t count;
};

/* The queue with that name, or else that position in the list; NULL with err naming the choices. */
const struct queue_info *queue_list_find(const struct queue_list *list, const char *name, struct error *err);
bool queue_list_has(const struct queue_list *list, const char *name);
/* Keeps only that queue, as queue_list_find() reads it. A NULL name keeps all. */
bool queue_list_narrow(struct queue_list *list, const char *name, struct error *err);
void queue_list_clear(struct queue_list *list);

#endif
