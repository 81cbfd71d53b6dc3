#include "unit/unit.h"

#include "apps/cores.h"
#include "apps/polling.h"
#include "base/file.h"
#include "base/memory.h"

#include <sched.h>
#include <stdlib.h>

/* How many of 10,000 round trips that each take round_trip_us are polled for. */
static int polls(struct polling *polling, int64_t round_trip_us)
{
    int count = 0;
    for (int64_t i = 1; i <= 10000; i++) {
        count += polling_start(polling, i * round_trip_us) != 0;
        polling_stop(polling, (i + 1) * round_trip_us);
    }
    return count;
}

START_TEST(polling_follows_the_pace_of_answers)
{
    struct polling polling = {.allowed = true};
    ck_assert_int_eq(polls(&polling, 10), 10000);
    ck_assert_int_lt(polls(&polling, 1000), 30);
    ck_assert_int_gt(polls(&polling, 10), 8900);
    ck_assert_int_eq(polls(&(struct polling){.allowed = false}, 10), 0);
}
END_TEST

static void put(const char *folder, const char *name, const char *content)
{
    struct error err;
    char *path = xprintf("%s/%s", folder, name);
    ck_assert(file_make_dirs(folder, 0700, &err) && file_write(path, span_of(content), &err));
    free(path);
}

static bool is_limited(const char *membership)
{
    put(".", "membership", membership);
    return cores_quota_is_under_two("membership", "mount");
}

START_TEST(a_quota_counts_on_the_group_or_above_it)
{
    const char *service = "0::/app.slice/sidecar.service\n";
    unit_enter_folder();
    put("mount/app.slice/sidecar.service", "cpu.max", "max 100000\n");
    put("mount/app.slice", "cpu.max", "200000 100000\n");
    put("mount/other.slice", "cpu.max", "50000 100000\n");
    ck_assert(!is_limited(service));
    put("mount/app.slice", "cpu.max", "150000 100000\n");
    ck_assert(is_limited(service));
    ck_assert(!is_limited("0::/\n"));
    put("mount", "cpu.max", "50000 100000\n");
    ck_assert(is_limited("0::/\n"));
}
END_TEST

START_TEST(a_version_1_container_has_its_quota_at_the_top)
{
    const char *container = "5:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n";
    unit_enter_folder();
    put("mount/cpu,cpuacct", "cpu.cfs_period_us", "100000\n");
    put("mount/cpu,cpuacct", "cpu.cfs_quota_us", "-1\n");
    ck_assert(!is_limited(container));
    put("mount/cpu,cpuacct", "cpu.cfs_quota_us", "100000\n");
    ck_assert(is_limited(container));
}
END_TEST

START_TEST(one_core_is_not_enough)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    ck_assert(!cores_has_two());
}
END_TEST

UNIT_MAIN("polling", polling_follows_the_pace_of_answers, a_quota_counts_on_the_group_or_above_it,
          a_version_1_container_has_its_quota_at_the_top, one_core_is_not_enough)
