#include "cli/key_argument.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/json_out.h"
#include "core/key.h"

#include <ctype.h>
#include <stdlib.h>

static bool is_printed_as(struct span bytes, const char *text)
{
    char *printed = text_printable(bytes, SIZE_MAX);
    bool is_equal = strcmp(printed, text) == 0;
    free(printed);
    return is_equal;
}

/* Decodes the character or escape at `text` to *byte, and returns its length. */
static size_t decode_byte(const char *text, char *byte)
{
    static const char names[] = "nrt";
    const char *name = text[0] == '\\' && text[1] ? strchr(names, text[1]) : nullptr;
    if (name) {
        *byte = "\n\r\t"[name - names];
        return 2;
    }
    if (strncmp(text, "\\x", 2) == 0 && isxdigit((unsigned char)text[2]) &&
        isxdigit((unsigned char)text[3])) {
        *byte = (char)strtol((char[]){text[2], text[3], '\0'}, nullptr, 16);
        return 4;
    }
    *byte = text[0];
    return 1;
}

char *key_argument_decode(const char *argument, size_t *size)
{
    char *bytes = xstrdup(argument);
    *size = 0;
    for (const char *text = argument; *text;)
        text += decode_byte(text, &bytes[(*size)++]);
    if (!strstr(argument, "\\x") || !is_printed_as((struct span){bytes, *size}, argument)) {
        *size = strlen(argument);
        memcpy(bytes, argument, *size);
    }
    return bytes;
}

bool key_argument_matches(const char *argument, struct span key)
{
    if (span_equal(span_of(argument), key) || is_printed_as(key, argument))
        return true;
    size_t size = 0;
    char *whole_key = key_argument_decode(argument, &size);
    struct key_buffer buffer;
    bool matches = span_equal(key_bound((struct span){whole_key, size}, &buffer), key);
    free(whole_key);
    return matches;
}

json_t *key_argument_json(struct span key)
{
    if (!key.size || !memchr(key.data, '\0', key.size))
        return json_out_text_or_null(key);
    char *printed = text_printable(key, SIZE_MAX);
    json_t *string = json_string(printed);
    free(printed);
    return string;
}
