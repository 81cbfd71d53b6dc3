/* Where a key comes from, to and from text. value.h declares these. */
#include "base/memory.h"
#include "config/space.h"
#include "config/value.h"

#include <stdlib.h>

enum { MAX_POINTER_STEPS = 32 };

static bool unescape_step(char *step)
{
    char *out = step;
    for (const char *in = step; *in; in++) {
        if (*in != '~')
            *out++ = *in;
        else if (in[1] == '0' || in[1] == '1')
            *out++ = *++in == '0' ? '~' : '/';
        else
            return false;
    }
    *out = '\0';
    return true;
}

static bool scan_pointer(const char *text, struct word_list *path, struct error *err)
{
    if (*text != '/' || !text[1])
        return error_set(err, "write a JSON pointer after json:, as in json:/orderId or json:/order/id");
    while (*text) {
        size_t size = strcspn(++text, "/");
        if (path->count == MAX_POINTER_STEPS)
            return error_set(err, "the pointer has more than the limit of %d steps", MAX_POINTER_STEPS);
        word_list_add(path, (struct span){text, size});
        if (!unescape_step(path->words[path->count - 1]))
            return error_set(err, "in a JSON pointer, ~ is written ~0 and / is written ~1");
        if (strcmp(path->words[path->count - 1], "*") == 0)
            return error_set(err, "a JSON pointer has no wildcards, and a message has one key; use a field "
                                  "outside the array, such as json:/table for Canal");
        text += size;
    }
    return true;
}

static bool parse_alternative(const char *text, struct key_source *source, struct error *err)
{
    static const char *const kinds[] = {
        [KEY_NONE] = "none", [KEY_MESSAGE] = "message", [KEY_PROPERTY] = "property",
        [KEY_JSON] = "json", [KEY_ID] = "id",           NULL};
    size_t size = strcspn(text, ": ");
    const char *rest = text + size + strspn(text + size, ": ");
    char *word = span_dup((struct span){text, size});
    int kind = 0;
    bool uses_first_value = strcmp(word, "first-property") == 0;
    bool known = value_choice(uses_first_value ? "property" : word, kinds, &kind, err);
    free(word);
    if (!known || (kind == KEY_PROPERTY || kind == KEY_JSON) != (*rest != '\0'))
        return error_set(err, "use message, property:NAME, json:/pointer or none");
    struct key_source parsed = {.kind = (enum key_kind)kind,
                                .property = kind == KEY_PROPERTY ? xstrdup(rest) : NULL,
                                .uses_first_value = uses_first_value};
    if (kind == KEY_JSON && !scan_pointer(rest, &parsed.path, err)) {
        value_key_clear(&parsed);
        return false;
    }
    *source = parsed;
    return true;
}

bool value_key(const char *text, struct key_source *source, struct error *err)
{
    struct key_source first = {};
    struct key_source *last = &first;
    for (const char *start = text;; last = last->next) {
        const char *separator = strstr(start, "||");
        char *alternative = span_dup(
            space_trim(separator ? (struct span){start, (size_t)(separator - start)} : span_of(start)));
        bool ok = parse_alternative(alternative, last, err);
        free(alternative);
        if (ok && last->kind == KEY_NONE && (separator || last != &first))
            ok = error_set(err, "none cannot be one of several alternatives");
        if (!ok) {
            value_key_clear(&first);
            return false;
        }
        if (!separator)
            break;
        start = separator + 2;
        last->next = xcalloc(1, sizeof *last);
    }
    *source = first;
    return true;
}

bool value_key_setting(const char *text, struct key_source *source, struct error *err)
{
    if (!value_key(text, source, err))
        return false;
    for (const struct key_source *alternative = source; alternative; alternative = alternative->next)
        if (alternative->uses_first_value)
            return error_set(err, "use property:NAME, which reads the last value of a repeated property");
    return true;
}

static char *format_alternative(const struct key_source *source)
{
    if (source->kind == KEY_PROPERTY)
        return xprintf("%sproperty:%s", source->uses_first_value ? "first-" : "", source->property);
    if (source->kind != KEY_JSON)
        return xstrdup(source->kind == KEY_NONE ? "none" : source->kind == KEY_ID ? "id" : "message");
    size_t bytes = sizeof "json:";
    for (size_t i = 0; i < source->path.count; i++)
        bytes += 1 + 2 * strlen(source->path.words[i]);
    char *text = xcalloc(1, bytes);
    char *end = stpcpy(text, "json:");
    for (size_t i = 0; i < source->path.count; i++) {
        *end++ = '/';
        for (const char *c = source->path.words[i]; *c; c++)
            span_put(&end, *c == '~' ? SPAN("~0") : *c == '/' ? SPAN("~1") : (struct span){c, 1});
    }
    return text;
}

char *value_key_format(const struct key_source *source)
{
    char *text = format_alternative(source);
    while ((source = source->next)) {
        char *alternative = format_alternative(source);
        char *joined = xprintf("%s || %s", text, alternative);
        free(alternative);
        free(text);
        text = joined;
    }
    return text;
}

void value_key_clear(struct key_source *source)
{
    for (struct key_source *alternative = source, *next; alternative; alternative = next) {
        next = alternative->next;
        free(alternative->property);
        word_list_clear(&alternative->path);
        if (alternative != source)
            free(alternative);
    }
    *source = (struct key_source){};
}
