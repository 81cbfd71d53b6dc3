/* Records that a command appends to the state topic, packed into pages under the name user@host. */
#ifndef MQS_CLI_POISON_PETITION_H
#define MQS_CLI_POISON_PETITION_H

#include "cli/poison/survey.h"
#include "cli/remote/outbox.h"

/* The longest note that a person may attach. */
enum { PETITION_NOTE_BYTES = 1024 };

struct petition;

struct petition *petition_new(const struct survey *survey);
void petition_free(struct petition *petition);

/* Adds a record for a queue of the survey. Its text and the scope must last until petition_send(). */
void petition_add(struct petition *petition, size_t queue, const char *scope, const State__Record *record);

/* Adds a DROP or REPLAY record with the call's --note. `copy_offset` is that of a repaired copy, or -1. */
void petition_ask(struct petition *petition, const struct book *book, const struct entry *entry,
                  State__Record__Kind kind, int64_t copy_offset);

/* Writes what was added. After a failure some of it may be stored. */
bool petition_send(struct petition *petition);

/* False, after saying why, if the call's --note is too long. */
bool petition_check_note(const struct call *call);

/* Says so if no sidecar is in the group, and so none will act on a request for now. */
void petition_warn_if_unheard(struct remote *remote);

#endif
