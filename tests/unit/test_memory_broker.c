#include "base/memory.h"
#include "broker/memory/cluster.h"
#include "broker/open.h"
#include "unit/unit.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static struct subscription_config orders = {
    .topic = "orders", .group = "g", .poison_topic = "poison", .state_topic = "state"};
static const struct place first = {"orders", "0"}, second = {"orders", "1"};
static struct clock now;
static struct memory_cluster *cluster;

/* A client, and a log of all that it is told. */
struct user {
    struct broker *broker;
    struct member *member;
    struct request request;
    bool done, refuses;
    char log[2048];
};

__attribute__((format(printf, 2, 3))) static void note(struct user *user, const char *format, ...)
{
    size_t used = strlen(user->log);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(user->log + used, sizeof user->log - used, format, args);
    va_end(args);
}

static void expect(struct user *user, const char *text)
{
    ck_assert_msg(strstr(user->log, text), "no \"%s\" in \"%s\"", text, user->log);
    user->log[0] = '\0';
}

static void on_done(void *ctx, const struct broker_reply *reply)
{
    ((struct user *)ctx)->done = true;
    note(ctx, "status %d at %d %s;", reply->status, (int)(reply->offsets ? reply->offsets[0] : reply->offset),
         reply->error ? reply->error : "");
    for (size_t i = 0; i < reply->count && (reply->topics || reply->queues); i++)
        note(ctx, "%s,", reply->topics ? reply->topics[i] : reply->queues[i].name);
}

static void on_read(void *ctx, const struct message *message)
{
    note(ctx, "%.*s;", (int)message->body.size, message->body.data);
}

static bool on_message(void *ctx, const struct message *message)
{
    on_read(ctx, message);
    return !((struct user *)ctx)->refuses;
}

static void on_progress(void *ctx, int64_t next, int64_t end)
{
    ((struct user *)ctx)->done = next == end;
    note(ctx, "%d/%d;", (int)next, (int)end);
}

static void on_moved(void *ctx, int64_t offset, const char *why)
{
    note(ctx, "moved %d;", (int)offset);
}

static void on_assign(void *ctx, struct place place)
{
    note(ctx, "assign %s;", place.queue);
}

static void on_lease(void *ctx, struct place place, int64_t until_ms)
{
    note(ctx, "lease %s;", place.queue);
}

static void on_refused(void *ctx, struct place place, bool taken, const char *why)
{
    note(ctx, "refused %s;", place.queue);
}

static void on_revoke(void *ctx, struct place place, int64_t within_ms)
{
    note(ctx, "revoke %s;", place.queue);
}

static void on_members(void *ctx, size_t count, size_t foreign)
{
    note(ctx, "members %zu %zu;", count, foreign);
}

static const struct stream_events stream_events = {on_message, on_progress, on_moved};
static const struct member_events member_events = {on_assign, on_lease, on_refused, on_revoke,
                                                   .on_members = on_members};

static void start(void)
{
    clock_init(&now, 1000000, 1000000);
    cluster = memory_cluster_new(&now);
    memory_provision(cluster, &orders, 2);
}

static void adopt(struct user *user, struct broker *broker)
{
    *user = (struct user){.broker = broker, .request = {on_done, on_read, user}};
}

static void join(struct user *user, const char *id)
{
    adopt(user, memory_client_new(cluster, &now, id));
    user->member = user->broker->ops->join(user->broker, &orders, &member_events, user);
    clock_run(&now);
}

static void write_body(struct user *user, struct span body)
{
    user->done = false;
    user->broker->ops->write(user->broker, first, &(struct message){.body = body}, 1, &user->request);
}

static struct stream *follow(struct user *user, int64_t offset)
{
    struct stream_options options = {first, offset, .member = user->member, .events = &stream_events,
                                     .ctx = user};
    struct stream *stream = user->broker->ops->open_stream(user->broker, &options);
    user->broker->ops->set_room(stream, 10000);
    user->done = false;
    return stream;
}

static void finish(struct user *user)
{
    user->broker->ops->free(user->broker);
    memory_cluster_free(cluster);
}

START_TEST(a_queue_moves_only_once_it_is_released)
{
    struct user a, b;
    start();
    join(&a, "mq-sidecar-a");
    expect(&a, "members 1 0;assign 0;assign 1;lease 0;lease 1;");
    join(&b, "other");
    expect(&a, "members 2 1;lease 0;lease 1;revoke 1;");
    expect(&b, "assign 1;refused 1;");
    a.broker->ops->release(a.member, second);
    clock_run(&now);
    expect(&b, "lease 1;");
    a.broker->ops->free(a.broker);
    finish(&b);
}
END_TEST

START_TEST(a_dead_members_lock_expires_or_is_broken)
{
    struct user a, b;
    start();
    join(&a, "mq-sidecar-a");
    join(&b, "mq-sidecar-b");
    b.broker->ops->evict(b.member, second, "mq-sidecar-a");
    clock_advance(&now, 1000);
    ck_assert_str_eq(memory_lock_holder(cluster, "g", second), "mq-sidecar-a");
    a.broker->ops->free(a.broker);
    b.broker->ops->evict(b.member, second, "mq-sidecar-a");
    clock_advance(&now, MEMORY_LOCK_MS - 2000);
    ck_assert_str_eq(memory_lock_holder(cluster, "g", second), "mq-sidecar-b");
    ck_assert_str_eq(memory_lock_holder(cluster, "g", first), "mq-sidecar-a");
    clock_advance(&now, 4000);
    ck_assert_str_eq(memory_lock_holder(cluster, "g", first), "mq-sidecar-b");
    finish(&b);
}
END_TEST

START_TEST(a_stream_filters_waits_and_repeats_what_was_refused)
{
    struct user a;
    start();
    orders.tags = (struct word_list){(char *[]){"A"}, 1};
    join(&a, "mq-sidecar-a");
    orders.tags = (struct word_list){0};
    struct stream *stream = follow(&a, 0);
    clock_run(&now);
    expect(&a, "0/0;");
    a.refuses = true;
    memory_append(cluster, first, &(struct message){.tag = SPAN("B"), .body = SPAN("b")});
    memory_append(cluster, first, &(struct message){.tag = SPAN("A"), .body = SPAN("a")});
    clock_run(&now);
    ck_assert_str_eq(a.log, "a;1/2;");
    a.refuses = false;
    a.broker->ops->set_room(stream, 1);
    clock_run(&now);
    expect(&a, "a;1/2;a;2/2;");
    memory_expire(cluster, first, 1);
    follow(&a, 0);
    clock_run(&now);
    expect(&a, "moved 1;");
    finish(&a);
}
END_TEST

static void assert_log_equals(struct user *user, const char *expected)
{
    clock_run(&now);
    ck_assert_str_eq(user->log, expected);
    user->log[0] = '\0';
}

START_TEST(a_removed_queue_is_unreadable_until_the_topic_grows)
{
    struct user a;
    start();
    adopt(&a, memory_client_new(cluster, &now, "a"));
    memory_append(cluster, second, &(struct message){.body = SPAN("kept")});
    memory_resize_topic(cluster, "orders", 1);
    a.broker->ops->list_queues(a.broker, "orders", &a.request);
    assert_log_equals(&a, "status 0 at 0 ;0,");
    a.broker->ops->list_queues(a.broker, "state", &a.request);
    assert_log_equals(&a, "status 0 at 0 ;0,1,");
    a.broker->ops->read(a.broker, "g", second, 0, 1, &a.request);
    assert_log_equals(&a, "status 2 at 0 topic orders has no queue 1;");
    memory_resize_topic(cluster, "orders", 3);
    a.broker->ops->read(a.broker, "g", second, 0, 1, &a.request);
    assert_log_equals(&a, "kept;status 0 at 1 ;");
    finish(&a);
}
END_TEST

START_TEST(a_removed_queue_has_an_owner_only_while_it_is_retained)
{
    struct user a;
    start();
    join(&a, "mq-sidecar-a");
    memory_resize_topic(cluster, "orders", 1);
    clock_advance(&now, MEMORY_RENEW_MS);
    expect(&a, "revoke 1;");
    a.broker->ops->release(a.member, second);
    assert_log_equals(&a, "lease 0;lease 0;"); /* the unlock triggers a second renewal */
    a.broker->ops->retain_queues(a.member, &(struct word_list){(char *[]){"1", "3", "invalid"}, 3});
    clock_advance(&now, MEMORY_RENEW_MS);
    assert_log_equals(&a, "lease 0;assign 1;assign 3;lease 0;lease 1;lease 3;");
    a.broker->ops->retain_queues(a.member, &(struct word_list){(char *[]){"3"}, 1});
    clock_advance(&now, MEMORY_RENEW_MS);
    assert_log_equals(&a, "lease 0;lease 1;revoke 1;lease 3;");
    finish(&a);
}
END_TEST

START_TEST(deleting_a_topic_deletes_its_messages_and_group_offsets)
{
    struct user a;
    start();
    adopt(&a, memory_client_new(cluster, &now, "a"));
    memory_append(cluster, first, &(struct message){.body = SPAN("deleted")});
    memory_reset(cluster, "g", first, 1);
    a.broker->ops->list_group_topics(a.broker, "g", "state", &a.request);
    assert_log_equals(&a, "status 0 at 0 ;orders,");
    memory_delete_topic(cluster, "orders");
    a.broker->ops->list_queues(a.broker, "orders", &a.request);
    assert_log_equals(&a, "status 2 at 0 the memory broker has no topic orders;");
    memory_create_topic(cluster, "orders", 2);
    a.broker->ops->list_group_topics(a.broker, "g", "state", &a.request);
    assert_log_equals(&a, "status 0 at 0 ;");
    ck_assert_int_eq(memory_end(cluster, first), 0);
    finish(&a);
}
END_TEST

static struct memory_fate delay_requests(void *ctx, const struct memory_packet *packet)
{
    return (struct memory_fate){.delay_ms = packet->is_reply ? 0 : 5000};
}

START_TEST(a_write_that_timed_out_can_land_after_its_client_died)
{
    struct user a;
    start();
    adopt(&a, memory_client_new(cluster, &now, "a"));
    memory_client_set_network(a.broker, delay_requests, NULL);
    write_body(&a, SPAN("late"));
    clock_advance(&now, MEMORY_TIMEOUT_MS);
    expect(&a, "did not reply in time");
    a.broker->ops->free(a.broker);
    ck_assert_int_eq(memory_end(cluster, first), 0);
    clock_advance(&now, 2000);
    assert_span(memory_message(cluster, first, 0)->body, "late");
    memory_cluster_free(cluster);
}
END_TEST

START_TEST(a_full_broker_deletes_only_what_was_committed)
{
    static const char body[3000];
    struct user a;
    start();
    memory_limits(cluster)->total_bytes = 8000;
    adopt(&a, memory_client_new(cluster, &now, NULL));
    for (int i = 0; i < 3; i++) {
        write_body(&a, (struct span){body, sizeof body});
        clock_run(&now);
    }
    expect(&a, "status 0 at 1 ;status 1 at 0 the memory broker is full");
    memory_reset(cluster, "g", first, 1);
    write_body(&a, (struct span){body, sizeof body});
    clock_run(&now);
    expect(&a, "status 0 at 2");
    ck_assert_ptr_null(memory_message(cluster, first, 0));
    ck_assert_ptr_nonnull(memory_message(cluster, first, 1));
    finish(&a);
}
END_TEST

START_TEST(a_command_reaches_the_daemon_or_says_that_there_is_none)
{
    unit_enter_folder();
    struct config config = {.sidecar.state_dir = ".", .broker.queues = 2};
    config.subscriptions = &orders;
    config.subscription_count = 1;
    struct loop *loop = loop_new();
    struct error err;
    struct user command;
    adopt(&command, memory_open(&(struct broker_setup){loop, &config}, &err));
    command.broker->ops->provision(command.broker, &orders, false, &command.request);
    ck_assert(loop_until(loop, &command.done, 10000));
    expect(&command, "status 0");
    write_body(&command, SPAN("lost"));
    ck_assert(loop_until(loop, &command.done, 10000));
    expect(&command, "start `mq-sidecar run` first");

    struct broker *daemon = memory_open(&(struct broker_setup){loop, &config, "mq-sidecar-a"}, &err);
    write_body(&command, SPAN("hello"));
    ck_assert(loop_until(loop, &command.done, 10000));
    follow(&command, 0);
    ck_assert(loop_until(loop, &command.done, 10000));
    expect(&command, "status 0 at 0 ;hello;1/1;");

    command.broker->ops->free(command.broker);
    daemon->ops->free(daemon);
    loop_free(loop);
}
END_TEST

UNIT_MAIN("memory_broker", a_queue_moves_only_once_it_is_released, a_dead_members_lock_expires_or_is_broken,
          a_stream_filters_waits_and_repeats_what_was_refused,
          a_removed_queue_is_unreadable_until_the_topic_grows,
          a_removed_queue_has_an_owner_only_while_it_is_retained,
          deleting_a_topic_deletes_its_messages_and_group_offsets,
          a_write_that_timed_out_can_land_after_its_client_died,
          a_full_broker_deletes_only_what_was_committed,
          a_command_reaches_the_daemon_or_says_that_there_is_none)
