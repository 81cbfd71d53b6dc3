/* A command's line to the broker. It joins no group, and its calls block, so that a command reads from top to
 * bottom. Work on many queues goes in one list of errands, which run side by side. */
#ifndef MQS_CLI_REMOTE_REMOTE_H
#define MQS_CLI_REMOTE_REMOTE_H

#include "base/loop.h"
#include "broker/broker.h"
#include "cli/command.h"
#include "cli/remote/queue_list.h"

struct remote {
    struct call *call;
    void *ctx; /* as given to remote_for_each() */
    const struct subscription_config *subscription;
    const char *group; /* the name that reads go under: never the subscription's own group */
    struct loop *loop;
    struct broker *broker;
    struct event *signals[2];
    bool stopped; /* see remote_catch_signals() */
    /* Why the last call failed. */
    enum broker_status status;
    struct error err;
};

/* Runs `work` with a remote for the call's subscription, and returns its exit status. */
int remote_for_one(struct call *call, int (*work)(struct remote *remote));

/* The same for each subscription in turn, unless -s names one. Returns the highest status. */
int remote_for_each(struct call *call, int (*work)(struct remote *remote), void *ctx);

/* Prints remote->err, and returns EXIT_FAILURE. */
int remote_fail(const struct remote *remote);

/* From now on SIGINT and SIGTERM set remote->stopped, which fails any call and ends a rest. */
void remote_catch_signals(struct remote *remote);
void remote_rest(struct remote *remote, int64_t ms);

/* Single requests follow. Each returns false with remote->err set. */

/* Fails if the topic has no queue that can be read. */
bool remote_queues(struct remote *remote, const char *topic, struct queue_list *list);

struct member_list {
    struct member_info *members;
    size_t count;
    size_t sidecars;
};

/* A group that the broker has never seen has no members. */
bool remote_members(struct remote *remote, struct member_list *list);
void member_list_clear(struct member_list *list);

/* *text is for free(). */
bool remote_provision(struct remote *remote, bool print_only, char **text);

#endif
