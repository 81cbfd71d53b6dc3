/* Network addresses as they are written. An error says what to write, and does not quote the text. */
#ifndef MQS_CONFIG_ADDRESS_H
#define MQS_CONFIG_ADDRESS_H

#include "base/error.h"
#include "base/span.h"

/* Whether this is host:port or [IPv6]:port. */
bool address_is_valid(struct span text);

/* Splits SCHEME://host:port, which may end in a slash. Returns host:port, and sets *scheme, which is empty if
 * `text` has none. */
struct span address_split_scheme(struct span text, struct span *scheme);

/* Like address_is_valid() but for a listener, which may leave out the host or have port 0. Sets *address, for
 * free(), in any case. */
bool address_parse_listen(char **address, const char *text, struct error *err);

/* Takes an HTTP or HTTPS URL that libcurl can read. */
bool address_check_url(const char *text, struct error *err);

#endif
