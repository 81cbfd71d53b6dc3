#include "broker/rocketmq/properties.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

enum { END_OF_NAME = 1, END_OF_VALUE = 2 };

enum role {
    ROLE_USER,
    ROLE_KEYS,
    ROLE_GO_SHARDING_KEY, /* the name that rocketmq-client-go uses */
    ROLE_SHARDING_KEY,
    ROLE_TAG,
    ROLE_ID,
    ROLE_DUE,
    ROLE_FIRST_TOPIC,
    ROLE_REGION,
    ROLE_TRACE_ON,
    ROLE_BOOKKEEPING,
};

#define IS(literal) (name.size == sizeof(literal) - 1 && memcmp(name.data, literal, sizeof(literal) - 1) == 0)

static bool is_the_timers(struct span name)
{
    return IS("TIMER_DELAY_SEC") || IS("TIMER_DELAY_MS") || IS("TIMER_DELAY_LEVEL") ||
           IS("TIMER_ENQUEUE_MS") || IS("TIMER_DEQUEUE_MS") || IS("TIMER_OUT_MS") || IS("TIMER_ROLL_TIMES") ||
           IS("TIMER_ROLL_LABEL") || IS("TIMER_DEL_UNIQKEY");
}

/* Whole names only: RocketMQ reserves no prefix, so a producer may have an INNER_ORDER_NO. */
static bool is_rare_bookkeeping(struct span name)
{
    return IS("DELAY") || IS("TRAN_MSG") || IS("PGROUP") || IS("__transactionId__") ||
           IS("TRAN_PREPARED_QUEUE_OFFSET") || IS("TRANSACTION_CHECK_TIMES") ||
           IS("CHECK_IMMUNITY_TIME_IN_SECONDS") || IS("REAL_TOPIC") || IS("REAL_QID") ||
           IS("RECONSUME_TIME") || IS("MAX_RECONSUME_TIMES") || IS("ORIGIN_MESSAGE_ID") || IS("POP_CK") ||
           IS("1ST_POP_TIME") || IS("MIN_OFFSET") || IS("MAX_OFFSET") || IS("CONSUME_START_TIME") ||
           IS("DUP_INFO") || IS("__CRC32#") || IS("TRANSFER_FLAG") || IS("MSG_TYPE") || IS("__BORNHOST") ||
           IS("BORN_TIMESTAMP") || IS("__STARTDELIVERTIME") || IS("INNER_NUM") || IS("INNER_BASE") ||
           IS("INNER_MULTI_DISPATCH") || IS("INNER_MULTI_QUEUE_OFFSET") || is_the_timers(name);
}

/* Runs for each property of each message, so the usual names come first. `name` is not empty. */
static inline enum role role_of(struct span name)
{
    if (name.data[0] >= 'a')
        return ROLE_USER;
    if (IS("UNIQ_KEY"))
        return ROLE_ID;
    if (IS("TAGS"))
        return ROLE_TAG;
    if (IS("KEYS"))
        return ROLE_KEYS;
    if (IS("CLUSTER") || IS("WAIT"))
        return ROLE_BOOKKEEPING;
    if (IS("MSG_REGION"))
        return ROLE_REGION;
    if (IS("TRACE_ON"))
        return ROLE_TRACE_ON;
    if (IS("__SHARDINGKEY"))
        return ROLE_SHARDING_KEY;
    if (IS("SHARDING_KEY"))
        return ROLE_GO_SHARDING_KEY;
    if (IS("TIMER_DELIVER_MS"))
        return ROLE_DUE;
    if (IS("RETRY_TOPIC"))
        return ROLE_FIRST_TOPIC;
    return is_rare_bookkeeping(name) ? ROLE_BOOKKEEPING : ROLE_USER;
}

/* Takes what comes before the separator, or all that is left, off the front of *text. */
static inline struct span take_until(struct span *text, char separator)
{
    struct span taken = *text;
    const char *found = memchr(text->data, separator, text->size);
    if (found) {
        taken.size = (size_t)(found - text->data);
        *text = (struct span){found + 1, text->size - taken.size - 1};
    } else {
        text->size = 0;
    }
    return taken;
}

static struct span first_word(struct span words)
{
    struct span word = {0};
    while (words.size && !word.size)
        word = take_until(&words, ' ');
    return word;
}

void rmq_properties_decode(struct span text, struct rmq_property_list *list, struct message *message,
                           struct rmq_notes *notes)
{
    struct span found[ROLE_BOOKKEEPING + 1] = {0};
    size_t count = 0;
    message->batch_id = (struct span){};
    while (text.size) {
        struct span value = take_until(&text, END_OF_VALUE);
        struct span name = take_until(&value, END_OF_NAME);
        if (!name.size || !value.size)
            continue;
        enum role role = role_of(name);
        /* Brokers up to 5.3.3 append a batch's properties to those of each of its messages. The batch has its
         * own UNIQ_KEY, and under autoBatch the KEYS of all its messages. */
        if (role == ROLE_ID && found[role].size)
            message->batch_id = value;
        if ((role == ROLE_ID || role == ROLE_KEYS) && found[role].size)
            continue;
        found[role] = value;
        if (role > ROLE_SHARDING_KEY)
            continue;
        if (count == list->capacity) {
            list->capacity = count * 2 + 16;
            list->items = xrealloc(list->items, list->capacity * sizeof *list->items);
        }
        list->items[count++] = (struct property){name, value};
    }
    message->id = found[ROLE_ID];
    message->tag = found[ROLE_TAG];
    message->key = found[ROLE_SHARDING_KEY].size ? found[ROLE_SHARDING_KEY] : first_word(found[ROLE_KEYS]);
    if (!message->key.size)
        message->key = found[ROLE_GO_SHARDING_KEY];
    message->properties = list->items;
    message->property_count = count;
    *notes = (struct rmq_notes){found[ROLE_DUE], found[ROLE_FIRST_TOPIC], found[ROLE_REGION],
                                found[ROLE_TRACE_ON]};
}

void rmq_properties_put_text(struct rmq_buffer *out, struct span text)
{
    /* The broker would replace invalid bytes, and then find the signature wrong. */
    char *escaped = text_is_utf8(text) ? NULL : text_printable(text, text.size);
    size_t start = out->size;
    rmq_put(out, escaped ? span_of(escaped) : text);
    free(escaped);
    for (size_t i = start; i < out->size; i++) {
        if (out->data[i] == END_OF_NAME || out->data[i] == END_OF_VALUE)
            out->data[i] = ' ';
    }
}

static void put_property(struct rmq_buffer *out, struct span name, struct span value)
{
    if (!value.size)
        return;
    rmq_properties_put_text(out, name);
    rmq_put_number(out, END_OF_NAME, 1);
    rmq_properties_put_text(out, value);
    rmq_put_number(out, END_OF_VALUE, 1);
}

void rmq_properties_encode(struct rmq_buffer *out, const struct message *message, struct span id)
{
    bool has[ROLE_BOOKKEEPING + 1] = {false};
    for (size_t i = 0; i < message->property_count; i++) {
        const struct property *property = &message->properties[i];
        if (!property->name.size || !property->value.size)
            continue;
        enum role role = role_of(property->name);
        has[role] = true;
        if (role <= ROLE_TAG)
            put_property(out, property->name, property->value);
    }
    if (!has[ROLE_TAG])
        put_property(out, SPAN("TAGS"), message->tag);
    if (!has[ROLE_KEYS])
        put_property(out, SPAN("KEYS"), message->key);
    put_property(out, SPAN("UNIQ_KEY"), id);
}
