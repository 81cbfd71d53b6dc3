/* Refuses settings under which open cases would be abandoned, or taken from another group.
 *
 * It looks for open entries that the settings cannot serve:
 * - in the subscription's state topic, those of another group or source topic, or from before `broadcast`
 * changed;
 * - in other state topics in which the group has a checkpoint, or that this sidecar last used, all of them,
 * and likewise running handlers. It also refuses a state topic that another group is using. */
#ifndef MQS_CORE_SOURCE_CHECK_H
#define MQS_CORE_SOURCE_CHECK_H

#include "core/engine.h"
#include "core/rounds.h"
#include "core/state_scan.h"

struct subscription;

enum source_check_purpose {
    CHECK_JOIN,   /* everything */
    CHECK_QUEUES, /* the other state topics, where sidecars with other settings may have opened cases since */
    CHECK_RELOAD, /* everything but the members of another group, which may include this sidecar */
};

struct source_check {
    struct subscription *sub;
    struct source_binding binding, previous; /* previous.group is NULL if no earlier one is known */
    char *state_group;
    bool is_broadcast;

    struct rounds rounds;
    enum source_check_purpose purpose; /* of the last round */
    char *refusal;                     /* from the last round that finished; NULL if it passed */
    int64_t retry_ms, retry_delay_ms;
    int64_t other_group_seen_ms; /* when the other group last had members, or 0 */

    struct request request;
    char *error;               /* of `request`, in this round */
    struct state_scan **scans; /* the subscription's own state topic first */
    size_t scan_count, running_count;
};

/* Copies what it needs of `config`, and of the subscription's last accepted binding. */
struct source_check *source_check_new(struct subscription *sub, const struct subscription_config *config);
/* Accepts NULL. */
void source_check_free(struct source_check *check);

/* Starts a round if one has been requested, or if the last one refused. The subscription and its queues are
 * stepped when it finishes. */
void source_check_step(struct source_check *check, enum source_check_purpose purpose);

/* Why this queue may not start, or NULL. Valid until the next step. */
const char *source_check_find_conflict(const struct source_check *check, const char *queue);

/* When an owner last wrote to this queue under another poison topic, or 0. */
int64_t source_check_get_other_owner_time(const struct source_check *check, const char *queue);

/* How long this queue's new owner must wait for its last owner under another poison topic, or 0. */
int64_t source_check_get_wait_ms(const struct source_check *check, const char *queue);

/* What a queue's first owner under this poison topic takes over from an earlier one. */
struct inherited_state {
    const struct tombstone *tombstones;
    size_t tombstone_count;
    struct ledger_source source; /* without its texts */
};

/* Returns that of the queue's last owner, or NULL if it used the present poison topic. Valid until the next
 * step. */
const struct inherited_state *source_check_find_inherited_state(const struct source_check *check,
                                                                const char *queue);

/* Whether the ledger has open entries of another group or source topic than `config` names. */
bool source_has_foreign_entries(struct ledger *ledger, const struct subscription_config *config);

/* Whether `config` keeps its open cases anywhere else than `other` does, or for another group or topic. */
bool source_is_moved(const struct subscription_config *config, const struct subscription_config *other);

/* Makes *binding a copy of `from`. With NULL it only frees it. */
void source_binding_set(struct source_binding *binding, const struct source_binding *from);

#endif
