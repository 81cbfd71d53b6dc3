#include "cli/json_out.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

json_t *json_out_text(struct span text)
{
    if (text_is_utf8(text))
        return json_stringn_nocheck(text.size ? text.data : "", text.size);
    char *escaped = text_printable(text, SIZE_MAX);
    json_t *string = json_string(escaped);
    free(escaped);
    return string;
}

json_t *json_out_text_or_null(struct span text)
{
    return text.size ? json_out_text(text) : json_null();
}

json_t *json_out_time(int64_t unix_ms)
{
    char text[TEXT_TIME_BYTES];
    return unix_ms ? json_string(text_time(text, unix_ms)) : json_null();
}

void json_out_line(json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    puts(text);
    free(text);
    json_decref(value);
}

void json_out_indented(json_t *value)
{
    (void)json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
    (void)putchar('\n');
    json_decref(value);
}
