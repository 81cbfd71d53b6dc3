/* Reads a key from a JSON body, without building a tree. Only key.c calls this. */
#ifndef MQS_CORE_KEY_JSON_H
#define MQS_CORE_KEY_JSON_H

#include "core/key.h"

enum key_json_status {
    KEY_JSON_FOUND,
    KEY_JSON_MALFORMED,
    KEY_JSON_MISSING,    /* no such member or index */
    KEY_JSON_NULL,       /* the value, or one of its ancestors, is null */
    KEY_JSON_NOT_SCALAR, /* the value is an object or an array */
    KEY_JSON_EMPTY,      /* the value is "" */
};

/* Sets `whole`, `allocation` and `has_other_rows` of `key`, which must be empty. It stays empty unless the
 * result is KEY_JSON_FOUND. `path` has at least one step. */
enum key_json_status key_json_read(const struct word_list *path, struct span body, struct order_key *key);

#endif
