/* Notices that a file has changed and then stopped changing.
 *
 * It looks at what the path leads to, a few times a second. Unlike inotify, that sees an editor's rename, a
 * Kubernetes ConfigMap's swap of symbolic links and a network file system all alike. */
#ifndef MQS_LIVE_LOOKOUT_H
#define MQS_LIVE_LOOKOUT_H

#include "base/clock.h"

/* All zeroes for a file that is missing. */
struct file_stamp {
    uint64_t device, inode;
    int64_t born_s, born_ns; /* a new file often gets the inode of one just deleted */
    int64_t size, changed_s, changed_ns;
};

struct lookout {
    const char *path;
    struct file_stamp taken; /* when it was last read */
    struct file_stamp seen;  /* at the last look */
    struct timer timer;
    void (*on_change)(void *ctx);
    void *ctx;
};

/* `path` must outlive the lookout. */
void lookout_init(struct lookout *lookout, struct clock *clock, const char *path,
                  void (*on_change)(void *ctx), void *ctx);
void lookout_clear(struct lookout *lookout);

/* Call just before reading the file: on_change comes only for later changes. False if the
 * path leads to a pipe or a device, which cannot be read twice. */
bool lookout_take(struct lookout *lookout);

/* Whether the two are one file, perhaps with different content. */
bool lookout_same_file(const struct file_stamp *a, const struct file_stamp *b);

#endif
