/* How much processor this process may use. */
#ifndef MQS_APPS_CORES_H
#define MQS_APPS_CORES_H

#include <stdbool.h>

/* Whether its affinity and the quotas of its control groups allow it two cores. */
bool cores_has_two(void);

/* Whether a group that the file `membership` lists, or one above it, has a quota of under two cores.
 * The groups are mounted at `mount`. Both versions of cgroups are read. */
bool cores_quota_is_under_two(const char *membership, const char *mount);

#endif
