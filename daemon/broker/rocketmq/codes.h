/* The numbers of the Remoting protocol that this client uses. */
#ifndef MQS_ROCKETMQ_CODES_H
#define MQS_ROCKETMQ_CODES_H

#include <stdbool.h>

enum rmq_request_code {
    RMQ_PULL = 11,
    RMQ_QUERY_OFFSET = 14,
    RMQ_COMMIT = 15,
    RMQ_CREATE_TOPIC = 17,
    RMQ_OFFSET_BY_TIME = 29,
    RMQ_MAX_OFFSET = 30,
    RMQ_MIN_OFFSET = 31,
    RMQ_HEARTBEAT = 34,
    RMQ_UNREGISTER = 35,
    RMQ_MEMBER_LIST = 38,
    RMQ_MEMBERS_CHANGED = 40,
    RMQ_LOCK = 41,
    RMQ_UNLOCK = 42,
    RMQ_ALL_OFFSETS = 43,
    RMQ_CHECK_FILTER = 46,
    RMQ_ROUTE = 105,
    RMQ_CREATE_GROUP = 200,
    RMQ_ALL_GROUPS = 201,
    RMQ_CONNECTION_LIST = 203,
    RMQ_RESET_OFFSETS = 220,
    RMQ_CONSUMER_OFFSETS = 221,
    RMQ_RUNNING_INFO = 307,
    RMQ_CONSUME_DIRECTLY = 309,
    RMQ_SEND = 310,
    RMQ_SEND_BATCH = 320,
    RMQ_GROUP_TOPICS = 343,
};

enum rmq_result_code {
    RMQ_NO_REPLY = -1, /* ours: the connection failed, or the time ran out */
    RMQ_SUCCESS = 0,
    RMQ_SYSTEM_ERROR = 1,
    RMQ_BUSY = 2,
    RMQ_NOT_SUPPORTED = 3,
    RMQ_FLUSH_TIMEOUT = 10,
    RMQ_NO_SLAVE = 11,
    RMQ_SLAVE_TIMEOUT = 12,
    RMQ_ILLEGAL_MESSAGE = 13,
    RMQ_UNAVAILABLE = 14,
    RMQ_NO_PERMISSION = 16,
    RMQ_NO_TOPIC = 17,
    RMQ_NOTHING_NEW = 19,
    RMQ_PULL_AGAIN = 20,
    RMQ_OFFSET_MOVED = 21,
    RMQ_NO_OFFSET = 22,
    RMQ_BAD_FILTER = 23,
    RMQ_NO_GROUP = 26,
    RMQ_GROUP_OFFLINE = 206,
};

/* An answer to a pull that has no messages, and is no failure. */
static inline bool rmq_is_empty_pull(int code)
{
    return code == RMQ_NOTHING_NEW || code == RMQ_PULL_AGAIN || code == RMQ_OFFSET_MOVED;
}

/* A server gives its release in each reply. We claim 4.9.8, which gets routes in standard JSON and no
 * GO_AWAY. */
enum { RMQ_OUR_VERSION = 409, RMQ_VERSION_5_0 = 413 };

#endif
