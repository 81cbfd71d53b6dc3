#include "apps/cores.h"

#include "base/file.h"
#include "base/memory.h"

#include <sched.h>
#include <stdlib.h>

enum { MAX_FILE_BYTES = 64 * 1024 };

/* The number after `skip` others in the file; 0 if there is none, as with "max". */
static long read_number(const char *folder, const char *name, int skip)
{
    struct error ignored;
    char *path = xprintf("%s/%s", folder, name);
    char *text = file_read(path, MAX_FILE_BYTES, NULL, &ignored);
    char *at = text;
    long number = 0;
    for (int i = 0; text && i <= skip; i++)
        number = strtol(at, &at, 10);
    free(text);
    free(path);
    return number;
}

static bool is_under_two(long quota, long period)
{
    return quota > 0 && quota < 2 * period;
}

static bool limits(const char *folder)
{
    return is_under_two(read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1)) ||
           is_under_two(read_number(folder, "cpu.cfs_quota_us", 0),
                        read_number(folder, "cpu.cfs_period_us", 0));
}

/* A container may be told the host's name for a group that it has at the top of its mount, so the walk goes
 * past folders that are missing. */
static bool limits_from(const char *mount, const char *controllers, const char *group)
{
    char *folder = xprintf("%s/%s/%s/", mount, controllers, group);
    const char *top = folder + strlen(mount);
    bool limited = false;
    for (char *slash; !limited && (slash = strrchr(top, '/'));) {
        *slash = '\0';
        limited = limits(folder);
    }
    free(folder);
    return limited;
}

bool cores_quota_is_under_two(const char *membership, const char *mount)
{
    struct error ignored;
    char *text = file_read(membership, MAX_FILE_BYTES, NULL, &ignored);
    bool limited = false;
    for (char *rest = text, *line; !limited && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":"); /* a line is ID:CONTROLLERS:GROUP, with no controllers in version 2 */
        const char *controllers = strsep(&line, ":");
        limited = line && limits_from(mount, controllers, line);
    }
    free(text);
    return limited;
}

bool cores_has_two(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) >= 2 &&
           !cores_quota_is_under_two("/proc/self/cgroup", "/sys/fs/cgroup");
}
