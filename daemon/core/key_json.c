#include "core/key_json.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistr.h>

enum {
    CONFLUENT_HEADER_BYTES = 5, /* a zero byte, then the schema id */
    MAX_STRING_NESTING = 4,     /* each level of JSON inside a string is decoded into an allocation */
    UNICODE_ESCAPE_BYTES = 6,
};

/* Building a tree for each body would cost more than the rest of a message's handling. So this skips JSON up
 * to the pointer's value, and does not validate what it skips. */
struct scanner {
    const char *at;
    const char *end;
    int string_nesting;
};

/* The next character that is not white space, or NUL at the end. */
static char peek(struct scanner *json)
{
    while (json->at < json->end && (unsigned char)*json->at <= ' ')
        json->at++;
    return json->at < json->end ? *json->at : '\0';
}

static bool take(struct scanner *json, char expected)
{
    if (peek(json) != expected)
        return false;
    json->at++;
    return true;
}

/* At a string: returns it with its quotes, or nothing if it does not end. */
static struct span take_string(struct scanner *json)
{
    const char *start = json->at;
    for (const char *quote = start; (quote = memchr(quote + 1, '"', (size_t)(json->end - quote - 1)));) {
        const char *slashes = quote;
        while (slashes[-1] == '\\')
            slashes--;
        if ((quote - slashes) % 2 == 0) {
            json->at = quote + 1;
            return (struct span){start, (size_t)(json->at - start)};
        }
    }
    json->at = json->end;
    return (struct span){0};
}

static bool ends_value(char c)
{
    return c == ',' || c == '}' || c == ']';
}

/* Stops at the comma or bracket that follows the value. */
static void skip_value(struct scanner *json)
{
    for (size_t depth = 0; json->at < json->end;) {
        char c = *json->at;
        if (c == '"') {
            take_string(json);
            continue;
        }
        if (depth == 0 && ends_value(c))
            return;
        depth += (size_t)((c == '{' || c == '[') - (c == '}' || c == ']'));
        json->at++;
    }
}

static struct span unquoted(struct span string)
{
    return (struct span){string.data + 1, string.size - 2};
}

/* The UTF-16 code unit of the \uXXXX escape at `at`, or -1 if there is none. */
static int32_t parse_code_unit(const char *at, const char *end)
{
    if (end - at < UNICODE_ESCAPE_BYTES || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < UNICODE_ESCAPE_BYTES; i++) {
        int digit = (unsigned char)at[i];
        if (!isxdigit(digit))
            return -1;
        unit = unit * 16 + (isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
    }
    return unit;
}

/* Decodes the escape at `at` to *cursor. Returns its length, or 0 if it is invalid. */
static size_t decode_escape(const char *at, const char *end, char **cursor)
{
    static const char names[] = "\"\\/bfnrt";
    const char *name = end - at > 1 ? memchr(names, at[1], sizeof names - 1) : nullptr;
    if (name) {
        *(*cursor)++ = "\"\\/\b\f\n\r\t"[name - names];
        return 2;
    }
    int32_t first = parse_code_unit(at, end);
    if (first < 0)
        return 0;
    int32_t second = parse_code_unit(at + UNICODE_ESCAPE_BYTES, end);
    const uint16_t units[] = {(uint16_t)first, (uint16_t)second};
    ucs4_t code_point = 0;
    int unit_count = u16_mbtoucr(&code_point, units, second < 0 ? 1 : 2);
    if (unit_count < 0)
        return 0;
    *cursor += u8_uctomb((uint8_t *)*cursor, code_point, 4);
    return (size_t)unit_count * UNICODE_ESCAPE_BYTES;
}

/* Decodes a string's content to `output`, which has room for content.size bytes. Unlike jansson it accepts
 * any charset, and copies an invalid escape or a control character, for which it sets *is_valid to false. */
static struct span decode_string(struct span content, char *output, bool *is_valid)
{
    char *cursor = output;
    const char *end = content.data + content.size;
    *is_valid = true;
    for (const char *at = content.data; at < end;) {
        size_t escape_size = *at == '\\' ? decode_escape(at, end, &cursor) : 0;
        at += escape_size;
        if (!escape_size) {
            *is_valid = *is_valid && *at != '\\' && (unsigned char)*at >= ' ';
            *cursor++ = *at++;
        }
    }
    return (struct span){output, (size_t)(cursor - output)};
}

/* A string that is not valid JSON is its own key, escapes included. Stored entries depend on that. */
static void read_string(struct span content, struct order_key *key)
{
    key->whole = content;
    if (!memchr(content.data, '\\', content.size))
        return;
    if (content.size > KEY_MAX_BYTES)
        key->allocation = xmalloc(content.size);
    bool is_valid = false;
    struct span decoded = decode_string(content, key->allocation ?: key->buffer.bytes, &is_valid);
    if (is_valid && text_is_utf8(decoded)) {
        key->whole = decoded;
    } else {
        free(key->allocation);
        key->allocation = nullptr;
    }
}

static bool name_matches(struct span name, struct span step)
{
    if (name.size <= step.size || !memchr(name.data, '\\', name.size))
        return span_equal(name, step);
    struct order_key decoded;
    order_key_init(&decoded);
    read_string(name, &decoded);
    bool matches = span_equal(decoded.whole, step);
    order_key_clear(&decoded);
    return matches;
}

static enum key_json_status enter_member(struct scanner *json, struct span step)
{
    if (peek(json) == '}')
        return KEY_JSON_MISSING;
    do {
        struct span name = peek(json) == '"' ? take_string(json) : (struct span){};
        if (!name.size || !take(json, ':'))
            return KEY_JSON_MALFORMED;
        if (name_matches(unquoted(name), step))
            return KEY_JSON_FOUND;
        skip_value(json);
    } while (take(json, ','));
    return peek(json) == '}' ? KEY_JSON_MISSING : KEY_JSON_MALFORMED;
}

static struct span format_real(struct span literal, struct key_buffer *buffer)
{
    json_t *value = json_loadb(literal.data, literal.size, JSON_DECODE_ANY, nullptr);
    double real = json_real_value(value);
    int size = 0;
    if (json_is_real(value))
        size = snprintf(buffer->bytes, KEY_MAX_BYTES,
                        fabs(real) < 1e18 && real == floor(real) ? "%.0f" : "%.15g", real);
    json_decref(value);
    return (struct span){buffer->bytes, (size_t)size};
}

/* Digits are kept as they stand, so that ids beyond 64 bits stay apart. */
static struct span normalize_literal(struct span literal, struct key_buffer *buffer)
{
    if (span_equal(literal, SPAN("true")) || span_equal(literal, SPAN("false")))
        return literal;
    bool fraction = false;
    for (size_t i = literal.size && literal.data[0] == '-'; i < literal.size; i++) {
        if (literal.data[i] == '.' && !fraction)
            fraction = true;
        else if (literal.data[i] < '0' || literal.data[i] > '9')
            return format_real(literal, buffer);
    }
    while (fraction && literal.data[literal.size - 1] == '0')
        literal.size--;
    literal.size -= fraction && literal.data[literal.size - 1] == '.';
    return literal;
}

static enum key_json_status read_scalar(struct scanner json, struct order_key *key)
{
    char first = peek(&json);
    if (first == '{' || first == '[')
        return KEY_JSON_NOT_SCALAR;
    bool quoted = first == '"';
    struct span value = quoted ? take_string(&json) : (struct span){json.at, 0};
    for (; !quoted && json.at < json.end && (unsigned char)*json.at > ' ' && !ends_value(*json.at); json.at++)
        value.size++;
    if (!value.size || !ends_value(peek(&json))) /* a truncated value is no key */
        return KEY_JSON_MALFORMED;
    if (quoted)
        read_string(unquoted(value), key);
    else
        key->whole = normalize_literal(value, &key->buffer);
    return key->whole.size ? KEY_JSON_FOUND : quoted ? KEY_JSON_EMPTY : KEY_JSON_MALFORMED;
}

/* The recursion is bounded by the pointer's steps and MAX_STRING_NESTING. */
// NOLINTBEGIN(misc-no-recursion)
static enum key_json_status follow_pointer(struct scanner json, struct word_list path, struct order_key *key);

static enum key_json_status follow_into_string(struct scanner json, struct word_list path,
                                               struct order_key *key)
{
    struct span string = take_string(&json);
    if (!string.size || json.string_nesting == MAX_STRING_NESTING)
        return KEY_JSON_MALFORMED;
    char *text = xmalloc(string.size);
    bool is_valid = false;
    size_t size = decode_string(unquoted(string), text, &is_valid).size;
    enum key_json_status status =
        follow_pointer((struct scanner){text, text + size, json.string_nesting + 1}, path, key);
    if (status == KEY_JSON_FOUND && !key->allocation)
        key->allocation = text;
    else
        free(text);
    return status;
}

/* Whether `path` gives a key other than `key` in any element but the one at key_index. */
static bool has_other_key(struct scanner json, int64_t key_index, struct word_list path, struct span key)
{
    bool differs = false;
    int64_t index = 0;
    do {
        struct order_key other;
        order_key_init(&other);
        differs = index++ != key_index && follow_pointer(json, path, &other) == KEY_JSON_FOUND &&
                  !span_equal(other.whole, key);
        order_key_clear(&other);
        skip_value(&json);
    } while (!differs && take(&json, ','));
    return differs;
}

static enum key_json_status follow_into_array(struct scanner json, struct span step, struct word_list rest,
                                              struct order_key *key)
{
    int64_t index = 0;
    if (!span_to_int(step, &index) || index < 0 || peek(&json) == ']')
        return KEY_JSON_MISSING;
    struct scanner element = json;
    for (int64_t i = 0; i < index; i++) {
        skip_value(&element);
        if (!take(&element, ','))
            return peek(&element) == ']' ? KEY_JSON_MISSING : KEY_JSON_MALFORMED;
    }
    enum key_json_status status = follow_pointer(element, rest, key);
    if (status == KEY_JSON_FOUND && !key->has_other_rows)
        key->has_other_rows = has_other_key(json, index, rest, key->whole);
    return status;
}

static enum key_json_status follow_pointer(struct scanner json, struct word_list path, struct order_key *key)
{
    char first = peek(&json);
    if (first == 'n' && span_starts((struct span){json.at, (size_t)(json.end - json.at)}, SPAN("null")))
        return KEY_JSON_NULL;
    if (!path.count)
        return read_scalar(json, key);
    if (first == '"')
        return follow_into_string(json, path, key);
    struct span step = span_of(path.words[0]);
    struct word_list rest = {path.words + 1, path.count - 1};
    if (take(&json, '['))
        return follow_into_array(json, step, rest, key);
    enum key_json_status status = take(&json, '{') ? enter_member(&json, step) : KEY_JSON_MALFORMED;
    return status == KEY_JSON_FOUND ? follow_pointer(json, rest, key) : status;
}
// NOLINTEND(misc-no-recursion)

enum key_json_status key_json_read(const struct word_list *path, struct span body, struct order_key *key)
{
    if (!body.size)
        return KEY_JSON_MALFORMED;
    size_t prefix_size = body.size > CONFLUENT_HEADER_BYTES && body.data[0] == '\0' ? CONFLUENT_HEADER_BYTES
                         : span_starts(body, SPAN("\xEF\xBB\xBF"))                  ? 3
                                                                                    : 0;
    return follow_pointer((struct scanner){body.data + prefix_size, body.data + body.size}, *path, key);
}
