/* The parts of the Kafka back end that need no real broker. */
#include "broker/kafka/backlog.h"
#include "broker/kafka/lease.h"
#include "broker/open.h"
#include "unit/unit.h"

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

enum { SESSION_MS = 10000, PATIENCE_MS = 30000, OFFSET_FETCH = 9 };

static int64_t until(struct kafka_evidence evidence)
{
    return kafka_lease_until(&evidence, SESSION_MS, INT64_MAX);
}

START_TEST(a_lease_runs_from_when_the_question_was_sent)
{
    ck_assert_int_eq(until((struct kafka_evidence){.asked_ms = 50000, .heard_ms = 49600}), 55000);
}
END_TEST

START_TEST(being_listed_does_not_outlast_the_last_heartbeat)
{
    struct kafka_evidence evidence = {.asked_ms = 58000, .heard_ms = 50000, .answered_ms = 50200};
    ck_assert_int_eq(until(evidence), 59000);
    evidence.asked_ms = 70000;
    ck_assert_int_eq(until(evidence), 59000);
}
END_TEST

START_TEST(a_join_counts_only_once_it_is_known_to_have_arrived)
{
    struct kafka_evidence evidence = {
        .asked_ms = 60000, .heard_ms = 50000, .answered_ms = 50200, .join_open = true};
    ck_assert_int_eq(until(evidence), 59000);
    evidence.asked_ms = 62000;
    ck_assert_int_eq(until(evidence), 67000);
}
END_TEST

START_TEST(a_lease_ends_when_a_rebalance_would_stop_waiting)
{
    struct kafka_evidence evidence = {.asked_ms = 50000, .heard_ms = 49600};
    ck_assert_int_eq(kafka_lease_until(&evidence, SESSION_MS, 51000), 51000);
}
END_TEST

START_TEST(a_backlog_keeps_order_and_gives_its_memory_back)
{
    static char body[50000];
    struct kafka_backlog backlog = {0};
    for (size_t i = 0; i < 1000; i++) {
        body[0] = (char)i;
        kafka_backlog_push(&backlog,
                           &(struct message){.offset = (int64_t)i, .body = {body, i * i % 49999 + 1}});
    }
    for (size_t i = 0; i < 1000; i++) {
        const struct message *message = kafka_backlog_peek(&backlog);
        ck_assert_int_eq(message->offset, (int64_t)i);
        ck_assert_uint_eq(message->body.size, i * i % 49999 + 1);
        ck_assert(message->body.data[0] == (char)i);
        ck_assert_uint_ge(backlog.bytes, message->body.size);
        kafka_backlog_pop(&backlog);
    }
    ck_assert_ptr_null(kafka_backlog_peek(&backlog));
    ck_assert_uint_eq(backlog.bytes, 0);
}
END_TEST

struct outcome {
    bool done;
    enum broker_status status;
};

static void on_done(void *ctx, const struct broker_reply *reply)
{
    *(struct outcome *)ctx = (struct outcome){true, reply->status};
}

static enum broker_status read_commit(struct loop *loop, struct broker *broker)
{
    struct outcome outcome = {0};
    struct request request = {.on_done = on_done, .ctx = &outcome};
    broker->ops->get_commit(broker, NULL, "group", (struct place){"orders", "0"}, &request);
    ck_assert(loop_until(loop, &outcome.done, PATIENCE_MS));
    return outcome.status;
}

/* A real coordinator gives these answers only for a moment, so this uses librdkafka's mock. */
START_TEST(reading_an_offset_survives_a_coordinator_that_has_moved)
{
    rd_kafka_conf_t *quiet = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(quiet, NULL);
    rd_kafka_t *host = rd_kafka_new(RD_KAFKA_PRODUCER, quiet, NULL, 0);
    rd_kafka_mock_cluster_t *cluster = rd_kafka_mock_cluster_new(host, 1);
    ck_assert(!rd_kafka_mock_topic_create(cluster, "orders", 1, 1));
    rd_kafka_mock_push_request_errors(cluster, OFFSET_FETCH, 2, RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
                                      RD_KAFKA_RESP_ERR_NOT_COORDINATOR);
    char *address = (char *)rd_kafka_mock_cluster_bootstraps(cluster);
    struct config config = {.sidecar.buffer_memory_bytes = 32 << 20, .broker.address = {&address, 1}};
    struct loop *loop = loop_new();
    struct broker *broker = kafka_open(&(struct broker_setup){loop, &config}, &(struct error){""});

    ck_assert_int_eq(read_commit(loop, broker), BROKER_FAILED);
    ck_assert_int_eq(read_commit(loop, broker), BROKER_FAILED);
    ck_assert_int_eq(read_commit(loop, broker), BROKER_OK);

    broker->ops->free(broker);
    loop_free(loop);
    rd_kafka_mock_cluster_destroy(cluster);
    rd_kafka_destroy(host);
}
END_TEST

UNIT_MAIN("kafka", a_lease_runs_from_when_the_question_was_sent,
          being_listed_does_not_outlast_the_last_heartbeat,
          a_join_counts_only_once_it_is_known_to_have_arrived,
          a_lease_ends_when_a_rebalance_would_stop_waiting, a_backlog_keeps_order_and_gives_its_memory_back,
          reading_an_offset_survives_a_coordinator_that_has_moved)
