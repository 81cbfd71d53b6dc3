#include "live/cache.h"

#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <stdlib.h>

enum { CACHE_VERSION = 1, MAX_CACHE_BYTES = 4 << 20 };

static char *cache_path(const char *state_dir)
{
    return xprintf("%s/apollo.json", state_dir);
}

bool cache_read(const char *state_dir, const char *source, json_t **values, struct error *err)
{
    *values = NULL;
    char *path = cache_path(state_dir);
    char *text = file_read(path, MAX_CACHE_BYTES, NULL, err);
    bool ok = text || errno == ENOENT;
    json_t *cache = text ? json_loads(text, 0, NULL) : NULL;
    json_t *kept = json_object_get(cache, "values");
    if (text &&
        (json_integer_value(json_object_get(cache, "version")) != CACHE_VERSION || !json_is_object(kept)))
        ok = error_set(err, "%s is damaged, or not of version %d", path, CACHE_VERSION);
    else if (span_equal(span_of(json_string_value(json_object_get(cache, "source"))), span_of(source)))
        *values = json_incref(kept);
    json_decref(cache);
    free(text);
    free(path);
    return ok;
}

bool cache_write(const char *state_dir, const char *source, json_t *values, struct error *err)
{
    json_t *cache =
        json_pack("{s:i, s:s, s:O}", "version", CACHE_VERSION, "source", source, "values", values);
    char *text = json_dumps(cache, JSON_INDENT(2));
    char *path = cache_path(state_dir);
    bool ok = file_write(path, span_of(text), err);
    free(path);
    free(text);
    json_decref(cache);
    return ok;
}
