#include "live/lookout.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { LOOK_EVERY_MS = 250 };

static bool read_stamp(const char *path, struct file_stamp *stamp)
{
    struct statx status;
    *stamp = (struct file_stamp){0};
    if (statx(AT_FDCWD, path, 0, STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
        return true;
    *stamp = (struct file_stamp){.device = makedev(status.stx_dev_major, status.stx_dev_minor),
                                 .inode = status.stx_ino,
                                 .born_s = status.stx_btime.tv_sec,
                                 .born_ns = status.stx_btime.tv_nsec,
                                 .size = (int64_t)status.stx_size,
                                 .changed_s = status.stx_ctime.tv_sec,
                                 .changed_ns = status.stx_ctime.tv_nsec};
    return S_ISREG(status.stx_mode);
}

static void on_look(void *ctx)
{
    struct lookout *lookout = ctx;
    struct file_stamp before = lookout->seen;
    read_stamp(lookout->path, &lookout->seen);
    timer_after(&lookout->timer, LOOK_EVERY_MS);
    bool at_rest = memcmp(&lookout->seen, &before, sizeof before) == 0;
    if (at_rest && memcmp(&lookout->seen, &lookout->taken, sizeof before) != 0)
        lookout->on_change(lookout->ctx);
}

void lookout_init(struct lookout *lookout, struct clock *clock, const char *path,
                  void (*on_change)(void *ctx), void *ctx)
{
    *lookout = (struct lookout){.path = path, .on_change = on_change, .ctx = ctx};
    timer_init(&lookout->timer, clock, on_look, lookout);
}

void lookout_clear(struct lookout *lookout)
{
    timer_stop(&lookout->timer);
}

bool lookout_take(struct lookout *lookout)
{
    bool regular = read_stamp(lookout->path, &lookout->taken);
    lookout->seen = lookout->taken;
    if (regular)
        timer_after(&lookout->timer, LOOK_EVERY_MS);
    return regular;
}

bool lookout_same_file(const struct file_stamp *a, const struct file_stamp *b)
{
    return a->device == b->device && a->inode == b->inode && a->born_s == b->born_s &&
           a->born_ns == b->born_ns;
}
