#include "broker/message.h"

#include "base/memory.h"

struct span message_property(const struct message *message, struct span name)
{
    for (size_t i = message->property_count; i-- > 0;)
        if (span_equal(message->properties[i].name, name))
            return message->properties[i].value;
    return (struct span){0};
}

size_t message_copy_bytes(const struct message *message)
{
    size_t bytes = message->id.size + message->key.size + message->tag.size + message->body.size;
    for (size_t i = 0; i < message->property_count; i++)
        bytes +=
            sizeof(struct property) + message->properties[i].name.size + message->properties[i].value.size;
    return bytes + (message->undecodable ? strlen(message->undecodable) + 1 : 0);
}

/* Kafka tells a null key or header value from an empty one, so a copy does too. */
static struct span put_nullable(char **cursor, struct span from)
{
    return from.data ? span_put(cursor, from) : from;
}

void message_copy(struct message *copy, const struct message *message, void *room)
{
    struct property *properties = room;
    char *cursor = (char *)(properties + message->property_count);
    *copy = *message;
    copy->properties = properties;
    copy->id = span_put(&cursor, message->id);
    copy->batch_id = (struct span){};
    copy->key = put_nullable(&cursor, message->key);
    copy->tag = span_put(&cursor, message->tag);
    for (size_t i = 0; i < message->property_count; i++) {
        properties[i].name = span_put(&cursor, message->properties[i].name);
        properties[i].value = put_nullable(&cursor, message->properties[i].value);
    }
    copy->body = span_put(&cursor, message->body);
    if (message->undecodable)
        copy->undecodable = memcpy(cursor, message->undecodable, strlen(message->undecodable) + 1);
}

struct message *message_dup(const struct message *message)
{
    struct message *copy = xmalloc(sizeof *copy + message_copy_bytes(message));
    message_copy(copy, message, copy + 1);
    return copy;
}
