#include "cli/app/child.h"

#include "base/clock.h"
#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PIPE_BYTES = 64 * 1024,
    KILL_DELAY_MS = 1000,
    GROUP_POLL_INTERVAL_MS = 20,
    EXIT_EXEC_FAILED = 127,
};

/* Each descriptor is -1 while it is not open. */
struct child {
    pid_t pid; /* also the id of its process group */
    bool is_reaped;
    int stdin_fd;
    int stderr_fds[2];
    int kill_fds[2]; /* see open_kill_pipe() */
    struct child_result *result;
};

static void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Starting ---------------------------------------------------------------------------------------------- */

/* A file and not a pipe, so that a program may read as little of it as it likes. */
static bool open_stdin(struct child *child, struct span input)
{
    child->stdin_fd = memfd_create("body", MFD_CLOEXEC);
    for (size_t offset = 0; child->stdin_fd >= 0 && offset < input.size;) {
        ssize_t written = pwrite(child->stdin_fd, input.data + offset, input.size - offset, (off_t)offset);
        if (written < 0)
            return false;
        offset += (size_t)written;
    }
    return child->stdin_fd >= 0;
}

/* Only this process keeps the pipe open. When it dies, the kernel closes one end, and sends the other end's
 * F_SETSIG signal to that end's F_SETOWN process group. PR_SET_PDEATHSIG would reach no grandchild, and a
 * watchdog process can be killed together with this one. */
static bool open_kill_pipe(struct child *child)
{
    bool ok = pipe2(child->kill_fds, O_CLOEXEC) == 0;
    for (size_t i = 0; ok && i < ARRAY_COUNT(child->kill_fds); i++)
        ok = fcntl(child->kill_fds[i], F_SETSIG, SIGKILL) == 0 &&
             fcntl(child->kill_fds[i], F_SETFL, O_ASYNC) == 0;
    return ok;
}

/* A `group_id` of 0 disarms the pipe. */
static bool set_kill_target(const struct child *child, pid_t group_id)
{
    return fcntl(child->kill_fds[0], F_SETOWN, -group_id) == 0 &&
           fcntl(child->kill_fds[1], F_SETOWN, -group_id) == 0;
}

/* Runs between vfork() and exec, with every signal blocked. Returns only on failure, with errno set. */
static void exec_program(const struct child *child, const struct child_options *options,
                         const sigset_t *signal_mask)
{
    if (setpgid(0, 0) != 0 || !set_kill_target(child, getpid()) || dup2(child->stdin_fd, STDIN_FILENO) < 0 ||
        dup2(child->stderr_fds[1], STDERR_FILENO) < 0)
        return;
    (void)signal(SIGPIPE, SIG_DFL);
    (void)signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_SETMASK, signal_mask, nullptr);
    execvpe(options->argv[0], options->argv, options->envp);
}

/* Not posix_spawn(), which cannot arm the kill pipe before the program runs. Returns 0 or an errno value. */
static int spawn_program(struct child *child, const struct child_options *options)
{
    sigset_t all_signals, previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    volatile int error = 0;
    // NOLINTBEGIN(clang-analyzer-*fork,bugprone-unsafe-functions): the child makes only system calls
    pid_t pid = vfork();
    if (pid == 0) {
        exec_program(child, options, &previous_mask);
        error = errno;
        _exit(EXIT_EXEC_FAILED);
    }
    // NOLINTEND(clang-analyzer-*fork,bugprone-unsafe-functions)
    if (pid < 0)
        error = errno;
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    child->pid = pid;
    if (pid > 0 && error)
        (void)TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
    return error;
}

/* Returns 0 or an errno value. */
static int start_child(struct child *child, const struct child_options *options)
{
    bool is_ready = open_stdin(child, options->input) && open_kill_pipe(child) &&
                    pipe2(child->stderr_fds, O_CLOEXEC) == 0 &&
                    fcntl(child->stderr_fds[0], F_SETFL, O_NONBLOCK) == 0;
    int error = is_ready ? spawn_program(child, options) : errno;
    close_fd(&child->stdin_fd);
    close_fd(&child->stderr_fds[1]);
    return error;
}

/* Waiting ----------------------------------------------------------------------------------------------- */

static void copy_stderr(struct child *child)
{
    char bytes[PIPE_BYTES];
    ssize_t read_size = child->stderr_fds[0] < 0 ? -1 : read(child->stderr_fds[0], bytes, sizeof bytes);
    if (read_size == 0)
        close_fd(&child->stderr_fds[0]);
    if (read_size <= 0)
        return;
    (void)fwrite(bytes, 1, (size_t)read_size, stderr);
    struct child_result *result = child->result;
    size_t new_size = MIN((size_t)read_size, CHILD_STDERR_TAIL_BYTES);
    size_t kept_size = MIN(result->stderr_tail_size, CHILD_STDERR_TAIL_BYTES - new_size);
    memmove(result->stderr_tail, result->stderr_tail + result->stderr_tail_size - kept_size, kept_size);
    memcpy(result->stderr_tail + kept_size, bytes + read_size - new_size, new_size);
    result->stderr_tail_size = kept_size + new_size;
}

static bool reap_child(struct child *child)
{
    child->is_reaped = child->is_reaped || waitpid(child->pid, &child->result->wait_status, WNOHANG) != 0;
    return child->is_reaped;
}

/* Returns whether `cancel_fd` is readable. */
static bool wait_for_exit_or_cancel(struct child *child, int exit_fd, int cancel_fd)
{
    while (true) {
        struct pollfd fds[] = {{cancel_fd, POLLIN}, {exit_fd, POLLIN}, {child->stderr_fds[0], POLLIN}};
        if (poll(fds, ARRAY_COUNT(fds), -1) < 0)
            continue;
        copy_stderr(child);
        if (fds[0].revents || fds[1].revents)
            return fds[0].revents != 0;
    }
}

/* A zombie has ended, unless it is the main thread of a process that has other threads. */
static bool is_process_running(const char *pid_text)
{
    char *path = xprintf("/proc/%s/status", pid_text);
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return false;
    bool is_running = false;
    for (char line[256]; fgets(line, sizeof line, file);) {
        struct span text = span_of(line);
        is_running |= span_starts(text, SPAN("State:")) && !span_starts(text, SPAN("State:\tZ"));
        is_running |= span_starts(text, SPAN("Threads:")) && !span_equal(text, SPAN("Threads:\t1\n"));
    }
    (void)fclose(file);
    return is_running;
}

/* kill() also finds zombies, which stay for ever in a container whose init process does not reap them. */
static bool is_group_running(struct child *child)
{
    if (!reap_child(child))
        return true;
    if (kill(-child->pid, 0) != 0 && errno == ESRCH)
        return false;
    DIR *directory = opendir("/proc");
    if (!directory)
        return true;
    bool is_running = false;
    for (const struct dirent *entry; !is_running && (entry = readdir(directory));) {
        int64_t pid;
        is_running = span_to_int(span_of(entry->d_name), &pid) && getpgid((pid_t)pid) == child->pid &&
                     is_process_running(entry->d_name);
    }
    closedir(directory);
    return is_running;
}

static int64_t read_monotonic_ms(void)
{
    struct clock clock = {};
    clock_read_system(&clock);
    return clock_now_ms(&clock);
}

/* Returns once no process of the group runs. The group's id cannot be reused while it has a member. */
static void terminate_group(struct child *child)
{
    if (!is_group_running(child))
        return;
    /* A failure that the program itself reported stands. */
    child->result->was_interrupted = !child->is_reaped || child->result->wait_status == 0;
    kill(-child->pid, SIGTERM);
    int64_t kill_at_ms = read_monotonic_ms() + KILL_DELAY_MS;
    do {
        if (read_monotonic_ms() >= kill_at_ms)
            kill(-child->pid, SIGKILL);
        (void)poll(&(struct pollfd){child->stderr_fds[0], POLLIN}, 1, GROUP_POLL_INTERVAL_MS);
        copy_stderr(child);
    } while (is_group_running(child));
    copy_stderr(child);
}

/* Returns 0, or the errno value of why the program could not be watched and was terminated. */
static int wait_for_child(struct child *child, int cancel_fd)
{
    int exit_fd = (int)syscall(SYS_pidfd_open, child->pid, 0);
    int error = exit_fd < 0 ? errno : 0;
    bool has_succeeded = !error && !wait_for_exit_or_cancel(child, exit_fd, cancel_fd) && reap_child(child) &&
                         child->result->wait_status == 0;
    close_fd(&exit_fd);
    if (has_succeeded) /* what it left in the background is meant to go on */
        (void)set_kill_target(child, 0);
    else
        terminate_group(child);
    return error;
}

int child_run(const struct child_options *options, struct child_result *result)
{
    *result = (struct child_result){.wait_status = -1};
    struct child child = {.stdin_fd = -1, .stderr_fds = {-1, -1}, .kill_fds = {-1, -1}, .result = result};
    int error = start_child(&child, options);
    if (!error)
        error = wait_for_child(&child, options->cancel_fd);
    close_fd(&child.stderr_fds[0]);
    close_fd(&child.kill_fds[0]);
    close_fd(&child.kill_fds[1]);
    return error;
}
