/* Pages as messages of the state topic. ledger.h declares these. */
#include "base/memory.h"
#include "config/config.h"
#include "core/ledger.h"

#include <stdlib.h>

State__Page *page_decode(const struct message *message, bool *newer, struct error *err)
{
    State__Page *page = NULL;
    if (!message->undecodable)
        page = state__page__unpack(NULL, message->body.size, (const uint8_t *)message->body.data);
    *newer = page && page->version > STATE_VERSION;
    if (page && page->version == STATE_VERSION)
        return page;
    if (*newer)
        error_set(
            err,
            "the state topic has format %u at offset %lld, and this mq-sidecar reads format %d: upgrade it",
            page->version, (long long)message->offset, STATE_VERSION);
    else
        error_set(err, "the message at offset %lld of the state topic is not a state page",
                  (long long)message->offset);
    page_free(page);
    return NULL;
}

void page_free(State__Page *page)
{
    if (page)
        state__page__free_unpacked(page, NULL);
}

struct message *page_encode(State__Page *page)
{
    page->version = STATE_VERSION;
    struct message *message = xmalloc(sizeof *message + state__page__get_packed_size(page));
    size_t size = state__page__pack(page, (uint8_t *)(message + 1));
    *message = (struct message){.body = {(const char *)(message + 1), size}};
    return message;
}

const char *page_sidecar(const char *scope)
{
    return scope[0] == '@' ? scope + 1 : NULL;
}

static bool names_topic(const char *scope)
{
    return scope[0] && !page_sidecar(scope);
}

const char *page_source_topic(const struct subscription_config *config, const char *scope)
{
    return names_topic(scope) ? scope : config->topic;
}

const char *page_checkpoint_topic(const struct subscription_config *config, const char *scope)
{
    return names_topic(scope) ? scope : config->state_topic;
}
