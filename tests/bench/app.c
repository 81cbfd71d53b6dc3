/* The benchmark's app: it speaks the socket protocol with one read and one write per turn, and checks order.
 *
 *     app SOCKET SLOTS COUNT LANES DELAY_US POLL_US TRACE_FILE
 *
 * It prints "first", "warm" (after a fifth of COUNT messages) and "done", each with the time and how many
 * messages were out of turn; then it drains, as it does on SIGTERM. An order id modulo LANES is a lane; 0
 * checks nothing. It answers after DELAY_US, and polls for POLL_US before it sleeps. Unless TRACE_FILE is
 * empty, it gets a line for each message. java/Events.java gives the form of the bodies, and java/Meter.java
 * does the same for the peers. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { MAX_SLOTS = 4096, MAX_LANES = 4096, INPUT_BYTES = 80 << 20, OUTPUT_BYTES = MAX_SLOTS * 32 };
enum { ORDER_AT = 12, ORDER_WIDTH = 7, SEQUENCE_AT = 32, SEQUENCE_WIDTH = 9, FATE_AT = 47 };
enum { SENT_AT = 59, SENT_WIDTH = 16 };

/* Field numbers of sidecar.proto. */
enum { APP_SUBSCRIBE = 1, APP_ACK = 2, APP_REJECT = 4, APP_DRAIN = 6 };
enum { SIDECAR_DELIVERY = 2, SIDECAR_DRAINED = 4, SIDECAR_ERROR = 5 };
enum { DELIVERY_TOKEN = 1, DELIVERY_MESSAGE = 2, DELIVERY_REPLAY = 5, MESSAGE_BODY = 8 };

struct bytes {
    const uint8_t *at, *end;
};

struct field {
    unsigned number;
    uint64_t value;
    struct bytes content;
};

struct pending {
    uint64_t token;
    int64_t due_us;
    size_t lane;
};

static struct {
    int fd;
    int64_t count, lanes, delay_us, poll_us;
    FILE *trace;
    int64_t handled, out_of_turn;
    bool draining, finished;
    int64_t last_sequence[MAX_LANES];
    bool busy[MAX_LANES];
    struct pending pending[MAX_SLOTS];
    size_t pending_first, pending_end;
    uint8_t input[INPUT_BYTES], output[OUTPUT_BYTES];
    size_t input_size, output_size;
} app;

static volatile sig_atomic_t stopping;

static void on_signal(int number)
{
    stopping = 1;
}

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline uint64_t take_varint(struct bytes *bytes)
{
    uint64_t value = 0;
    for (unsigned shift = 0; bytes->at < bytes->end && shift < 64; shift += 7) {
        uint8_t byte = *bytes->at++;
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            break;
    }
    return value;
}

/* The protocol has only varints and length-prefixed fields. */
static inline bool take_field(struct bytes *bytes, struct field *field)
{
    if (bytes->at >= bytes->end)
        return false;
    uint64_t tag = take_varint(bytes);
    field->number = tag >> 3;
    field->value = take_varint(bytes);
    field->content.at = bytes->at;
    if ((tag & 7) == 2)
        bytes->at += field->value;
    field->content.end = bytes->at;
    return true;
}

static void flush(void)
{
    if (app.output_size && send(app.fd, app.output, app.output_size, MSG_NOSIGNAL) < 0)
        app.finished = true;
    app.output_size = 0;
}

/* Queues a frame whose content is `prefix` and then `value` as a varint, or nothing if there is no prefix. */
static void put_frame(unsigned kind, const char *prefix, size_t prefix_size, uint64_t value)
{
    if (app.output_size > OUTPUT_BYTES - 64)
        flush();
    uint8_t *start = app.output + app.output_size, *at = mempcpy(start + 6, prefix, prefix_size);
    for (; prefix_size && value >= 128; value >>= 7)
        *at++ = value | 128;
    if (prefix_size)
        *at++ = value;
    uint32_t length = htonl(at - start - 4);
    memcpy(start, &length, sizeof length);
    start[4] = kind << 3 | 2;
    start[5] = at - start - 6;
    app.output_size += at - start;
}

static void answer(unsigned kind, uint64_t token)
{
    put_frame(kind, "\x08", 1, token);
}

/* Numbers are padded with spaces or zeros, whose low bits are both 0. */
static inline int64_t number_at(const uint8_t *text, size_t width)
{
    int64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value * 10 + (text[i] & 15);
    return value;
}

static void announce(const char *event)
{
    printf("%s %" PRId64 " %" PRId64 "\n", event, now_us(), app.out_of_turn);
    (void)fflush(stdout);
}

/* Checks and counts one message, and returns its fate. */
static char handle(struct bytes body, size_t *lane)
{
    if (body.end - body.at <= FATE_AT)
        errx(1, "a body is not one of the benchmark's");
    int64_t order = number_at(body.at + ORDER_AT, ORDER_WIDTH);
    int64_t sequence = number_at(body.at + SEQUENCE_AT, SEQUENCE_WIDTH);
    char fate = (char)body.at[FATE_AT];
    if (app.lanes && fate == 'a') {
        *lane = (uint32_t)order % (uint32_t)app.lanes;
        app.out_of_turn += sequence <= app.last_sequence[*lane] || app.busy[*lane];
        app.last_sequence[*lane] = sequence;
    }
    if (app.trace)
        fprintf(app.trace, "%" PRId64 " %" PRId64 " %c %" PRId64 " %" PRId64 "\n", sequence, order, fate,
                number_at(body.at + SENT_AT, SENT_WIDTH), now_us());
    if (++app.handled == 1)
        announce("first");
    if (app.handled == app.count / 5)
        announce("warm");
    if (app.handled == app.count) {
        announce("done");
        stopping = 1;
    }
    return fate;
}

static void on_delivery(struct bytes delivery)
{
    uint64_t token = 0;
    bool replay = false;
    char fate = 'a';
    size_t lane = 0;
    for (struct field field, inner; take_field(&delivery, &field);) {
        if (field.number == DELIVERY_TOKEN)
            token = field.value;
        else if (field.number == DELIVERY_REPLAY)
            replay = field.value;
        while (field.number == DELIVERY_MESSAGE && take_field(&field.content, &inner))
            if (inner.number == MESSAGE_BODY) {
                fate = handle(inner.content, &lane);
                break;
            }
    }
    if (fate == 'h')
        return;
    if (fate == 'r' && !replay) {
        answer(APP_REJECT, token);
    } else if (app.delay_us) {
        app.busy[lane] = true;
        app.pending[app.pending_end++ % MAX_SLOTS] = (struct pending){token, now_us() + app.delay_us, lane};
    } else {
        answer(APP_ACK, token);
    }
}

static void on_input(void)
{
    size_t used = 0;
    while (app.input_size - used >= 4) {
        uint32_t length;
        memcpy(&length, app.input + used, sizeof length);
        length = ntohl(length);
        if (app.input_size - used - 4 < length)
            break;
        struct bytes frame = {app.input + used + 4, app.input + used + 4 + length};
        used += 4 + length;
        for (struct field kind; take_field(&frame, &kind);) {
            if (kind.number == SIDECAR_DELIVERY)
                on_delivery(kind.content);
            app.finished |= kind.number == SIDECAR_DRAINED || kind.number == SIDECAR_ERROR;
        }
    }
    app.input_size -= used;
    if (used)
        memmove(app.input, app.input + used, app.input_size);
}

/* Acks what is due, and returns how long until the next is, or -1. */
static int64_t ack_due(void)
{
    for (; app.pending_first < app.pending_end; app.pending_first++) {
        const struct pending *next = &app.pending[app.pending_first % MAX_SLOTS];
        int64_t wait_us = next->due_us - now_us();
        if (wait_us > 0)
            return wait_us;
        app.busy[next->lane] = false;
        answer(APP_ACK, next->token);
    }
    return -1;
}

static ssize_t receive_with(int flags)
{
    return recv(app.fd, app.input + app.input_size, INPUT_BYTES - app.input_size, flags);
}

static ssize_t receive(int64_t wait_us)
{
    if (wait_us >= 0) {
        struct timespec timeout = {wait_us / 1000000, wait_us % 1000000 * 1000};
        (void)ppoll(&(struct pollfd){.fd = app.fd, .events = POLLIN}, 1, &timeout, NULL);
        return receive_with(MSG_DONTWAIT);
    }
    for (int64_t until_us = app.poll_us ? now_us() + app.poll_us : 0; until_us && now_us() < until_us;) {
        ssize_t size = receive_with(MSG_DONTWAIT);
        if (size >= 0)
            return size;
        sched_yield(); /* the sidecar may be waiting for this very core */
    }
    return receive_with(0);
}

static void connect_to(const char *path, uint64_t slots)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    app.fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (app.fd < 0 || connect(app.fd, (struct sockaddr *)&address, sizeof address))
        err(1, "cannot connect to %s", path);
    /* So that a signal which comes just before a read is noticed. */
    struct timeval timeout = {.tv_sec = 1};
    (void)setsockopt(app.fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    static const char subscription[] = "\x0a\x06orders\x10";
    put_frame(APP_SUBSCRIBE, subscription, sizeof subscription - 1, slots);
}

int main(int argc, char **argv)
{
    if (argc != 8)
        errx(2, "usage: app SOCKET SLOTS COUNT LANES DELAY_US POLL_US TRACE_FILE");
    int64_t slots = strtoll(argv[2], NULL, 10);
    app.count = strtoll(argv[3], NULL, 10);
    app.lanes = strtoll(argv[4], NULL, 10);
    app.delay_us = strtoll(argv[5], NULL, 10);
    app.poll_us = strtoll(argv[6], NULL, 10);
    if (slots > MAX_SLOTS || app.lanes > MAX_LANES)
        errx(2, "at most %d slots and %d lanes", MAX_SLOTS, MAX_LANES);
    if (*argv[7] && !(app.trace = fopen(argv[7], "w")))
        err(1, "cannot write %s", argv[7]);
    (void)sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    (void)prctl(PR_SET_TIMERSLACK, 1);
    connect_to(argv[1], slots);

    while (!app.finished) {
        if (stopping && !app.draining) {
            app.draining = true;
            put_frame(APP_DRAIN, "", 0, 0);
        }
        int64_t wait_us = ack_due();
        flush();
        ssize_t size = receive(wait_us);
        if (size > 0) {
            app.input_size += size;
            on_input();
        } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
            break;
        }
    }
    announce("exit");
    return 0;
}
