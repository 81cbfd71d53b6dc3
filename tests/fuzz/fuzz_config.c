/* Config files, and single values: each is refused with a reason, or taken and can be shown. */
#include "config/dump.h"
#include "config/field.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What a value is printed as must mean the same value. */
static void try_value(const struct setting *setting, const char *text)
{
    struct subscription_config first = {0};
    struct subscription_config second = {0};
    struct error err;
    char *printed = field_parse(setting, &first, text, &err) ? field_format(setting, &first) : NULL;
    bool exact =
        setting->type != TYPE_TAGS && setting->type != TYPE_POSITION; /* stray bars; years past 9999 */
    if (printed && exact &&
        !(field_parse(setting, &second, printed, &err) && field_equal(setting, &first, &second)))
        abort();
    free(printed);
    field_clear(setting, &first);
    field_clear(setting, &second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = span_dup((struct span){(const char *)data, size});
    bool names_a_file = strcasestr(text, "file"); /* which would be read */
    struct error err = {""};
    struct config *config = names_a_file ? NULL : config_parse("fuzz", (struct span){text, size}, &err);
    if (config)
        json_decref(dump_json(config));
    else if (!names_a_file && !*err.text)
        abort();
    config_free(config);
    for (const struct setting *setting = section_types[SECTION_SUBSCRIPTION].settings; setting->key;
         setting++)
        try_value(setting, text);
    free(text);
    return 0;
}
