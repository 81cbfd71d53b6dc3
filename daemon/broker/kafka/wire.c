#include "broker/kafka/wire.h"

#include "base/clock.h"
#include "broker/kafka/inflation.h"

#include <time.h>

enum api_key { FETCH = 1, METADATA = 3, JOIN_GROUP = 11, HEARTBEAT = 12, LEAVE_GROUP = 13, SYNC_GROUP = 14 };

static const char name[] = "mq-sidecar";

static _Thread_local bool is_main_thread;

static int64_t now_ms(void)
{
    struct clock clock = {0};
    clock_read_system(&clock);
    return clock_now_ms(&clock);
}

/* The clock of librdkafka's statistics. */
static int64_t monotonic_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

void kafka_wire_note_news(struct kafka_wire *wire)
{
    pthread_mutex_lock(&wire->news_lock);
    if (wire->news_us != INT64_MAX)
        wire->news_us = monotonic_us();
    pthread_mutex_unlock(&wire->news_lock);
}

static void note_heartbeat(struct kafka_wire *wire)
{
    pthread_mutex_lock(&wire->news_lock);
    wire->news_us = is_main_thread ? monotonic_us() : INT64_MAX;
    pthread_mutex_unlock(&wire->news_lock);
}

void kafka_wire_before_news(struct kafka_wire *wire, int64_t since_us, void (*act)(void *ctx), void *ctx)
{
    pthread_mutex_lock(&wire->news_lock);
    if (since_us > wire->news_us)
        act(ctx);
    pthread_mutex_unlock(&wire->news_lock);
}

/* This runs after the send, perhaps long after if the process was frozen. So the request is dated by the
 * answer before it, which it is known to follow. */
static rd_kafka_resp_err_t on_sent(rd_kafka_t *rk, int fd, const char *broker, int32_t broker_id, int16_t key,
                                   int16_t version, int32_t id, size_t size, void *ctx)
{
    struct kafka_wire *wire = ctx;
    if (key == HEARTBEAT || key == SYNC_GROUP)
        wire->asked_after_ms = wire->answered_ms;
    if (key == FETCH)
        wire->fetch_open = true;
    if (key == JOIN_GROUP)
        wire->has_joined = wire->join_open = true;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* `failure` is about the connection; the answer's own error code is not shown. The answer to a group request
 * comes here twice, on its connection's thread and then on the main one, both before the next is sent. */
static rd_kafka_resp_err_t on_answered(rd_kafka_t *rk, int fd, const char *broker, int32_t broker_id,
                                       int16_t key, int16_t version, int32_t id, size_t size, int64_t rtt,
                                       rd_kafka_resp_err_t failure, void *ctx)
{
    struct kafka_wire *wire = ctx;
    if (key == FETCH) {
        wire->fetched_bytes += (int64_t)size;
        wire->fetch_open = false;
        kafka_inflation_allow(wire->inflated_max_bytes);
    }
    if (!failure && (key == JOIN_GROUP || key == HEARTBEAT || key == SYNC_GROUP)) {
        if (key != JOIN_GROUP)
            wire->heard_ms = wire->asked_after_ms;
        wire->answered_ms = now_ms();
    }
    if (key == HEARTBEAT)
        note_heartbeat(wire);
    if (key == METADATA && is_main_thread) /* several may be on their way there, so only arrival counts */
        kafka_wire_note_news(wire);
    if (key == JOIN_GROUP)
        wire->join_open = false;
    if (key == LEAVE_GROUP)
        wire->left = true;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_thread_start(rd_kafka_t *rk, rd_kafka_thread_type_t type, const char *thread,
                                           void *ctx)
{
    is_main_thread = type == RD_KAFKA_THREAD_MAIN;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is librdkafka's
static rd_kafka_resp_err_t on_new(rd_kafka_t *rk, const rd_kafka_conf_t *conf, void *ctx, char *error,
                                  size_t error_bytes)
{
    (void)rd_kafka_interceptor_add_on_thread_start(rk, name, on_thread_start, ctx);
    (void)rd_kafka_interceptor_add_on_request_sent(rk, name, on_sent, ctx);
    return rd_kafka_interceptor_add_on_response_received(rk, name, on_answered, ctx);
}

void kafka_wire_watch(struct kafka_wire *wire, rd_kafka_conf_t *conf)
{
    wire->news_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    (void)rd_kafka_conf_interceptor_add_on_new(conf, name, on_new, wire);
}
