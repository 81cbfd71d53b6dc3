#include "cli/message_json.h"

#include "base/memory.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/json_out.h"

#include <openssl/evp.h>
#include <stdlib.h>

/* The most digits that always survive a trip through a double, so that 19.99 is sent as 19.99. */
enum { REAL_DIGITS = 15 };

static json_t *encode_base64(struct span bytes)
{
    char *encoded = xmalloc(bytes.size / 3 * 4 + 5);
    EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)bytes.data, (int)bytes.size);
    json_t *string = json_string(encoded);
    free(encoded);
    return string;
}

static json_t *encode_property_value(struct span value)
{
    if (!value.data)
        return json_null();
    return text_is_utf8(value) ? json_out_text(value) : json_pack("{so}", "base64", encode_base64(value));
}

json_t *message_json_properties(const struct message *message)
{
    json_t *object = json_object();
    for (size_t i = 0; i < message->property_count; i++) {
        const struct property *property = &message->properties[i];
        char *name = text_is_utf8(property->name) ? span_dup(property->name)
                                                  : text_printable(property->name, SIZE_MAX);
        json_t *value = encode_property_value(property->value);
        json_t *earlier = json_object_get(object, name);
        if (json_is_array(earlier))
            json_array_append_new(earlier, value);
        else
            json_object_set_new(object, name, earlier ? json_pack("[Oo]", earlier, value) : value);
        free(name);
    }
    return object;
}

void message_json_add(json_t *object, const struct message *message)
{
    struct span body = message->body;
    json_object_set_new(object, "id", json_out_text(message->id));
    json_object_set_new(object, "key", json_out_text_or_null(message->key));
    if (!text_is_utf8(message->key))
        json_object_set_new(object, "key_base64", encode_base64(message->key));
    json_object_set_new(object, "tag", json_out_text_or_null(message->tag));
    json_object_set_new(object, "properties", message_json_properties(message));
    if (text_is_utf8(body))
        json_object_set_new(object, "body", message->tombstone ? json_null() : json_out_text(body));
    else
        json_object_set_new(object, "body_base64", encode_base64(body));
}

/* A message being read. Its spans point into the parsed line, or into `body`. */
struct draft {
    struct message message;
    struct property *properties;
    char *body;
};

static struct span string_span(const json_t *string)
{
    return (struct span){json_string_value(string), json_string_length(string)};
}

/* Numbers are taken too, since keys often are numbers. Turns the field into a string in place. */
static bool read_text(json_t *object, const char *name, struct span *text, struct error *err)
{
    json_t *value = json_object_get(object, name);
    if (json_is_integer(value)) {
        value = json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
        json_object_set_new(object, name, value);
    }
    *text = string_span(value);
    return !value || json_is_null(value) || json_is_string(value) ||
           error_set(err, "\"%s\" must be a string or a whole number", name);
}

/* Decodes the field in place, so that its string then holds the bytes. */
static bool read_base64(json_t *object, const char *name, struct span *bytes, struct error *err)
{
    json_t *string = json_object_get(object, name);
    struct span text = string_span(string);
    unsigned char *out = xmalloc(text.size + 3);
    EVP_ENCODE_CTX *decoder = EVP_ENCODE_CTX_new();
    EVP_DecodeInit(decoder);
    int size = 0, last = 0;
    /* OpenSSL takes a dash for the end of the data, and would drop the rest in silence. */
    bool ok = text.data && !memchr(text.data, '-', text.size) &&
              EVP_DecodeUpdate(decoder, out, &size, (const unsigned char *)text.data, (int)text.size) >= 0 &&
              EVP_DecodeFinal(decoder, out + size, &last) == 1 &&
              json_string_setn_nocheck(string, (const char *)out, (size_t)size + (size_t)last) == 0;
    EVP_ENCODE_CTX_free(decoder);
    free(out);
    *bytes = string_span(string);
    return ok || error_set(err, "\"%s\" is not a string in standard base64", name);
}

/* `tail` prints both fields for a binary key. If they differ, one was edited, and it is unknown which. */
static bool read_key(json_t *object, struct span *key, struct error *err)
{
    struct span printed;
    if (!read_text(object, "key", &printed, err))
        return false;
    *key = printed;
    if (!json_object_get(object, "key_base64"))
        return true;
    if (!read_base64(object, "key_base64", key, err))
        return false;
    json_t *expected = json_out_text(*key);
    bool agrees = !printed.data || span_equal(printed, string_span(expected));
    json_decref(expected);
    return agrees || error_set(err, "\"key\" and \"key_base64\" differ; remove one of them");
}

static bool read_body(struct draft *draft, json_t *object, struct error *err)
{
    json_t *body = json_object_get(object, "body"), *encoded = json_object_get(object, "body_base64");
    if (!body == !encoded)
        return error_set(err, "it needs either \"body\" or \"body_base64\"");
    if (encoded)
        return read_base64(object, "body_base64", &draft->message.body, err);
    draft->message.tombstone = json_is_null(body);
    if (!json_is_string(body) && !json_is_null(body))
        draft->body = json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(REAL_DIGITS));
    draft->message.body = draft->body ? span_of(draft->body) : string_span(body);
    return true;
}

static bool read_property_value(json_t *value, const char *name, struct span *bytes, struct error *err)
{
    if (json_object_size(value) == 1 && json_object_get(value, "base64"))
        return read_base64(value, "base64", bytes, err) || error_wrap(err, "properties: \"%s\"", name);
    *bytes = string_span(value);
    return json_is_string(value) || json_is_null(value) ||
           error_set(err,
                     "properties: \"%s\" must hold only strings, or objects such as {\"base64\": \"/w==\"}",
                     name);
}

static bool read_properties(struct draft *draft, json_t *object, struct error *err)
{
    if (object && !json_is_object(object))
        return error_set(err, "\"properties\" must be an object");
    const char *name;
    json_t *values;
    json_object_foreach (object, name, values) {
        struct property property = {.name = span_of(name)};
        if (!json_is_array(values)) {
            if (json_is_integer(values) ? !read_text(object, name, &property.value, err)
                                        : !read_property_value(values, name, &property.value, err))
                return false;
            ARRAY_PUSH(draft->properties, draft->message.property_count) = property;
            continue;
        }
        size_t index;
        json_t *value;
        json_array_foreach (values, index, value) {
            if (!read_property_value(value, name, &property.value, err))
                return false;
            ARRAY_PUSH(draft->properties, draft->message.property_count) = property;
        }
    }
    draft->message.properties = draft->properties;
    return true;
}

static bool check_names(json_t *object, struct error *err)
{
    /* Those from "topic" on are printed by `tail`, and mean nothing here. */
    static const char *const known[] = {"body", "key",         "tag",         "properties", "queue",
                                        "id",   "body_base64", "key_base64",  "topic",      "offset",
                                        "time", "order_key",   "undecodable", NULL};
    if (!json_is_object(object))
        return error_set(err, "it must be an object, such as {\"key\": \"7\", \"body\": \"text\"}");
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        const char *const *match = known;
        while (*match && strcmp(*match, name) != 0)
            match++;
        if (*match)
            continue;
        const char *likely = spelling_likely(name, known);
        if (likely)
            return error_set(err, "unknown field \"%s\"; did you mean \"%s\"?", name, likely);
        return error_set(err, "unknown field \"%s\"; the message itself goes in \"body\"", name);
    }
    return true;
}

bool message_json_parse(struct span text, struct message_line *line, struct error *err)
{
    json_error_t problem;
    json_t *object =
        json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    if (!object)
        return error_set(err, "not JSON at column %d: %s; write one whole object on each line",
                         problem.column, problem.text);
    struct draft draft = {0};
    struct span queue;
    bool ok = check_names(object, err) && read_body(&draft, object, err) &&
              read_text(object, "id", &draft.message.id, err) && read_key(object, &draft.message.key, err) &&
              read_text(object, "tag", &draft.message.tag, err) && read_text(object, "queue", &queue, err) &&
              read_properties(&draft, json_object_get(object, "properties"), err);
    if (ok)
        *line = (struct message_line){message_dup(&draft.message), queue.data ? span_dup(queue) : NULL};
    free(draft.properties);
    free(draft.body);
    json_decref(object);
    return ok;
}
