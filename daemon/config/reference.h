/* The reference page, docs/settings.md. */
#ifndef MQS_CONFIG_REFERENCE_H
#define MQS_CONFIG_REFERENCE_H

#include <stdio.h>

void reference_print(FILE *out);

#endif
