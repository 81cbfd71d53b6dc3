#include "config/value.h"

#include "base/memory.h"
#include "base/spelling.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"
/* Amounts pass through a double, which is exact up to here. */
#define MAX_AMOUNT 9e15

/* Words -------------------------------------------------------------------------------------------------- */

bool value_choice(const char *text, const char *const *choices, int *index, struct error *err)
{
    for (int i = 0; choices[i]; i++) {
        if (spelling_same(text, choices[i])) {
            *index = i;
            return true;
        }
    }
    error_set(err, "use %s", choices[0]);
    for (size_t i = 1; choices[i]; i++)
        error_set(err, "%s%s%s", err->text, choices[i + 1] ? ", " : " or ", choices[i]);
    const char *likely = spelling_likely(text, choices);
    return likely ? error_set(err, "%s; did you mean %s?", err->text, likely) : false;
}

bool value_switch(const char *text, bool *on, struct error *err)
{
    static const char *const words[] = {"off", "on", "no", "yes", "false", "true", "0", "1", NULL};
    int index = 0;
    if (!value_choice(text, words, &index, err))
        return error_set(err, "use on or off");
    *on = index % 2;
    return true;
}

/* Amounts ------------------------------------------------------------------------------------------------ */

struct unit {
    const char *names; /* with a space before and after each */
    int64_t scale;
};

/* Reads digits, perhaps in groups of three. NULL if there are none, or too many. */
static const char *scan_whole(const char *text, int64_t *whole)
{
    const char *start = text;
    for (*whole = 0;; text++) {
        if (isdigit((unsigned char)*text)) {
            if (__builtin_mul_overflow(*whole, 10, whole) ||
                __builtin_add_overflow(*whole, *text - '0', whole))
                return NULL;
        } else if (!*whole || (*text != '_' && *text != ',') || strspn(text + 1, DIGITS) != 3) {
            return text == start ? NULL : text;
        }
    }
}

static const char *scan_fraction(const char *text, double *fraction)
{
    *fraction = 0;
    if (*text != '.' || !isdigit((unsigned char)text[1]))
        return text;
    double weight = 1;
    for (text++; isdigit((unsigned char)*text); text++) {
        weight /= 10;
        *fraction += (*text - '0') * weight;
    }
    return text;
}

static int64_t find_scale(const struct unit *units, const char *name, size_t size)
{
    char *word = xprintf(" %.*s ", (int)size, name);
    while (units->names && !strcasestr(units->names, word))
        units++;
    free(word);
    return units->scale;
}

/* Adds up numbers with units, largest unit first. */
static bool scan_amount(const char *text, const struct unit *units, const char *advice, int64_t *amount,
                        struct error *err)
{
    double total = 0;
    int64_t last_scale = INT64_MAX;
    do {
        int64_t whole = 0;
        double fraction = 0;
        text = scan_whole(text, &whole);
        if (!text)
            return error_set(err, "write a number and a unit, %s", advice);
        text = scan_fraction(text, &fraction);
        text += strspn(text, " \t");
        if (!*text && (whole || fraction > 0))
            return error_set(err, "the number needs a unit, %s", advice);
        if (!*text)
            break;
        size_t size = strcspn(text, DIGITS " \t");
        int64_t scale = find_scale(units, text, size);
        if (!scale || scale >= last_scale)
            return error_set(err, "the unit is not understood; write it %s", advice);
        total += ((double)whole + fraction) * (double)scale;
        last_scale = scale;
        text += size + strspn(text + size, " \t");
    } while (*text);
    if (total > MAX_AMOUNT || (total > 0 && total < 1))
        return error_set(err, "the number is too %s", total < 1 ? "small" : "large");
    *amount = llround(total);
    return true;
}

bool value_count(const char *text, int64_t *count, struct error *err)
{
    int64_t whole = 0;
    const char *end = scan_whole(text, &whole);
    if (!end || *end)
        return error_set(err, "write a whole number, such as 10");
    *count = whole;
    return true;
}

bool value_duration(const char *text, int64_t *ms, struct error *err)
{
    static const struct unit units[] = {
        {" ms msec millis millisecond milliseconds 毫秒 ", 1},
        {" s sec secs second seconds 秒 ", 1000},
        {" m min mins minute minutes 分 分钟 ", 60000},
        {" h hr hrs hour hours 小时 ", 3600000},
        {" d day days 天 ", 86400000},
        {0},
    };
    return scan_amount(text, units, "as in 250ms, 3s, 5m, 2h or 1d", ms, err);
}

bool value_size(const char *text, int64_t *bytes, struct error *err)
{
    static const struct unit units[] = {
        {" b byte bytes ", 1},
        {" k kb ki kib ", 1 << 10},
        {" m mb mi mib ", 1 << 20},
        {" g gb gi gib ", 1 << 30},
        {0},
    };
    return scan_amount(text, units, "as in 512KiB, 32MiB or 1GiB", bytes, err);
}

bool value_percent(const char *text, int64_t *percent, struct error *err)
{
    int64_t whole = 0;
    const char *end = scan_whole(text, &whole);
    if (!end || strcmp(end + strspn(end, " \t"), "%") != 0)
        return error_set(err, "write a whole percentage, such as 20%%");
    *percent = whole;
    return true;
}

/* Times -------------------------------------------------------------------------------------------------- */

static const char *scan_date_and_time(const char *text, int64_t *unix_ms)
{
    struct tm parts = {0};
    text = strptime(text, "%Y-%m-%d", &parts);
    if (!text || !*text || !strchr("Tt ", *text))
        return NULL;
    text = strptime(text + 1, "%H:%M", &parts);
    if (text && *text == ':')
        text = strptime(text, ":%S", &parts);
    if (!text)
        return NULL;
    double fraction = 0;
    text = scan_fraction(text, &fraction);
    int day = parts.tm_mday;
    *unix_ms = (int64_t)timegm(&parts) * 1000 + llround(fraction * 1000);
    return parts.tm_mday == day ? text : NULL; /* timegm() carries 30 February into March */
}

static bool scan_zone(const char *text, int64_t *east_ms)
{
    struct tm parts = {0};
    text += strspn(text, " ");
    const char *end = strptime(text, "%z", &parts);
    *east_ms = (int64_t)parts.tm_gmtoff * 1000;
    return (end && !*end) || strcasecmp(text, "z") == 0 || strcasecmp(text, "UTC") == 0;
}

bool value_time(const char *text, int64_t now_unix_ms, int64_t *unix_ms, struct error *err)
{
    size_t size = strlen(text);
    int64_t base_ms = now_unix_ms;
    int64_t less_ms = 0;
    if (size > 4 && strcasecmp(text + size - 4, " ago") == 0) {
        char *span = span_dup((struct span){text, size - 4});
        bool ok = value_duration(span, &less_ms, err);
        free(span);
        if (!ok)
            return false;
    } else if (strcasecmp(text, "now") != 0) {
        const char *zone = scan_date_and_time(text, &base_ms);
        if (!zone)
            return error_set(err, "write a time such as 2031-05-04T12:30:00Z or \"15m ago\"");
        if (!scan_zone(zone, &less_ms))
            return error_set(err, "the time needs a zone at its end, such as Z or +08:00");
    }
    if (base_ms < less_ms)
        return error_set(err, "the time is before 1970");
    *unix_ms = base_ms - less_ms;
    return true;
}

bool value_position(const char *text, int64_t now_unix_ms, struct position *position, struct error *err)
{
    static const char *const ends[] = {[POSITION_EARLIEST] = "earliest", [POSITION_LATEST] = "latest", NULL};
    int end = 0;
    int64_t value = 0;
    if (value_choice(text, ends, &end, err))
        *position = (struct position){(enum position_kind)end, 0};
    else if (value_count(text, &value, err))
        *position = (struct position){POSITION_OFFSET, value};
    else if (value_time(text, now_unix_ms, &value, err))
        *position = (struct position){POSITION_TIME, value};
    else if (isdigit((unsigned char)*text))
        return false;
    else
        return error_set(err, "use earliest, latest or a time such as 2031-05-04T12:30:00Z");
    return true;
}
