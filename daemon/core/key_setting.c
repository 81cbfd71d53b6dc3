#include "core/key_setting.h"

#include "config/value.h"
#include "core/subscription.h"

#include <stdlib.h>

void key_setting_clear(struct key_setting *setting)
{
    value_key_clear(&setting->source);
    free(setting->text);
    *setting = (struct key_setting){};
}

static bool parse_setting(struct key_setting *setting, const char *text)
{
    struct error err;
    key_setting_clear(setting);
    setting->text = xstrdup(text);
    return value_key(text, &setting->source, &err);
}

void key_setting_update(struct queue *queue)
{
    char *text = value_key_format(&queue->sub->config->key);
    parse_setting(&queue->key_setting, text);
    free(text);
}

/* A loose entry holds no key, but its replay takes the lane of the key that it was stored with. */
static bool has_keys_in_use(const struct queue *queue)
{
    return !TAILQ_EMPTY(&queue->cases.keyed) || queue->cases.loose_count ||
           (queue->handlers && queue->handlers->by_hash);
}

char *key_setting_describe(struct queue *queue)
{
    char *cases = ledger_describe_open(&queue->journal.ledger);
    char *text = xprintf(
        "the change of `key` is deferred on queue %s, which has %s: key = %s stays in force there until "
        "they are replayed or dropped",
        queue->label->queue, cases, queue->key_setting.text);
    free(cases);
    return text;
}

/* For free(). The releases that stored no setting read the first value of a repeated property. */
static char *get_stored_setting(const struct queue *queue)
{
    const char *stored = queue->journal.ledger.source.key_setting;
    const struct key_source *source = &queue->sub->config->key;
    if (stored)
        return xstrdup(stored);
    return value_key_format(&(struct key_source){source->kind, source->property, source->path,
                                                 source->kind == KEY_PROPERTY && !source->next,
                                                 source->next});
}

static void select_stored_setting(struct queue *queue, const char *stored)
{
    if (strcmp(stored, queue->key_setting.text) == 0 || !has_keys_in_use(queue))
        return;
    if (!parse_setting(&queue->key_setting, stored)) { /* from a later release */
        key_setting_update(queue);
        return;
    }
    queue->key_setting.is_outdated = true;
    if (!key_setting_is_deferred(&queue->key_setting))
        return;
    char *detail = key_setting_describe(queue);
    log_warning("setting not applied", QUEUE_FIELDS(queue), log_str("detail", detail));
    free(detail);
}

void key_setting_select(struct queue *queue)
{
    char *stored = get_stored_setting(queue);
    key_setting_update(queue);
    select_stored_setting(queue, stored);
    free(stored);
}

void key_setting_use_stored(struct queue *queue)
{
    char **stored = &queue->journal.ledger.source.key_setting;
    if (*stored && parse_setting(&queue->key_setting, *stored))
        return;
    key_setting_update(queue);
    free(*stored);
    *stored = xstrdup(queue->key_setting.text);
}

bool key_setting_can_update(const struct queue *queue)
{
    return queue->key_setting.is_outdated && !has_keys_in_use(queue);
}
