/* A digest in words, for chat, or as JSON, for programs. */
#ifndef MQS_ALERTS_RENDER_H
#define MQS_ALERTS_RENDER_H

#include "alerts/digest.h"

#include <jansson.h>

/* Who is telling. All text is printable. */
struct sender {
    char *host;
    char *client_id;
    char *config_path;
};

/* How text is kept from being read as a mention, which would ping people. */
enum markup {
    MARKUP_NONE,
    MARKUP_LOOKALIKES, /* <, and an @ that starts a word, become their full-width forms */
    MARKUP_ENTITIES,   /* the same @, and &, < and > as in HTML */
};

/* At most max_bytes of UTF-8, for free(). The counts always fit; examples are left out to make room. */
char *render_text(const struct digest *digest, const struct sender *sender, enum markup markup,
                  size_t max_bytes);

json_t *render_json(const struct digest *digest, const struct sender *sender);

#endif
