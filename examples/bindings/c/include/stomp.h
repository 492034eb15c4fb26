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
} StompStatus;

// What came of an ack or a nack.
typedef enum {
  STOMP_SETTLED_QUEUED,
  // The mode is AUTO, the message has no subscription here, or it was settled before.
  STOMP_SETTLED_NOT_NEEDED,
  // The subscription or the connection is gone, and the broker redelivers.
  STOMP_SETTLED_EXPIRED,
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
} StompEventKind;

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

// A received frame. Its headers come unescaped, and need not be UTF-8.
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

// Extras for one command. All zeroes is none, and so is a NULL in place of the struct.
typedef struct {
  const StompHeader *headers;
  size_t header_count;
  // Asks for one RECEIPT event with this tag.
  const uint64_t *receipt;
  // Makes a send, ack or nack part of a transaction.
  const StompTransaction *transaction;
  // Passes on a received message's headers in a send.
  const StompFrame *forward;
  // Leaves content-length out unless the body holds a NUL.
  bool without_content_length;
} StompOptions;

// A subscription on one connection. It outlives stomp_reconnect.
typedef struct {
  uint64_t opaque[3];
} StompSubscription;

// Stands for a message in stomp_ack and stomp_nack.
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
  // MESSAGE, MESSAGE_HEAD, SUBSCRIPTION_ENDED. All zeroes if it was not made here.
  StompSubscription subscription;
  // MESSAGE, MESSAGE_HEAD.
  StompAckToken token;
  // RECEIPT: the tag from StompOptions.
  uint64_t tag;
  // RECEIPT, SUBSCRIPTION_ENDED, CLOSED: the stable name of the outcome or the cause.
  // CONNECTED: the agreed version.
  StompBytes code;
  // RECEIPT, ERROR, SUBSCRIPTION_ENDED, CLOSED: a sentence for a log.
  StompBytes description;
  // CONNECTED: the agreed intervals for sending and receiving. Zero is none.
  uint64_t heart_beat[2];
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

// stomp_subscribe under an id of the caller's, as durable subscriptions need.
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

// Tells the broker that a message was consumed. `settled` may be NULL.
StompStatus stomp_ack(StompConnection *connection,
                      const StompAckToken *token,
                      const StompOptions *options,
                      StompSettled *settled);

// Tells the broker that a message was not consumed. `settled` may be NULL.
StompStatus stomp_nack(StompConnection *connection,
                       const StompAckToken *token,
                       const StompOptions *options,
                       StompSettled *settled);

// Starts a transaction.
StompStatus stomp_begin(StompConnection *connection, const StompOptions *options, StompTransaction *transaction);

// Applies a transaction.
StompStatus stomp_commit(StompConnection *connection, const StompTransaction *transaction, const StompOptions *options);

// Rolls a transaction back. The messages that it acked or nacked are due again.
StompStatus stomp_abort(StompConnection *connection, const StompTransaction *transaction, const StompOptions *options);

// Changes the login and passcode for every CONNECT that has not left yet.
StompStatus stomp_set_credentials(StompConnection *connection, StompBytes login, StompBytes passcode);

// Begins a graceful close. Keep driving until the connection is finished.
StompStatus stomp_disconnect(StompConnection *connection);

// Readies the connection for a new transport. Gives how long to wait before dialling, or STOMP_NEVER
// after stomp_disconnect or the last attempt.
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

// Makes a copy that outlives the event and the connection. NULL gives NULL.
StompFrame *stomp_frame_copy(const StompFrame *frame);

// Only for what stomp_frame_copy made. NULL is allowed.
void stomp_frame_free(StompFrame *frame);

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
