#include "broker/rocketmq/fastjson.h"
#include "broker/rocketmq/filter.h"
#include "broker/rocketmq/route.h"
#include "unit/unit.h"

#include <stdlib.h>

static struct rmq_route parsed(const char *text)
{
    struct rmq_route route;
    struct error err = {""};
    ck_assert_msg(rmq_route_parse(span_of(text), &route, &err), "%s", err.text);
    return route;
}

static const char two_brokers[] =
    "{\"brokerDatas\":[{\"brokerAddrs\":{1:\"slave:1\",0:\"0:0:0:0:0:0:0:1:10911\"},\"brokerName\":\"b\"},"
    "{\"brokerAddrs\":{\"1\":\"slave:2\"},\"brokerName\":\"a\"}],\"queueDatas\":["
    "{\"brokerName\":\"b\",\"perm\":6,\"readQueueNums\":3,\"writeQueueNums\":2},"
    "{\"brokerName\":\"a\",\"perm\":4,\"readQueueNums\":5,\"writeQueueNums\":5}]}";

START_TEST(only_id_0_is_a_master_whether_keys_are_bare_or_quoted)
{
    struct rmq_route route = parsed(two_brokers);
    ck_assert_str_eq(route.shards[0].broker, "a");
    ck_assert_ptr_null(route.shards[0].master);
    ck_assert_str_eq(route.shards[1].master, "0:0:0:0:0:0:0:1:10911");
    ck_assert_str_eq(route.shards[1].slaves.words[0], "slave:1");
    ck_assert_uint_eq(rmq_route_masters(&route), 1);
    ck_assert_int_eq(rmq_shard_readable(&route.shards[0]), 5);
    rmq_route_clear(&route);
}
END_TEST

START_TEST(static_topics_and_absurd_routes_are_refused)
{
    struct rmq_route route;
    struct error err;
    ck_assert(
        !rmq_route_parse(SPAN("{\"queueDatas\":[],\"topicQueueMappingByBroker\":{\"a\":{}}}"), &route, &err));
    ck_assert_ptr_nonnull(strstr(err.text, "static topic"));
    ck_assert(!rmq_route_parse(SPAN("{\"queueDatas\":[{\"brokerName\":\"a\",\"readQueueNums\":2000000000}]}"),
                               &route, &err));
    for (size_t size = 0; size < strlen(two_brokers); size++)
        ck_assert(!rmq_route_parse((struct span){two_brokers, size}, &route, &err));
}
END_TEST

START_TEST(a_broker_that_leaves_the_route_is_remembered_for_a_while)
{
    struct rmq_route route = parsed(two_brokers);
    for (int64_t now_ms = 1; now_ms <= 1 + RMQ_ABSENCE_MS; now_ms += RMQ_ABSENCE_MS / 2) {
        ck_assert_uint_eq(route.count, 2);
        struct rmq_route fresh = parsed("{\"queueDatas\":[{\"brokerName\":\"b\"}]}");
        rmq_route_update(&route, &fresh, now_ms);
        const struct rmq_shard *absent = rmq_route_find(&route, "a");
        ck_assert(!absent || (absent->absent_since_ms == 1 && rmq_shard_readable(absent) == 0));
    }
    ck_assert_uint_eq(route.count, 1);
    rmq_route_clear(&route);
}
END_TEST

START_TEST(members_get_consecutive_runs_with_the_longer_ones_first)
{
    unsigned seed = 20;
    for (int round = 0; round < 500; round++) {
        struct rmq_shard shards[4];
        struct rmq_route route = {shards, 1 + (size_t)rand_r(&seed) % 4};
        size_t members = 1 + (size_t)rand_r(&seed) % 40;
        size_t total = 0;
        for (size_t i = 0; i < route.count; i++) {
            shards[i] =
                (struct rmq_shard){.read_queues = rand_r(&seed) % 17, .perm = rand_r(&seed) % 5 ? 6 : 2};
            total += shards[i].perm == 6 ? (size_t)shards[i].read_queues : 0;
        }
        size_t member = 0;
        size_t dealt = 0;
        for (size_t i = 0; i < route.count; i++) {
            for (int id = 0; id < rmq_shard_readable(&shards[i]); id++) {
                ck_assert_msg(rmq_route_owner(&route, &shards[i], id, members) == member, "round %d", round);
                if (++dealt == total / members + (member < total % members)) {
                    member++;
                    dealt = 0;
                }
            }
        }
    }
}
END_TEST

START_TEST(ids_sort_by_utf16_unit_and_keep_duplicates)
{
    char *words[] = {"\xEF\xBC\xA1", "b", "\xF0\x9F\x98\x80", "10.0.0.9", "b", "10.0.0.10"};
    rmq_sort_ids(&(struct word_list){words, 6});
    char *joined = word_list_join(&(struct word_list){words, 6}, " ");
    ck_assert_str_eq(joined, "10.0.0.10 10.0.0.9 b b \xF0\x9F\x98\x80 \xEF\xBC\xA1");
    free(joined);
}
END_TEST

START_TEST(tags_hash_as_in_java)
{
    ck_assert_int_eq(rmq_tag_hash(SPAN("Aa")), 2112);
    ck_assert_int_eq(rmq_tag_hash(SPAN("polygenelubricants")), INT32_MIN);
    ck_assert_int_eq(rmq_tag_hash(SPAN("\xF0\x9F\x98\x80")), 0xD83D * 31 + 0xDE00);
}
END_TEST

static bool same(const struct rmq_filter *filter, const char *type, const char *expression)
{
    json_t *other = json_pack("{ss ss}", "expressionType", type, "subString", expression);
    bool result = rmq_filter_same(filter, other);
    json_decref(other);
    return result;
}

START_TEST(filters_are_compared_by_meaning)
{
    struct rmq_filter filter;
    rmq_filter_init(&filter, &(struct subscription_config){.tags = {(char *[]){"A", "B"}, 2}});
    ck_assert(same(&filter, "TAG", " B||A "));
    ck_assert(!same(&filter, "TAG", "A") && !same(&filter, "TAG", "*") && !same(&filter, "SQL92", "A || B"));
    ck_assert(rmq_filter_passes(&filter, SPAN("B")) && !rmq_filter_passes(&filter, SPAN("")));
    rmq_filter_clear(&filter);
    rmq_filter_init(&filter, NULL);
    ck_assert(same(&filter, "TAG", "") && !same(&filter, "TAG", "A"));
    rmq_filter_clear(&filter);
}
END_TEST

START_TEST(retained_queues_are_shared_among_sidecars_only)
{
    struct word_list ids = {(char *[]){"10.0.0.1@7", "mq-sidecar-a", "mq-sidecar-b", "zone@1"}, 4};
    ck_assert_str_eq(rmq_find_retained_owner(&ids, 2), "mq-sidecar-a");
    ck_assert_str_eq(rmq_find_retained_owner(&ids, 3), "mq-sidecar-b");
    ids.count = 1;
    ck_assert_ptr_null(rmq_find_retained_owner(&ids, 2));
}
END_TEST

UNIT_MAIN("rocketmq_route", only_id_0_is_a_master_whether_keys_are_bare_or_quoted,
          static_topics_and_absurd_routes_are_refused,
          a_broker_that_leaves_the_route_is_remembered_for_a_while,
          members_get_consecutive_runs_with_the_longer_ones_first, ids_sort_by_utf16_unit_and_keep_duplicates,
          tags_hash_as_in_java, filters_are_compared_by_meaning,
          retained_queues_are_shared_among_sidecars_only)
