// The work of baseline.rs, done through the C binding.
#include <stdlib.h>

#include "stomp.h"

static void check(StompStatus status) {
    if (status != STOMP_STATUS_OK) abort();
}

static uint64_t weigh(StompBytes bytes) { return bytes.len + bytes.data[bytes.len - 1]; }

uint64_t consume(const uint8_t *input, size_t len, size_t read_size) {
    const StompBytes id = stomp_text("message-id"), trace = stomp_text("trace-id");
    StompConfig *config = stomp_config_new();
    StompConnection *connection;
    const StompEvent *event;
    StompBytes value;
    uint64_t sum = 0;
    check(stomp_connection_new(config, &connection));
    check(stomp_subscribe(connection, stomp_text("/queue/orders"), STOMP_ACK_MODE_AUTO, NULL, NULL));
    check(stomp_poll_transmit(connection, &value));
    for (size_t at = 0; at < len; at += read_size) {
        check(stomp_receive_bytes(connection, (StompBytes){input + at, len - at < read_size ? len - at : read_size}));
        while (check(stomp_poll_event(connection, &event)), event) {
            if (event->kind != STOMP_EVENT_KIND_MESSAGE) continue;
            sum += weigh(event->body);
            check(stomp_frame_header(event->frame, id, &value));
            sum += weigh(value);
            check(stomp_frame_header(event->frame, trace, &value));
            sum += weigh(value);
        }
    }
    stomp_connection_free(connection);
    stomp_config_free(config);
    return sum;
}
