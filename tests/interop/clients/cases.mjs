// The cases for the JavaScript clients. Each client supplies `connect`, which resolves to:
//   { version, heartBeat, inbox, subscribe, send, ack, begin, disconnect }
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { EventEmitter, on } from "node:events";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

const TEXT = "héllo, wörld ✓\nsecond line";
const BINARY = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const ESCAPED = "colon: backslash\\ newline\n return\r end";
const CASE_TIMEOUT_MS = 50_000;

/** Messages, as `{ headers, body }`, in order of arrival. A failure rejects the next read. */
export class Inbox {
  #emitter = new EventEmitter().on("error", () => {});
  #messages = on(this.#emitter, "message");

  put(message) {
    this.#emitter.emit("message", message);
  }

  fail(error) {
    this.#emitter.emit("error", error);
  }

  async next() {
    return (await this.#messages.next()).value[0];
  }
}

async function receive(client, text) {
  const message = await client.inbox.next();
  assert.equal(message.body.toString(), text);
  return message;
}

async function subscribed(connect, queue, mode = "auto") {
  const client = await connect();
  client.subscribe(queue, mode);
  return client;
}

async function roundTrip(connect, queue, body, headers = {}) {
  const client = await subscribed(connect, queue);
  client.send(queue, body, headers);
  const message = await client.inbox.next();
  assert.deepEqual(message.body, Buffer.from(body));
  await client.disconnect();
  return message;
}

const CASES = {
  async connect(connect) {
    const client = await connect();
    assert.equal(client.version, "1.2");
    await client.disconnect();
  },

  async subscribe(connect, queue) {
    const { headers } = await roundTrip(connect, queue, "hello");
    assert.equal(headers.destination, queue);
    assert.ok(headers.subscription && headers["message-id"], "a standard header is missing");
  },

  text: (connect, queue) => roundTrip(connect, queue, TEXT),

  binary: (connect, queue) => roundTrip(connect, queue, BINARY),

  async "escaped-headers"(connect, queue, { escapesNames }) {
    const name = escapesNames ? "a:b" : "note";
    const { headers } = await roundTrip(connect, queue, "hello", { [name]: ESCAPED });
    assert.equal(headers[name], ESCAPED);
  },

  async ack(connect, queue) {
    const first = await subscribed(connect, queue, "client-individual");
    first.send(queue, "acked");
    first.send(queue, "unacked");
    const acked = await receive(first, "acked");
    await receive(first, "unacked");
    first.ack(acked);
    await first.disconnect();
    // Order is kept, so the acked one would come first.
    const second = await subscribed(connect, queue);
    assert.equal((await receive(second, "unacked")).headers.redelivered, "true");
    await second.disconnect();
  },

  async commit(connect, queue) {
    const client = await subscribed(connect, queue);
    const transaction = client.begin();
    transaction.send(queue, "inside");
    client.send(queue, "outside");
    await receive(client, "outside");
    transaction.commit();
    await receive(client, "inside");
    await client.disconnect();
  },

  async abort(connect, queue) {
    const client = await subscribed(connect, queue);
    const transaction = client.begin();
    transaction.send(queue, "inside");
    transaction.abort();
    client.send(queue, "after");
    await receive(client, "after");
    await client.disconnect();
  },

  async "heart-beats"(connect, queue) {
    const client = await connect({ heartBeatMs: 1000 });
    const intervals = client.heartBeat.split(",").map(Number);
    assert.ok(Math.min(...intervals) > 0, "no heart-beats were agreed");
    client.subscribe(queue, "auto");
    // Either end gives up after three intervals at most.
    await sleep(4.5 * Math.max(1000, ...intervals));
    client.send(queue, "still here");
    await receive(client, "still here");
    await client.disconnect();
  },

  async disconnect(connect, queue) {
    const first = await connect();
    first.send(queue, "last words");
    await first.disconnect();
    const second = await subscribed(connect, queue);
    await receive(second, "last words");
    await second.disconnect();
  },
};

/** Runs all cases at once, prints a row for each and exits. */
export async function runCases(peer, connect, habits) {
  const timeout = sleep(CASE_TIMEOUT_MS, "FAILED: timed out");
  let hasFailed = false;
  const outcomes = Object.entries(CASES).map(([name, run]) => {
    const outcome = run(connect, `/queue/${peer}-${process.pid}-${name}`, habits).then(
      () => "ok",
      (error) => `FAILED: ${String(error.message).replace(/\s+/g, " ")}`,
    );
    return [name, Promise.race([outcome, timeout])];
  });
  let rows = "";
  for (const [name, outcome] of outcomes) {
    const result = await outcome;
    hasFailed ||= result !== "ok";
    rows += `${peer.padEnd(28)} ${name.padEnd(28)} ${result}\n`;
  }
  // A failed case may have left its socket open.
  process.stdout.write(rows, () => process.exit(hasFailed ? 1 : 0));
}
