/* The form that a message takes in the poison topic: body, tag, key and properties as they were, plus
 * poison_version, poison_reason, poison_detail, poison_attempts, poison_key, and origin_id, origin_topic,
 * origin_group, origin_queue, origin_offset, origin_born_ms and origin_stored_ms. A user's property with one
 * of these names is kept under the prefix poison_kept_. */
#ifndef MQS_CORE_COPY_H
#define MQS_CORE_COPY_H

#include "broker/broker.h"
#include "core/ledger.h"

struct copy_facts {
    enum reason reason;
    struct span detail;
    uint32_t attempts;
    struct span key; /* the order key, for people to read */
    struct place origin;
    const char *group;
};

/* The copy to write, for free(). */
struct message *copy_make(const struct message *original, const struct copy_facts *facts);

/* Which message this is a copy of. False if it is not a poisoned copy. */
bool copy_origin(const struct message *copy, int64_t *offset, struct span *id);

/* Whether `copy` was made by that group from a message of that queue. */
bool copy_is_from(const struct message *copy, const char *group, struct place origin);

/* In place of a copy that the broker refuses, the poison topic gets a note: the id, no times, and a body that
 * ends with this. */
#define COPY_NOTE_SUFFIX "so the message stays in its source queue"

/* Whether `original`, from copy_restore(), is such a note. */
bool copy_is_note(const struct message *original);

/* REASON_REJECTED if its poison_reason is missing or unknown. */
enum reason copy_get_reason(const struct message *copy);

/* The original again, with its id, offset and times, for free(). NULL if `copy` is not a poisoned copy. */
struct message *copy_restore(const struct message *copy);

#endif
