/* The `exec` command: a program for each message. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/app/child.h"
#include "cli/app/fields.h"
#include "cli/app/socket_app.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/evp.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

/* The message's variables, which it owns, and then the inherited ones. */
struct environment {
    char **entries;
    size_t count, owned_count;
};

static void add_variable(struct environment *environment, const char *prefix, const char *name,
                         const char *value)
{
    char *entry = xprintf("%s%s=%s", prefix, name, value);
    for (char *at = entry; *at != '='; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    ARRAY_PUSH(environment->entries, environment->count) = entry;
    environment->owned_count++;
}

static void on_field(void *ctx, const struct field *field)
{
    char *text = text_printable(field->value, SIZE_MAX);
    add_variable(ctx, field->kind == FIELD_TRACE ? "" : "MQ_", field->name, text);
    /* A backslash is not escaped, so escaped text does not identify the bytes. */
    if (field->kind != FIELD_TRACE && !span_equal(span_of(text), field->value)) {
        char *base64 = xmalloc(EVP_ENCODE_LENGTH(field->value.size));
        EVP_EncodeBlock((unsigned char *)base64, (const unsigned char *)field->value.data,
                        (int)field->value.size);
        add_variable(ctx, "MQ_BASE64_", field->name, base64);
        free(base64);
    }
    free(text);
}

static void inherit_variables(struct environment *environment)
{
    for (char **entry = environ; *entry; entry++) {
        size_t prefix_length = strcspn(*entry, "=") + 1;
        bool is_shadowed = false;
        for (size_t i = 0; i < environment->owned_count && !is_shadowed; i++)
            is_shadowed = strncmp(*entry, environment->entries[i], prefix_length) == 0;
        if (!is_shadowed)
            ARRAY_PUSH(environment->entries, environment->count) = *entry;
    }
    ARRAY_PUSH(environment->entries, environment->count) = nullptr;
}

/* No retry can make the environment fit. */
static enum mq_result reject_environment(struct mq_delivery *delivery, const struct environment *environment)
{
    const char *largest = "";
    size_t total_bytes = 0, largest_bytes = 0;
    for (size_t i = 0; i < environment->owned_count; i++) {
        size_t entry_bytes = strlen(environment->entries[i]);
        total_bytes += entry_bytes;
        if (entry_bytes > largest_bytes) {
            largest = environment->entries[i];
            largest_bytes = entry_bytes;
        }
    }
    return mq_reject(
        delivery,
        "the message's variables exceed the system's limit for an environment: %zu bytes, of which "
        "%.*s has %zu; --omit-property leaves a property out",
        total_bytes, (int)strcspn(largest, "="), largest, largest_bytes);
}

static enum mq_result answer_exit(struct mq_delivery *delivery, const struct child_result *result)
{
    if (result->wait_status == 0 && !result->was_interrupted)
        return MQ_ACK;
    struct span tail = {result->stderr_tail, result->stderr_tail_size};
    while (tail.size > 0 && isspace((unsigned char)tail.data[tail.size - 1]))
        tail.size--;
    char *detail = text_printable(tail, CHILD_STDERR_TAIL_BYTES);
    bool has_exited = WIFEXITED(result->wait_status);
    int number = has_exited ? WEXITSTATUS(result->wait_status) : WTERMSIG(result->wait_status);
    mq_retry(delivery, "%s%s %d%s%s", result->was_interrupted ? "cancelled, and then " : "",
             has_exited ? "exit status" : "killed by signal", number, *detail ? ": " : "", detail);
    free(detail);
    if (result->was_interrupted || !has_exited)
        return MQ_RETRY;
    if (number == EX_DATAERR)
        return MQ_REJECT;
    return number == EX_UNAVAILABLE ? MQ_UNAVAILABLE : MQ_RETRY;
}

static enum mq_result run_program(const struct call *call, struct mq_delivery *delivery,
                                  const struct environment *environment, struct mq_bytes body)
{
    struct child_options options = {
        call->operands, environment->entries, {body.data, body.size}, mq_cancel_fd(delivery)};
    struct child_result result;
    int error = options.cancel_fd < 0 ? errno : child_run(&options, &result);
    if (options.cancel_fd >= 0 && !error)
        return answer_exit(delivery, &result);
    if (error == E2BIG)
        return reject_environment(delivery, environment);
    /* No fault of the message's. */
    call_note(call, "cannot run %s: %s", call->operands[0], strerror(error));
    return mq_unavailable(delivery, "cannot run %s: %s", call->operands[0], strerror(error));
}

static enum mq_result on_message(void *ctx, struct mq_delivery *delivery, const struct mq_message *message)
{
    const struct call *call = ctx;
    struct environment environment = {};
    fields_visit(call, delivery, message, on_field, &environment);
    inherit_variables(&environment);
    enum mq_result result = run_program(call, delivery, &environment, message->body);
    for (size_t i = 0; i < environment.owned_count; i++)
        free(environment.entries[i]);
    free(environment.entries);
    return result;
}

static bool is_program(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0;
}

static bool can_run(const char *name)
{
    if (strchr(name, '/'))
        return is_program(name);
    const char *folder = getenv("PATH");
    for (folder = folder ? folder : "/bin:/usr/bin";; folder++) {
        int length = (int)strcspn(folder, ":");
        char *path = xprintf("%.*s%s%s", length, folder, length ? "/" : "", name);
        bool found = is_program(path);
        free(path);
        folder += length;
        if (found || !*folder)
            return found;
    }
}

static int run(struct call *call)
{
    if (!can_run(call->operands[0]))
        return call_fail(call, "cannot run %s: there is no such program, or it is not executable",
                         call->operands[0]);
    (void)signal(SIGCHLD, SIG_DFL); /* if it came ignored, no exit status could be read */
    (void)signal(SIGPIPE, SIG_IGN);
    struct socket_app app = {.handle = on_message, .ctx = call, .spare_workers = MQ_NO_SPARES};
    return socket_app_run(call, &app);
}

const struct command command_exec = {
    .name = "exec",
    .operands = "-- COMMAND [ARGUMENT...]",
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .summary = "run a program for each message",
    .details =
        "Connects to a running daemon as an app. The program gets the body on stdin, and MQ_ID, MQ_TOPIC, "
        "MQ_QUEUE, MQ_OFFSET, MQ_KEY, MQ_RECORD_KEY, MQ_TAG, MQ_TOMBSTONE, MQ_ATTEMPT, MQ_REPLAY, "
        "MQ_LEASE_EPOCH and MQ_PROPERTY_NAME in its environment.\n"
        "Exit status 0 acks the message, 65 rejects it, 69 says that something it needs is down, and any "
        "other retries it. The end of its stderr is the reason. At the deadline its process group gets "
        "SIGTERM, and SIGKILL a second later; no exit status is then an ack.",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_WRAPS,
    .options = (const struct command_option[]){SOCKET_APP_OPTIONS, {0}},
    .run = run,
};
