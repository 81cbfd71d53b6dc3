/* The conformance app for C. app.py says what it does. */
#include <mq_sidecar.h>

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

static void print_hex(struct mq_bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        printf("%02x", (unsigned char)bytes.data[i]);
}

static void describe(const struct mq_delivery *delivery, const struct mq_message *m)
{
    flockfile(stdout);
    printf("fields %s %s %s %" PRId64 " ", m->id, m->topic, m->queue, m->offset);
    print_hex(m->key);
    printf(" %s %d %" PRId64 " %" PRId64 " %" PRId64 " ", m->tag, m->tombstone, m->born_unix_ms,
           m->stored_unix_ms, delivery->lease_epoch);
    print_hex(*mq_find_property(m, "colour"));
    printf(" %lu\n", crc32_z(0, (const Bytef *)m->body.data, m->body.size));
    funlockfile(stdout);
}

static void print_keys(const struct mq_message *message)
{
    flockfile(stdout);
    printf("keys");
    const struct mq_bytes values[] = {message->key, message->record_key,
                                      *mq_find_property(message, "colour")};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        printf(" ");
        print_hex(values[i]);
    }
    for (size_t i = 0; i < message->property_count; i++) {
        if (!strcmp(message->properties[i].name, "colour")) {
            printf(" ");
            print_hex(message->properties[i].value);
        }
    }
    printf("\n");
    funlockfile(stdout);
}

/* The child does not exec, so it keeps the library's signal handlers. */
static enum mq_result run_child(struct mq_delivery *delivery)
{
    pid_t child = fork();
    if (child < 0)
        return mq_retry(delivery, "fork failed");
    if (child == 0) {
        sleep(100);
        _exit(0);
    }
    printf("spawned\n");
    while (!mq_cancelled(delivery))
        poll(&(struct pollfd){.fd = mq_cancel_fd(delivery), .events = POLLIN}, 1, -1);
    kill(child, SIGTERM);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    printf("signal %d\n", WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    return mq_retry(delivery, "cancelled");
}

static void run_exclusively(struct mq_delivery *delivery, const char *id, const char *gate, bool extends)
{
    char marker[64];
    (void)snprintf(marker, sizeof marker, "%s.running", gate);
    if (mkdir(marker, 0700) != 0)
        printf("overlap %s\n", id);
    while (access(gate, F_OK) != 0) {
        if (extends)
            mq_extend(delivery);
        usleep(100000);
    }
    rmdir(marker);
}

static enum mq_result reject_with_garbage(struct mq_delivery *delivery)
{
    static const char character[] = {'\xe8', '\xae', '\xa2'};
    char reason[2 + 100000 * sizeof character + 1] = "a\xff";
    for (size_t at = 2; at + 1 < sizeof reason; at += sizeof character)
        memcpy(reason + at, character, sizeof character);
    return mq_reject(delivery, "%s", reason);
}

static enum mq_result wait_as_told(struct mq_delivery *delivery, const struct mq_message *message,
                                   const char *verb, const char *word)
{
    if (!strcmp(verb, "hang") || !strcmp(verb, "late")) {
        /* Only an interruption ends this within a test's timeout, unless it fell just before the sleep. */
        while (!mq_cancelled(delivery))
            sleep(100);
        printf("cancelled %s\n", message->id);
        return !strcmp(verb, "late") ? MQ_ACK : MQ_RETRY;
    }
    if (!strcmp(verb, "child"))
        return run_child(delivery);
    if (!strcmp(verb, "exclusive") || !strcmp(verb, "extending"))
        run_exclusively(delivery, message->id, word, !strcmp(verb, "extending"));
    while (!strcmp(verb, "gate") && access(word, F_OK) != 0)
        usleep(10000);
    for (long left = !strcmp(verb, "extend") ? strtol(word, NULL, 10) : 0; left > 0; left -= 100) {
        mq_extend(delivery);
        usleep(100000);
    }
    return MQ_ACK;
}

static enum mq_result handle(struct mq_delivery *delivery, const struct mq_message *message)
{
    char verb[33] = "";
    memcpy(verb, message->body.data, message->body.size < 32 ? message->body.size : 32);
    if (!strcmp(verb, "quiet"))
        return MQ_ACK;
    char *word = verb + strcspn(verb, " ");
    if (*word)
        *word++ = '\0';
    uint32_t number = (uint32_t)strtoul(word, NULL, 10);
    printf("start %s %u %d\n", message->id, delivery->attempt, delivery->replay);
    if (!strcmp(verb, "describe"))
        describe(delivery, message);
    if (!strcmp(verb, "keys"))
        print_keys(message);
    if (!strcmp(verb, "fail") && delivery->attempt <= number)
        return mq_retry(delivery, "it %s", "broke");
    if (!strcmp(verb, "crash"))
        return (enum mq_result)(mq_retry(delivery, "it broke") + 40);
    if (!strcmp(verb, "delay") && delivery->attempt == 1) {
        mq_set_retry_delay(delivery, number);
        return mq_retry(delivery, "later");
    }
    if (!strcmp(verb, "reject"))
        return mq_reject(delivery, "no such status");
    if (!strcmp(verb, "garbage"))
        return reject_with_garbage(delivery);
    if (!strcmp(verb, "unavailable") && access(word, F_OK) != 0)
        return mq_unavailable(delivery, "the database is down");
    return wait_as_told(delivery, message, verb, word);
}

static enum mq_result handle_batch(struct mq_delivery *delivery)
{
    printf("batch %zu\n", delivery->count);
    for (size_t i = 0; i < delivery->count; i++) {
        enum mq_result result = handle(delivery, &delivery->messages[i]);
        if (result == MQ_ACK)
            continue;
        if (!strcmp(delivery->context, "batch"))
            mq_set_failed_index(delivery, i);
        return result;
    }
    return MQ_ACK;
}

int main(int argc, char **argv)
{
    if (argc != 6 || setvbuf(stdout, NULL, _IOLBF, 0) != 0)
        return 2;
    int spares = (int)strtol(argv[3], NULL, 10);
    bool each = !strcmp(argv[5], "each");
    struct mq_options options = {
        .subscription = argv[1],
        .concurrency = (int)strtol(argv[2], NULL, 10),
        .spare_workers = spares ? spares : MQ_NO_SPARES,
        .drain_timeout_ms = (int)strtol(argv[4], NULL, 10),
        .handler = each ? handle : NULL,
        .batch_handler = each ? NULL : handle_batch,
        .context = argv[5],
    };
    return mq_sidecar_run(&options) ? 0 : 1;
}
