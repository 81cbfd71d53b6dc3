/* A member of a group on the memory broker. One call at a time tells the cluster which locks it wants, and
 * brings back its share, so a late unlock can never undo a later lock. */
#include "broker/memory/client.h"
#include "broker/memory/store.h"

#include <stdio.h>
#include <stdlib.h>

struct holding {
    enum { HOLDING_NONE, HOLDING_ASSIGNED, HOLDING_REVOKED } state;
    char *evict;
    bool is_retained; /* listed in the last retain_queues */
};

struct member {
    struct memory_client *client;
    TAILQ_ENTRY(member) link;
    char *topic, *group;
    bool broadcast;
    struct word_list tags;
    const struct member_events *events;
    void *ctx;

    struct holding *holdings; /* by queue */
    size_t holding_count;
    size_t member_count, foreign_count;
    bool troubled, leaving, left;

    struct memory_call *call;
    int64_t sent_ms;
    bool outdated; /* something changed while the call was out */
    struct timer timer;
    struct task task;
    struct memory_watch watch;
};

char *memory_member_group(const struct member *member, const char *group)
{
    return member && member->broadcast ? xprintf("%s@%s", group, member->client->id) : xstrdup(group);
}

bool memory_member_takes(const struct member *member, const struct message *message)
{
    return !member->tags.count || word_list_index(&member->tags, message->tag) >= 0;
}

/* A removed queue is allocated by its index alone, so sidecars agree even if they retain different lists. */
static bool is_allocated(const struct member *member, const struct memory_call *call, size_t index)
{
    if (index < call->queue_count)
        return index >= call->share_start && index < call->share_end;
    size_t sidecar_count = call->member_count - call->foreign_count;
    return member->holdings[index].is_retained && sidecar_count &&
           index % sidecar_count == call->sidecar_index;
}

static void extend_holdings(struct member *member, size_t count)
{
    while (member->holding_count < count)
        ARRAY_PUSH(member->holdings, member->holding_count) = (struct holding){0};
}

static void learn_of_queue(struct member *member, const struct memory_call *call, size_t index)
{
    char name[24];
    (void)snprintf(name, sizeof name, "%zu", index);
    struct place place = {member->topic, name};
    const struct memory_claim *claim = index < call->claim_count ? &call->claims[index] : NULL;
    bool asked = claim && claim->wanted;
    bool ours = is_allocated(member, call, index);

    /* A callback may call retain_queues, which can reallocate member->holdings. */
    if (member->holdings[index].state == HOLDING_NONE) {
        if (ours && !asked) {
            member->holdings[index].state = HOLDING_ASSIGNED;
            task_soon(&member->task);
            member->events->on_assign(member->ctx, place);
        }
        return;
    }
    if (asked && claim->granted)
        member->events->on_lease(member->ctx, place, member->sent_ms + BROKER_LEASE_MS);
    else if (asked)
        member->events->on_refused(member->ctx, place, true, "another client has the lock");
    if (asked && claim->reset >= 0 && member->holdings[index].state != HOLDING_NONE)
        member->events->on_reset(member->ctx, place, claim->reset);
    if (!ours && member->holdings[index].state == HOLDING_ASSIGNED) {
        member->holdings[index].state = HOLDING_REVOKED;
        member->events->on_revoke(member->ctx, place, INT64_MAX);
    }
}

static void on_renewed(void *ctx, struct memory_call *call)
{
    struct member *member = ctx;
    bool failed = call->status != BROKER_OK;
    member->call = NULL;
    timer_at(&member->timer, member->sent_ms + MEMORY_RENEW_MS);
    if (member->outdated)
        task_soon(&member->task);
    if (failed != member->troubled) {
        member->troubled = failed;
        member->events->on_trouble(member->ctx, call->error);
    }
    if (failed || member->leaving)
        return;
    if (call->member_count != member->member_count || call->foreign_count != member->foreign_count) {
        member->member_count = call->member_count;
        member->foreign_count = call->foreign_count;
        member->events->on_members(member->ctx, call->member_count, call->foreign_count);
    }
    extend_holdings(member, call->queue_count);
    for (size_t i = 0; i < member->holding_count && !member->leaving; i++)
        learn_of_queue(member, call, i);
}

static struct memory_call *call_for(const struct member *member, enum memory_verb verb)
{
    return memory_call_new(verb, (struct place){member->topic}, member->group, member->client->id);
}

static void renew(void *ctx)
{
    struct member *member = ctx;
    member->outdated = member->call != NULL;
    if (member->call || member->leaving)
        return;
    struct memory_call *call = call_for(member, MEMORY_RENEW);
    call->claims = xcalloc(member->holding_count, sizeof *call->claims);
    call->claim_count = member->holding_count;
    for (size_t i = 0; i < member->holding_count; i++) {
        struct holding *holding = &member->holdings[i];
        call->claims[i] = (struct memory_claim){holding->state != HOLDING_NONE, holding->evict, .reset = -1};
        holding->evict = NULL;
    }
    member->call = call;
    member->sent_ms = clock_now_ms(member->client->clock);
    memory_client_send(member->client, call, on_renewed, member);
}

struct member *memory_join(struct broker *broker, const struct subscription_config *subscription,
                           const struct member_events *events, void *ctx)
{
    struct memory_client *client = memory_client_of(broker);
    if (client->own_queues)
        memory_provision(client->cluster, subscription, client->own_queues);
    struct member *member = xmalloc(sizeof *member);
    *member = (struct member){.client = client,
                              .topic = xstrdup(subscription->topic),
                              .broadcast = subscription->broadcast,
                              .events = events,
                              .ctx = ctx};
    member->group = memory_member_group(member, subscription->group);
    for (size_t i = 0; i < subscription->tags.count; i++)
        ARRAY_PUSH(member->tags.words, member->tags.count) = xstrdup(subscription->tags.words[i]);
    timer_init(&member->timer, client->clock, renew, member);
    task_init(&member->task, client->clock, renew, member);
    task_soon(&member->task);
    member->watch = (struct memory_watch){member->group, &member->task};
    TAILQ_INSERT_TAIL(&client->cluster->watches, &member->watch, link);
    TAILQ_INSERT_TAIL(&client->members, member, link);
    return member;
}

static struct holding *holding_at(struct member *member, struct place place)
{
    return &member->holdings[strtoul(place.queue, NULL, 10)];
}

void memory_retain_queues(struct member *member, const struct word_list *queues)
{
    for (size_t i = 0; i < member->holding_count; i++)
        member->holdings[i].is_retained = false;
    for (size_t i = 0; i < queues->count; i++) {
        size_t index = memory_parse_queue_index(queues->words[i]);
        if (index < MEMORY_MAX_QUEUES) {
            extend_holdings(member, index + 1);
            member->holdings[index].is_retained = true;
        }
    }
}

void memory_release(struct member *member, struct place place)
{
    holding_at(member, place)->state = HOLDING_NONE;
    task_soon(&member->task);
}

/* Rides on the next renewal, which comes sooner, but not at once: each refusal may bring another of these. */
void memory_evict(struct member *member, struct place place, const char *owner)
{
    struct holding *holding = holding_at(member, place);
    free(holding->evict);
    holding->evict = xstrdup(owner);
    timer_by(&member->timer, member->sent_ms + MEMORY_RENEW_MS / 4);
}

static void on_left(void *ctx, struct memory_call *call)
{
    struct member *member = ctx;
    member->call = NULL;
    member->left = call->status == BROKER_OK;
    member->events->on_left(member->ctx);
}

void memory_leave(struct member *member)
{
    member->leaving = true;
    memory_client_abandon(member->call);
    member->call = call_for(member, MEMORY_LEAVE);
    memory_client_send(member->client, member->call, on_left, member);
}

void memory_close_member(struct member *member)
{
    if (!member)
        return;
    struct memory_client *client = member->client;
    memory_client_abandon(member->call);
    if (!member->left) {
        struct memory_call *news = call_for(member, MEMORY_HANG_UP);
        memory_client_send(client, news, NULL, NULL);
        memory_client_abandon(news);
    }
    timer_stop(&member->timer);
    task_stop(&member->task);
    TAILQ_REMOVE(&client->cluster->watches, &member->watch, link);
    TAILQ_REMOVE(&client->members, member, link);
    for (size_t i = 0; i < member->holding_count; i++)
        free(member->holdings[i].evict);
    for (size_t i = 0; i < member->tags.count; i++)
        free(member->tags.words[i]);
    free(member->holdings);
    free(member->tags.words);
    free(member->topic);
    free(member->group);
    free(member);
}
