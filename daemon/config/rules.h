/* The rules that span settings, and the defaults that depend on other settings. */
#ifndef MQS_CONFIG_RULES_H
#define MQS_CONFIG_RULES_H

#include "config/document.h"

/* Completes and checks a config whose fields have been filled from the document. */
bool rules_apply(struct config *config, const struct document *document, struct error *err);

#endif
