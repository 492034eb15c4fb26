#define _POSIX_C_SOURCE 200809L
#include "drive.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { DIAL_MILLIS = 10000, FLUSH_MILLIS = 1000 };

#define TRY(call)                                       \
    do {                                                \
        StompStatus status_ = (call);                   \
        if (status_ != STOMP_STATUS_OK) return status_; \
    } while (0)

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

// Returns the events that are ready. Without any to wait for it only sleeps, as a hang-up would wake it for good.
static int wait_for(int fd, short events, uint64_t deadline) {
    struct pollfd entry = {.fd = events ? fd : -1, .events = events};
    uint64_t start = now(), left = deadline > start ? deadline - start : 0;
    if (poll(&entry, 1, left > INT_MAX ? INT_MAX : (int)left) <= 0) return 0;
    return entry.revents & (POLLERR | POLLHUP | POLLNVAL) ? events : entry.revents;
}

static bool is_retry(void) { return errno == EAGAIN || errno == EWOULDBLOCK || errno == EINTR; }

// Sets errno if it fails.
static bool connect_to(int fd, const struct addrinfo *address) {
    int on = 1, error = 0;
    socklen_t size = sizeof error;
    if (fcntl(fd, F_SETFL, O_NONBLOCK) || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on)) return false;
    if (connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS) return false;
    for (uint64_t end = now() + DIAL_MILLIS; !wait_for(fd, POLLOUT, end);) {
        errno = ETIMEDOUT;
        if (now() >= end) return false;
    }
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size)) return false;
    errno = error;
    return !error;
}

static int dial(const char *host, const char *port, const char **why) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *addresses;
    int fd = -1, error = getaddrinfo(host, port, &hints, &addresses);
    if (error) {
        *why = gai_strerror(error);
        return -1;
    }
    for (struct addrinfo *address = addresses; address; address = address->ai_next) {
        fd = socket(address->ai_family, address->ai_socktype, address->ai_protocol);
        if (fd >= 0 && connect_to(fd, address)) break;
        *why = strerror(errno);
        if (fd >= 0) close(fd);
        fd = -1;
    }
    freeaddrinfo(addresses);
    return fd;
}

// Writes what fits. A failure drops the rest.
static bool write_some(int fd, StompBytes *output) {
    ssize_t count = send(fd, output->data, output->len, MSG_NOSIGNAL);
    if (count < 0) {
        if (is_retry()) return true;
        output->len = 0;
        return false;
    }
    *output = (StompBytes){output->data + count, output->len - (size_t)count};
    return true;
}

static StompStatus read_some(int fd, StompConnection *connection) {
    uint8_t input[16 << 10];
    ssize_t count = recv(fd, input, sizeof input, 0);
    if (count > 0) return stomp_receive_bytes(connection, (StompBytes){input, (size_t)count});
    return count < 0 && is_retry() ? STOMP_STATUS_OK : stomp_receive_eof(connection);
}

// The connection knows only that its transport has ended, so a failed dial is described here.
static void handle(StompConnection *connection, Handler handler, StompEvent event, const char *dial_failure) {
    if (dial_failure && event.kind == STOMP_EVENT_KIND_CLOSED) event.description = stomp_text(dial_failure);
    handler.on_event(handler.context, connection, &event);
}

static StompStatus run(int fd, StompConnection *connection, Handler handler, const char *dial_failure) {
    StompBytes output = {0};
    StompState state;
    if (fd < 0) TRY(stomp_receive_eof(connection));
    for (;;) {
        TRY(stomp_tick(connection, now()));
        for (const StompEvent *event;;) {
            TRY(stomp_poll_event(connection, &event));
            if (!event) break;
            handle(connection, handler, *event, dial_failure);
        }
        TRY(stomp_state(connection, &state));
        if (state.can_send && handler.on_room) handler.on_room(handler.context, connection);
        if (!output.len) TRY(stomp_poll_transmit(connection, &output));
        if (fd < 0) output.len = 0;
        TRY(stomp_state(connection, &state));
        if (state.is_finished) break;

        // A broker stops reading when we do, so reading never waits for a write.
        int ready = wait_for(fd, (output.len ? POLLOUT : 0) | (state.wants_read ? POLLIN : 0), state.next_deadline);
        if (ready & POLLIN) TRY(read_some(fd, connection));
        if (ready & POLLOUT && !write_some(fd, &output)) TRY(stomp_receive_eof(connection));
    }
    for (uint64_t end = now() + FLUSH_MILLIS; output.len && now() < end;) {
        if (wait_for(fd, POLLOUT, end)) write_some(fd, &output);
    }
    return STOMP_STATUS_OK;
}

StompStatus drive(StompConnection *connection, const char *host, const char *port, Handler handler) {
    const char *why = NULL;
    char failure[512];
    int fd = dial(host, port, &why);
    if (fd < 0) snprintf(failure, sizeof failure, "cannot connect to %s:%s: %s", host, port, why);
    StompStatus status = run(fd, connection, handler, fd < 0 ? failure : NULL);
    if (fd >= 0) close(fd);
    return status;
}
