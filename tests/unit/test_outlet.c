#include "unit/unit.h"

#include "apps/outlet.h"
#include "apps/wire.h"
#include "base/memory.h"
#include "core/budget.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_BYTES = 2 << 20 };

static struct stage stage;
static struct outlet outlet;
static struct budget budget;
static int fds[2];
static char received[MOST_BYTES];
static char noise[MOST_BYTES];

static void connect_outlet(void)
{
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    outlet_init(&outlet, fds[0], &stage);
}

static Mqsidecar__V1__SidecarFrame *receive_frame(void)
{
    size_t size = 0;
    while (size < WIRE_LENGTH_BYTES || size < WIRE_LENGTH_BYTES + wire_length(received)) {
        outlet_flush(&outlet);
        ssize_t got = read(fds[1], received + size, sizeof received - size);
        ck_assert_int_gt(got, 0);
        size += (size_t)got;
    }
    ck_assert_uint_eq(size, WIRE_LENGTH_BYTES + wire_length(received));
    return mqsidecar__v1__sidecar_frame__unpack(NULL, size - WIRE_LENGTH_BYTES,
                                                (uint8_t *)received + WIRE_LENGTH_BYTES);
}

/* Sizes gather around the points where a length takes one more byte. */
static struct span random_bytes(unsigned *seed, int most_bits)
{
    size_t size = ((size_t)1 << rand_r(seed) % most_bits) + (size_t)rand_r(seed) % 3;
    return (struct span){noise + rand_r(seed) % 100, size < 2 ? 0 : size - 2};
}

static struct payload *random_payload(unsigned *seed)
{
    struct property property = {SPAN("名字"), random_bytes(seed, 16)};
    struct span key = random_bytes(seed, 10);
    struct message message = {.id = SPAN("id"), .tag = SPAN("a\xFF"), .body = random_bytes(seed, 19)};
    message.offset = (int64_t)(rand_r(seed) % 3 - 1) * rand_r(seed);
    message.tombstone = rand_r(seed) % 2;
    message.properties = &property;
    message.property_count = 1;
    message.key = rand_r(seed) % 2 ? key : random_bytes(seed, 10);
    struct order_key order_key = {.whole = key, .bounded = rand_r(seed) % 2 ? key : SPAN("bounded")};
    return payload_new(&budget, &message, &order_key, payload_bytes(&message, &order_key));
}

static bool same(ProtobufCBinaryData got, struct span expected)
{
    return span_equal((struct span){(char *)got.data, got.len}, expected);
}

static void check_message(const Mqsidecar__V1__Message *got, const struct payload *sent, unsigned run)
{
    const struct message *message = &sent->message;
    ck_assert_msg(same(got->body, message->body) && same(got->key, sent->whole_key) &&
                      got->offset == message->offset && (bool)got->tombstone == message->tombstone &&
                      got->n_properties == 1 && same(got->properties[0]->value, message->properties[0].value),
                  "seed %u", run);
    ck_assert_msg(same(got->key_is_record_key ? got->key : got->record_key, message->key), "seed %u", run);
    ck_assert_str_eq(got->tag, "a?");
    ck_assert_str_eq(got->queue, "b/2");
    ck_assert_str_eq(got->properties[0]->name, "名字");
}

START_TEST(protobuf_c_reads_what_is_written_directly)
{
    connect_outlet();
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (char)(i * 31 + i / 256);
    for (unsigned run = 1; run <= 500; run++) {
        unsigned seed = run;
        struct payload *payloads[] = {random_payload(&seed), random_payload(&seed), random_payload(&seed)};
        struct handover sent = {
            UINT64_MAX >> run % 64, run, 1800000000000, run % 2, run % 3, {"t", "b/2"}, payloads, 3};
        outlet_add_delivery(&outlet, &sent);
        Mqsidecar__V1__SidecarFrame *frame = receive_frame();
        const Mqsidecar__V1__Delivery *got = frame->delivery;
        ck_assert(got->token == sent.token && got->attempt == run && (bool)got->replay == sent.replay &&
                  got->lease_epoch == sent.lease_epoch && got->deadline_unix_ms == sent.deadline_unix_ms &&
                  got->n_messages == 3);
        for (size_t i = 0; i < 3; i++) {
            check_message(got->messages[i], payloads[i], run);
            payload_release(payloads[i]);
        }
        mqsidecar__v1__sidecar_frame__free_unpacked(frame, NULL);
    }
    ck_assert_uint_eq(budget.payloads, 0);
    outlet_clear(&outlet);
}
END_TEST

START_TEST(the_read_mark_never_runs_ahead_of_the_app)
{
    for (unsigned run = 1; run <= 200; run++) {
        unsigned seed = run;
        uint64_t app_read = 0;
        connect_outlet();
        for (int step = 0; step < 200; step++) {
            outlet_add(&outlet, random_bytes(&seed, 1 + (int)run % 18));
            outlet_flush(&outlet);
            ssize_t got = rand_r(&seed) % 3 ? 0 : read(fds[1], received, random_bytes(&seed, 18).size);
            app_read += got > 0 ? (uint64_t)got : 0;
            uint64_t mark = outlet_read_mark(&outlet, false);
            ck_assert_msg(mark <= app_read && (app_read < outlet.written || mark == app_read), "seed %u",
                          run);
        }
        outlet_clear(&outlet);
        close(fds[0]);
        close(fds[1]);
    }
}
END_TEST

START_TEST(a_later_unread_frame_does_not_hide_that_an_earlier_one_was_read)
{
    connect_outlet();
    uint64_t first = outlet_add(&outlet, (struct span){noise, 300});
    outlet_flush(&outlet);
    ck_assert_int_eq(read(fds[1], received, 300), 300);
    outlet_add(&outlet, (struct span){noise, 300});
    outlet_flush(&outlet);
    ck_assert_uint_eq(outlet_read_mark(&outlet, false), first);
    outlet_clear(&outlet);
}
END_TEST

UNIT_MAIN("outlet", protobuf_c_reads_what_is_written_directly, the_read_mark_never_runs_ahead_of_the_app,
          a_later_unread_frame_does_not_hide_that_an_earlier_one_was_read)
