#include "unit/stage.h"

#include "base/memory.h"

#include <check.h>
#include <stdio.h>
#include <stdlib.h>

struct stage stage;

void stage_open(size_t queues, const char *settings)
{
    struct error err;
    char *text = xprintf(
        "[broker]\nkind = memory\n[subscription s]\ntopic = t\ngroup = g\npoison_topic = p\n%s\n", settings);
    stage = (struct stage){};
    clock_init(&stage.clock, 1000000000, 1800000000000);
    stage.config = config_parse("test", span_of(text), &err);
    ck_assert_msg(stage.config, "%s", err.text);
    stage.cluster = memory_cluster_new(&stage.clock);
    memory_provision(stage.cluster, &stage.config->subscriptions[0], queues);
    free(text);
}

struct config *parse_config(const char *settings)
{
    struct error err;
    char *text = xprintf("[broker]\nkind = memory\n[subscription s]\ntopic = t\n%s\n", settings);
    struct config *config = config_parse("test", span_of(text), &err);
    ck_assert_msg(config, "%s", err.text);
    memory_provision(stage.cluster, &config->subscriptions[0], 1);
    free(text);
    return config;
}

void stage_close(void)
{
    memory_cluster_free(stage.cluster);
    config_free(stage.config);
}

void send_sized(int queue, const char *name, size_t bytes)
{
    char *body = xcalloc(1, bytes + strlen(name) + 1);
    char *number = xprintf("%d", queue);
    stpcpy(body, name);
    struct message message = {.key = {name, 1}, .body = {body, bytes ? bytes : strlen(name)}};
    memory_append(stage.cluster, (struct place){"t", number}, &message);
    free(number);
    free(body);
}

void send_names(const char *names)
{
    char *copy = xstrdup(names);
    char *rest = copy;
    for (const char *name; (name = strsep(&rest, " "));)
        send_sized(0, name, 0);
    free(copy);
    pass_ms(200);
}

int64_t committed(void)
{
    return memory_committed(stage.cluster, "g", (struct place){"t", "0"});
}

int64_t poisoned(void)
{
    return memory_end(stage.cluster, (struct place){"p", "0"});
}

void pass_ms(int64_t ms)
{
    clock_advance(&stage.clock, ms);
}

static uint64_t on_delivery(void *ctx, const struct handover *handover)
{
    struct sidecar *sidecar = ctx;
    struct span body = handover->payloads[0]->message.body;
    ck_assert_uint_lt(sidecar->open_count, STAGE_MAX_OPEN);
    struct work *work = &sidecar->open[sidecar->open_count++];
    *work = (struct work){.token = handover->token};
    memcpy(work->name, body.data, body.size < sizeof work->name ? body.size : sizeof work->name - 1);
    size_t used = strlen(sidecar->seen);
    (void)snprintf(sidecar->seen + used, sizeof sidecar->seen - used, "%s%s%s", used ? " " : "", work->name,
                   handover->replay ? "*" : "");
    size_t bytes = engine_buffer(sidecar->engine).used_bytes;
    sidecar->peak_bytes = bytes > sidecar->peak_bytes ? bytes : sidecar->peak_bytes;
    return 1;
}

static uint64_t on_cancel(void *ctx, uint64_t token, const char *reason)
{
    struct sidecar *sidecar = ctx;
    for (size_t i = 0; i < sidecar->open_count; i++)
        sidecar->open[i].cancelled |= sidecar->open[i].token == token;
    return 1;
}

static void on_drained(void *ctx)
{
}

static void on_close(void *ctx, const char *message, bool retryable)
{
    ((struct sidecar *)ctx)->app = NULL;
}

static uint64_t read_mark(void *ctx)
{
    return 1;
}

static void on_notice(void *ctx, const struct notice *notice)
{
    ((struct sidecar *)ctx)->notices[notice->kind]++;
}

static void on_stopped(void *ctx)
{
    ((struct sidecar *)ctx)->stopped = true;
}

static struct memory_fate network(void *ctx, const struct memory_packet *packet)
{
    return (struct memory_fate){.delay_ms = ((struct sidecar *)ctx)->cut_off ? CLOCK_NEVER : 1};
}

void sidecar_connect(struct sidecar *sidecar, uint32_t slots)
{
    static const struct app_link link = {on_delivery, on_cancel, on_drained, on_close, read_mark};
    struct app_terms terms;
    struct error err;
    sidecar->open_count = 0;
    struct app_hello hello = {"s", "test", 1, slots, !stage.ignores_cancel, stage.reports_running};
    sidecar->app = app_subscribe(sidecar->engine, &hello, &link, sidecar, &terms, &err);
    pass_ms(500);
}

struct sidecar *sidecar_start(const char *name, uint32_t slots)
{
    static uint64_t seed;
    struct sidecar *sidecar = xcalloc(1, sizeof *sidecar);
    const char *id = name[0] == 'a' ? BROKER_SIDECAR_PREFIX "a" : BROKER_SIDECAR_PREFIX "b";
    sidecar->broker = memory_client_new(stage.cluster, &stage.clock, id);
    memory_client_set_network(sidecar->broker, network, sidecar);
    sidecar->engine = engine_new(
        &(struct engine_setup){&stage.clock, sidecar->broker, id, ++seed, on_notice, on_stopped, sidecar},
        stage.config);
    sidecar_connect(sidecar, slots);
    return sidecar;
}

void sidecar_kill(struct sidecar *sidecar)
{
    engine_free(sidecar->engine);
    sidecar->broker->ops->free(sidecar->broker);
    free(sidecar);
}

void sidecar_stop(struct sidecar *sidecar)
{
    engine_stop(sidecar->engine);
    for (int i = 0; i < 300 && !sidecar->stopped; i++)
        pass_ms(100);
    ck_assert(sidecar->stopped);
    ck_assert_uint_eq(engine_buffer(sidecar->engine).used_bytes, 0);
    sidecar_kill(sidecar);
}

static void answer_at(struct sidecar *sidecar, size_t at, enum answer_kind kind)
{
    struct answer reply = {.token = sidecar->open[at].token, .kind = kind};
    memmove(&sidecar->open[at], &sidecar->open[at + 1],
            (--sidecar->open_count - at) * sizeof sidecar->open[0]);
    sidecar->acked += kind == ANSWER_ACK;
    app_answer(sidecar->app, &reply);
}

void answer(struct sidecar *sidecar, const char *name, enum answer_kind kind)
{
    size_t at = 0;
    while (at < sidecar->open_count && strcmp(sidecar->open[at].name, name) != 0)
        at++;
    ck_assert_msg(at < sidecar->open_count, "%s is not open; delivered: %s", name, sidecar->seen);
    answer_at(sidecar, at, kind);
    pass_ms(200);
}

void serve(struct sidecar *sidecar, int64_t ms, const char *ignored)
{
    for (; ms > 0; ms -= 10) {
        for (size_t at = sidecar->open_count; at-- > 0;)
            if (!strchr(ignored, sidecar->open[at].name[0]))
                answer_at(sidecar, at, ANSWER_ACK);
        pass_ms(10);
    }
}

static void note_wait(void *name, const struct subscription_report *report)
{
    *(const char **)name = wait_names[report->queue_count ? report->queues[0].wait : report->wait];
}

const char *wait_name(struct sidecar *sidecar)
{
    const char *name = NULL;
    engine_report(sidecar->engine, note_wait, (void *)&name);
    return name;
}
