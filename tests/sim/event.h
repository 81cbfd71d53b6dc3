/* One thing that happened to a subscription, as the simulator or the chaos run saw it. As text it is one
 * line:
 *
 *     1250 deliver sidecar=1 app=2 token=7 queue=0 offset=14 epoch=3 until=4250
 *
 * A field that is left out is 0. `sidecar` numbers a run of the daemon, and `app` a connection, both from 1.
 */
#ifndef MQS_SIM_EVENT_H
#define MQS_SIM_EVENT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum event_kind {
    /* First. policy: enum after_poison. count: retries. limit: breaker_failures, EVENT_AUTO, or 0 if it is
     * not known. until: breaker_open_time. expiry: case_expiry. diverts: breaker_action = divert. exact:
     * events are as the sidecars saw them. what: 1 if open cases can fill the memory. deadline: the lowest
     * ack_deadline. key_setting: 1 if messages with no key may hold one another. */
    EVENT_SETTINGS,
    EVENT_PRODUCE, /* queue, offset, key (0 for none). what: enum nature */
    /* One for each message of a delivery. what: the enum order in force. until: its deadline. sent: when the
     * sidecar sent it, if that was earlier. late: the app came upon it only after its deadline. key_setting:
     * which `key` setting gave its key, from 1, or 0 if that is not known. source: the same for the
     * sidecar's group and poison_topic. */
    EVENT_DELIVER,
    /* app, token: the app has read it and, unless `late`, has started its handler. what: enum app_kind */
    EVENT_READ,
    EVENT_EXIT, /* app, token: its handler has ended without an answer */
    /* app, token, as they were delivered: `sidecar` has been told on connection `count` that the handler
     * still runs. Later events keep the original `app`. */
    EVENT_REPORT,
    EVENT_EXTEND,  /* app, token, until */
    EVENT_CANCEL,  /* app, token */
    EVENT_ANSWER,  /* app, token, as it is sent. what: enum answer_kind. count: the position in a batch */
    EVENT_HEARD,   /* app, token: the answer has reached the sidecar */
    EVENT_HANG_UP, /* app: its connection has ended */
    EVENT_COPY,    /* queue, offset: it is stored in the poison topic. what: enum reason. sidecar, if known */
    EVENT_COMMIT,  /* queue, offset: the broker has stored it. what: 1 if for a group that is used only for a
                      while */
    EVENT_LEASE,   /* sidecar, queue. until: when it ends, at the latest */
    EVENT_WRITE,   /* sidecar, queue: it sends a commit or a poisoned copy */
    EVENT_DROP,    /* queue, offset: an operator gives the message up */
    EVENT_EXPIRE,  /* queue, offset: the state topic says that case_expiry has dropped it */
    /* queue, offset: the state topic records the message as open. key_setting, source, epoch. sidecar: the
     * owner that wrote the record, or 0 for a command */
    EVENT_OPEN,
    /* The same for a verdict. what: enum verdict. epoch: the record's position, comparable with lease epochs
     */
    EVENT_CLOSE,
    /* queue: its state records have been deleted. what: 1 if no owner is left to write them again */
    EVENT_FORGET,
    EVENT_RESIZE, /* count: the topic's new queue count. limit: the previous one */
    /* sidecar: until then it is frozen, or its requests may fail. what: 1 if the pages that it wrote are lost
     */
    EVENT_IMPAIR,
    EVENT_SKIP,  /* queue, offset: all below may be passed over, after a seek, a reset or a deletion */
    EVENT_FAULT, /* until then, hand-overs may be unclean. With sidecar: it is frozen. what: 1 for a rewind */
    EVENT_STEP,  /* a wall clock has been stepped by `count` ms, so ages are no longer known */
    EVENT_BREAKER, /* sidecar: its breaker is new, or an operator has set it */
    EVENT_REORDER, /* sidecar: a reload has changed its `order` */
    EVENT_MEMORY,  /* sidecar. count: bytes in use. limit */
    EVENT_STATUS,  /* sidecar, queue. what: 1 if it gives a reason for waiting */
    EVENT_END, /* faults stopped long ago, and every case was replayed. count: entries that are still open */
    EVENT_KIND_COUNT
};

enum { EVENT_AUTO = -1 };

enum app_kind { APP_SIMPLE, APP_ANSWERS_CANCELLED, APP_REPORTS_RUNNING };

enum nature { NATURE_PLAIN, NATURE_FILTERED, NATURE_SIDELINED, NATURE_UNDECODABLE, NATURE_DUPLICATE };

struct event {
    int64_t ms;
    enum event_kind kind;
    int64_t sidecar, app, token, queue, offset, key, epoch, until, what, count, limit, policy, replay, late,
        exact, diverts, expiry, sent, deadline, key_setting, source;
};

/* Without the end of the line. */
void event_print(FILE *out, const struct event *event);

/* False if the line is not an event. Cuts the line up. */
bool event_parse(char *line, struct event *event);

#endif
