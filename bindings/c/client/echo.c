// Sends numbered 4 KiB messages to a queue as guest, and checks and acks each one as it comes back.
//   echo HOST PORT QUEUE COUNT
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "drive.h"

enum { BODY_SIZE = 4096 };

typedef struct {
    StompBytes queue;
    unsigned long count, sent, acked;
    bool has_failed;
} Echo;

static void fail(Echo *echo, StompConnection *connection, StompBytes why) {
    fprintf(stderr, "error: %.*s\n", (int)why.len, (const char *)why.data);
    echo->has_failed = true;
    stomp_close(connection);
}

static bool equals(StompBytes a, StompBytes b) { return a.len == b.len && !memcmp(a.data, b.data, a.len); }

// Every byte value is in it, NUL included.
static StompBytes fill(uint8_t body[BODY_SIZE], unsigned long number) {
    for (size_t at = 0; at < BODY_SIZE; at++) body[at] = (uint8_t)(number + at);
    return (StompBytes){body, BODY_SIZE};
}

static void on_room(void *context, StompConnection *connection) {
    Echo *echo = context;
    uint8_t body[BODY_SIZE];
    for (; echo->sent < echo->count; echo->sent++) {
        StompStatus status = stomp_send(connection, echo->queue, fill(body, echo->sent), NULL);
        if (status == STOMP_STATUS_OK) continue;
        if (status != STOMP_STATUS_OUTPUT_FULL) fail(echo, connection, stomp_text(stomp_last_error()));
        return;
    }
}

static void on_message(Echo *echo, StompConnection *connection, const StompEvent *event) {
    uint8_t body[BODY_SIZE];
    StompBytes redelivered = {0};
    stomp_frame_header(event->frame, stomp_text("redelivered"), &redelivered);
    if (equals(redelivered, stomp_text("true")) || !equals(event->body, fill(body, echo->acked))) {
        fail(echo, connection, stomp_text("a message is not the one that was sent"));
    } else if (stomp_ack(connection, &event->token, NULL, NULL)) {
        fail(echo, connection, stomp_text(stomp_last_error()));
    } else if (++echo->acked == echo->count) {
        stomp_disconnect(connection);
    }
}

static void on_event(void *context, StompConnection *connection, const StompEvent *event) {
    Echo *echo = context;
    if (echo->has_failed) return;
    if (event->kind == STOMP_EVENT_KIND_MESSAGE) {
        on_message(echo, connection, event);
    } else if (event->kind != STOMP_EVENT_KIND_CONNECTED && !event->is_graceful) {
        fail(echo, connection, event->description);
    }
}

int main(int argc, char **argv) {
    Echo echo = {.count = argc == 5 ? strtoul(argv[4], NULL, 10) : 0};
    if (!echo.count) {
        fputs("usage: echo HOST PORT QUEUE COUNT\n", stderr);
        return 2;
    }
    echo.queue = stomp_text(argv[3]);
    StompConfig *config = stomp_config_new();
    StompConnection *connection = NULL;
    StompBytes credentials[] = {stomp_text("guest"), stomp_text("guest")};
    if (stomp_config_set(config, stomp_text("credentials"), credentials, 2) ||
        stomp_connection_new(config, &connection) ||
        stomp_subscribe(connection, echo.queue, STOMP_ACK_MODE_CLIENT_INDIVIDUAL, NULL, NULL) ||
        drive(connection, argv[1], argv[2], (Handler){on_event, on_room, &echo})) {
        fail(&echo, connection, stomp_text(stomp_last_error()));
    }
    stomp_connection_free(connection);
    stomp_config_free(config);
    if (!echo.has_failed) printf("%lu sent, %lu acked\n", echo.sent, echo.acked);
    return echo.has_failed;
}
