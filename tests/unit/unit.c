#include "unit/unit.h"

#include "base/log.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_OPEN_FOLDERS = 8 };

static char scratch[] = "/tmp/mqs-unit-XXXXXX";

void unit_enter_folder(void)
{
    char name[] = "XXXXXX";
    ck_assert(chdir(scratch) == 0 && mkdtemp(name) && chdir(name) == 0);
}

static int on_leftover(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

int unit_run(const char *name, const TTest *const *tests)
{
    if (!mkdtemp(scratch)) {
        perror(scratch);
        return EXIT_FAILURE;
    }
    log_setup(getenv("UNIT_LOG") ? LEVEL_DEBUG : LEVEL_OFF, LOG_TEXT);
    Suite *suite = suite_create(name);
    TCase *all = tcase_create(name);
    tcase_set_timeout(all, 120);
    for (; *tests; tests++)
        tcase_add_test(all, *tests);
    suite_add_tcase(suite, all);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(scratch, on_leftover, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

void assert_span_at(const char *file, int line, struct span actual, const char *expected)
{
    ck_assert_msg(span_equal(actual, span_of(expected)), "%s:%d: got \"%.*s\", expected \"%s\"", file, line,
                  (int)actual.size, actual.data ? actual.data : "", expected);
}
