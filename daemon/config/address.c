#include "config/address.h"

#include "base/memory.h"

#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>

enum { MAX_PORT = 65535 };

/* Port 0 lets the system choose, which only a listener can use. */
static bool is_host_and_port(struct span text, int64_t min_port)
{
    const char *colon = text.size ? memrchr(text.data, ':', text.size) : NULL;
    if (!colon || colon == text.data)
        return false;
    struct span host = {text.data, (size_t)(colon - text.data)};
    struct span digits = {colon + 1, text.size - host.size - 1};
    bool bracketed = host.size > 2 && host.data[0] == '[' && colon[-1] == ']';
    for (size_t i = bracketed; i < host.size - bracketed; i++) {
        if (!isalnum((unsigned char)host.data[i]) && !strchr(bracketed ? ":.%_-" : "._-", host.data[i]))
            return false;
    }
    int64_t port = 0;
    return span_to_int(digits, &port) && isdigit((unsigned char)colon[1]) && port >= min_port &&
           port <= MAX_PORT;
}

bool address_is_valid(struct span text)
{
    return is_host_and_port(text, 1);
}

struct span address_split_scheme(struct span text, struct span *scheme)
{
    const char *separator = text.size ? memmem(text.data, text.size, "://", 3) : nullptr;
    *scheme = (struct span){text.data, separator ? (size_t)(separator - text.data) : 0};
    if (!scheme->size)
        return text;
    struct span rest = {separator + 3, text.size - scheme->size - 3};
    rest.size -= rest.size && rest.data[rest.size - 1] == '/';
    return rest;
}

bool address_parse_listen(char **address, const char *text, struct error *err)
{
    *address = xprintf("%s%s", *text == ':' ? "0.0.0.0" : "", text);
    return is_host_and_port(span_of(*address), 0) ||
           error_set(err, "write host:port, such as 127.0.0.1:9464 or [::]:9464; or write off");
}

bool address_check_url(const char *text, struct error *err)
{
    /* libcurl would also take other schemes, and any number of slashes after one. */
    size_t scheme = strncasecmp(text, "http://", 7) == 0 ? 7 : strncasecmp(text, "https://", 8) == 0 ? 8 : 0;
    if (!scheme || text[scheme] == '/' || strpbrk(text, " \t"))
        return error_set(err, "write a URL that starts with http:// or https:// and has no spaces");
    CURLU *url = curl_url();
    bool valid = curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    curl_url_cleanup(url);
    return valid || error_set(err, "the URL's host or port is not valid");
}
