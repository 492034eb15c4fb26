import init, { Connection } from "stomp-proto-wasm";
import { drive } from "stomp-proto-wasm/driver";

// A longer burst of sends can crash the connection in RabbitMQ 3.10's Web STOMP.
const MAX_UNCONFIRMED = 64;

/**
 * Text of up to 20 KiB, so that some frames are cut into several WebSocket messages.
 * @param {number} number
 */
const body = (number) => `${number} ${"€".repeat(number % 10 ? 1000 : 7000)}`;

/**
 * Sends numbered messages to a queue as guest, and checks and acks each one as it comes back.
 * It runs in a browser and in Node.
 * @param {string} url
 * @param {string} queue
 * @param {number} count
 */
export async function echo(url, queue, count) {
  await init();
  const connection = new Connection({ credentials: ["guest", "guest"] });
  connection.subscribe(queue, "client-individual", { prefetch: 256 });
  let [sent, confirmed, acked] = [0, 0, 0];

  /** @param {import("stomp-proto-wasm").StompEvent} event */
  function onEvent(event) {
    if (event.kind === "message") {
      if (event.frame.text() !== body(acked) || event.frame.header("redelivered") === "true") {
        throw new Error("a message is not the one that was sent");
      }
      event.frame.free();
      // RabbitMQ 3.10's Web STOMP drops the receipt for DISCONNECT, so the last ack has one of its own.
      connection.ack(event.token, { receipt: ++acked === count ? count : undefined });
    } else if (event.kind === "receipt") {
      if (event.code === "confirmed" && ++confirmed > count) connection.disconnect();
      // The "closed" event that follows says more.
      if (event.code !== "confirmed" && event.code !== "closed") throw new Error(event.description);
    } else if ("description" in event && !(event.kind === "closed" && confirmed > count)) {
      throw new Error(event.description);
    }
  }

  function onRoom() {
    for (; sent < Math.min(count, confirmed + MAX_UNCONFIRMED) && connection.canSend; sent++) {
      connection.send(queue, body(sent), { receipt: sent });
    }
  }

  await drive(connection, url, onEvent, onRoom).finished.finally(() => connection.free());
  return `${sent} sent, ${acked} acked`;
}
