#include "config/written.h"

#include "base/file.h"
#include "base/memory.h"
#include "config/address.h"
#include "config/space.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { MAX_VALUE_BYTES = 64 * 1024 };

/* Whether what follows a ; goes on with the list, rather than being a comment. */
static bool continues_list(const struct setting *setting, const char *rest)
{
    rest += strspn(rest, " \t");
    struct span word = {rest, strcspn(rest, " \t,;")};
    if (setting->type == TYPE_ADDRESSES && address_is_valid(word))
        return true;
    if ((setting->type == TYPE_ADDRESSES || setting->type == TYPE_URLS) &&
        memmem(word.data, word.size, "://", 3))
        return true;
    return (setting->type == TYPE_ADDRESSES || setting->type == TYPE_URLS) && span_starts(word, SPAN("${"));
}

/* A comment starts at a # or ; after a space. In a password it must also have a space after it. */
static struct span cut_comment(const struct setting *setting, bool secret, struct span text)
{
    bool is_password = secret && setting->type != TYPE_URL;
    bool in_string = false;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        in_string ^= c == '\'' && setting->type == TYPE_FILTER;
        if (in_string || (c != '#' && c != ';') || (i && !space_at_end((struct span){text.data, i})))
            continue;
        if (is_password && !space_at_start((struct span){text.data + i + 1, text.size - i - 1}))
            continue;
        if (c == '#' || !continues_list(setting, text.data + i + 1))
            return space_trim((struct span){text.data, i});
    }
    return text;
}

/* The value ends at the first closing quote that only a comment follows, so it can hold quotes itself. */
static bool cut_quotes(struct span text, const char *open, const char *close, struct span *value)
{
    const char *start = text.data + strlen(open);
    for (const char *end = start; (end = strstr(end, close)); end++) {
        const char *after = end + strlen(close);
        struct span rest = space_trim((struct span){after, (size_t)(text.data + text.size - after)});
        if (!rest.size || *rest.data == '#' || *rest.data == ';') {
            *value = (struct span){start, (size_t)(end - start)};
            return true;
        }
    }
    return false;
}

bool written_value(const struct setting *setting, bool secret, const char *written, struct span *value,
                   struct error *err)
{
    static const char *const quotes[][2] = {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}};
    struct span text = space_trim(span_of(written));
    for (size_t i = 0; i < ARRAY_COUNT(quotes); i++) {
        if (span_starts(text, span_of(quotes[i][0])))
            return cut_quotes(text, quotes[i][0], quotes[i][1], value) ||
                   error_set(err, "the value starts with a quote and does not end with one");
    }
    *value = cut_comment(setting, secret, text);
    return true;
}

static struct span without_line_end(struct span text)
{
    while (text.size && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        text.size--;
    return text;
}

/* Reads the NAME} or NAME:-default} at *cursor, and moves past it. */
static bool read_variable(const char **cursor, bool secret, struct span *value, struct error *err)
{
    const char *start = *cursor;
    const char *end = start;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    bool has_default = strncmp(end, ":-", 2) == 0;
    const char *close = has_default ? strchr(end, '}') : end;
    if (end == start || !close || *close != '}')
        return error_set(err, "write ${NAME} or ${NAME:-default}; for a plain ${ write $${");
    char *name = span_dup((struct span){start, (size_t)(end - start)});
    const char *found = getenv(name);
    bool ok = found || has_default || error_set(err, "the environment variable %s is not set", name);
    free(name);
    *value = without_line_end(span_of(found));
    if (!secret)
        *value = space_trim(*value);
    if (has_default && !value->size)
        *value = (struct span){end + 2, (size_t)(close - end - 2)};
    *cursor = close + 1;
    return ok;
}

char *written_expand(struct span value, bool secret, struct error *err)
{
    char *source = span_dup(value);
    char *text = xmalloc(MAX_VALUE_BYTES + 1);
    char *end = text;
    bool ok = true;
    for (const char *cursor = source; ok && *cursor;) {
        struct span piece = {cursor, 1};
        if (strncmp(cursor, "${", 2) == 0) {
            cursor += 2;
            ok = read_variable(&cursor, secret, &piece, err);
        } else if (strncmp(cursor, "$${", 3) == 0) {
            piece = SPAN("${");
            cursor += 3;
        } else {
            cursor++;
        }
        if (ok && piece.size > (size_t)(text + MAX_VALUE_BYTES - end))
            ok = error_set(err, "the value is longer than the limit of %d bytes", MAX_VALUE_BYTES);
        if (ok)
            span_put(&end, piece);
    }
    char *result = ok ? span_dup((struct span){text, (size_t)(end - text)}) : NULL;
    free(text);
    free(source);
    return result;
}

char *written_read_secret(const char *path, struct error *err)
{
    struct stat status;
    /* A pipe would block a reload, and the loop. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        error_set(err, "%s is not a regular file", path);
        return NULL;
    }
    size_t size = 0;
    char *content = file_read(path, MAX_VALUE_BYTES, &size, err);
    if (!content)
        return NULL;
    size_t mark = span_starts((struct span){content, size}, SPAN("\uFEFF")) ? 3 : 0;
    struct span secret = without_line_end((struct span){content + mark, size - mark});
    bool ok = secret.size && strlen(content) == size;
    if (!ok)
        error_set(err, "%s is %s", path, secret.size ? "not UTF-8 text" : "empty");
    char *text = ok ? span_dup(secret) : NULL;
    free(content);
    return text;
}
