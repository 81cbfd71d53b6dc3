/* The status page's files, built into the binary. */
#ifndef MQS_OPS_PAGE_H
#define MQS_OPS_PAGE_H

#include "base/span.h"

/* The file at a URL path, and its Content-Type. False if there is none. */
bool page_find(const char *path, struct span *content, const char **type);

#endif
