#include "cli/doctor/diagnosis.h"

#include "base/memory.h"
#include "cli/plural.h"
#include "ops/findings.h"

#include <inttypes.h>
#include <math.h>

/* Fewer messages than this to a queue say nothing about how even the queues are. */
enum { EVEN_MIN_MESSAGES = 200 };

void diagnosis_add(struct diagnosis *diagnosis, enum grade grade, const char *check, char *text,
                   const char *fix)
{
    ARRAY_PUSH(diagnosis->remarks, diagnosis->count) =
        (struct remark){grade, check, text, fix ? xstrdup(fix) : NULL};
}

void diagnosis_clear(struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->count; i++) {
        free(diagnosis->remarks[i].text);
        free(diagnosis->remarks[i].fix);
    }
    free(diagnosis->remarks);
    *diagnosis = (struct diagnosis){diagnosis->config};
}

void diagnose_failure(struct diagnosis *diagnosis, const char *check, enum broker_status status,
                      const char *error, const char *missing_fix)
{
    const char *fix =
        "see that the broker is up and can be reached from here, and check `address` and `tls` in [broker]";
    if (status == BROKER_MISSING)
        fix = missing_fix;
    else if (status == BROKER_DENIED)
        fix = "check `username` and `password` in [broker], and that user's permissions on the broker";
    diagnosis_add(diagnosis, GRADE_PROBLEM, check, xstrdup(error), fix);
}

void diagnose_source(struct diagnosis *diagnosis, const struct queue_list *source)
{
    diagnosis_add(
        diagnosis, GRADE_OK, "topic",
        xprintf("%s has %zu queue%s", diagnosis->config->topic, source->count, plural(source->count)), NULL);
}

void diagnose_side_topic(struct diagnosis *diagnosis, const char *topic, const struct queue_list *queues,
                         const struct queue_list *source)
{
    const char *missing = NULL, *read_only = NULL;
    for (size_t i = source->count; i--;) {
        struct error unused;
        const char *name = source->queues[i].name;
        if (!queue_list_has(queues, name))
            missing = name;
        else if (!queue_list_find(queues, name, &unused)->writable)
            read_only = name;
    }
    if (missing)
        diagnosis_add(diagnosis, GRADE_PROBLEM, "poison",
                      xprintf("%s has no queue %s, so that source queue would wait", topic, missing),
                      RUN_INIT);
    else if (read_only)
        diagnosis_add(diagnosis, GRADE_PROBLEM, "poison",
                      xprintf("queue %s of %s is read-only", read_only, topic),
                      "give the topic write permission on the broker");
    else
        diagnosis_add(diagnosis, GRADE_OK, "poison", xprintf("%s has a queue for each source queue", topic),
                      NULL);
}

void diagnose_members(struct diagnosis *diagnosis, const struct member_list *members, size_t queue_count)
{
    const struct subscription_config *config = diagnosis->config;
    size_t foreign = members->count - members->sidecars;
    diagnosis_add(diagnosis, GRADE_OK, "members",
                  xprintf("%s has %zu member%s", config->group, members->count, plural(members->count)),
                  NULL);
    for (size_t i = 0; i < members->count; i++) {
        const struct member_info *member = &members->members[i];
        if (member->differs)
            diagnosis_add(diagnosis, GRADE_PROBLEM, "members",
                          xprintf("%s subscribes differently (%s), so messages can be skipped or left unread",
                                  member->id, member->subscription),
                          "give every member the same topic and filter, or use another group");
    }
    if (config->broadcast)
        return;
    if (foreign)
        diagnosis_add(diagnosis, GRADE_WARNING, "members",
                      xprintf("%zu of them %s not a sidecar%s", foreign, foreign == 1 ? "is" : "are",
                              config->after_poison == AFTER_POISON_HOLD_KEY
                                  ? ", so a poisoned message halts its queue instead of holding its key"
                                  : ""),
                      "finish moving the group to sidecars");
    if (members->count > queue_count)
        diagnosis_add(diagnosis, GRADE_WARNING, "members",
                      xprintf("there are only %zu queues, so %zu of them get%s nothing", queue_count,
                              members->count - queue_count, members->count - queue_count == 1 ? "s" : ""),
                      "run fewer members and use `order = key` for more handlers, or add queues");
}

/* Queues in which the group has no offset. `start` is for a new group: a queue added later is read whole. */
static void diagnose_fresh(struct diagnosis *diagnosis, size_t queues, int64_t messages, bool new_group)
{
    bool skips = new_group && messages && diagnosis->config->start.kind == POSITION_LATEST;
    const char *outcome = skips       ? "; `start = latest` will skip them"
                          : new_group ? "; `start` says where it begins"
                                      : "";
    diagnosis_add(diagnosis, skips ? GRADE_WARNING : GRADE_OK, "offsets",
                  xprintf("the group has no offset yet in %zu queue%s, holding %" PRId64 " message%s%s",
                          queues, plural(queues), messages, plural((size_t)messages), outcome),
                  skips ? "set `start = earliest` if they are wanted" : NULL);
}

void diagnose_offsets(struct diagnosis *diagnosis, const struct extents *extents)
{
    int64_t lag = 0, unread = 0, expired = 0;
    size_t fresh = 0, beyond = 0, count = extents->queues->count;
    for (size_t i = 0; i < count; i++) {
        int64_t commit = extents->commit[i], first = extents->first[i], end = extents->end[i];
        fresh += commit < 0;
        beyond += commit > end;
        unread += commit < 0 ? end - first : 0;
        expired += commit >= 0 && commit < first ? first - commit : 0;
        lag += commit >= 0 && commit < end ? end - (commit < first ? first : commit) : 0;
    }
    if (fresh < count)
        diagnosis_add(diagnosis, GRADE_OK, "offsets", xprintf("the group is %" PRId64 " behind", lag), NULL);
    if (fresh)
        diagnose_fresh(diagnosis, fresh, unread, fresh == count);
    if (expired)
        diagnosis_add(diagnosis, GRADE_PROBLEM, "offsets",
                      xprintf("%" PRId64 " expired on the broker before the group read them", expired),
                      "have the producer send them again, and lengthen the topic's retention");
    if (beyond)
        diagnosis_add(diagnosis, GRADE_WARNING, "offsets",
                      xprintf("the group's offset is past the end of %zu queue%s", beyond, plural(beyond)),
                      "if the topic was created anew, move the group with 'mq-sidecar seek'");
}

/* The messages of the last RATE_WINDOW_MS. */
struct traffic {
    int64_t total, most;
    const char *busiest; /* the queue that had `most` */
};

static struct traffic count_traffic(const struct extents *extents)
{
    struct traffic traffic = {0};
    for (size_t i = 0; i < extents->queues->count; i++) {
        int64_t count = extents->end[i] > extents->window[i] ? extents->end[i] - extents->window[i] : 0;
        traffic.total += count;
        if (count > traffic.most) {
            traffic.most = count;
            traffic.busiest = extents->queues->queues[i].name;
        }
    }
    return traffic;
}

static double per_second(int64_t count)
{
    return (double)count * 1000 / RATE_WINDOW_MS;
}

static void diagnose_slots(struct diagnosis *diagnosis, struct traffic traffic, int64_t handler_ms)
{
    double slot_rate = (double)diagnosis->config->batch * 1000 / (double)handler_ms;
    double slots = ceil(per_second(traffic.total) / slot_rate);
    diagnosis_add(diagnosis, GRADE_OK, "rate",
                  xprintf("%" PRId64 " came in the last minute, %.1f a second; at %" PRId64
                          "ms a call (--handler-time) the group needs at least %.0f slot%s",
                          traffic.total, per_second(traffic.total), handler_ms, slots, plural((size_t)slots)),
                  NULL);
    if (diagnosis->config->order == ORDER_QUEUE && per_second(traffic.most) > slot_rate)
        diagnosis_add(diagnosis, GRADE_WARNING, "rate",
                      xprintf("queue %s gets %.1f a second, and `order = queue` can handle only %.1f of them",
                              traffic.busiest, per_second(traffic.most), slot_rate),
                      "use `order = key`, or a larger `batch`");
}

void diagnose_rate(struct diagnosis *diagnosis, const struct extents *extents, int64_t handler_ms)
{
    struct traffic traffic = count_traffic(extents);
    if (!traffic.total) {
        diagnosis_add(diagnosis, GRADE_OK, "rate", xstrdup("no message came in the last minute"), NULL);
        return;
    }
    diagnose_slots(diagnosis, traffic, handler_ms);
    double mean = (double)traffic.total / (double)extents->queues->count;
    double excess_percent = ((double)traffic.most - mean) * 100 / mean;
    if (mean >= EVEN_MIN_MESSAGES && excess_percent > FINDINGS_UNEVEN_PERCENT)
        diagnosis_add(
            diagnosis, GRADE_WARNING, "rate",
            xprintf("queue %s gets %.0f%% more than the average queue", traffic.busiest, excess_percent),
            "have the producer shard by a key with more values");
}
