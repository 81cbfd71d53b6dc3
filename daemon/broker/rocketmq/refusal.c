/* Puts a server's refusal into words. frame.h declares it. */
#include "broker/rocketmq/frame.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

enum { MAX_REMARK_BYTES = 360, SHORTEST_HIDDEN_SECRET = 4 };

static const struct meaning {
    int code;
    enum broker_status status;
    const char *text;
} meanings[] = {
    {RMQ_BUSY, BROKER_FAILED, "the broker is busy"},
    {RMQ_NOT_SUPPORTED, BROKER_FAILED, "the server does not support the request"},
    {RMQ_FLUSH_TIMEOUT, BROKER_FAILED, "the broker did not flush the write to disk in time"},
    {RMQ_NO_SLAVE, BROKER_FAILED, "the broker has no slave to copy the write to"},
    {RMQ_SLAVE_TIMEOUT, BROKER_FAILED, "the broker's slave did not confirm the write in time"},
    {RMQ_ILLEGAL_MESSAGE, BROKER_ILLEGAL, "the broker refuses the message"},
    {RMQ_UNAVAILABLE, BROKER_FAILED, "the broker takes no writes now"},
    {RMQ_NO_PERMISSION, BROKER_DENIED, "permission denied"},
    {RMQ_NO_TOPIC, BROKER_MISSING, "no such topic"},
    {RMQ_BAD_FILTER, BROKER_ILLEGAL, "the broker cannot parse the filter"},
    {RMQ_NO_GROUP, BROKER_MISSING, "no such consumer group; `mq-sidecar init` creates it"},
};

static struct meaning find_meaning(int code, const char *remark)
{
    /* ACL 1.0 throws an exception where 2.0 has a code. Neither tells a bad password from a missing right but
     * by its words. */
    if (code == RMQ_NO_PERMISSION || (code == RMQ_SYSTEM_ERROR && strstr(remark, "AclException"))) {
        static const char *const signs[] = {"signature",     "accessKey is configured",
                                            "No acl config", "authenticat",
                                            "username",      "is not found",
                                            "is disabled"};
        for (size_t i = 0; i < ARRAY_COUNT(signs); i++) {
            if (strcasestr(remark, signs[i]))
                return (struct meaning){code, BROKER_DENIED,
                                        "authentication failed; check username and password"};
        }
        code = RMQ_NO_PERMISSION;
    }
    if (strstr(remark, "does not support consumer to filter"))
        return (struct meaning){code, BROKER_FAILED, "sql needs enablePropertyFilter=true on the broker"};
    for (size_t i = 0; i < ARRAY_COUNT(meanings); i++) {
        if (meanings[i].code == code)
            return meanings[i];
    }
    return (struct meaning){code, BROKER_FAILED, "the request failed"};
}

static void hide(char *text, const char *secret)
{
    size_t length = span_of(secret).size;
    if (length < SHORTEST_HIDDEN_SECRET)
        return;
    for (char *at = strstr(text, secret); at; at = strstr(at + length, secret))
        memset(at, '*', length);
}

enum broker_status rmq_frame_explain(const struct rmq_frame *reply, const struct broker_config *config,
                                     struct error *err)
{
    char *remark = span_dup(reply->remark);
    hide(remark, config->password);
    hide(remark, config->security_token);
    struct meaning meaning = find_meaning(reply->code, remark);
    /* What follows these is a link to the FAQ, or a stack trace. */
    static const char *const tails[] = {"\n", "\\n", ", org.apache.rocketmq."};
    for (size_t i = 0; i < ARRAY_COUNT(tails); i++) {
        char *tail = strstr(remark, tails[i]);
        if (tail)
            *tail = '\0';
    }
    char *shown = text_printable(span_of(remark), MAX_REMARK_BYTES);
    if (reply->code == RMQ_NO_REPLY)
        error_set(err, "%s", shown);
    else if (reply->code == RMQ_SUCCESS)
        error_set(err, "the server's reply is malformed");
    else
        error_set(err, "%s (code %d%s%s)", meaning.text, reply->code, *shown ? ": " : "", shown);
    free(shown);
    free(remark);
    return meaning.status;
}
