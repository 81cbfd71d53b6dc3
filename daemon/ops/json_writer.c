#include "ops/json_writer.h"

#include "base/memory.h"
#include "base/text.h"

#include <event2/buffer.h>
#include <jansson.h>
#include <stdlib.h>

enum { MAX_TEXT_BYTES = 1024 };

struct json_writer {
    struct evbuffer *out;
    bool after_value;
};

static void put(struct json_writer *json, const char *text)
{
    evbuffer_add(json->out, text, strlen(text));
}

static void put_name(struct json_writer *json, const char *name)
{
    if (json->after_value)
        put(json, ",");
    if (name) {
        put(json, "\"");
        put(json, name);
        put(json, "\":");
    }
}

static void put_bracket(struct json_writer *json, const char *bracket)
{
    put(json, bracket);
    json->after_value = *bracket == '}' || *bracket == ']';
}

static int on_dump(const char *text, size_t size, void *out)
{
    return evbuffer_add(out, text, size);
}

/* Takes the value. NULL, which jansson gives for a number that is not finite, becomes null. */
static void put_value(struct json_writer *json, const char *name, json_t *value)
{
    put_name(json, name);
    json_dump_callback(value ? value : json_null(), on_dump, json->out,
                       JSON_ENCODE_ANY | JSON_REAL_PRECISION(4));
    json_decref(value);
    json->after_value = true;
}

struct json_writer *json_writer_new(struct evbuffer *out)
{
    struct json_writer *json = xmalloc(sizeof *json);
    json->out = out;
    put_bracket(json, "{");
    return json;
}

void json_writer_free(struct json_writer *json)
{
    put(json, "}\n");
    free(json);
}

void json_write_object(struct json_writer *json, const char *name)
{
    put_name(json, name);
    put_bracket(json, "{");
}

void json_write_object_end(struct json_writer *json)
{
    put_bracket(json, "}");
}

void json_write_array(struct json_writer *json, const char *name)
{
    put_name(json, name);
    put_bracket(json, "[");
}

void json_write_array_end(struct json_writer *json)
{
    put_bracket(json, "]");
}

void json_write_span(struct json_writer *json, const char *name, struct span value)
{
    char *text = text_printable(value, MAX_TEXT_BYTES);
    put_value(json, name, json_string(text));
    free(text);
}

void json_write_text(struct json_writer *json, const char *name, const char *value)
{
    if (value)
        json_write_span(json, name, span_of(value));
    else
        put_value(json, name, NULL);
}

void json_write_int(struct json_writer *json, const char *name, int64_t value)
{
    put_value(json, name, json_integer(value));
}

void json_write_bool(struct json_writer *json, const char *name, bool value)
{
    put_value(json, name, json_boolean(value));
}

void json_write_ratio(struct json_writer *json, const char *name, double value)
{
    put_value(json, name, json_real(value));
}
