#include "alerts/item.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

enum { MAX_NAME_BYTES = 160, MAX_FIELD_BYTES = 100, MAX_DETAIL_BYTES = 300 };

const struct item_kind item_kinds[ITEM_KINDS] = {
    [NOTICE_POISONED] = {"poisoned", "message poisoned", ITEM_FAULT, ITEM_OF_MESSAGE},
    [NOTICE_NEEDS_PERSON] = {"needs_person", "case needs a person", ITEM_FAULT, ITEM_OF_MESSAGE},
    [NOTICE_COPY_LOST] = {"copy_lost", "poisoned copy lost", ITEM_FAULT, ITEM_OF_MESSAGE},
    [NOTICE_CASE_CLOSED] = {"case_closed", "case closed", ITEM_RECOVERY, ITEM_OF_MESSAGE},
    [NOTICE_BREAKER_OPENED] = {"breaker_opened", "breaker opened", ITEM_FAULT, ITEM_OF_STATE},
    [NOTICE_BREAKER_CLOSED] = {"breaker_closed", "breaker closed", ITEM_RECOVERY, ITEM_OF_STATE},
    [NOTICE_STALLED] = {"stalled", "queue stalled or behind", ITEM_FAULT, ITEM_OF_STATE},
    [NOTICE_MOVING] = {"moving", "queue moving again", ITEM_RECOVERY, ITEM_OF_STATE},
    [NOTICE_COMMITS_FAILING] = {"commits_failing", "commits failing", ITEM_FAULT, ITEM_OF_STATE},
    [NOTICE_COMMITS_WORKING] = {"commits_working", "commits working again", ITEM_RECOVERY, ITEM_OF_STATE},
    [NOTICE_HELD_HIGH] = {"held_high", "held messages near max_held", ITEM_FAULT, ITEM_OF_STATE},
    [NOTICE_HELD_NORMAL] = {"held_normal", "held messages back to normal", ITEM_RECOVERY, ITEM_OF_STATE},
    [NOTICE_OFFSETS_SKIPPED] = {"offsets_skipped", "broker deleted or lost messages", ITEM_FAULT,
                                ITEM_OF_STATE},
    [NOTICE_SEEK_FAILED] = {"seek_failed", "seek or offset reset not applied", ITEM_FAULT, ITEM_OF_STATE},
    [ITEM_REMINDER] = {"reminder", "case still needs a person", ITEM_FAULT, ITEM_OF_MESSAGE},
};

struct item *item_new(const struct notice *notice, int kind, int64_t unix_ms)
{
    struct item *item = xmalloc(sizeof *item);
    *item = (struct item){.users = 1,
                          .kind = kind,
                          .unix_ms = unix_ms,
                          .subscription = text_printable(span_of(notice->subscription), MAX_NAME_BYTES),
                          .queue = text_printable(span_of(notice->queue), MAX_NAME_BYTES),
                          .detail = text_printable(span_of(notice->detail), MAX_DETAIL_BYTES),
                          .id = text_printable(notice->id, MAX_NAME_BYTES),
                          .key = text_printable(notice->key, MAX_FIELD_BYTES),
                          .tag = text_printable(notice->tag, MAX_FIELD_BYTES),
                          .trace_id = text_printable(notice->trace_id, MAX_FIELD_BYTES),
                          .reason = notice->id.size ? reason_names[notice->reason] : "",
                          .held = notice->held};
    item->exact_id = notice->id.size && span_equal(span_of(item->id), notice->id);
    return item;
}

struct item *item_share(struct item *item)
{
    item->users++;
    return item;
}

void item_release(struct item *item)
{
    if (!item || --item->users)
        return;
    free(item->subscription);
    free(item->queue);
    free(item->detail);
    free(item->id);
    free(item->key);
    free(item->tag);
    free(item->trace_id);
    free(item);
}

static char *shell_quote(const char *word)
{
    bool plain = *word;
    for (const char *c = word; *c; c++)
        plain = plain && (isalnum((unsigned char)*c) || strchr("_-./:", *c));
    if (plain)
        return xstrdup(word);
    char *quoted = xmalloc(4 * strlen(word) + 3);
    char *end = stpcpy(quoted, "'");
    for (const char *c = word; *c; c++)
        span_put(&end, *c == '\'' ? SPAN("'\\''") : (struct span){c, 1});
    stpcpy(end, "'");
    return quoted;
}

char *item_command(const struct item *item, const char *config_path)
{
    const struct item_kind *kind = &item_kinds[item->kind];
    if (kind->mood == ITEM_RECOVERY)
        return NULL;
    char *path = shell_quote(config_path);
    char *subscription = shell_quote(item->subscription);
    char *id = shell_quote(item->id);
    char *command = NULL;
    /* Chat text has its < and @ replaced, which would make it another id. */
    if (item->exact_id && !strpbrk(item->id, "<@"))
        command = xprintf("mq-sidecar poison show -c %s -s %s %s%s", path, subscription,
                          *item->id == '-' ? "-- " : "", id);
    else if (kind->subject == ITEM_OF_MESSAGE || item->kind == NOTICE_HELD_HIGH)
        command = xprintf("mq-sidecar poison list -c %s -s %s", path, subscription);
    else
        command = xprintf("mq-sidecar status -c %s", path);
    free(path);
    free(subscription);
    free(id);
    return command;
}
