#include "broker/rocketmq/frame.h"

#include "base/memory.h"

#include <assert.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

enum { HEADER_JSON = 0, HEADER_BINARY = 1, LANGUAGE_CPP = 1, OPAQUE_POSITION = 13 };
enum { SIGNATURE_BYTES = 29, MAX_DIGITS = 20 };

static void keep_field(struct rmq_frame *frame, struct span name, struct span value)
{
    if (value.size && frame->field_count < RMQ_MAX_FIELDS)
        frame->fields[frame->field_count++] = (struct property){name, value};
}

void rmq_frame_add_span(struct rmq_frame *frame, const char *name, struct span value)
{
    assert(frame->field_count < RMQ_MAX_FIELDS);
    keep_field(frame, span_of(name), value);
}

void rmq_frame_add(struct rmq_frame *frame, const char *name, const char *value)
{
    rmq_frame_add_span(frame, name, span_of(value));
}

void rmq_frame_add_int(struct rmq_frame *frame, const char *name, int64_t value)
{
    char text[MAX_DIGITS];
    size_t start = sizeof text;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        text[--start] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        text[--start] = '-';

    struct span digits = {text + start, sizeof text - start};
    assert(frame->digit_count + digits.size <= sizeof frame->digits);
    char *end = frame->digits + frame->digit_count;
    frame->digit_count += digits.size;
    rmq_frame_add_span(frame, name, span_put(&end, digits));
}

struct span rmq_frame_field(const struct rmq_frame *frame, const char *name)
{
    struct span wanted = span_of(name);
    for (size_t i = 0; i < frame->field_count; i++) {
        if (span_equal(frame->fields[i].name, wanted))
            return frame->fields[i].value;
    }
    return (struct span){0};
}

bool rmq_frame_int(const struct rmq_frame *frame, const char *name, int64_t *value)
{
    return span_to_int(rmq_frame_field(frame, name), value);
}

/* Writing ---------------------------------------------------------------------------------------------- */

/* The names of fields that we add all end in NUL. */
static int compare_fields(const void *a, const void *b)
{
    return strcmp(((const struct property *)a)->name.data, ((const struct property *)b)->name.data);
}

/* HMAC-SHA1 of the values in the order of their names, then the body. */
static void sign(struct rmq_frame *frame, const struct broker_config *config, char signature[SIGNATURE_BYTES])
{
    rmq_frame_add(frame, "AccessKey", config->username);
    rmq_frame_add(frame, "SecurityToken", config->security_token);
    qsort(frame->fields, frame->field_count, sizeof *frame->fields, compare_fields);

    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *mac = EVP_MAC_CTX_new(hmac);
    const OSSL_PARAM sha1[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA1", 4), OSSL_PARAM_END};
    const char *secret = config->password ? config->password : "";
    EVP_MAC_init(mac, (const unsigned char *)secret, strlen(secret), sha1);
    for (size_t i = 0; i < frame->field_count; i++)
        EVP_MAC_update(mac, (const unsigned char *)frame->fields[i].value.data, frame->fields[i].value.size);
    EVP_MAC_update(mac, (const unsigned char *)frame->body.data, frame->body.size);
    unsigned char digest[SHA_DIGEST_LENGTH] = {0};
    EVP_MAC_final(mac, digest, NULL, sizeof digest);
    EVP_MAC_CTX_free(mac);
    EVP_MAC_free(hmac);

    EVP_EncodeBlock((unsigned char *)signature, digest, sizeof digest);
    rmq_frame_add(frame, "Signature", signature);
}

struct rmq_buffer rmq_frame_encode(struct rmq_frame *frame, const struct broker_config *config)
{
    char signature[SIGNATURE_BYTES];
    if (config->username && !(frame->flags & RMQ_FLAG_REPLY))
        sign(frame, config, signature);

    size_t field_bytes = 0;
    for (size_t i = 0; i < frame->field_count; i++)
        field_bytes += 2 + frame->fields[i].name.size + 4 + frame->fields[i].value.size;
    size_t header_bytes = 2 + 1 + 2 + 4 + 4 + 4 + frame->remark.size + 4 + field_bytes;

    struct rmq_buffer out = {0};
    rmq_buffer_reserve(&out, 8 + header_bytes + frame->body.size);
    rmq_put_number(&out, 4 + header_bytes + frame->body.size, 4);
    rmq_put_number(&out, HEADER_BINARY, 1);
    rmq_put_number(&out, header_bytes, 3);
    rmq_put_number(&out, (uint64_t)frame->code, 2);
    rmq_put_number(&out, LANGUAGE_CPP, 1);
    rmq_put_number(&out, RMQ_OUR_VERSION, 2);
    rmq_put_number(&out, frame->opaque, 4);
    rmq_put_number(&out, frame->flags, 4);
    rmq_put_sized(&out, frame->remark, 4);
    rmq_put_number(&out, field_bytes, 4);
    for (size_t i = 0; i < frame->field_count; i++) {
        rmq_put_sized(&out, frame->fields[i].name, 2);
        rmq_put_sized(&out, frame->fields[i].value, 4);
    }
    rmq_put(&out, frame->body);
    frame->field_count = 0; /* one of them may point at `signature` */
    return out;
}

void rmq_frame_set_opaque(struct rmq_buffer *encoded, uint32_t opaque)
{
    rmq_store(encoded->data + OPAQUE_POSITION, opaque, 4);
}

/* Reading ---------------------------------------------------------------------------------------------- */

static bool decode_binary_header(struct span header, struct rmq_frame *frame)
{
    struct rmq_cursor in = {header};
    frame->code = (int)rmq_take_number(&in, 2);
    rmq_take(&in, 1);
    frame->version = (int)rmq_take_number(&in, 2);
    frame->opaque = (uint32_t)rmq_take_number(&in, 4);
    frame->flags = (uint32_t)rmq_take_number(&in, 4);
    frame->remark = rmq_take_sized(&in, 4);
    struct rmq_cursor fields = {rmq_take_sized(&in, 4)};
    while (fields.rest.size) {
        struct span name = rmq_take_sized(&fields, 2);
        keep_field(frame, name, rmq_take_sized(&fields, 4));
    }
    return !in.ran_short && !fields.ran_short;
}

/* A 5.x server answers every pull with a JSON header. Its shape is fixed, so it is scanned where it lies: a
 * tree of it would cost more than the 32 messages that follow. */
struct scanner {
    const char *at, *end;
};

static void skip_spaces(struct scanner *in)
{
    while (in->at < in->end && (unsigned char)*in->at <= ' ')
        in->at++;
}

static bool skip_char(struct scanner *in, char wanted)
{
    skip_spaces(in);
    if (in->at == in->end || *in->at != wanted)
        return false;
    in->at++;
    return true;
}

/* A string without its quotes, or a bare word such as a number. null is empty. */
static bool scan_scalar(struct scanner *in, struct span *text)
{
    bool quoted = skip_char(in, '"');
    const char *start = in->at;
    if (!quoted) {
        while (in->at < in->end && *in->at > ' ' && *in->at != ',' && *in->at != ':' && *in->at != '}')
            in->at++;
        *text = (struct span){start, (size_t)(in->at - start)};
        if (span_equal(*text, SPAN("null")))
            text->size = 0;
        return in->at > start && *start != '{' && *start != '[';
    }
    while (in->at < in->end && *in->at != '"')
        in->at += *in->at == '\\' && in->end - in->at > 1 ? 2 : 1;
    *text = (struct span){start, (size_t)(in->at - start)};
    return skip_char(in, '"');
}

static bool scan_fields(struct scanner *in, struct rmq_frame *frame)
{
    if (skip_char(in, '}'))
        return true;
    do {
        struct span name;
        struct span value;
        if (!scan_scalar(in, &name) || !skip_char(in, ':') || !scan_scalar(in, &value))
            return false;
        keep_field(frame, name, value);
    } while (skip_char(in, ','));
    return skip_char(in, '}');
}

static bool scan_member(struct scanner *in, struct rmq_frame *frame)
{
    struct span name;
    struct span value;
    if (!scan_scalar(in, &name) || !skip_char(in, ':'))
        return false;
    if (span_equal(name, SPAN("extFields")) && skip_char(in, '{'))
        return scan_fields(in, frame);
    if (!scan_scalar(in, &value))
        return false;

    int64_t number = 0;
    bool good = true;
    if (span_equal(name, SPAN("code"))) {
        good = span_to_int(value, &number) && number >= 0 && number <= INT32_MAX;
        frame->code = (int)number;
    } else if (span_equal(name, SPAN("flag"))) {
        good = span_to_int(value, &number);
        frame->flags = (uint32_t)number;
    } else if (span_equal(name, SPAN("opaque"))) {
        good = span_to_int(value, &number);
        frame->opaque = (uint32_t)number;
    } else if (span_equal(name, SPAN("version"))) {
        good = span_to_int(value, &number);
        frame->version = (int)number;
    } else if (span_equal(name, SPAN("remark"))) {
        frame->remark = value;
    }
    return good;
}

static bool decode_json_header(struct span header, struct rmq_frame *frame)
{
    struct scanner in = {header.data, header.data + header.size};
    if (!skip_char(&in, '{'))
        return false;
    do {
        if (!scan_member(&in, frame))
            return false;
    } while (skip_char(&in, ','));
    return skip_char(&in, '}') && frame->code != RMQ_NO_REPLY;
}

size_t rmq_frame_size(struct span bytes)
{
    struct rmq_cursor in = {bytes};
    size_t length = rmq_take_number(&in, 4);
    return in.ran_short ? 0 : 4 + length;
}

bool rmq_frame_decode(struct span bytes, struct rmq_frame *frame)
{
    frame->code = RMQ_NO_REPLY;
    frame->version = 0;
    frame->opaque = frame->flags = 0;
    frame->remark = (struct span){0};
    frame->field_count = frame->digit_count = 0;

    struct rmq_cursor in = {bytes};
    rmq_take(&in, 4);
    uint64_t encoding = rmq_take_number(&in, 1);
    struct span header = rmq_take_sized(&in, 3);
    frame->body = in.rest;
    if (header.size == 0)
        return false;
    if (encoding == HEADER_JSON)
        return decode_json_header(header, frame);
    return encoding == HEADER_BINARY && decode_binary_header(header, frame);
}
