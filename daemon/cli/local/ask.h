/* Asking the daemon that runs on this machine, over its admin socket. */
#ifndef MQS_CLI_LOCAL_ASK_H
#define MQS_CLI_LOCAL_ASK_H

#include "cli/command.h"

#include <jansson.h>

/* Sends the request, which it frees, and returns the reply. NULL after saying why. With --json it also prints
 * the reply. A NULL request is taken for one that jansson refused, over text that is not UTF-8. */
json_t *ask_daemon(struct call *call, json_t *request);

/* A member of a reply; "" or 0 if it is missing or null. Its text is already printable. */
const char *reply_text(const json_t *object, const char *name);
long long reply_int(const json_t *object, const char *name);

#endif
