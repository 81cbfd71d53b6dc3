/* Choosing open messages by id or by filter. list, replay and drop all choose here, so what `list` shows for
 * some filters is what the others act on, except for CHOICE_SPARE_UNTRIED. */
#ifndef MQS_CLI_POISON_CHOICE_H
#define MQS_CLI_POISON_CHOICE_H

#include "cli/poison/items.h"

/* clang-format off */
#define CHOICE_OPTIONS                                                                                        \
    {"reason", "REASON", "Only this reason: deadline, rejected, retries, crash, undecodable, sidelined, "     \
                         "breaker or held."},                                                                 \
    {"tag", "TAG", "Only this tag."},                                                                         \
    {"key", "KEY", "Only this order key."},                                                                   \
    {"error", "TEXT", "Only errors that contain this text."},                                                 \
    {"since", "WHEN", "Only what was poisoned since then: 15m, or 2031-05-04T12:30:00Z."},                    \
    {"queue", "QUEUE", "Only this queue. No other is read, so it works while another broker is down."},       \
    {"sample", "N", "Only N of them, picked at random."},                                                     \
    {"held", NULL, "Also the messages that are held behind others."}
/* clang-format on */

enum choice_mode {
    CHOICE_READ_ONLY, /* the only mode that accepts the entries of another group or source topic */
    CHOICE_OPEN,
    CHOICE_SPARE_UNTRIED, /* a message that has never failed needs --held, even if it is first in its case */
    CHOICE_REOPEN,        /* the operands name dropped or expired messages: see reopen.h */
};

struct choice {
    struct survey survey;
    struct items items;  /* all that are open, with some marked as chosen */
    size_t count;        /* how many */
    size_t spared_count; /* how many passed the filters, and were left out by CHOICE_SPARE_UNTRIED */
};

/* For a command that changes things: false, after saying why, unless it has exactly one of ids and filters,
 * where --all counts as a filter. */
bool choice_is_stated(const struct call *call);

/* Reads the state, and chooses those that the operands name, or else those that the filters let through.
 * Returns an exit status, having said what is wrong; an id that is not open is wrong. Clear the choice in any
 * case. */
int choice_load(struct choice *choice, struct remote *remote, enum choice_mode mode);

void choice_clear(struct choice *choice);

#endif
