/* Finding a message's key. */
#ifndef MQS_CORE_KEY_H
#define MQS_CORE_KEY_H

#include "broker/message.h"
#include "config/config.h"

#include <stdlib.h>

/* A longer key is replaced by its start and a hash of the whole, this long together. */
enum { KEY_MAX_BYTES = 256 };

/* Room for a key that does not stand in the message as it is. */
struct key_buffer {
    char bytes[KEY_MAX_BYTES];
};

/* `key`, or if it is longer than KEY_MAX_BYTES its start and hash in `buffer`. */
struct span key_bound(struct span key, struct key_buffer *buffer);

/* The bounded key of all the messages of a queue in which json: or property: finds no key, so that they keep
 * their order among themselves. It is stored in entries, and shown to operators as it is. */
#define KEY_SHARED SPAN("(unreadable key)")

static inline bool key_is_shared(struct span key)
{
    return span_equal(key, KEY_SHARED);
}

/* Whether messages with no readable key get KEY_SHARED under `source`, instead of no key. */
bool key_source_has_shared_key(const struct key_source *source);

/* A message's order key. The spans point into the message or into this struct, so do not copy it. */
struct order_key {
    struct span whole;   /* what apps get; empty if no key is readable */
    struct span bounded; /* for lanes, cases and entries: at most KEY_MAX_BYTES, or KEY_SHARED, or empty */
    bool has_other_rows; /* it is from one element of a JSON array, and another element has a different key */
    char *allocation;
    struct key_buffer buffer;
};

/* For operators, about has_other_rows. */
#define KEY_MULTI_ROW_ADVICE \
    "set `key` to a field outside the array that all its rows share, such as json:/table for Canal"

/* Makes it empty, without the cost of zeroing `buffer`. */
static inline void order_key_init(struct order_key *key)
{
    key->whole = key->bounded = (struct span){};
    key->has_other_rows = false;
    key->allocation = nullptr;
}

static inline void order_key_clear(struct order_key *key)
{
    if (key->allocation)
        free(key->allocation);
}

/* Reads the key of the first alternative that has one. In JSON, a string, number or boolean is a key, and 7,
 * 7.0 and "7" are the same one. Release *key with order_key_clear(). */
void key_read(const struct key_source *source, const struct message *message, struct order_key *key);

/* The same for the message of an entry, whose bounded key stays `stored_key`. If the message now gives
 * another key or none, as after a repair, `stored_key` is the whole key too. */
void key_read_stored(const struct key_source *source, const struct message *message, struct span stored_key,
                     struct order_key *key);

/* The bounded key, in `buffer`. Empty if no key is readable: never the shared key. */
struct span key_find(const struct key_source *source, const struct message *message,
                     struct key_buffer *buffer);

/* The bounded key, for free(), under the setting `text`: for an entry that is opened again after `key` may
 * have changed. `fallback` is used if `text` or `message` is NULL, or `text` is not valid. */
struct span key_dup_under_setting(const char *text, const struct message *message, struct span fallback);

/* The bounded key for `whole_key` as an app got it. The result may point into `whole_key` or `buffer`. */
struct span key_from_app(const struct key_source *source, struct span whole_key, struct key_buffer *buffer);

/* Why the alternatives find no key, grouped by cause, for free(). It quotes nothing from the message. */
char *key_explain_missing(const struct key_source *source, const struct message *message);

#endif
