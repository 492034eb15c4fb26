import init, { Connection } from "../pkg/stomp.js";
import { drive } from "./driver.js";

/**
 * Every other body is not UTF-8, so that both kinds of WebSocket message are used.
 * @param {number} number
 */
const body = (number) => new Uint8Array(4096).map((_, at) => (number + at) % (number % 2 ? 256 : 128));

/**
 * Sends numbered 4 KiB messages to a queue as guest, and checks and acks each one as it comes back.
 * @param {string} url
 * @param {string} queue
 * @param {number} count
 */
export async function echo(url, queue, count) {
  await init();
  // With heart-beats on, a burst of sends can crash the connection in RabbitMQ 3.10's Web STOMP.
  const connection = new Connection({ credentials: ["guest", "guest"], oneFramePerBuffer: true, heartBeat: [0, 0] });
  connection.subscribe(queue, "client-individual");
  let [sent, acked] = [0, 0];

  /** @param {import("../pkg/stomp.js").StompEvent} event */
  function onEvent(event) {
    if (event.kind === "message") {
      const [actual, expected] = [event.frame.body(), body(acked)];
      const isSame = actual.length === expected.length && actual.every((byte, at) => byte === expected[at]);
      if (!isSame || event.frame.header("redelivered") === "true") {
        throw new Error("a message is not the one that was sent");
      }
      event.frame.free();
      connection.ack(event.token, { receipt: ++acked === count ? 1 : undefined });
    } else if (event.kind === "receipt" && event.code === "confirmed") {
      connection.disconnect();
    } else if (event.kind === "closed" && (event.isGraceful || event.code === "eof-before-receipt")) {
      // RabbitMQ 3.10's Web STOMP drops the receipt for DISCONNECT, which is why the last ack has one.
    } else if ("description" in event) {
      throw new Error(event.description);
    }
  }

  function onRoom() {
    while (sent < count && connection.canSend) connection.send(queue, body(sent++));
  }

  await drive(connection, url, onEvent, onRoom).finished.finally(() => connection.free());
  return `${sent} sent, ${acked} acked`;
}
