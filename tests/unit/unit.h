/* Each tests/unit/test_NAME.c is one program with one Check suite:
 *
 *     START_TEST(missed_deadline_poisons_the_message) { ... } END_TEST
 *     UNIT_MAIN("deadline", missed_deadline_poisons_the_message, ...)
 */
#ifndef MQS_TESTS_UNIT_H
#define MQS_TESTS_UNIT_H

#include "base/span.h"

#include <check.h>

int unit_run(const char *name, const TTest *const *tests);

#define UNIT_MAIN(name, ...)                              \
    int main(void)                                        \
    {                                                     \
        const TTest *const tests[] = {__VA_ARGS__, NULL}; \
        return unit_run(name, tests);                     \
    }

/* Moves into a new, empty folder. It is removed when the suite ends, whether or not the test passed. */
void unit_enter_folder(void);

void assert_span_at(const char *file, int line, struct span actual, const char *expected);
#define assert_span(actual, expected) assert_span_at(__FILE__, __LINE__, actual, expected)

#endif
