/* A message's metadata as named fields, which `exec` turns into variables and `forward` into headers. */
#ifndef MQS_CLI_APP_FIELDS_H
#define MQS_CLI_APP_FIELDS_H

#include "base/span.h"
#include "cli/command.h"
#include "mq_sidecar.h"

enum field_kind {
    FIELD_METADATA, /* named as in "Lease-Epoch" */
    /* Named as in "Property-trace-id": each byte that is not a letter or digit becomes a dash. Of properties
     * that get the same name, ignoring case, only the last has a field. */
    FIELD_PROPERTY,
    /* "Repeated-Properties": all properties that share a field name, in order, as "name=value&name=value",
     * percent-encoded. Absent if there are none. */
    FIELD_REPEATED,
    FIELD_TRACE, /* a W3C trace context property again, under its standard name, such as "tracestate" */
};

/* Borrowed for the call of on_field. */
struct field {
    enum field_kind kind;
    const char *name;
    struct span value;
};

/* Calls on_field for each field, except those of the properties that the call's --omit-property names. No
 * value is truncated. */
void fields_visit(const struct call *call, const struct mq_delivery *delivery,
                  const struct mq_message *message, void (*on_field)(void *ctx, const struct field *field),
                  void *ctx);

/* Writes `value` at `out`, which has room for three times its size, and returns the end. Control characters,
 * bytes above 0x7E and the characters in `reserved` become %XX. */
char *fields_percent_encode(char *out, struct span value, const char *reserved);

#endif
