/* What an app's frames mean: turns them into calls on the core. No I/O. */
#ifndef MQS_APPS_SESSION_H
#define MQS_APPS_SESSION_H

#include "core/app.h"

struct session {
    struct engine *engine;
    const struct app_link *link;
    void (*subscribed)(void *ctx, const struct app_terms *terms);
    void *ctx;
    int64_t pid;
    struct app *app; /* NULL before Subscribe */
    bool retryable;  /* of the last error */
};

/* Handles the whole frames at the start of *input, and leaves it at what remains. False if the connection
 * must end, with the cause in err. */
bool session_feed(struct session *session, struct span *input, struct error *err);

#endif
