/* What each chat service wants, and how it answers. No I/O. */
#ifndef MQS_ALERTS_SERVICE_H
#define MQS_ALERTS_SERVICE_H

#include "alerts/pace.h"
#include "alerts/render.h"
#include "base/http_client.h"

/* Free both. */
struct post {
    char *url;
    char *body;
};

struct pace_limits service_limits(enum alert_format format);

/* The request that tells a digest, signed if there is a secret. */
struct post service_post(const struct alert_config *config, const struct digest *digest,
                         const struct sender *sender, int64_t unix_ms);

/* Whether the service took the post. If not, *ban_ms is how long it wants to be left alone, or 0. The error
 * quotes no free text of the answer, which may repeat the URL. */
bool service_accepted(enum alert_format format, const struct http_response *response, int64_t *ban_ms,
                      struct error *err);

#endif
