#include "broker/rocketmq/fastjson.h"

enum { MAX_DEPTH = 64 };

/* The position after the string that starts at `at`. */
static size_t skip_string(struct span text, size_t at)
{
    for (at++; at < text.size; at++) {
        if (text.data[at] == '\\')
            at++;
        else if (text.data[at] == '"')
            return at + 1;
    }
    return text.size;
}

/* Writes the key that starts at `at` as a string, and returns the position of the colon after it. */
static size_t quote_key(struct span text, size_t at, struct rmq_buffer *out)
{
    size_t end = at;
    for (int depth = 0; end < text.size && (depth > 0 || text.data[end] != ':');) {
        char c = text.data[end];
        depth += (c == '{') - (c == '}');
        end = c == '"' ? skip_string(text, end) : end + 1;
    }
    rmq_json_put(out, json_stringn(text.data + at, end - at));
    return end;
}

static bool standardize(struct span text, struct rmq_buffer *out)
{
    bool in_object[MAX_DEPTH + 1] = {false};
    size_t depth = 0;
    bool key_next = false;
    for (size_t at = 0; at < text.size;) {
        char c = text.data[at];
        if ((unsigned char)c <= ' ') {
            rmq_put(out, SPAN(" "));
            at++;
            continue;
        }
        if (key_next && c != '"' && c != '}') {
            at = quote_key(text, at, out);
            key_next = false;
            continue;
        }
        if (c == '{' || c == '[') {
            if (depth == MAX_DEPTH)
                return false;
            in_object[++depth] = c == '{';
        } else if ((c == '}' || c == ']') && depth > 0) {
            depth--;
        }
        key_next = in_object[depth] && (c == '{' || c == ',');
        size_t end = c == '"' ? skip_string(text, at) : at + 1;
        rmq_put(out, (struct span){text.data + at, end - at});
        at = end;
    }
    return true;
}

json_t *rmq_json_parse(struct span text)
{
    struct rmq_buffer standard = {0};
    json_t *value = standardize(text, &standard) ? json_loadb(standard.data, standard.size, 0, NULL) : NULL;
    rmq_buffer_clear(&standard);
    return value;
}

static int on_text(const char *text, size_t size, void *ctx)
{
    rmq_put(ctx, (struct span){text, size});
    return 0;
}

void rmq_json_put(struct rmq_buffer *out, json_t *value)
{
    json_dump_callback(value, on_text, out, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
}

const char *rmq_json_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

int64_t rmq_json_int(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}
