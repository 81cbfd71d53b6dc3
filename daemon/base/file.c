#include "base/file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* `file` is NULL, with errno set, if it could not be opened. */
static char *read_whole(FILE *file, const char *name, size_t max_bytes, size_t *size, struct error *err)
{
    char *content = file ? xmalloc(max_bytes + 1) : NULL; /* pages that are never touched cost nothing */
    size_t length = file ? fread(content, 1, max_bytes + 1, file) : 0;
    int cause = !file || ferror(file) ? errno : length > max_bytes ? EFBIG : 0;
    if (cause || !content) {
        if (cause == EFBIG)
            error_set(err, "%s is larger than the limit of %zu bytes", name, max_bytes);
        else
            error_set(err, "cannot read %s: %s", name, strerror(cause));
        free(content);
        errno = cause;
        return NULL;
    }
    content[length] = '\0';
    if (size)
        *size = length;
    return xrealloc(content, length + 1);
}

char *file_read(const char *path, size_t max_bytes, size_t *size, struct error *err)
{
    FILE *file = fopen(path, "re");
    char *content = read_whole(file, path, max_bytes, size, err);
    int cause = errno;
    if (file)
        (void)fclose(file);
    errno = cause;
    return content;
}

char *file_read_stdin(size_t max_bytes, size_t *size, struct error *err)
{
    return read_whole(stdin, "stdin", max_bytes, size, err);
}

bool file_write(const char *path, struct span content, struct error *err)
{
    char *draft = xprintf("%s.new", path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0)
        errno = ENOSPC; /* what a short write means */
    bool ok = fd >= 0 && write(fd, content.data, content.size) == (ssize_t)content.size && fsync(fd) == 0 &&
              rename(draft, path) == 0;
    if (!ok) {
        error_set(err, "cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    if (fd >= 0)
        close(fd);
    free(draft);
    return ok;
}

bool file_make_dirs(const char *path, unsigned mode, struct error *err)
{
    char *part = xprintf("%s/", path);
    bool ok = true;
    for (char *slash = strchr(part + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(part, slash[1] ? 0755 : mode) != 0 && errno != EEXIST)
            ok = error_set(err, "cannot create %s: %s", part, strerror(errno));
        *slash = '/';
    }
    free(part);
    return ok;
}

int file_lock(const char *path, const char *what, struct error *err)
{
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    if (errno == EWOULDBLOCK)
        error_set(err, "%s is in use by another mq-sidecar", what);
    else
        error_set(err, "cannot lock %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}
