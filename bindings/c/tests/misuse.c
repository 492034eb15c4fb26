// Wrong calls give errors, and lent memory lasts as long as the header says. Run it under valgrind.
#include <stdio.h>
#include <string.h>

#include "stomp.h"

static int checks, failures;

#define CHECK(holds) (checks++, (holds) || (failures++, printf("line %d: %s\n", __LINE__, #holds)))
#define EXPECT(status, call) CHECK((call) == STOMP_STATUS_##status)
#define TEXT(literal) ((StompBytes){(const uint8_t *)literal, sizeof literal - 1})
#define IS(bytes, literal) ((bytes).len == sizeof literal - 1 && !memcmp((bytes).data, literal, (bytes).len))

// An open session with one of each handle, whose last event is a message.
typedef struct {
    StompConnection *connection;
    StompSubscription subscription;
    StompTransaction transaction;
    const StompEvent *event;
} Session;

static Session open_session(void) {
    Session s;
    StompBytes output;
    StompConfig *config = stomp_config_new();
    EXPECT(OK, stomp_connection_new(config, &s.connection));
    stomp_config_free(config);
    EXPECT(OK, stomp_subscribe(s.connection, TEXT("/q"), STOMP_ACK_MODE_CLIENT, NULL, &s.subscription));
    EXPECT(OK, stomp_poll_transmit(s.connection, &output));
    EXPECT(OK, stomp_receive_bytes(s.connection, TEXT("CONNECTED\nversion:1.2\n\n\0MESSAGE\nsubscription:s1\n"
                                                      "message-id:m\\c1\nack:a\\c1\nempty:\n\nhello\0")));
    EXPECT(OK, stomp_poll_event(s.connection, &s.event));
    EXPECT(OK, stomp_poll_event(s.connection, &s.event));
    EXPECT(OK, stomp_begin(s.connection, NULL, &s.transaction));
    EXPECT(OK, stomp_poll_transmit(s.connection, &output));
    return s;
}

static void expect_no_output_and_free(Session s) {
    StompBytes output;
    EXPECT(OK, stomp_poll_transmit(s.connection, &output));
    CHECK(output.len == 0);
    stomp_connection_free(s.connection);
}

static void null_pointers_are_errors(void) {
    Session s = open_session();
    StompConnection *c = s.connection, *made;
    StompConfig *config = stomp_config_new_small_device();
    StompBytes q = TEXT("/q"), null = stomp_text(NULL), bytes;
    const StompEvent *event;
    StompState state;
    uint64_t delay;
    StompConnectionState phase;
    StompSubscriptionState standing;
    StompStats stats;
    const StompStatus statuses[] = {
        stomp_config_set(NULL, q, NULL, 0),
        stomp_config_set(config, null, NULL, 0),
        stomp_config_set(config, q, NULL, 1),
        stomp_config_set(config, q, &null, 1),
        stomp_connection_new(NULL, &made),
        stomp_connection_new(config, NULL),
        stomp_receive_bytes(NULL, q),
        stomp_receive_bytes(c, null),
        stomp_receive_eof(NULL),
        stomp_tick(NULL, 0),
        stomp_poll_event(NULL, &event),
        stomp_poll_event(c, NULL),
        stomp_poll_transmit(NULL, &bytes),
        stomp_poll_transmit(c, NULL),
        stomp_state(NULL, &state),
        stomp_state(c, NULL),
        stomp_close(NULL),
        stomp_send(NULL, q, q, NULL),
        stomp_send(c, null, q, NULL),
        stomp_send(c, q, null, NULL),
        stomp_send(c, q, q, &(StompOptions){.header_count = 1}),
        stomp_send(c, q, q, &(StompOptions){.headers = &(StompHeader){q, null}, .header_count = 1}),
        stomp_subscribe(NULL, q, STOMP_ACK_MODE_AUTO, NULL, NULL),
        stomp_subscribe(c, null, STOMP_ACK_MODE_AUTO, NULL, NULL),
        stomp_subscribe_as(NULL, q, q, STOMP_ACK_MODE_AUTO, NULL, NULL),
        stomp_subscribe_as(c, null, q, STOMP_ACK_MODE_AUTO, NULL, NULL),
        stomp_unsubscribe(NULL, &s.subscription, NULL),
        stomp_unsubscribe(c, NULL, NULL),
        stomp_unsubscribe_id(NULL, q, NULL),
        stomp_unsubscribe_id(c, null, NULL),
        stomp_ack(NULL, &s.event->token, NULL, NULL),
        stomp_ack(c, NULL, NULL, NULL),
        stomp_nack(NULL, &s.event->token, NULL, NULL),
        stomp_nack(c, NULL, NULL, NULL),
        stomp_begin(NULL, NULL, &s.transaction),
        stomp_begin(c, NULL, NULL),
        stomp_commit(NULL, &s.transaction, NULL),
        stomp_commit(c, NULL, NULL),
        stomp_abort(NULL, &s.transaction, NULL),
        stomp_abort(c, NULL, NULL),
        stomp_set_credentials(NULL, q, q),
        stomp_set_credentials(c, q, null),
        stomp_set_host(NULL, &q),
        stomp_set_host(c, &null),
        stomp_set_header(NULL, q, &q),
        stomp_set_header(c, null, &q),
        stomp_reset_login(NULL, config),
        stomp_reset_login(c, NULL),
        stomp_set_one_frame_per_buffer(NULL, true),
        stomp_receive_progress(NULL),
        stomp_discard(NULL, &s.event->token, NULL, NULL),
        stomp_discard(c, NULL, NULL, NULL),
        stomp_connection_state(NULL, &phase),
        stomp_connection_state(c, NULL),
        stomp_subscription_state(c, NULL, &standing),
        stomp_subscription_state(c, &s.subscription, NULL),
        stomp_broker(NULL, &bytes),
        stomp_broker(c, NULL),
        stomp_stats(NULL, &stats),
        stomp_stats(c, NULL),
        stomp_queued_output(c, NULL),
        stomp_observe_frames(c, NULL, NULL),
        stomp_frame_command(NULL, &bytes),
        stomp_frame_describe(s.event->frame, NULL),
        stomp_disconnect(NULL),
        stomp_reconnect(NULL, &delay),
        stomp_reconnect(c, NULL),
        stomp_frame_header(NULL, q, &bytes),
        stomp_frame_header(s.event->frame, null, &bytes),
        stomp_frame_header(s.event->frame, q, NULL),
        stomp_frame_headers(s.event->frame, NULL, NULL),
        stomp_frame_body(NULL, &bytes),
        stomp_frame_body(s.event->frame, NULL),
    };
    for (size_t at = 0; at < sizeof statuses / sizeof *statuses; at++) {
        if (statuses[at] != STOMP_STATUS_NULL_POINTER) printf("call %zu of the list: ", at + 1);
        EXPECT(NULL_POINTER, statuses[at]);
    }
    CHECK(!made && !event && !stomp_frame_copy(NULL));
    CHECK(!strcmp(stomp_last_error_code(), "null-pointer") && strstr(stomp_last_error(), "NULL"));
    stomp_frame_free(NULL);
    stomp_connection_free(NULL);
    stomp_config_free(NULL);
    stomp_config_free(config);
    expect_no_output_and_free(s);
}

static void bad_values_are_errors(void) {
    Session s = open_session();
    StompConfig *config = stomp_config_new();
    EXPECT(INVALID_SETTING, stomp_config_set(config, TEXT("colour"), NULL, 0));
    EXPECT(INVALID_SETTING, stomp_config_set(config, TEXT("seed"), &TEXT("-1"), 1));
    EXPECT(INVALID_ARGUMENT, stomp_send(s.connection, TEXT("\xff"), TEXT(""), NULL));
    EXPECT(INVALID_ARGUMENT, stomp_subscribe(s.connection, TEXT("/q"), 0, NULL, NULL));
    stomp_config_free(config);
    expect_no_output_and_free(s);
}

static void handles_from_elsewhere_are_errors(void) {
    Session s = open_session(), other = open_session();
    StompAckToken token = other.event->token;
    stomp_connection_free(other.connection);
    EXPECT(FOREIGN_HANDLE, stomp_ack(s.connection, &token, NULL, NULL));
    EXPECT(FOREIGN_HANDLE, stomp_nack(s.connection, &token, NULL, NULL));
    EXPECT(FOREIGN_HANDLE, stomp_unsubscribe(s.connection, &other.subscription, NULL));
    EXPECT(FOREIGN_HANDLE, stomp_commit(s.connection, &other.transaction, NULL));
    EXPECT(FOREIGN_HANDLE, stomp_abort(s.connection, &other.transaction, NULL));
    StompOptions options = {.transaction = &other.transaction};
    EXPECT(FOREIGN_HANDLE, stomp_send(s.connection, TEXT("/q"), TEXT(""), &options));
    EXPECT(FOREIGN_HANDLE, stomp_ack(s.connection, &(StompAckToken){0}, NULL, NULL));
    EXPECT(FOREIGN_HANDLE, stomp_unsubscribe(s.connection, &(StompSubscription){0}, NULL));
    memset(&token, 0xff, sizeof token);
    EXPECT(FOREIGN_HANDLE, stomp_ack(s.connection, &token, NULL, NULL));
    expect_no_output_and_free(s);
}

static void calls_after_the_close_are_errors(void) {
    Session s = open_session();
    StompAckToken token = s.event->token;
    StompSettled settled;
    StompState state;
    EXPECT(OK, stomp_disconnect(s.connection));
    EXPECT(OK, stomp_close(s.connection));
    EXPECT(OK, stomp_poll_event(s.connection, &s.event));
    CHECK(s.event->kind == STOMP_EVENT_KIND_CLOSED && IS(s.event->code, "local") && s.event->output_unsent);
    EXPECT(CLOSED, stomp_send(s.connection, TEXT("/q"), TEXT(""), NULL));
    EXPECT(CLOSED, stomp_subscribe(s.connection, TEXT("/q"), STOMP_ACK_MODE_AUTO, NULL, NULL));
    EXPECT(CLOSED, stomp_begin(s.connection, NULL, &s.transaction));
    CHECK(stomp_commit(s.connection, &s.transaction, NULL) != STOMP_STATUS_OK);
    EXPECT(OK, stomp_ack(s.connection, &token, NULL, &settled));
    CHECK(settled == STOMP_SETTLED_EXPIRED);
    EXPECT(OK, stomp_receive_bytes(s.connection, TEXT("MESSAGE\n\n\0")));
    EXPECT(OK, stomp_poll_event(s.connection, &s.event));
    EXPECT(OK, stomp_state(s.connection, &state));
    CHECK(!s.event && state.is_finished && state.next_deadline == STOMP_NEVER);
    expect_no_output_and_free(s);
}

static void lent_memory_outlasts_other_calls_and_a_copy_outlasts_the_connection(void) {
    static const uint8_t filler[1 << 17];
    Session s = open_session();
    StompBytes id, ack, value, output;
    EXPECT(OK, stomp_frame_header(s.event->frame, TEXT("message-id"), &id));
    EXPECT(OK, stomp_frame_header(s.event->frame, TEXT("ack"), &ack));
    EXPECT(OK, stomp_send(s.connection, TEXT("/r"), s.event->body, &(StompOptions){.forward = s.event->frame}));
    EXPECT(OK, stomp_poll_transmit(s.connection, &output));
    EXPECT(OK, stomp_receive_bytes(s.connection, (StompBytes){filler, sizeof filler}));
    EXPECT(OK, stomp_close(s.connection));
    CHECK(IS(id, "m:1") && IS(ack, "a:1") && IS(s.event->body, "hello"));
    CHECK(IS(output, "SEND\ndestination:/r\nempty:\ncontent-length:5\n\nhello\0"));

    StompFrame *copy = stomp_frame_copy(s.event->frame);
    stomp_connection_free(s.connection);
    CHECK(!stomp_frame_body(copy, &value) && IS(value, "hello"));
    CHECK(!stomp_frame_header(copy, TEXT("empty"), &value) && value.data && !value.len);
    CHECK(!stomp_frame_header(copy, TEXT("missing"), &value) && !value.data);
    stomp_frame_free(copy);
}

static void log_frame(void *log, StompDirection direction, const StompFrame *frame) {
    StompBytes command, line;
    EXPECT(OK, stomp_frame_command(frame, &command));
    EXPECT(OK, stomp_frame_describe(frame, &line));
    sprintf(strchr(log, 0), "%s %.*s: %.*s\n", direction == STOMP_DIRECTION_SENT ? "sent" : "received",
            (int)command.len, (const char *)command.data, (int)line.len, (const char *)line.data);
}

static void an_observer_sees_the_new_login_but_not_its_passcode(void) {
    char log[1024] = "";
    StompConfig *config = stomp_config_new();
    StompConnection *connection;
    StompBytes output, credentials[] = {TEXT("alice"), TEXT("hunter2")};
    const StompEvent *event;
    uint64_t queued;
    EXPECT(OK, stomp_connection_new(config, &connection));
    EXPECT(OK, stomp_observe_frames(connection, log_frame, log));
    EXPECT(OK, stomp_config_set(config, TEXT("credentials"), credentials, 2));
    EXPECT(OK, stomp_config_set(config, TEXT("host"), &TEXT("orders"), 1));
    EXPECT(OK, stomp_reset_login(connection, config));
    EXPECT(OK, stomp_queued_output(connection, &queued));
    EXPECT(OK, stomp_poll_transmit(connection, &output));
    CHECK(queued == output.len);
    EXPECT(OK, stomp_receive_bytes(connection, TEXT("CONNECTED\nserver:RabbitMQ/4\n\n\0")));
    EXPECT(OK, stomp_poll_event(connection, &event));
    CHECK(IS(event->broker, "rabbitmq"));
    CHECK(strstr(log, "sent CONNECT: ") && strstr(log, "received CONNECTED: "));
    CHECK(strstr(log, "orders") && !strstr(log, "hunter2"));
    stomp_connection_free(connection);
    stomp_config_free(config);
}

// Programs store and compare these numbers, so new ones go at the end.
_Static_assert(STOMP_STATUS_COVERS_OTHER_TRANSACTION == 22 && STOMP_EVENT_KIND_CLOSED == 7, "a number has moved");

int main(void) {
    an_observer_sees_the_new_login_but_not_its_passcode();
    null_pointers_are_errors();
    bad_values_are_errors();
    handles_from_elsewhere_are_errors();
    calls_after_the_close_are_errors();
    lent_memory_outlasts_other_calls_and_a_copy_outlasts_the_connection();
    printf("%d of %d hold\n", checks - failures, checks);
    return failures != 0;
}
