#include "core/payload.h"

#include "base/memory.h"
#include "core/budget.h"

#include <stdlib.h>

static bool is_same_span(struct span a, struct span b)
{
    return a.data == b.data && a.size == b.size;
}

/* The whole key is usually the bounded key or the record key, and then needs no copy of its own. */
static size_t get_key_bytes(const struct message *message, const struct order_key *key)
{
    bool is_alias = is_same_span(key->whole, key->bounded) || is_same_span(key->whole, message->key);
    return key->bounded.size + (is_alias ? 0 : key->whole.size);
}

size_t payload_bytes(const struct message *message, const struct order_key *key)
{
    return heap_bytes(sizeof(struct payload) + message_copy_bytes(message) + get_key_bytes(message, key));
}

struct payload *payload_new(struct budget *budget, const struct message *message, const struct order_key *key,
                            size_t bytes)
{
    size_t size = bytes - sizeof(size_t);
    struct payload *payload = xmalloc(size);
    char *key_room = (char *)payload + size - get_key_bytes(message, key);
    payload->budget = budget;
    payload->holders = 1;
    payload->bytes = (uint32_t)bytes;
    message_copy(&payload->message, message, payload + 1);
    payload->key = span_put(&key_room, key->bounded);
    payload->whole_key = is_same_span(key->whole, message->key)   ? payload->message.key
                         : is_same_span(key->whole, key->bounded) ? payload->key
                                                                  : span_put(&key_room, key->whole);
    budget->payloads += bytes;
    return payload;
}

void payload_release(struct payload *payload)
{
    if (!payload || --payload->holders)
        return;
    payload->budget->payloads -= payload->bytes;
    if (payload->budget->on_freed)
        task_soon(payload->budget->on_freed);
    free(payload);
}
