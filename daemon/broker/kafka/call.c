#include "broker/kafka/call.h"

#include "broker/kafka/failure.h"

#include <stdlib.h>

enum { CALL_DEADLINE_MS = 10000, LONGEST_ADMIN_TIMEOUT_MS = 3600000 };

static struct broker_reply failure(struct kafka_call *call, rd_kafka_resp_err_t code, const char *detail,
                                   struct error *why)
{
    enum broker_status status = kafka_explain(call->kafka, code, detail, why);
    error_wrap(why, "%s", call->subject);
    return (struct broker_reply){.status = status, .error = why->text};
}

static struct kafka_call *awaiting(struct kafka *kafka, const struct kafka_client *client)
{
    struct kafka_call *call;
    LIST_FOREACH (call, &kafka->calls, link)
        if (call->client == client && call->on_answer)
            return call;
    return NULL;
}

/* Destroying its client is the only way to take back an admin request. */
static void give_up_on(struct kafka *kafka, struct kafka_client *client)
{
    client->ignores_answers = true;
    kafka_client_keep(client);
    kafka_client_retire(&kafka->admin, client);
    for (struct kafka_call *call; (call = awaiting(kafka, client));)
        kafka_call_fail(call, RD_KAFKA_RESP_ERR__TIMED_OUT,
                        NULL); // NOLINT(clang-analyzer-unix.Malloc): unlinked
    kafka_client_release(client);
}

static void on_timer(void *ctx)
{
    struct kafka_call *call = ctx;
    if (call->refusal.error) {
        kafka_call_finish(call, &call->refusal);
        return;
    }
    if (call->on_answer) {
        give_up_on(call->kafka, call->client);
        return;
    }
    struct error why;
    struct broker_reply reply = failure(call, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL, &why);
    request_finish(&call->request, &reply);
}

void *kafka_call_new(struct kafka *kafka, size_t bytes, struct request *request, char *subject)
{
    struct kafka_call *call = xcalloc(1, bytes);
    call->kafka = kafka;
    call->subject = subject;
    request_hold(&call->request, request);
    timer_init(&call->timer, kafka->clock, on_timer, call);
    timer_after(&call->timer, CALL_DEADLINE_MS);
    LIST_INSERT_HEAD(&kafka->calls, call, link);
    return call;
}

void kafka_call_free(struct kafka_call *call)
{
    if (call->request)
        broker_cancel(call->request);
    if (call->on_free)
        call->on_free(call);
    timer_stop(&call->timer);
    LIST_REMOVE(call, link);
    kafka_client_release(call->client);
    free((char *)call->refusal.error);
    free(call->subject);
    free(call);
}

bool kafka_call_use(struct kafka_call *call, enum kafka_role role)
{
    struct kafka *kafka = call->kafka;
    struct error err;
    struct kafka_client *client =
        kafka_client_shared(kafka, role == KAFKA_PRODUCER ? &kafka->producer : &kafka->admin, role, &err);
    if (client)
        call->client = kafka_client_keep(client);
    else
        kafka_call_refuse(call, RD_KAFKA_RESP_ERR__FAIL, err.text);
    return client != NULL;
}

void kafka_call_finish(struct kafka_call *call, const struct broker_reply *reply)
{
    request_finish(&call->request, reply);
    kafka_call_free(call);
}

void kafka_call_fail(struct kafka_call *call, rd_kafka_resp_err_t code, const char *detail)
{
    struct error why;
    struct broker_reply reply = failure(call, code, detail, &why);
    kafka_call_finish(call, &reply);
}

void kafka_call_refuse(struct kafka_call *call, rd_kafka_resp_err_t code, const char *detail)
{
    struct error why;
    call->refusal = failure(call, code, detail, &why);
    call->refusal.error = xstrdup(why.text);
    timer_after(&call->timer, 1);
}

rd_kafka_AdminOptions_t *kafka_call_await(struct kafka_call *call, rd_kafka_admin_op_t op,
                                          void (*on_answer)(struct kafka_call *call, rd_kafka_event_t *event))
{
    call->on_answer = on_answer;
    timer_after(&call->timer, KAFKA_TIMEOUT_MS);
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(call->client->rk, op);
    rd_kafka_AdminOptions_set_opaque(options, call);
    /* librdkafka's own time-out must never come: if it does while the coordinator is being looked for, the
     * request is freed twice once that is found. */
    char ignored[128];
    (void)rd_kafka_AdminOptions_set_request_timeout(options, LONGEST_ADMIN_TIMEOUT_MS, ignored,
                                                    sizeof ignored);
    return options;
}

static void run_job(struct kafka_job *job)
{
    struct kafka_call *call = CONTAINER_OF(job, struct kafka_call, job);
    call->run(call);
}

static void on_job_done(struct kafka_job *job)
{
    struct kafka_call *call = CONTAINER_OF(job, struct kafka_call, job);
    call->running = false;
    call->on_ran(call);
}

void kafka_call_run(struct kafka_call *call, int timeout_ms, void (*run)(struct kafka_call *call),
                    void (*on_ran)(struct kafka_call *call))
{
    call->run = run;
    call->on_ran = on_ran;
    call->run_until_ms = clock_now_ms(call->kafka->clock) + timeout_ms;
    call->running = true;
    call->job = (struct kafka_job){.run = run_job, .on_done = on_job_done};
    kafka_workers_submit(call->kafka->workers, &call->job);
}

int kafka_call_remaining_ms(const struct kafka_call *call)
{
    struct clock clock = {0};
    clock_read_system(&clock);
    int64_t left_ms = call->run_until_ms - clock_now_ms(&clock);
    return call->abandoned || left_ms < 0 ? 0 : (int)left_ms;
}

void kafka_calls_abandon(struct kafka *kafka)
{
    for (struct kafka_call *call = LIST_FIRST(&kafka->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        if (!call->running) {
            kafka_call_free(call);
            continue;
        }
        call->abandoned = true;
        timer_stop(&call->timer);
        if (call->request)
            broker_cancel(call->request);
    }
}
