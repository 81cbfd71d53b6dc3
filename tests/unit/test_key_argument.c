#include "base/text.h"
#include "cli/key_argument.h"
#include "core/key.h"
#include "unit/unit.h"

#include <stdlib.h>

static void assert_decodes(const char *argument, struct span expected)
{
    size_t size = 0;
    char *bytes = key_argument_decode(argument, &size);
    ck_assert_msg(span_equal((struct span){bytes, size}, expected), "%s", argument);
    free(bytes);
}

START_TEST(a_printed_binary_key_matches_only_that_key)
{
    for (int byte = 0; byte < 256; byte++) {
        struct span key = {(const char[]){0, 4, (char)byte}, 3};
        char *printed = text_printable(key, SIZE_MAX);
        json_t *json = key_argument_json(key);
        assert_decodes(printed, key);
        ck_assert(key_argument_matches(printed, key) && key_argument_matches(json_string_value(json), key));
        ck_assert(!key_argument_matches(printed, (struct span){(const char[]){0, 4, (char)(byte + 1)}, 3}));
        json_decref(json);
        free(printed);
    }
}
END_TEST

START_TEST(text_with_backslashes_is_literal)
{
    assert_decodes("DOMAIN\\nick", SPAN("DOMAIN\\nick"));
    assert_decodes("a\\x41", SPAN("a\\x41"));
    assert_decodes("a\\x", SPAN("a\\x"));
    ck_assert(key_argument_matches("DOMAIN\\nick", SPAN("DOMAIN\\nick")));
}
END_TEST

START_TEST(a_long_key_matches_its_bounded_form)
{
    char whole_key[400] = {};
    memset(whole_key, 'k', sizeof whole_key - 1);
    struct key_buffer buffer;
    struct span bounded = key_bound(span_of(whole_key), &buffer);
    ck_assert(key_argument_matches(whole_key, bounded));
    ck_assert(!key_argument_matches(whole_key + 1, bounded));
}
END_TEST

UNIT_MAIN("key_argument", a_printed_binary_key_matches_only_that_key, text_with_backslashes_is_literal,
          a_long_key_matches_its_bounded_form)
