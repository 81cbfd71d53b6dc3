#include "config/field.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/spelling.h"
#include "base/text.h"
#include "config/address.h"
#include "config/list.h"
#include "config/value.h"

#include <inttypes.h>
#include <stdlib.h>

/* Numbers ------------------------------------------------------------------------------------------------ */

char *field_format_number(const struct setting *setting, int64_t number)
{
    static const struct {
        enum setting_type type;
        int64_t scale;
        const char *name;
    } units[] = {
        {TYPE_DURATION, 86400000, "d"}, {TYPE_DURATION, 3600000, "h"}, {TYPE_DURATION, 60000, "m"},
        {TYPE_DURATION, 1000, "s"},     {TYPE_DURATION, 1, "ms"},      {TYPE_SIZE, 1 << 30, "GiB"},
        {TYPE_SIZE, 1 << 20, "MiB"},    {TYPE_SIZE, 1 << 10, "KiB"},   {TYPE_SIZE, 1, "B"},
        {TYPE_PERCENT, 1, "%"},
    };
    for (size_t i = 0; number && i < ARRAY_COUNT(units); i++) {
        if (units[i].type == setting->type && number % units[i].scale == 0)
            return xprintf("%" PRId64 "%s", number / units[i].scale, units[i].name);
    }
    return setting->type == TYPE_MODE ? xprintf("%04o", (unsigned)number) : xprintf("%" PRId64, number);
}

static bool parse_mode(const char *text, int64_t *mode, struct error *err)
{
    size_t size = strlen(text);
    if (size < 3 || size > 4 || strspn(text, "01234567") != size)
        return error_set(err, "write permissions in octal, such as 0660");
    *mode = strtol(text, NULL, 8);
    return true;
}

static bool parse_number(const struct setting *setting, int64_t *number, const char *text, struct error *err)
{
    bool ok = setting->type == TYPE_COUNT      ? value_count(text, number, err)
              : setting->type == TYPE_DURATION ? value_duration(text, number, err)
              : setting->type == TYPE_SIZE     ? value_size(text, number, err)
              : setting->type == TYPE_PERCENT  ? value_percent(text, number, err)
                                               : parse_mode(text, number, err);
    if (ok && (*number < setting->min || *number > setting->max)) {
        char *min = field_format_number(setting, setting->min);
        char *max = field_format_number(setting, setting->max);
        ok =
            error_set(err, "that is too %s; use %s to %s", *number < setting->min ? "low" : "high", min, max);
        free(min);
        free(max);
    }
    return ok || (setting->zero_word && error_set(err, "%s; or write %s", err->text, setting->zero_word));
}

/* Positions ---------------------------------------------------------------------------------------------- */

static bool parse_position(struct position *position, const char *text, struct error *err)
{
    if (!value_position(text, clock_system_unix_ms(), position, err))
        return false;
    return position->kind != POSITION_OFFSET ||
           error_set(err, "use earliest, latest or a time; `mq-sidecar seek` goes to an offset");
}

static char *format_position(const struct position *position)
{
    char time[TEXT_TIME_BYTES];
    if (position->kind == POSITION_TIME)
        return xstrdup(text_time(time, position->value));
    return xstrdup(position->kind == POSITION_EARLIEST ? "earliest" : "latest");
}

/* Any field ---------------------------------------------------------------------------------------------- */

static bool is_zero_word(const struct setting *setting, const char *text)
{
    static const char *const nothing[] = {"off", "never", "none", NULL};
    struct error unused;
    int index = 0;
    return setting->zero_word && (spelling_same(text, setting->zero_word) ||
                                  (value_choice(setting->zero_word, nothing, &index, &unused) &&
                                   value_choice(text, nothing, &index, &unused)));
}

bool field_parse(const struct setting *setting, void *section, const char *text, struct error *err)
{
    void *field = (char *)section + setting->offset;
    if (is_zero_word(setting, text))
        return true;
    switch (setting->type) {
    case TYPE_TEXT:
    case TYPE_FILTER:
    case TYPE_URL:
        *(char **)field = xstrdup(text);
        return setting->type != TYPE_URL || address_check_url(text, err);
    case TYPE_LISTEN:
        return address_parse_listen(field, text, err);
    case TYPE_SWITCH:
        return value_switch(text, field, err);
    case TYPE_CHOICE:
        return value_choice(text, setting->choices, field, err);
    case TYPE_ADDRESSES:
        return list_parse_addresses(field, text, err);
    case TYPE_URLS:
        return list_parse_urls(field, text, err);
    case TYPE_TAGS:
        return list_parse_tags(field, text, err);
    case TYPE_KEY:
        return value_key_setting(text, field, err);
    case TYPE_POSITION:
        return parse_position(field, text, err);
    default:
        return parse_number(setting, field, text, err);
    }
}

static char *format_list(const struct setting *setting, const struct word_list *list)
{
    if (setting->type == TYPE_TAGS && list->count == 1 && strpbrk(list->words[0], "|,; "))
        return xprintf("%s ||", list->words[0]);
    if (list->count)
        return word_list_join(list, setting->type == TYPE_TAGS ? " || " : ", ");
    return setting->zero_word ? xstrdup(setting->zero_word) : NULL;
}

char *field_format(const struct setting *setting, const void *section)
{
    const void *field = (const char *)section + setting->offset;
    switch (setting->type) {
    case TYPE_TEXT:
    case TYPE_FILTER:
    case TYPE_URL:
    case TYPE_LISTEN: {
        const char *text = *(char *const *)field ? *(char *const *)field : setting->zero_word;
        return text ? xstrdup(text) : NULL;
    }
    case TYPE_SWITCH:
        return xstrdup(*(const bool *)field ? "on" : "off");
    case TYPE_CHOICE:
        return xstrdup(setting->choices[*(const int *)field]);
    case TYPE_ADDRESSES:
    case TYPE_URLS:
    case TYPE_TAGS:
        return format_list(setting, field);
    case TYPE_KEY:
        return value_key_format(field);
    case TYPE_POSITION:
        return format_position(field);
    case TYPE_PASSED:
        return NULL;
    default: {
        int64_t number = *(const int64_t *)field;
        return !number && setting->zero_word ? xstrdup(setting->zero_word)
                                             : field_format_number(setting, number);
    }
    }
}

bool field_equal(const struct setting *setting, const void *section, const void *other_section)
{
    if (setting->type == TYPE_PASSED) {
        const struct broker_config *a = section;
        const struct broker_config *b = other_section;
        return word_list_equal(&a->librdkafka_names, &b->librdkafka_names) &&
               word_list_equal(&a->librdkafka_values, &b->librdkafka_values);
    }
    char *a = field_format(setting, section);
    char *b = field_format(setting, other_section);
    bool equal = span_equal(span_of(a), span_of(b));
    free(a);
    free(b);
    return equal;
}

void field_clear(const struct setting *setting, void *section)
{
    void *field = (char *)section + setting->offset;
    switch (setting->type) {
    case TYPE_TEXT:
    case TYPE_FILTER:
    case TYPE_URL:
    case TYPE_LISTEN:
        free(*(char **)field);
        break;
    case TYPE_ADDRESSES:
    case TYPE_URLS:
    case TYPE_TAGS:
        word_list_clear(field);
        break;
    case TYPE_KEY:
        value_key_clear(field);
        break;
    case TYPE_PASSED:
        word_list_clear(field);
        word_list_clear(&((struct broker_config *)section)->librdkafka_values);
        break;
    default:
        break;
    }
}
