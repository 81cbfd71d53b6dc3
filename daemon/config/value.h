/* Values as people type them, in the file and on the command line.
 *
 * Words and units may be in any letter case. A failure leaves the result alone, and says what is wrong and
 * what to write without quoting the text: wrap it with the name and value. */
#ifndef MQS_CONFIG_VALUE_H
#define MQS_CONFIG_VALUE_H

#include "config/config.h"

/* 100000, 100_000 or 100,000. Never negative. */
bool value_count(const char *text, int64_t *count, struct error *err);

/* 250ms, 3 s, 1.5s, 1h30m, 2 days. A unit is required, except after 0. */
bool value_duration(const char *text, int64_t *ms, struct error *err);

/* 32MiB, 512 KiB, 1Gi or 64MB. K, M and G are powers of 1,024 in every spelling. A unit is required. */
bool value_size(const char *text, int64_t *bytes, struct error *err);

/* 20%, in whole numbers. */
bool value_percent(const char *text, int64_t *percent, struct error *err);

/* on, yes, true or 1; off, no, false or 0. */
bool value_switch(const char *text, bool *on, struct error *err);

/* One of `choices`, which ends in NULL. `-` and `_` are the same. */
bool value_choice(const char *text, const char *const *choices, int *index, struct error *err);

/* 2031-05-04T12:30:00Z, 2031-05-04 20:30:00.250+08:00, `15m ago` or `now`. A zone is required. */
bool value_time(const char *text, int64_t now_unix_ms, int64_t *unix_ms, struct error *err);

/* earliest, latest, a time, or a bare number, which is an offset. */
bool value_position(const char *text, int64_t now_unix_ms, struct position *position, struct error *err);

/* none, message, id, property:NAME or json:/pointer; or several but none, with || between them. Release the
 * result with value_key_clear(). */
bool value_key(const char *text, struct key_source *source, struct error *err);
/* The same without first-property:NAME. Release the result even if it fails. */
bool value_key_setting(const char *text, struct key_source *source, struct error *err);
void value_key_clear(struct key_source *source);
/* Canonical text that value_key() reads back, for free(): equal sources give equal text. */
char *value_key_format(const struct key_source *source);

#endif
