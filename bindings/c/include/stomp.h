/* A STOMP client without I/O. Made by cbindgen: do not edit.
 *
 * - A call that can fail returns a StompStatus, and stomp_last_error() says why. A NULL pointer is
 *   an error unless the call says otherwise. Any other pointer must be valid.
 * - Whatever is passed in is only read during the call. Text is UTF-8.
 * - What stomp_*_new and stomp_frame_copy make is the caller's, to pass once to stomp_*_free.
 *   All other memory is lent, for as long as the call says.
 * - Handles are plain values: copy them, compare them with memcmp, and never free them.
 * - An object may move between threads, but only one may use it at a time.
 * - Times are milliseconds. */

#ifndef STOMP_H
#define STOMP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A time that never comes.
#define STOMP_NEVER 18446744073709551615ull

// The result of a call. A refused call changes nothing and writes nothing.
typedef enum {
  STOMP_STATUS_OK,
  STOMP_STATUS_NULL_POINTER,
  // Text that is not UTF-8, or a number that is no StompAckMode.
  STOMP_STATUS_INVALID_ARGUMENT,
  // A bug in the library. The connection can only be freed.
  STOMP_STATUS_PANIC,
  // A kind that is newer than this binding. stomp_last_error_code() names it.
  STOMP_STATUS_OTHER,
  STOMP_STATUS_INVALID_SETTING,
  STOMP_STATUS_NO_VERSIONS,
  STOMP_STATUS_NOT_CONNECTED,
  STOMP_STATUS_CLOSING,
  STOMP_STATUS_CLOSED,
  // The only one to retry: do so after stomp_poll_transmit.
  STOMP_STATUS_OUTPUT_FULL,
  STOMP_STATUS_UNWRITABLE,
  STOMP_STATUS_RESERVED_HEADER,
  STOMP_STATUS_INAPPLICABLE_OPTION,
  STOMP_STATUS_FOREIGN_HANDLE,
  STOMP_STATUS_SUBSCRIPTION_ENDED,
  STOMP_STATUS_TRANSACTION_ENDED,
  STOMP_STATUS_SUBSCRIPTION_ID_IN_USE,
  STOMP_STATUS_INVALID_SUBSCRIPTION_ID,
  STOMP_STATUS_NACK_IN_AUTO_MODE,
  STOMP_STATUS_NACK_UNSUPPORTED,
  STOMP_STATUS_NACK_AFTER_ACK,
  STOMP_STATUS_COVERS_OTHER_TRANSACTION,
  // This broker would not deliver the message again. Use stomp_discard, or leave it unacked.
  STOMP_STATUS_NACK_WOULD_DROP,
  STOMP_STATUS_NACK_IN_TRANSACTION,
  // The one refusal that changes something: the transaction can then only be aborted.
  STOMP_STATUS_CANNOT_SETTLE,
  STOMP_STATUS_TRANSACTION_FAILED,
  STOMP_STATUS_COVERS_UNREADABLE,
  // The broker would drop the message or ignore a header.
  STOMP_STATUS_UNSUPPORTED,
  STOMP_STATUS_QUEUE_GONE,
  // A durable subscription lacks a client id, a name or a topic.
  STOMP_STATUS_INVALID_DURABLE,
} StompStatus;

// What came of an ack, a nack or a discard.
typedef enum {
  STOMP_SETTLED_QUEUED,
  // The mode is AUTO, the message has no subscription here, or it was settled before.
  STOMP_SETTLED_NOT_NEEDED,
  // The subscription or the connection is gone, and the broker redelivers.
  STOMP_SETTLED_EXPIRED,
  // A result that is newer than this binding.
  STOMP_SETTLED_OTHER,
} StompSettled;

typedef enum {
  STOMP_EVENT_KIND_CONNECTED,
  STOMP_EVENT_KIND_MESSAGE,
  // A message whose body follows in chunks. Only with the setting bodies_in_pieces_above.
  STOMP_EVENT_KIND_MESSAGE_HEAD,
  STOMP_EVENT_KIND_CHUNK,
  STOMP_EVENT_KIND_RECEIPT,
  STOMP_EVENT_KIND_ERROR,
  STOMP_EVENT_KIND_SUBSCRIPTION_ENDED,
  // Comes once for each attempt, after every whole message and every receipt.
  STOMP_EVENT_KIND_CLOSED,
  // A message that cannot be delivered. Pass its token to stomp_discard, or it will come again.
  // The frame has the headers that could be read. After MESSAGE_HEAD, it is about that message.
  STOMP_EVENT_KIND_UNREADABLE,
  // A kind that is newer than this binding. It has only a description.
  STOMP_EVENT_KIND_OTHER,
} StompEventKind;

// Where a connection is in its life. docs/architecture.md draws the transitions.
typedef enum {
  // A state that is newer than this binding.
  STOMP_CONNECTION_STATE_OTHER,
  // CONNECT is queued, and stomp_poll_transmit has not taken it yet.
  STOMP_CONNECTION_STATE_DIALLING,
  STOMP_CONNECTION_STATE_CONNECTING,
  STOMP_CONNECTION_STATE_OPEN,
  // The session is ending in good order. Acks still work.
  STOMP_CONNECTION_STATE_DRAINING,
  STOMP_CONNECTION_STATE_DISCONNECTING,
  // The close is decided, and the CLOSED event is still to be polled.
  STOMP_CONNECTION_STATE_CLOSING,
  // The only state in which stomp_reconnect acts.
  STOMP_CONNECTION_STATE_CLOSED,
  // Closed for good, after stomp_disconnect or the last attempt.
  STOMP_CONNECTION_STATE_STOPPED,
} StompConnectionState;

// What the broker has made of a subscription.
typedef enum {
  // A state that is newer than this binding.
  STOMP_SUBSCRIPTION_STATE_OTHER,
  // The broker has not answered in this session yet.
  STOMP_SUBSCRIPTION_STATE_PENDING,
  STOMP_SUBSCRIPTION_STATE_ACCEPTED,
  // The broker sends no receipts, so no answer will come.
  STOMP_SUBSCRIPTION_STATE_UNVERIFIED,
  // It was refused, ended or unsubscribed, or it belongs to another connection.
  STOMP_SUBSCRIPTION_STATE_ENDED,
} StompSubscriptionState;

// Which way a frame went.
typedef enum {
  STOMP_DIRECTION_RECEIVED,
  STOMP_DIRECTION_SENT,
} StompDirection;

// When a subscription's messages count as consumed. There is no default, since AUTO can lose some.
typedef enum {
  STOMP_ACK_MODE_AUTO = 1,
  STOMP_ACK_MODE_CLIENT,
  STOMP_ACK_MODE_CLIENT_INDIVIDUAL,
} StompAckMode;

// The settings of a client. One can serve many connections.
typedef struct StompConfig StompConfig;

// The client's end of a connection.
typedef struct StompConnection StompConnection;

// A frame. Its headers come unescaped, and need not be UTF-8.
typedef struct StompFrame StompFrame;

// Bytes or text, with no terminator. `data` may be NULL if `len` is 0.
typedef struct {
  const uint8_t *data;
  size_t len;
} StompBytes;

typedef struct {
  StompBytes name;
  StompBytes value;
} StompHeader;

// A transaction on one connection.
typedef struct {
  uint64_t opaque[3];
} StompTransaction;

// A time to live, and the time since 1970 at which it starts, both in milliseconds.
typedef struct {
  uint64_t ttl;
  uint64_t unix_time;
} StompTtl;

// Extras for one command. All zeroes is none, and so is a NULL in place of the struct.
typedef struct {
  const StompHeader *headers;
  size_t header_count;
  // Asks for one RECEIPT event with this tag.
  const uint64_t *receipt;
  // Makes a send, ack, nack or discard part of a transaction.
  const StompTransaction *transaction;
  // Passes on a received message's headers in a send.
  const StompFrame *forward;
  // Leaves content-length out unless the body holds a NUL.
  bool without_content_length;
  // Limits how many unacked messages the broker sends to a subscription.
  const uint32_t *prefetch;
  // Makes a subscription durable under this name. It needs the setting "client_id".
  const StompBytes *durable;
  // Limits a subscription to the messages that match this JMS selector.
  const StompBytes *selector;
  // Has the broker drop a sent message that it has not delivered in time.
  const StompTtl *ttl;
} StompOptions;

// A subscription on one connection. It outlives stomp_reconnect.
typedef struct {
  uint64_t opaque[3];
} StompSubscription;

// Stands for a message in stomp_ack, stomp_nack and stomp_discard.
typedef struct {
  uint64_t opaque[5];
} StompAckToken;

// A field that the kind does not have is zero or empty.
typedef struct {
  StompEventKind kind;
  // CHUNK: the message is now complete.
  bool is_last;
  // CLOSED: the session ended by DISCONNECT, with every receipt.
  bool is_graceful;
  // CLOSED: part of a frame had arrived.
  bool frame_cut_short;
  // CLOSED: queued output was dropped.
  bool output_unsent;
  // The frame that came, or the ERROR behind a RECEIPT, SUBSCRIPTION_ENDED or CLOSED, or NULL.
  const StompFrame *frame;
  // The frame's body, or a CHUNK's bytes.
  StompBytes body;
  // MESSAGE, MESSAGE_HEAD, UNREADABLE, SUBSCRIPTION_ENDED. All zeroes if it was not made here.
  StompSubscription subscription;
  // MESSAGE, MESSAGE_HEAD, UNREADABLE.
  StompAckToken token;
  // RECEIPT: the tag from StompOptions.
  uint64_t tag;
  // RECEIPT, SUBSCRIPTION_ENDED, CLOSED: the stable name of the outcome or the cause.
  // CONNECTED: the agreed version.
  StompBytes code;
  // RECEIPT, ERROR, UNREADABLE, SUBSCRIPTION_ENDED, CLOSED: a sentence for a log.
  StompBytes description;
  // CONNECTED: the agreed intervals for sending and receiving. Zero is none.
  uint64_t heart_beat[2];
  // CONNECTED: the kind of broker, such as "rabbitmq".
  StompBytes broker;
  // UNREADABLE: the place of the next frame is unknown, so the session ends within a second.
  bool ends_session;
} StompEvent;

// What a driver waits for. Any other call can change it.
typedef struct {
  // When to tick and poll events at the latest, or STOMP_NEVER.
  uint64_t next_deadline;
  bool wants_read;
  // The session is open and has room for a send.
  bool can_send;
  // The close was polled and no output remains.
  bool is_finished;
} StompState;

// What a connection has read and written over all its transports. Heart-beats count only as bytes.
typedef struct {
  uint64_t frames_received;
  uint64_t frames_sent;
  uint64_t bytes_received;
  uint64_t bytes_sent;
} StompStats;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Queues a message. Only a receipt tells that it arrived.
StompStatus stomp_send(StompConnection *connection,
                       StompBytes destination,
                       StompBytes body,
                       const StompOptions *options);

// Subscribes, now or once connected, and again after each reconnect. `mode` is a StompAckMode.
// `subscription` may be NULL.
StompStatus stomp_subscribe(StompConnection *connection,
                            StompBytes destination,
                            uint32_t mode,
                            const StompOptions *options,
                            StompSubscription *subscription);

// stomp_subscribe under an id of the caller's.
StompStatus stomp_subscribe_as(StompConnection *connection,
                               StompBytes id,
                               StompBytes destination,
                               uint32_t mode,
                               const StompOptions *options,
                               StompSubscription *subscription);

// Ends a subscription. Its unsettled messages expire.
StompStatus stomp_unsubscribe(StompConnection *connection,
                              const StompSubscription *subscription,
                              const StompOptions *options);

// Unsubscribes by id, also one that was never used here.
StompStatus stomp_unsubscribe_id(StompConnection *connection, StompBytes id, const StompOptions *options);

// Removes a durable subscription with its backlog. A receipt is confirmed too if there was none.
StompStatus stomp_remove_durable(StompConnection *connection,
                                 StompBytes topic,
                                 StompBytes name,
                                 const StompOptions *options);

// Asks for a RECEIPT event with this tag, which shows that the broker has read all that was queued before.
StompStatus stomp_flush(StompConnection *connection, uint64_t tag);

// Tells the broker that a message was consumed. `settled` may be NULL.
StompStatus stomp_ack(StompConnection *connection,
                      const StompAckToken *token,
                      const StompOptions *options,
                      StompSettled *settled);

// Asks the broker to deliver a message again. `settled` may be NULL.
StompStatus stomp_nack(StompConnection *connection,
                       const StompAckToken *token,
                       const StompOptions *options,
                       StompSettled *settled);

// Has the broker drop a message, or dead-letter it if it is set up to. `settled` may be NULL.
StompStatus stomp_discard(StompConnection *connection,
                          const StompAckToken *token,
                          const StompOptions *options,
                          StompSettled *settled);

// Starts a transaction.
StompStatus stomp_begin(StompConnection *connection, const StompOptions *options, StompTransaction *transaction);

// Applies a transaction.
StompStatus stomp_commit(StompConnection *connection, const StompTransaction *transaction, const StompOptions *options);

// Rolls a transaction back. The messages that it acked or nacked are due again.
StompStatus stomp_abort(StompConnection *connection, const StompTransaction *transaction, const StompOptions *options);

// Begins a graceful close. Keep driving until the connection is finished.
StompStatus stomp_disconnect(StompConnection *connection);

// Readies the connection for a new transport, once CLOSED was polled. Gives how long to wait before
// dialling. Gives STOMP_NEVER before that event, after stomp_disconnect and after the last attempt.
StompStatus stomp_reconnect(StompConnection *connection, uint64_t *delay);

// The defaults.
StompConfig *stomp_config_new(void);

// The profile for a chip with 16 KiB of RAM.
StompConfig *stomp_config_new_small_device(void);

// Sets one of the settings that docs/bindings.md lists: "heart_beat" takes {"5000", "5000"}.
StompStatus stomp_config_set(StompConfig *config, StompBytes name, const StompBytes *values, size_t count);

// NULL is allowed.
void stomp_config_free(StompConfig *config);

// Makes a client with CONNECT queued. On failure `*connection` is NULL.
StompStatus stomp_connection_new(const StompConfig *config, StompConnection **connection);

// Also frees all that the connection has lent. NULL is allowed.
void stomp_connection_free(StompConnection *connection);

// Copies bytes from the transport. No bytes are not EOF, and bytes after the close are ignored.
StompStatus stomp_receive_bytes(StompConnection *connection, StompBytes bytes);

// Reports bytes that the transport cannot hand over yet, such as part of a WebSocket message.
// They count as a sign of life.
StompStatus stomp_receive_progress(StompConnection *connection);

// Reports that the transport has ended, or that a dial or a write has failed.
StompStatus stomp_receive_eof(StompConnection *connection);

// Records the time, from a monotonic clock with any origin.
StompStatus stomp_tick(StompConnection *connection, uint64_t now);

// Gives the next event, or NULL. It and all that it points to are lent until the next such call.
StompStatus stomp_poll_event(StompConnection *connection, const StompEvent **event);

// Gives the next buffer to write, or no bytes. It is lent until the next such call: make that only
// when it has been written.
StompStatus stomp_poll_transmit(StompConnection *connection, StompBytes *buffer);

// Gives what to wait for.
StompStatus stomp_state(StompConnection *connection, StompState *state);

// Closes at once, from any state, and drops the queued output. It frees nothing.
StompStatus stomp_close(StompConnection *connection);

// Gives the first header of that name, lent for as long as the frame. `data` is NULL if there is none.
StompStatus stomp_frame_header(const StompFrame *frame, StompBytes name, StompBytes *value);

// Calls `visit` for every header in wire order, repeats included. The name and the value are lent
// for that call, which must return and must not end the frame's life.
StompStatus stomp_frame_headers(const StompFrame *frame,
                                void (*visit)(void *context, StompBytes name, StompBytes value),
                                void *context);

// Gives the body, lent for as long as the frame.
StompStatus stomp_frame_body(const StompFrame *frame, StompBytes *body);

// Gives the command, such as "MESSAGE". The text is static.
StompStatus stomp_frame_command(const StompFrame *frame, StompBytes *command);

// Gives a line for a log, which leaves secrets out. It is lent for as long as the frame.
StompStatus stomp_frame_describe(const StompFrame *frame, StompBytes *line);

// Makes a copy that outlives the event and the connection. NULL gives NULL.
StompFrame *stomp_frame_copy(const StompFrame *frame);

// Only for what stomp_frame_copy made. NULL is allowed.
void stomp_frame_free(StompFrame *frame);

// Gives where the connection is in its life.
StompStatus stomp_connection_state(StompConnection *connection, StompConnectionState *state);

// Gives a subscription's state. No event tells of its acceptance, so look after polling events.
StompStatus stomp_subscription_state(StompConnection *connection,
                                     const StompSubscription *subscription,
                                     StompSubscriptionState *state);

// Gives the kind of broker, such as "rabbitmq", or no bytes outside a session. The text is static.
StompStatus stomp_broker(StompConnection *connection, StompBytes *broker);

// Gives the counters.
StompStatus stomp_stats(StompConnection *connection, StompStats *stats);

// Gives how many bytes of frames wait for stomp_poll_transmit.
StompStatus stomp_queued_output(StompConnection *connection, uint64_t *bytes);

// Has `observe` called with each frame that stomp_poll_event parses or stomp_poll_transmit completes.
// Set it before the first stomp_poll_transmit. The frame is lent for that call, which must return
// and must not use the connection. `context` is kept, and passed on as it is.
StompStatus stomp_observe_frames(StompConnection *connection, void (*observe)(void *context,
                                                                              StompDirection direction,
                                                                              const StompFrame *frame), void *context);

// Changes the login and passcode for every CONNECT that has not left yet.
StompStatus stomp_set_credentials(StompConnection *connection, StompBytes login, StompBytes passcode);

// Changes the virtual host for every CONNECT that has not left yet. NULL leaves the header out.
StompStatus stomp_set_host(StompConnection *connection, const StompBytes *host);

// Replaces or adds a header in every CONNECT that has not left yet. A NULL `value` removes it.
StompStatus stomp_set_header(StompConnection *connection, StompBytes name, const StompBytes *value);

// Takes the credentials, the host and the headers of `config` for every CONNECT that has not left yet.
StompStatus stomp_reset_login(StompConnection *connection, const StompConfig *config);

// Changes the setting one_frame_per_buffer for every attempt whose CONNECT has not left yet.
StompStatus stomp_set_one_frame_per_buffer(StompConnection *connection, bool on);

// The stable name of this thread's last failure, such as "output-full". Lent until its next one.
const char *stomp_last_error_code(void);

// This thread's last failure as a sentence. Lent until its next one.
const char *stomp_last_error(void);

// A C string as StompBytes, without a copy. NULL gives a value that every call refuses.
StompBytes stomp_text(const char *text);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* STOMP_H */
