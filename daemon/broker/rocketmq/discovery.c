#include "broker/rocketmq/discovery.h"

#include "base/error.h"
#include "base/http_client.h"
#include "base/log.h"
#include "base/memory.h"
#include "config/address.h"

#include <stdlib.h>

enum { REFRESH_MS = 30000, RETRY_MS = 2000, TIMEOUT_MS = 4000, MAX_SERVERS = 64 };

struct rmq_discovery {
    const char *url;
    void (*on_answer)(void *ctx);
    void *ctx;
    struct http_client *http;
    struct timer next;
    struct word_list servers;
    struct error problem;
};

bool rmq_discovery_parse(struct span body, struct word_list *servers)
{
    char *text = span_dup(body);
    char *line = text + strspn(text, " \t\r\n");
    line[strcspn(line, "\r\n")] = '\0';
    bool good = true;
    char *rest = NULL;
    for (char *entry = strtok_r(line, "; \t", &rest); good && entry; entry = strtok_r(NULL, "; \t", &rest)) {
        good = address_is_valid(span_of(entry)) && servers->count < MAX_SERVERS;
        word_list_add(servers, span_of(entry));
    }
    free(text);
    if (!good)
        word_list_clear(servers);
    return servers->count > 0;
}

static void on_response(void *ctx, const struct http_response *response)
{
    struct rmq_discovery *discovery = ctx;
    struct word_list servers = {0};
    struct error problem = {""};
    if (response->error)
        error_set(&problem, "cannot fetch address_url: %s", response->error);
    else if (response->status != 200)
        error_set(&problem, "address_url answers with HTTP status %d", response->status);
    else if (!rmq_discovery_parse(response->body, &servers))
        error_set(&problem, "address_url does not answer with HOST:PORT entries joined by \";\"");

    if (*problem.text && discovery->servers.count && !*discovery->problem.text)
        log_warning("keeping the name servers that are known", log_str("detail", problem.text));
    if (servers.count) {
        if (!word_list_equal(&servers, &discovery->servers) || *discovery->problem.text) {
            char *list = word_list_join(&servers, ";");
            log_info("found name servers", log_str("address", list));
            free(list);
        }
        word_list_clear(&discovery->servers);
        discovery->servers = servers;
    }
    discovery->problem = problem;
    timer_after(&discovery->next, *problem.text ? RETRY_MS : REFRESH_MS);
    discovery->on_answer(discovery->ctx);
}

static void on_next(void *ctx)
{
    struct rmq_discovery *discovery = ctx;
    http_client_start(discovery->http, &(struct http_request){.url = discovery->url,
                                                              .timeout_ms = TIMEOUT_MS,
                                                              .on_done = on_response,
                                                              .ctx = ctx});
}

struct rmq_discovery *rmq_discovery_new(struct loop *loop, const char *url, void (*on_answer)(void *ctx),
                                        void *ctx)
{
    struct rmq_discovery *discovery = xmalloc(sizeof *discovery);
    *discovery = (struct rmq_discovery){url, on_answer, ctx, http_client_new(loop)};
    timer_init(&discovery->next, &loop->clock, on_next, discovery);
    timer_after(&discovery->next, 0);
    return discovery;
}

void rmq_discovery_free(struct rmq_discovery *discovery)
{
    if (!discovery)
        return;
    timer_stop(&discovery->next);
    http_client_free(discovery->http);
    word_list_clear(&discovery->servers);
    free(discovery);
}

const struct word_list *rmq_discovery_servers(const struct rmq_discovery *discovery)
{
    return &discovery->servers;
}

const char *rmq_discovery_problem(const struct rmq_discovery *discovery)
{
    return *discovery->problem.text ? discovery->problem.text : NULL;
}
