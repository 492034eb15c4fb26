// Drives a connection on the standard WebSocket API.
import { asText, subprotocols } from "../pkg/stomp.js";

/** @import { Connection, StompEvent } from "../pkg/stomp.js" */

const DIAL_MILLIS = 10_000;
// A WebSocket never says that it has drained, so while it holds this much it is asked again and again.
const MAX_BUFFERED = 256 << 10;
const DRAIN_MILLIS = 4;
// A longer delay makes setTimeout fire at once.
const MAX_DELAY = 2 ** 31 - 1;

/**
 * Dials, and runs one attempt. The connection needs the setting `oneFramePerBuffer`.
 *
 * The callbacks may use the connection. After using it from anywhere else, call `wake`.
 * `finished` resolves after the "closed" event, and rejects with what a callback throws.
 *
 * @param {Connection} connection
 * @param {string} url
 * @param {(event: StompEvent) => void} onEvent
 * @param {() => void} [onRoom] Called on each turn in which there is room to send.
 * @returns {{ finished: Promise<void>, wake: () => void }}
 */
export function drive(connection, url, onEvent, onRoom) {
  const socket = new WebSocket(url, subprotocols());
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  let isOver = false;
  /** @type {{ resolve: () => void, reject: (error: unknown) => void }} */
  let outcome;
  /** @type {Promise<void>} */
  const finished = new Promise((resolve, reject) => (outcome = { resolve, reject }));
  const dialTimer = setTimeout(end, DIAL_MILLIS);

  /** @param {number} delay */
  function schedule(delay) {
    clearTimeout(timer);
    if (!isOver) timer = setTimeout(turn, Math.min(Math.ceil(delay), MAX_DELAY));
  }

  function stop() {
    isOver = true;
    clearTimeout(timer);
    clearTimeout(dialTimer);
    socket.onopen = socket.onmessage = socket.onclose = null;
    // This still sends what the socket holds.
    socket.close();
  }

  function end() {
    connection.receiveEof();
    turn();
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
      for (let event; (event = connection.pollEvent());) onEvent(event);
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
    clearTimeout(dialTimer);
    turn();
  };
  socket.onmessage = ({ data }) => {
    connection.receiveBytes(typeof data === "string" ? data : new Uint8Array(data));
    turn();
  };
  socket.onclose = end;
  return { finished, wake: () => schedule(0) };
}
