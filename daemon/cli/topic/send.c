/* The `send` command. */
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/json_out.h"
#include "cli/key_argument.h"
#include "cli/message_json.h"
#include "cli/plural.h"
#include "cli/remote/outbox.h"
#include "cli/topic/lines.h"
#include "core/key.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/rand.h>
#include <unistd.h>

enum { ID_BYTES = 33 };

struct sender {
    struct remote *remote;
    struct queue_list queues;
    size_t *writable; /* indexes in `queues` */
    size_t writable_count;
    struct outbox outbox;
    struct span key;             /* from --key; owned */
    struct property *properties; /* from --property; their values are owned */
    size_t property_count;
    uint64_t random[2];
    size_t added, sent, keyless;
};

static bool choose_queue(struct sender *sender, const char *name, struct span key, size_t *queue)
{
    struct error *err = &sender->remote->err;
    if (name) {
        const struct queue_info *found = queue_list_find(&sender->queues, name, err);
        *queue = found ? (size_t)(found - sender->queues.queues) : 0;
        return found && (found->writable || error_set(err, "queue %s is read-only", found->name));
    }
    size_t count = sender->writable_count;
    if (!count)
        return error_set(err, "topic %s is read-only", sender->outbox.topic);
    *queue = sender->writable[key.size ? sender->remote->broker->ops->queue_for_key(key, count)
                                       : (sender->random[0] + sender->added) % count];
    return true;
}

/* The message's own properties, then those of --property that it lacks, then its key if the subscription
 * looks for that in a property. For free(). */
static struct property *merge_properties(const struct sender *sender, struct message *message)
{
    const struct message own = *message;
    struct property *all = xcalloc(own.property_count + sender->property_count + 1, sizeof *all);
    message->properties = all;
    for (size_t i = 0; i < own.property_count; i++)
        all[i] = own.properties[i];
    for (size_t i = 0; i < sender->property_count; i++)
        if (!message_property(&own, sender->properties[i].name).data)
            all[message->property_count++] = sender->properties[i];
    const struct key_source *source = &sender->remote->subscription->key;
    if (source->kind == KEY_PROPERTY && own.key.size &&
        !message_property(message, span_of(source->property)).data)
        all[message->property_count++] = (struct property){span_of(source->property), own.key};
    return all;
}

static bool is_rocketmq_text(struct span text)
{
    return !text.size ||
           (text_is_utf8(text) && !memchr(text.data, '\1', text.size) && !memchr(text.data, '\2', text.size));
}

/* The RocketMQ back end would store anything else altered. */
static bool check_text_fields(struct sender *sender, const struct message *message)
{
    if (call_config(sender->remote->call)->broker.kind != BROKER_ROCKETMQ)
        return true;
    const char *field = !is_rocketmq_text(message->key)   ? "the key"
                        : !is_rocketmq_text(message->tag) ? "the tag"
                                                          : nullptr;
    for (size_t i = 0; !field && i < message->property_count; i++)
        if (!is_rocketmq_text(message->properties[i].name) || !is_rocketmq_text(message->properties[i].value))
            field = "a property";
    return !field ||
           error_set(
               &sender->remote->err,
               "%s is binary, and RocketMQ stores only UTF-8 text without the bytes 0x01 and 0x02 there",
               field);
}

/* The options supply what the message lacks. */
static bool add(struct sender *sender, struct message message, const char *queue_name)
{
    const struct call *call = sender->remote->call;
    if (message.body.size > MESSAGE_MAX_BODY_BYTES)
        return error_set(&sender->remote->err, "the body is larger than %u MiB",
                         MESSAGE_MAX_BODY_BYTES >> 20);
    char id[ID_BYTES];
    if (!message.id.size) {
        (void)snprintf(id, sizeof id, "%016" PRIX64 "%016" PRIX64, sender->random[0],
                       sender->random[1] + sender->added);
        message.id = span_of(id);
    }
    message.key = message.key.data ? message.key : sender->key;
    message.tag = message.tag.data ? message.tag : span_of(call_option(call, "tag"));
    message.born_unix_ms = clock_system_unix_ms();
    struct property *properties = merge_properties(sender, &message);
    struct order_key order_key;
    key_read(&sender->remote->subscription->key, &message, &order_key);
    size_t queue = 0;
    bool ok = check_text_fields(sender, &message) &&
              choose_queue(sender, queue_name ? queue_name : call_option(call, "queue"),
                           message.key.size ? message.key : order_key.whole, &queue);
    if (ok) {
        outbox_add(&sender->outbox, queue, message_dup(&message));
        sender->added++;
        sender->keyless += message.key.size && !order_key.whole.size;
    }
    order_key_clear(&order_key);
    free(properties);
    return ok;
}

static void print_receipt(const struct sender *sender, const struct letter *letter)
{
    const struct remote *remote = sender->remote;
    const char *topic = sender->outbox.topic, *queue = sender->queues.queues[letter->queue].name;
    const struct broker_ops *ops = remote->broker->ops;
    char *id =
        ops->id_at ? ops->id_at((struct place){topic, queue}, letter->offset) : span_dup(letter->message->id);
    if (remote->call->json)
        json_out_line(json_pack("{ss ss sI ss}", "topic", topic, "queue", queue, "offset",
                                (json_int_t)letter->offset, "id", id));
    else
        printf("Sent %s to %s, queue %s, offset %" PRId64 ".\n", id, topic, queue, letter->offset);
    free(id);
}

static bool flush(struct sender *sender)
{
    const struct call *call = sender->remote->call;
    bool ok = outbox_write(&sender->outbox), receipts = call->json || !call_option(call, "file");
    for (size_t i = 0; i < sender->outbox.count; i++) {
        const struct letter *letter = &sender->outbox.letters[i];
        sender->sent += letter->offset >= 0;
        if (letter->offset >= 0 && receipts)
            print_receipt(sender, letter);
    }
    (void)fflush(stdout);
    outbox_clear(&sender->outbox);
    return ok;
}

static bool send_one(struct sender *sender)
{
    const char *operand = sender->remote->call->operands[0];
    struct message message = {.body = span_of(operand)};
    char *input = NULL;
    if (!operand) {
        if (isatty(STDIN_FILENO))
            call_note(sender->remote->call, "type the body, then Ctrl-D");
        input = file_read_stdin(MESSAGE_MAX_BODY_BYTES, &message.body.size, &sender->remote->err);
        if (!input)
            return false;
        message.body.data = input;
    }
    bool ok = add(sender, message, NULL) && flush(sender);
    free(input);
    return ok;
}

static bool add_line(struct sender *sender, struct span text)
{
    struct message_line line;
    if (!message_json_parse(text, &line, &sender->remote->err))
        return false;
    bool ok = add(sender, *line.message, line.queue);
    free(line.message);
    free(line.queue);
    return ok;
}

/* At a bad line, all before it are sent, so that the sender can mend it and go on from there. */
static bool send_lines(struct sender *sender, struct lines *lines, const char *name)
{
    struct error *err = &sender->remote->err;
    enum lines_result result;
    bool good = true, written = true;
    do {
        struct span text;
        result = lines_next(lines, !sender->outbox.count, &text, err);
        if (result == LINES_ERROR)
            good = error_wrap(err, "%s", name);
        else if (result == LINES_LINE && !add_line(sender, text))
            good = error_wrap(err, "%s:%zu", name, lines->number);
        if (!good || result != LINES_LINE || outbox_is_full(&sender->outbox))
            written = flush(sender);
    } while (good && written && result != LINES_END);
    struct error cause = *err;
    if (!written)
        return error_set(err, "%s (%zu sent, and perhaps some of the next %zu)", cause.text, sender->sent,
                         sender->added - sender->sent);
    return good || error_set(err, "%s (sent the %zu before it, and none after)", cause.text, sender->sent);
}

static bool send_file(struct sender *sender, const char *path)
{
    bool piped = strcmp(path, "-") == 0;
    struct lines lines = {.fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC)};
    if (lines.fd < 0)
        return error_set(&sender->remote->err, "%s: %s", path, strerror(errno));
    bool ok = send_lines(sender, &lines, piped ? "stdin" : path);
    if (ok && !sender->remote->call->json)
        printf("Sent %zu message%s to %s.\n", sender->sent, plural(sender->sent), sender->outbox.topic);
    if (!piped)
        close(lines.fd);
    lines_clear(&lines);
    return ok;
}

/* The result's data is for free(), and is NULL if `argument` is. */
static struct span decode_argument(const char *argument)
{
    struct span bytes = {};
    if (argument)
        bytes.data = key_argument_decode(argument, &bytes.size);
    return bytes;
}

static void read_properties(struct sender *sender, const struct call *call)
{
    for (size_t i = 0; i < call->option_count; i++) {
        const char *text = call->options[i].value;
        size_t size = strcspn(text, "=");
        if (strcmp(call->options[i].name, "property") == 0)
            ARRAY_PUSH(sender->properties, sender->property_count) =
                (struct property){{text, size}, decode_argument(text + size + 1)};
    }
}

static int send_all(struct remote *remote)
{
    const char *other_topic = call_option(remote->call, "topic"), *path = call_option(remote->call, "file");
    struct sender sender = {.remote = remote, .key = decode_argument(call_option(remote->call, "key"))};
    sender.outbox =
        (struct outbox){remote, other_topic ? other_topic : remote->subscription->topic, &sender.queues};
    RAND_bytes((unsigned char *)sender.random, sizeof sender.random);
    read_properties(&sender, remote->call);
    bool ok = remote_queues(remote, sender.outbox.topic, &sender.queues);
    for (size_t i = 0; i < sender.queues.count; i++)
        if (sender.queues.queues[i].writable)
            ARRAY_PUSH(sender.writable, sender.writable_count) = i;
    ok = ok && (path ? send_file(&sender, path) : send_one(&sender));
    if (ok && sender.keyless && !other_topic && remote->subscription->key.kind == KEY_JSON)
        call_note(remote->call,
                  "the key given only chose the queue: subscription %s takes its key from the body, and "
                  "finds none in %zu message%s",
                  remote->subscription->name, sender.keyless, plural(sender.keyless));
    for (size_t i = 0; i < sender.property_count; i++)
        free((char *)sender.properties[i].value.data);
    free((char *)sender.key.data);
    free(sender.properties);
    free(sender.writable);
    queue_list_clear(&sender.queues);
    return ok ? EXIT_SUCCESS : remote_fail(remote);
}

static int run(struct call *call)
{
    if (call->operand_count && call_option(call, "file"))
        return call_misuse(call, "give a body or --file, not both");
    for (size_t i = 0; i < call->option_count; i++) {
        const char *text = call->options[i].value;
        if (strcmp(call->options[i].name, "property") == 0 && (*text == '=' || !strchr(text, '=')))
            return call_misuse(call, "--property %s: write NAME=VALUE", text);
    }
    return remote_for_one(call, send_all);
}

const struct command command_send = {
    .name = "send",
    .operands = "[BODY]",
    .max_operands = 1,
    .summary = "publish test messages",
    .details =
        "Sends one message to the subscription's topic: BODY, or else stdin. A key picks the queue as the "
        "broker's Java producer would. Without --key, the subscription's `key` setting finds one.\n"
        "  mq-sidecar send --key 7 --tag PAID '{\"orderId\": 7}'\n"
        "With --file, each line is a JSON object with \"body\" (a string, or any JSON) or \"body_base64\", "
        "and perhaps \"key\" or \"key_base64\", \"tag\", \"properties\", \"queue\" and \"id\". The options "
        "supply what a line "
        "lacks. `tail --json` prints this form.\n"
        "  {\"key\": \"7\", \"tag\": \"PAID\", \"body\": {\"orderId\": 7}}",
    .flags = COMMAND_SUBSCRIPTION | COMMAND_JSON,
    .options =
        (const struct command_option[]){
            {"key", "KEY", "The message's key. Write a binary one as `tail` prints it, with \\xNN.", 'k'},
            {"tag", "TAG", "Its tag.", 't'},
            {"property", "NAME=VALUE", "A property or header. May be repeated.", 'p', true},
            {"queue", "QUEUE", "Send to this queue: its name, or its position from 0."},
            {"topic", "TOPIC", "Send to this topic instead."},
            {"file", "FILE", "Send each line of a JSON-lines file; - is stdin.", 'f'},
            {0},
        },
    .run = run,
};
