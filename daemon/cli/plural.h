/* For printf: "%zu message%s", count, plural(count). */
#ifndef MQS_CLI_PLURAL_H
#define MQS_CLI_PLURAL_H

#include <stddef.h>

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

#endif
