#include "core/trouble.h"

#include "base/memory.h"

#include <stdlib.h>

void trouble_set(char **trouble, const char *why)
{
    if (!*trouble && !why)
        return;
    free(*trouble);
    *trouble = why ? xstrdup(why) : NULL;
}

void trouble_set_topic(char **trouble, const char *verb, const char *topic, enum broker_status status,
                       const char *why)
{
    trouble_set(trouble, NULL);
    if (status != BROKER_OK)
        *trouble = xprintf("cannot %s %s: %s%s", verb, topic, why,
                           status == BROKER_MISSING ? "; run `mq-sidecar init`" : "");
}
