/* Key extraction from a JSON body. Where jansson parses the body too, the two must find the same string. */
#include "core/key.h"

#include <jansson.h>

enum { MAX_STRING_NESTING = 4, CONFLUENT_HEADER_BYTES = 5 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static json_t *parse_json(struct span text)
{
    return json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, nullptr);
}

static struct span get_text(const json_t *string)
{
    return (struct span){json_string_value(string), json_string_length(string)};
}

/* Releases `value`, and returns a new reference to its child, or NULL. */
static json_t *take_child(json_t *value, const char *step, int *string_nesting)
{
    while (json_is_string(value) && (*string_nesting)++ < MAX_STRING_NESTING) {
        json_t *inner = parse_json(get_text(value));
        json_decref(value);
        value = inner;
    }
    json_t *child = json_incref(json_is_array(value) && *step == '1' ? json_array_get(value, 1)
                                                                     : json_object_get(value, step));
    json_decref(value);
    return child;
}

static void check_key(const struct key_source *source, const struct message *message, struct span expected)
{
    struct order_key key;
    struct key_buffer buffer;
    key_read(source, message, &key);
    if (key.bounded.size > KEY_MAX_BYTES || (expected.data && !span_equal(key.whole, expected)) ||
        (!key.whole.size && !key_is_shared(key.bounded)) ||
        !span_equal(key_from_app(source, key.whole, &buffer), key.bounded))
        abort();
    if (!key.whole.size)
        free(key_explain_missing(source, message));
    order_key_clear(&key);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *steps[] = {"a", "1", "id"};
    struct message message = {.body = {(const char *)data, size}};
    size_t header_size = size > CONFLUENT_HEADER_BYTES && !data[0] ? CONFLUENT_HEADER_BYTES : 0;
    json_t *value = parse_json((struct span){message.body.data + header_size, size - header_size});
    int string_nesting = 0;
    for (size_t depth = 1; depth <= 3; depth++) {
        value = take_child(value, steps[depth - 1], &string_nesting);
        check_key(&(struct key_source){.kind = KEY_JSON, .path = {steps, depth}}, &message, get_text(value));
    }
    json_decref(value);
    return 0;
}
