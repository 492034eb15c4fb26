// Drives a connection on the standard WebSocket API.
import { asText, subprotocols } from "../pkg/stomp.js";

/** @import { Connection, StompEvent } from "../pkg/stomp.js" */

const DIAL_MILLIS = 10_000;
// A WebSocket never says that it has drained, so while it holds this much it is asked again and again.
const MAX_BUFFERED = 256 << 10;
const DRAIN_MILLIS = 4;
// A longer delay makes setTimeout fire at once.
const MAX_DELAY = 2 ** 31 - 1;
// A script is not told why a WebSocket failed, so the likely cause is named.
const BINARY_HINT =
  "; one cause is a body that is not UTF-8, which RabbitMQ sends as text unless it has web_stomp.ws_frame = binary";

/**
 * Dials, and runs one attempt. It turns on the setting `oneFramePerBuffer`.
 *
 * The callbacks may use the connection. After using it from anywhere else, call `wake`.
 * `finished` resolves after the "closed" event, and rejects with what a callback throws.
 * If the dial or the WebSocket fails, the description of that event says so.
 *
 * @param {Connection} connection
 * @param {string} url
 * @param {(event: StompEvent) => void} onEvent
 * @param {() => void} [onRoom] Called on each turn in which there is room to send.
 * @returns {{ finished: Promise<void>, wake: () => void }}
 */
export function drive(connection, url, onEvent, onRoom) {
  connection.setOneFramePerBuffer(true);
  const socket = new WebSocket(url, subprotocols());
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  let isOver = false;
  let hasOpened = false;
  let failure = "";
  /** @type {{ resolve: () => void, reject: (error: unknown) => void }} */
  let outcome;
  /** @type {Promise<void>} */
  const finished = new Promise((resolve, reject) => (outcome = { resolve, reject }));
  const dialTimer = setTimeout(() => fail(`no answer within ${DIAL_MILLIS} ms`), DIAL_MILLIS);

  /** @param {number} delay */
  function schedule(delay) {
    clearTimeout(timer);
    if (!isOver) timer = setTimeout(turn, Math.min(Math.ceil(delay), MAX_DELAY));
  }

  function stop() {
    isOver = true;
    clearTimeout(timer);
    clearTimeout(dialTimer);
    socket.onopen = socket.onmessage = socket.onerror = socket.onclose = null;
    // This still sends what the socket holds.
    socket.close();
  }

  function end() {
    connection.receiveEof();
    turn();
  }

  /** @param {string} [why] */
  function fail(why) {
    // The rest of a URL may hold a token.
    const action = hasOpened ? "the WebSocket failed" : `cannot connect to ${new URL(socket.url).origin}`;
    failure = `${action}${why ? `: ${why}` : ""}${connection.broker === "rabbitmq" ? BINARY_HINT : ""}`;
    end();
  }

  /**
   * The connection knows only that its transport has ended.
   * @param {StompEvent} event
   */
  function explain(event) {
    if (event.kind !== "closed" || event.isGraceful || !failure) return event;
    return { ...event, description: hasOpened ? `${event.description} (${failure})` : failure };
  }

  /** Returns whether the socket is full. */
  function transmit() {
    while (socket.readyState === WebSocket.OPEN) {
      if (socket.bufferedAmount >= MAX_BUFFERED) return true;
      const buffer = connection.pollTransmit();
      if (!buffer) break;
      socket.send(asText(buffer) ?? buffer);
    }
    return false;
  }

  function turn() {
    connection.tick(performance.now());
    try {
      // This parses all that has arrived, so it does no harm that a WebSocket cannot pause reading.
      for (let event; (event = connection.pollEvent());) onEvent(explain(event));
      if (connection.canSend) onRoom?.();
    } catch (error) {
      stop();
      connection.close();
      return outcome.reject(error);
    }
    const hadRoom = connection.canSend;
    const isFull = transmit();
    if (connection.isFinished) {
      stop();
      return outcome.resolve();
    }
    const untilDeadline = (connection.nextDeadline ?? Infinity) - performance.now();
    schedule(connection.canSend && !hadRoom ? 0 : Math.min(untilDeadline, isFull ? DRAIN_MILLIS : Infinity));
  }

  socket.binaryType = "arraybuffer";
  socket.onopen = () => {
    hasOpened = true;
    clearTimeout(dialTimer);
    turn();
  };
  socket.onmessage = ({ data }) => {
    connection.receiveBytes(typeof data === "string" ? data : new Uint8Array(data));
    turn();
  };
  // Node's event has a message, and a browser's has none.
  socket.onerror = (event) => fail("message" in event ? String(event.message) : undefined);
  socket.onclose = end;
  return { finished, wake: () => schedule(0) };
}
