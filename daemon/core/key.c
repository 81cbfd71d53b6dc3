#include "core/key.h"

#include "base/hash.h"
#include "base/text.h"
#include "config/value.h"
#include "core/key_json.h"

#include <inttypes.h>
#include <stdio.h>

struct span key_bound(struct span key, struct key_buffer *buffer)
{
    enum { HASH_CHARS = 33 };
    if (key.size <= KEY_MAX_BYTES)
        return key;
    char suffix[HASH_CHARS + 1];
    XXH128_hash_t hash = XXH3_128bits(key.data, key.size);
    (void)snprintf(suffix, sizeof suffix, "#%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    char *end = buffer->bytes;
    span_put(&end, text_cut(key, KEY_MAX_BYTES - HASH_CHARS));
    span_put(&end, span_of(suffix));
    return (struct span){buffer->bytes, (size_t)(end - buffer->bytes)};
}

bool key_source_has_shared_key(const struct key_source *source)
{
    for (; source; source = source->next)
        if (source->kind == KEY_JSON || source->kind == KEY_PROPERTY)
            return true;
    return false;
}

struct span key_from_app(const struct key_source *source, struct span whole_key, struct key_buffer *buffer)
{
    return !whole_key.size && key_source_has_shared_key(source) ? KEY_SHARED : key_bound(whole_key, buffer);
}

/* For dedupe_key. An id does not identify a message: a Java producer that reuses a Message object keeps its
 * id, and a batch's messages can have the batch's id in the retry topic and in stored entries. A resend has
 * the same tag and body too. */
static struct span hash_identity(const struct message *message, struct key_buffer *buffer)
{
    uint64_t seed = XXH3_64bits_withSeed(message->tag.data, message->tag.size, hash_span(message->id));
    XXH128_hash_t hash = XXH3_128bits_withSeed(message->body.data, message->body.size, seed);
    return (struct span){memcpy(buffer->bytes, &hash, sizeof hash), sizeof hash};
}

static struct span get_first_property(const struct message *message, struct span name)
{
    for (size_t i = 0; i < message->property_count; i++)
        if (span_equal(message->properties[i].name, name))
            return message->properties[i].value;
    return (struct span){};
}

/* Ignores source->next. */
static void read_alternative(const struct key_source *source, const struct message *message,
                             struct order_key *key)
{
    if (source->kind == KEY_MESSAGE)
        key->whole = message->key;
    else if (source->kind == KEY_ID && message->id.size)
        key->whole = hash_identity(message, &key->buffer);
    else if (source->uses_first_value)
        key->whole = get_first_property(message, span_of(source->property));
    else if (source->kind == KEY_PROPERTY)
        key->whole = message_property(message, span_of(source->property));
    else if (source->kind == KEY_JSON && !message->undecodable)
        key_json_read(&source->path, message->body, key);
}

void key_read(const struct key_source *source, const struct message *message, struct order_key *key)
{
    order_key_init(key);
    for (const struct key_source *next = source; next && !key->whole.size; next = next->next)
        read_alternative(next, message, key);
    key->bounded = key_from_app(source, key->whole, &key->buffer);
}

void key_read_stored(const struct key_source *source, const struct message *message, struct span stored_key,
                     struct order_key *key)
{
    key_read(source, message, key);
    if (stored_key.size && !key_is_shared(stored_key) && !span_equal(key->bounded, stored_key))
        key->whole = stored_key;
    key->bounded = stored_key;
}

struct span key_find(const struct key_source *source, const struct message *message,
                     struct key_buffer *buffer)
{
    struct order_key key;
    key_read(source, message, &key);
    char *cursor = buffer->bytes;
    struct span found = span_put(&cursor, key.whole.size ? key.bounded : key.whole);
    order_key_clear(&key);
    return found;
}

static const char *explain_alternative(const struct key_source *source, const struct message *message)
{
    static const char *const causes[] = {
        [KEY_JSON_FOUND] = "it has a key",
        [KEY_JSON_MALFORMED] = "the body is not JSON along that path",
        [KEY_JSON_MISSING] = "the body has no such field",
        [KEY_JSON_NULL] = "the field or its parent is null",
        [KEY_JSON_NOT_SCALAR] = "the field is an object or an array",
        [KEY_JSON_EMPTY] = "the field is an empty string",
    };
    if (source->kind == KEY_PROPERTY)
        return "the property is missing or empty";
    if (source->kind != KEY_JSON)
        return "the producer set no key";
    if (message->undecodable)
        return "the message cannot be decoded";
    if (!message->body.size)
        return message->tombstone ? "the record is a tombstone" : "the body is empty";
    struct order_key key;
    order_key_init(&key);
    enum key_json_status status = key_json_read(&source->path, message->body, &key);
    order_key_clear(&key);
    return status == KEY_JSON_MALFORMED && !text_is_utf8(message->body)
               ? "the body is not UTF-8 JSON (it is binary, or in a charset such as GBK)"
               : causes[status];
}

char *key_explain_missing(const struct key_source *source, const struct message *message)
{
    struct cause_group {
        const char *cause;
        struct word_list alternatives;
    } *groups = nullptr;
    size_t group_count = 0;
    for (; source; source = source->next) {
        const char *cause = explain_alternative(source, message);
        size_t index = 0;
        while (index < group_count && strcmp(groups[index].cause, cause) != 0)
            index++;
        if (index == group_count)
            ARRAY_PUSH(groups, group_count) = (struct cause_group){cause};
        struct word_list *alternatives = &groups[index].alternatives;
        ARRAY_PUSH(alternatives->words, alternatives->count) =
            value_key_format(&(struct key_source){source->kind, source->property, source->path});
    }
    struct word_list clauses = {};
    for (size_t i = 0; i < group_count; i++) {
        char *names = word_list_join(&groups[i].alternatives, " || ");
        ARRAY_PUSH(clauses.words, clauses.count) = xprintf("under %s, %s", names, groups[i].cause);
        free(names);
        word_list_clear(&groups[i].alternatives);
    }
    char *text = word_list_join(&clauses, "; ");
    word_list_clear(&clauses);
    free(groups);
    return text;
}

struct span key_dup_under_setting(const char *text, const struct message *message, struct span fallback)
{
    struct key_source source = {};
    struct order_key key;
    struct error err;
    order_key_init(&key);
    key.bounded = fallback;
    if (text && message && value_key(text, &source, &err))
        key_read(&source, message, &key);
    struct span copy = {span_dup(key.bounded), key.bounded.size};
    order_key_clear(&key);
    value_key_clear(&source);
    return copy;
}
