/* The open entries of one queue, as the pages of its state queue add up to. The queue's owner and the
 * commands read pages through this one set of rules. */
#ifndef MQS_CORE_LEDGER_H
#define MQS_CORE_LEDGER_H

#include "base/clock.h"
#include "base/error.h"
#include "broker/message.h"
#include "core/tombstones.h"
#include "state.pb-c.h"

enum { STATE_VERSION = 1 };

/* The failed_replays of an imported message: past any replay_limit, so that it waits for a person. */
enum { REPLAYS_UNKNOWN = UINT16_MAX };

/* These two have the numbers of state.proto. */
enum reason {
    REASON_HELD,
    REASON_DEADLINE,
    REASON_REJECTED,
    REASON_RETRIES,
    REASON_CRASH,
    REASON_UNDECODABLE,
    REASON_SIDELINED,
    REASON_BREAKER,
    REASON_COUNT
};
enum verdict {
    VERDICT_NONE,
    VERDICT_REPLAYED,
    VERDICT_LATE_ACK,
    VERDICT_DROPPED,
    VERDICT_EXPIRED,
    VERDICT_PASSED,
    VERDICT_COUNT
};
extern const char *const reason_names[REASON_COUNT];   /* as in poison_reason */
extern const char *const verdict_names[VERDICT_COUNT]; /* "open", "replayed", "late_ack", ... */

struct poison_case;

/* One message in the poison topic. state.proto explains the fields. Entries with the same key form a case,
 * whose head is the one with the lowest offset; one that is loose or has no key is a case by itself. */
struct entry {
    RB_ENTRY(entry) node;
    int64_t offset;      /* in the source queue */
    int64_t copy_offset; /* -1 until the copy is stored */
    int64_t page_offset; /* of its last OPEN record; -1 until there is one */
    int64_t stored_unix_ms, opened_unix_ms, failed_unix_ms, copied_unix_ms;
    int64_t asked, answered; /* a person wants a replay while asked > answered */
    char *detail;            /* printable text, or NULL */
    uint32_t size, attempts;
    uint16_t failed_replays;
    uint16_t id_size, key_size, tag_size;
    uint8_t reason;  /* enum reason */
    uint8_t verdict; /* enum verdict; with one, the entry is as good as closed, and commands leave it out */
    bool halts : 1, lost : 1, in_source : 1, repaired : 1, loose : 1;

    /* For the owner alone. */
    bool copying : 1; /* its copy is being written */
    bool closing : 1; /* its CLOSED record is being written */
    uint8_t list;     /* which of the journal's lists it is on */
    uint32_t serial;  /* how many records the journal had seen at its last OPEN */
    struct poison_case *owner;
    TAILQ_ENTRY(entry) in_case;
    TAILQ_ENTRY(entry) in_journal;

    char text[]; /* id, key, tag */
};

static inline struct span entry_id(const struct entry *entry)
{
    return (struct span){entry->text, entry->id_size};
}

static inline struct span entry_key(const struct entry *entry)
{
    return (struct span){entry->text + entry->id_size, entry->key_size};
}

static inline struct span entry_tag(const struct entry *entry)
{
    return (struct span){entry->text + entry->id_size + entry->key_size, entry->tag_size};
}

static inline bool entry_holds_key(const struct entry *entry)
{
    return entry->key_size && !entry->loose;
}

/* For ordering it against messages on other queues. A producer's clock can date a message in the future; a
 * smaller difference than max_skew_ms may as well be an error of the sidecar's clock. */
static inline int64_t entry_get_order_time(const struct entry *entry)
{
    constexpr int64_t max_skew_ms = 60000;
    return entry->stored_unix_ms < entry->opened_unix_ms + max_skew_ms ? entry->stored_unix_ms
                                                                       : entry->opened_unix_ms;
}

/* It is in the poison topic for no failure of its own. */
static inline bool entry_is_untried(const struct entry *entry)
{
    return entry->reason == REASON_HELD || entry->reason == REASON_BREAKER;
}

/* Whether this head will never be replayed unless a person asks. */
struct subscription_config;
bool entry_needs_person(const struct entry *entry, const struct subscription_config *config, int64_t unix_ms);

/* What the last owner's pages say about it, as in state.proto's Source. Text is NULL where they do not say.
 */
struct ledger_source {
    char *group, *topic, *key_setting;
    uint64_t layout_id;
    int64_t layout_changed_unix_ms;
    int64_t unix_ms; /* of the last page that is not a takeover, or 0 */
};

struct ledger {
    RB_HEAD(entry_tree, entry) entries; /* by offset, then id */
    size_t count;
    size_t bytes; /* of the entries */
    struct tombstones tombstones;
    struct ledger_source source;
    /* The newest tenure. */
    uint64_t tenure; /* 0 if none has been seen */
    int64_t epoch;
    uint64_t sequence;
    char *owner;
    bool epoch_is_guess; /* its takeover was the first page read */
    bool released;
    bool alone;
    uint32_t serial; /* counts the records that have been applied */

    /* If set, called for each record that counts, once it has been applied. For an owner's CLOSED the entry
     * is freed afterwards. Records for entries that are not open are passed over. */
    void (*on_record)(void *ctx, struct entry *entry, const State__Page *page, const State__Record *record);
    void *ctx;
};

/* All zeroes is an empty ledger. */
void ledger_clear(struct ledger *ledger);

/* Whether the page would start a new tenure. */
bool ledger_is_new_tenure(const struct ledger *ledger, const State__Page *page);

/* Applies the page that stood at `offset`. The caller picks the pages of one scope, in order. False if the
 * page is void, being a repeat or from an earlier owner. */
bool ledger_apply(struct ledger *ledger, const State__Page *page, int64_t offset);

struct entry *ledger_find(struct ledger *ledger, int64_t offset, struct span id);
/* The first entry at or after `offset`, and the one after an entry; NULL at the end. */
struct entry *ledger_from(struct ledger *ledger, int64_t offset);
struct entry *ledger_next(struct entry *entry);

struct entry *ledger_last(struct ledger *ledger);

/* For the owner, who changes entries first and writes them down afterwards. */
struct entry *ledger_add(struct ledger *ledger, int64_t offset, struct span id, struct span key,
                         struct span tag);
void ledger_remove(struct ledger *ledger, struct entry *entry);
void ledger_set_detail(struct ledger *ledger, struct entry *entry, struct span detail);

/* Adds a tombstone that the page at page_offset has recorded. */
void ledger_add_tombstone(struct ledger *ledger, struct tombstone tombstone, int64_t page_offset,
                          int64_t page_unix_ms);

/* Does the same for an entry that the page closes, if it was dropped or has expired. */
void ledger_record_drop(struct ledger *ledger, const struct entry *entry, int64_t page_offset,
                        int64_t page_unix_ms);

/* Counts the entries that have no verdict and names the first few, as printable text for free(). */
char *ledger_describe_open(struct ledger *ledger);

/* Pages ----------------------------------------------------------------------------------------------- */

/* Decodes a message of the state topic; release the result with page_free(). NULL if it is not a page or is
 * of a later version. *newer tells which: the first can be skipped, the second must stop the reader. */
State__Page *page_decode(const struct message *message, bool *newer, struct error *err);
void page_free(State__Page *page);

/* Encodes a page, with its version set, as a message for the state topic. Release the result with free(). */
struct message *page_encode(State__Page *page);

/* Fills a record of that kind for the entry. It borrows the entry's text. */
void record_init(State__Record *record, State__Record__Kind kind, const struct entry *entry);

/* The source topic whose messages a scope is about. */
const char *page_source_topic(const struct subscription_config *config, const char *scope);
/* The client id of the broadcasting sidecar whose scope it is; NULL if it is the whole group's. */
const char *page_sidecar(const char *scope);

/* Where the owner of a scope keeps the offset that its state queue is read from: under the subscription's
 * state_group, at the queue's name in this topic. */
const char *page_checkpoint_topic(const struct subscription_config *config, const char *scope);

#endif
