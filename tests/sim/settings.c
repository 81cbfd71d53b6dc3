/* An operator's changes to `key`, `group` and `poison_topic`, made without regard to open cases. A change of
 * `group` on one sidecar alone is a second service that shares the poison topic. */
#include "sim/world.h"

/* A queue that another group has consumed may be read again for this long. */
enum { REWIND_MS = 90000 };

static struct consumer *get_consumer(struct feed *feed, size_t sidecar_index)
{
    return &feed->world->sidecars[sidecar_index].consumers[feed - feed->world->feeds];
}

/* A sidecar that is frozen or down gets the settings with its next reload or start. */
static void apply_settings(struct sidecar *sidecar)
{
    if (!sidecar_is_awake(sidecar))
        return;
    if (random_percent(sidecar->world, 65))
        sidecar_reload(sidecar);
    else
        sidecar_stop(sidecar);
}

/* Gives the other sidecars the consumer's new settings, in half of all cases. */
static void deploy_settings(struct consumer *consumer)
{
    struct feed *feed = consumer->feed;
    bool is_everywhere = random_percent(feed->world, 50);
    for (size_t i = 0; i < feed->world->scenario.sidecars; i++) {
        struct consumer *other = get_consumer(feed, i);
        if (other != consumer && !is_everywhere)
            continue;
        other->key_setting = consumer->key_setting;
        other->source = consumer->source;
        apply_settings(other->sidecar);
    }
}

void settings_change_key(struct consumer *consumer)
{
    consumer->key_setting =
        consumer->key_setting == KEY_SETTING_MESSAGE ? KEY_SETTING_PROPERTY : KEY_SETTING_MESSAGE;
    deploy_settings(consumer);
}

void settings_change_source(struct consumer *consumer)
{
    consumer->source = consumer->source == SOURCE_ORIGINAL ? SOURCE_CHANGED : SOURCE_ORIGINAL;
    consumer->feed->source = consumer->source;
    deploy_settings(consumer);
}

void settings_on_join(struct consumer *consumer, const struct subscription_config *subscription)
{
    struct feed *feed = consumer->feed;
    bool is_other_group = strcmp(subscription->group, feed->group_names[SOURCE_ORIGINAL]) != 0;
    consumer->joined_source =
        is_other_group ? SOURCE_CHANGED : feed_get_topic_source(feed, subscription->state_topic);
    world_note(feed->world, "sidecar %d joins group %s with poison topic %s", (int)consumer->sidecar->number,
               subscription->group, subscription->poison_topic);
    /* A group has its own offsets, and a state topic its own record of what was finished beyond them. */
    if (consumer->joined_source != feed->joined_source)
        feed_emit(feed, (struct event){
                            .kind = EVENT_FAULT, .until = world_now(feed->world) + REWIND_MS, .what = 1});
    feed->joined_source = consumer->joined_source;
}

static bool has_open_entries(struct feed *feed, enum source source)
{
    bool shares_topic = feed->profile.source_change == CHANGES_GROUP;
    for (size_t queue = 0; queue < MAX_QUEUES; queue++) {
        if (shares_topic && feed->entry_sources[queue] != source)
            continue;
        struct ledger *ledger = &feed->groups[0].ledgers[shares_topic ? SOURCE_ORIGINAL : source][queue];
        for (struct entry *entry = ledger_from(ledger, 0); entry; entry = ledger_next(entry))
            if (!entry->verdict)
                return true;
    }
    return false;
}

bool settings_restore_source(struct feed *feed)
{
    if (!feed->profile.source_change)
        return true;
    /* With cases under both, each setting halts some queues, and the operator alternates as their reasons
     * say. */
    enum { ALTERNATE_MS = 120000 };
    if (has_open_entries(feed, SOURCE_ORIGINAL) && has_open_entries(feed, SOURCE_CHANGED))
        feed->source = world_now(feed->world) / ALTERNATE_MS % 2 ? SOURCE_CHANGED : SOURCE_ORIGINAL;
    else if (!has_open_entries(feed, feed->source))
        feed->source = has_open_entries(feed, SOURCE_CHANGED) ? SOURCE_CHANGED : SOURCE_ORIGINAL;
    bool is_restored = feed->source == SOURCE_ORIGINAL && !has_open_entries(feed, SOURCE_CHANGED);
    for (size_t i = 0; i < feed->world->scenario.sidecars; i++) {
        struct consumer *consumer = get_consumer(feed, i);
        consumer->source = feed->source;
        if (consumer->loaded_source != feed->source && sidecar_is_awake(consumer->sidecar))
            sidecar_reload(consumer->sidecar);
        is_restored &= !consumer->member || consumer->joined_source == SOURCE_ORIGINAL;
    }
    return is_restored;
}
