#include "broker/rocketmq/socket.h"

#include "base/memory.h"

#include <errno.h>
#include <event2/dns.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <unistd.h>

enum { CONNECT_TIMEOUT_MS = 2000, TLS_READ_AHEAD_BYTES = 64 << 10 };

/* The resolver calls back even after a cancel, so it gets something that can outlive the socket. */
struct lookup {
    struct rmq_socket *socket;
    struct evdns_getaddrinfo_request *request;
};

struct rmq_socket {
    struct loop *loop;
    const struct rmq_socket_events *events;
    void *ctx;
    char *host, *port;
    enum { RESOLVING, CONNECTING, SHAKING_HANDS, OPEN, FAILED } state;
    struct lookup *lookup;
    struct evutil_addrinfo *addresses, *next_address;
    struct timer next_attempt;
    struct timer read_again;
    struct error last_failure;
    int fd;
    struct event *readable, *writable;
    SSL_CTX *tls;
    SSL *ssl;
};

static const char *tls_reason(void)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(code))
        return strerror(ERR_GET_REASON(code));
    const char *reason = ERR_reason_error_string(code);
    return reason ? reason : "the server closed the connection";
}

static bool load_certificates(SSL_CTX *tls, const struct broker_config *config, struct error *err)
{
    if (config->tls_ca && !SSL_CTX_load_verify_locations(tls, config->tls_ca, NULL))
        return error_set(err, "cannot load tls_ca %s: %s", config->tls_ca, tls_reason());
    if (!config->tls_ca && config->tls_verify && !SSL_CTX_set_default_verify_paths(tls))
        return error_set(err, "cannot load the system's certificates: %s", tls_reason());
    if (!config->tls_cert)
        return true;
    if (!SSL_CTX_use_certificate_chain_file(tls, config->tls_cert))
        return error_set(err, "cannot load tls_cert %s: %s", config->tls_cert, tls_reason());
    const char *key = config->tls_key ? config->tls_key : config->tls_cert;
    SSL_CTX_set_default_passwd_cb_userdata(tls, ""); /* or OpenSSL would ask at the terminal */
    if (!SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) || !SSL_CTX_check_private_key(tls))
        return error_set(err, "cannot load tls_key %s: %s", key, tls_reason());
    return true;
}

SSL_CTX *rmq_tls_new(const struct broker_config *config, struct error *err)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_client_method());
    if (!tls) {
        error_set(err, "cannot set up TLS: %s", tls_reason());
        return NULL;
    }
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_read_ahead(tls, 1);
    SSL_CTX_set_default_read_buffer_len(tls, TLS_READ_AHEAD_BYTES);
    SSL_CTX_set_verify(tls, config->tls_verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    if (load_certificates(tls, config, err))
        return tls;
    SSL_CTX_free(tls);
    return NULL;
}

static void close_descriptor(struct rmq_socket *socket)
{
    if (socket->fd < 0)
        return;
    timer_stop(&socket->read_again);
    event_free(socket->readable);
    event_free(socket->writable);
    SSL_free(socket->ssl);
    close(socket->fd);
    socket->ssl = NULL;
    socket->fd = -1;
}

static void fail(struct rmq_socket *socket)
{
    close_descriptor(socket);
    timer_stop(&socket->next_attempt);
    socket->state = FAILED;
    socket->events->on_failed(socket->ctx, socket->last_failure.text);
}

static void become_open(struct rmq_socket *socket)
{
    socket->state = OPEN;
    socket->events->on_writable(socket->ctx);
}

static void shake_hands(struct rmq_socket *socket)
{
    ERR_clear_error();
    int result = SSL_connect(socket->ssl);
    int cause = SSL_get_error(socket->ssl, result);
    if (result == 1) {
        become_open(socket);
    } else if (cause == SSL_ERROR_WANT_WRITE) {
        event_add(socket->writable, NULL);
    } else if (cause != SSL_ERROR_WANT_READ) {
        long verdict = SSL_get_verify_result(socket->ssl);
        if (verdict != X509_V_OK && SSL_get_verify_mode(socket->ssl) != SSL_VERIFY_NONE)
            error_set(&socket->last_failure, "its TLS certificate is not trusted: %s; check tls_ca",
                      X509_verify_cert_error_string(verdict));
        else
            error_set(&socket->last_failure, "the TLS handshake failed: %s", tls_reason());
        fail(socket);
    }
}

static void start_tls(struct rmq_socket *socket)
{
    socket->state = SHAKING_HANDS;
    socket->ssl = SSL_new(socket->tls);
    bool ready = socket->ssl && SSL_set_fd(socket->ssl, socket->fd);
    if (ready && !X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(socket->ssl), socket->host))
        ready =
            SSL_set1_host(socket->ssl, socket->host) && SSL_set_tlsext_host_name(socket->ssl, socket->host);
    if (ready) {
        shake_hands(socket);
    } else {
        error_set(&socket->last_failure, "cannot set up TLS: %s", tls_reason());
        fail(socket);
    }
}

static void finish_connecting(struct rmq_socket *socket)
{
    int cause = 0;
    getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (cause) {
        error_set(&socket->last_failure, "cannot connect: %s", strerror(cause));
        timer_after(&socket->next_attempt, 0);
        return;
    }
    timer_stop(&socket->next_attempt);
    event_add(socket->readable, NULL);
    if (socket->tls)
        start_tls(socket);
    else
        become_open(socket);
}

static void on_event(evutil_socket_t fd, short what, void *ctx)
{
    struct rmq_socket *socket = ctx;
    if (socket->state == CONNECTING)
        finish_connecting(socket);
    else if (socket->state == SHAKING_HANDS)
        shake_hands(socket);
    else if (what & EV_READ)
        socket->events->on_readable(socket->ctx);
    else
        socket->events->on_writable(socket->ctx);
}

/* In the next turn, so that a busy connection cannot keep the loop to itself. */
static void on_read_again(void *ctx)
{
    struct rmq_socket *socket = ctx;
    event_active(socket->readable, EV_READ, 0);
}

static bool start_connecting(struct rmq_socket *self, const struct evutil_addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)) {
        error_set(&self->last_failure, "cannot connect: %s", strerror(errno));
        if (fd >= 0)
            close(fd);
        return false;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    self->fd = fd;
    self->state = CONNECTING;
    self->readable = event_new(self->loop->base, fd, EV_READ | EV_PERSIST, on_event, self);
    self->writable = event_new(self->loop->base, fd, EV_WRITE, on_event, self);
    event_add(self->writable, NULL);
    error_set(&self->last_failure, "cannot connect: timed out");
    /* The last address gets as long as the caller will wait. */
    if (address->ai_next)
        timer_after(&self->next_attempt, CONNECT_TIMEOUT_MS);
    return true;
}

static void on_next_attempt(void *ctx)
{
    struct rmq_socket *socket = ctx;
    close_descriptor(socket);
    while (socket->next_address) {
        const struct evutil_addrinfo *address = socket->next_address;
        socket->next_address = address->ai_next;
        if (start_connecting(socket, address))
            return;
    }
    fail(socket);
}

static void on_resolved(int result, struct evutil_addrinfo *addresses, void *ctx)
{
    struct lookup *lookup = ctx;
    struct rmq_socket *socket = lookup->socket;
    free(lookup);
    if (!socket) {
        if (addresses)
            evutil_freeaddrinfo(addresses);
        return;
    }
    socket->lookup = NULL;
    socket->addresses = socket->next_address = addresses;
    error_set(&socket->last_failure, "cannot resolve the host: %s", evutil_gai_strerror(result));
    timer_after(&socket->next_attempt, 0);
}

/* Brokers give IPv6 addresses without brackets, so the port is what follows the last colon. */
static void split_address(struct rmq_socket *socket, const char *address)
{
    const char *colon = strrchr(address, ':');
    struct span host = colon ? (struct span){address, (size_t)(colon - address)} : span_of(address);
    if (host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = (struct span){host.data + 1, host.size - 2};
    socket->host = span_dup(host);
    socket->port = xstrdup(colon ? colon + 1 : "");
}

struct rmq_socket *rmq_socket_open(struct loop *loop, SSL_CTX *tls, const char *address,
                                   const struct rmq_socket_events *events, void *ctx)
{
    struct rmq_socket *socket = xmalloc(sizeof *socket);
    *socket = (struct rmq_socket){.loop = loop, .events = events, .ctx = ctx, .fd = -1, .tls = tls};
    timer_init(&socket->next_attempt, &loop->clock, on_next_attempt, socket);
    timer_init(&socket->read_again, &loop->clock, on_read_again, socket);
    split_address(socket, address);

    socket->lookup = xcalloc(1, sizeof *socket->lookup);
    socket->lookup->socket = socket;
    const struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
    struct evdns_getaddrinfo_request *request =
        evdns_getaddrinfo(loop_dns(loop), socket->host, socket->port, &hints, on_resolved, socket->lookup);
    if (socket->lookup) /* else the answer was at hand */
        socket->lookup->request = request;
    return socket;
}

void rmq_socket_close(struct rmq_socket *socket)
{
    if (!socket)
        return;
    if (socket->lookup) {
        socket->lookup->socket = NULL;
        evdns_getaddrinfo_cancel(socket->lookup->request);
    }
    if (socket->addresses)
        evutil_freeaddrinfo(socket->addresses);
    timer_stop(&socket->next_attempt);
    close_descriptor(socket);
    free(socket->host);
    free(socket->port);
    free(socket);
}

/* What a read or write that moved nothing means: 0 to wait, or -1. */
static ssize_t stalled(struct rmq_socket *socket, ssize_t result, struct error *err)
{
    int cause = socket->ssl ? SSL_get_error(socket->ssl, (int)result) : SSL_ERROR_SYSCALL;
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return 0;
    if (cause == SSL_ERROR_SSL)
        error_set(err, "TLS failed: %s", tls_reason());
    else if (result == 0 || cause == SSL_ERROR_ZERO_RETURN)
        error_set(err, "the server closed the connection");
    else if (errno == EAGAIN || errno == EINTR)
        return 0;
    else
        error_set(err, "the connection broke: %s", strerror(errno));
    return -1;
}

static ssize_t read_tls(struct rmq_socket *socket, char *into, size_t room, struct error *err)
{
    size_t total = 0;
    ERR_clear_error();
    do {
        int count = SSL_read(socket->ssl, into + total, (int)(room - total));
        if (count <= 0) {
            ssize_t outcome = stalled(socket, count, err);
            if (outcome < 0 && total)
                timer_after(&socket->read_again, 0); /* the end is reported after these bytes */
            return total ? (ssize_t)total : outcome;
        }
        total += (size_t)count;
    } while (total < room);
    /* What OpenSSL has read ahead does not make the descriptor readable. */
    if (SSL_has_pending(socket->ssl))
        timer_after(&socket->read_again, 0);
    return (ssize_t)total;
}

ssize_t rmq_socket_read(struct rmq_socket *socket, char *into, size_t room, struct error *err)
{
    if (socket->ssl)
        return read_tls(socket, into, room, err);
    ssize_t count = recv(socket->fd, into, room, 0);
    return count > 0 ? count : stalled(socket, count, err);
}

ssize_t rmq_socket_write(struct rmq_socket *socket, struct span bytes, struct error *err)
{
    size_t total = 0;
    while (socket->state == OPEN && total < bytes.size) {
        const char *from = bytes.data + total;
        size_t left = bytes.size - total;
        if (socket->ssl)
            ERR_clear_error();
        ssize_t count = socket->ssl ? SSL_write(socket->ssl, from, left > INT_MAX ? INT_MAX : (int)left)
                                    : send(socket->fd, from, left, MSG_NOSIGNAL);
        if (count <= 0) {
            if (stalled(socket, count, err) < 0)
                return -1;
            event_add(socket->writable, NULL);
            break;
        }
        total += (size_t)count;
    }
    return (ssize_t)total;
}

void rmq_socket_pause(struct rmq_socket *socket, bool paused)
{
    if (paused) {
        event_del(socket->readable);
        timer_stop(&socket->read_again);
    } else {
        event_add(socket->readable, NULL);
        timer_after(&socket->read_again, 0);
    }
}
