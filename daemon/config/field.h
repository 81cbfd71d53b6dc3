/* One setting's field in a section's struct: filled from text, turned back into text, and released. */
#ifndef MQS_CONFIG_FIELD_H
#define MQS_CONFIG_FIELD_H

#include "config/settings.h"

/* Fills a field that is all zeroes. The error does not quote the text. Not for TYPE_PASSED. */
bool field_parse(const struct setting *setting, void *section, const char *text, struct error *err);

/* Text that parses to the same value, secret or not, for free(). NULL if the field is not set. */
char *field_format(const struct setting *setting, const void *section);

/* A number as that setting's values are written, for free(). */
char *field_format_number(const struct setting *setting, int64_t number);

bool field_equal(const struct setting *setting, const void *section, const void *other_section);
void field_clear(const struct setting *setting, void *section);

#endif
