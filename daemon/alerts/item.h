/* One thing to tell: a notice, copied and made safe to show. */
#ifndef MQS_ALERTS_ITEM_H
#define MQS_ALERTS_ITEM_H

#include "core/report.h"

/* An item's kind is a notice's, or this. */
enum { ITEM_REMINDER = NOTICE_COUNT, ITEM_KINDS };

struct item_kind {
    const char *name;  /* in JSON; NULL for a notice that is not told */
    const char *title; /* in chat */
    enum { ITEM_FAULT, ITEM_RECOVERY } mood;
    enum { ITEM_OF_MESSAGE, ITEM_OF_STATE } subject; /* a state that comes again replaces its last item */
};

extern const struct item_kind item_kinds[ITEM_KINDS];

/* Shared, and never changed. All text is printable and short; what the notice lacked is "". */
struct item {
    size_t users;
    int kind;
    int64_t unix_ms;
    char *subscription, *queue, *detail, *id, *key, *tag, *trace_id;
    const char *reason;
    size_t held;
    bool exact_id; /* nothing in it had to be escaped or cut */
};

struct item *item_new(const struct notice *notice, int kind, int64_t unix_ms);
struct item *item_share(struct item *item);
/* Accepts NULL. */
void item_release(struct item *item);

/* What to paste into a shell to look into it, for free(). NULL if there is nothing to do. */
char *item_command(const struct item *item, const char *config_path);

#endif
