/* This machine's name. */
#ifndef MQS_BASE_HOST_H
#define MQS_BASE_HOST_H

#include <limits.h>

enum { HOST_NAME_BYTES = HOST_NAME_MAX + 1 };

/* Empty if it cannot be read. It need not be printable. Returns `out`. */
char *host_name(char out[HOST_NAME_BYTES]);

#endif
