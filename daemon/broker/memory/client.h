/* A client of the memory broker: turns broker.h's requests (client.c), streams (stream.c) and members
 * (member.c) into calls, which go to a cluster in this process or through a socket. */
#ifndef MQS_BROKER_MEMORY_CLIENT_H
#define MQS_BROKER_MEMORY_CLIENT_H

#include "broker/memory/call.h"

enum { MEMORY_HOLD_MS = 15000 }; /* how long a pull waits for a message */

struct memory_client {
    struct broker broker;
    struct clock *clock;
    char *id;
    struct memory_cluster *cluster; /* NULL if it is in another process */
    size_t own_queues;              /* if not 0, topics that it looks for or joins are created, this wide */
    memory_network *decide;
    void *decide_ctx;
    struct memory_calls calls;
    TAILQ_HEAD(, stream) streams;
    TAILQ_HEAD(, member) members;

    /* For whoever made the client. Both may be NULL. */
    void (*send)(void *ctx, struct memory_call *call); /* used if there is no cluster */
    void (*on_free)(void *ctx);
    void *ctx;
};

struct memory_client *memory_client_of(struct broker *broker);

/* Sends a call. on_answer runs once, on a later turn, unless the call is abandoned first. */
void memory_client_send(struct memory_client *client, struct memory_call *call,
                        void (*on_answer)(void *ctx, struct memory_call *call), void *ctx);
/* The call may still be carried out. Accepts NULL. */
void memory_client_abandon(struct memory_call *call);
/* Hands a call that has come back to its caller, and frees it. */
void memory_client_answer(struct memory_call *call);
/* The same on a later turn, for a call that goes nowhere. */
void memory_client_answer_soon(struct memory_call *call);
/* Abandons the call, hands its caller `reply` in its place, and frees that. */
void memory_client_answer_with(struct memory_call *call, struct memory_call *reply);

struct stream *memory_open_stream(struct broker *broker, const struct stream_options *options);
void memory_set_room(struct stream *stream, size_t bytes);
void memory_close_stream(struct stream *stream);

struct member *memory_join(struct broker *broker, const struct subscription_config *subscription,
                           const struct member_events *events, void *ctx);
/* Takes effect with the next renewal. */
void memory_retain_queues(struct member *member, const struct word_list *queues);
void memory_release(struct member *member, struct place place);
void memory_evict(struct member *member, struct place place, const char *owner);
void memory_leave(struct member *member);
void memory_close_member(struct member *member);
/* Whether the member's filter lets the message through. */
bool memory_member_takes(const struct member *member, const struct message *message);
/* The name under which the member keeps a group's offsets, for free(). `member` may be NULL. */
char *memory_member_group(const struct member *member, const char *group);

#endif
