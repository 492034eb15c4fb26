// What the scenarios cannot show: wrong calls, and JavaScript's own types.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { spawnSync } from "node:child_process";
import process from "node:process";
import { test } from "node:test";
import { Connection } from "stomp-proto-wasm";

const CONNECTED = "CONNECTED\nversion:1.2\n\n\0";

function openSession() {
  const connection = new Connection();
  const subscription = connection.subscribe("/q", "client");
  connection.pollTransmit();
  connection.receiveBytes(
    Buffer.from(`${CONNECTED}MESSAGE\nsubscription:s1\nack:a\\c1\nraw:\xff\n\nhello\0`, "latin1"),
  );
  connection.pollEvent();
  const message = connection.pollEvent();
  assert(message?.kind === "message");
  const transaction = connection.begin();
  connection.pollTransmit();
  return { connection, subscription, message, transaction };
}

/**
 * @param {Connection} connection
 * @param {assert.AssertPredicate} expected
 * @param {((connection: any) => unknown)[]} calls
 */
function assertRefused(connection, expected, ...calls) {
  for (const call of calls) assert.throws(() => call(connection), expected, String(call));
  assert.equal(connection.pollTransmit(), undefined);
}

test("handles from elsewhere are refused", () => {
  const other = openSession();
  assertRefused(
    openSession().connection,
    { name: "StompError", code: "foreign-handle" },
    (c) => c.ack(other.message.token),
    (c) => c.nack(other.message.token),
    (c) => c.unsubscribe(other.subscription),
    (c) => c.commit(other.transaction),
    (c) => c.send("/q", "", { transaction: other.transaction }),
  );
});

test("wrong types are refused, and the connection goes on", () => {
  const { connection, subscription, message } = openSession();
  assertRefused(
    connection,
    TypeError,
    (c) => c.ack(null),
    (c) => c.commit(subscription),
    (c) => c.receiveBytes(null),
    (c) => c.subscribe("/q", "manual"),
    (c) => c.send(null, ""),
    (c) => c.send(1, ""),
    (c) => c.send("/q", 1),
    (c) => c.send("/q", "", { headers: null }),
    (c) => c.send("/q", "", { headers: { a: 1 } }),
    (c) => c.send("/q", "", { receipt: 0.5 }),
    (c) => c.subscribe("/q", "client", { prefetch: -1 }),
    (c) => c.subscribe("/q", "client", { prefetch: 2 ** 32 }),
    (c) => c.setHost(),
    (c) => c.observeFrames("log"),
    (c) => c.send("/q", "", { forward: message }),
    (c) => c.send("/q", "", { colour: "red" }),
  );
  assert.equal(connection.ack(message.token), "queued");
});

test("bad settings are refused", () => {
  /** @type {object[]} */
  const cases = [{ colour: 1 }, { seed: -1 }, { heartBeat: 1 }, { versions: ["2.0"] }];
  for (const settings of cases) assert.throws(() => new Connection(settings), { code: "invalid-setting" });
});

test("calls after the close are refused", () => {
  const { connection, message } = openSession();
  connection.close();
  assertRefused(
    connection,
    { code: "closed" },
    (c) => c.send("/q", ""),
    (c) => c.begin(),
  );
  assert.equal(connection.ack(message.token), "expired");
});

test("a frame outlives its connection, and nothing works once freed", () => {
  const {
    connection,
    message: { frame },
  } = openSession();
  connection.free();
  assert.throws(() => connection.tick(0), /null pointer/);
  assert.deepEqual([frame.command, frame.text(), frame.header("ack")], ["MESSAGE", "hello", "a:1"]);
  assert.deepEqual([frame.header("missing"), frame.headers()[2]], [undefined, ["raw", "\ufffd"]]);
  frame.free();
  assert.throws(() => frame.body(), /null pointer/);
});

test("text, records and the small profile are accepted", () => {
  const connection = new Connection({ headers: { "client-id": "x" }, smallDevice: true });
  assert.match(String(Buffer.from(connection.pollTransmit() ?? [])), /\nclient-id:x\n/);
  connection.receiveBytes(CONNECTED);
  connection.pollEvent();
  connection.send("/q", "é".repeat(300), { headers: { a: "b" }, receipt: undefined });
  assert.throws(() => connection.send("/q", ""), { code: "output-full" });
  assert.match(String(Buffer.from(connection.pollTransmit() ?? [])), /\na:b\ncontent-length:600\n/);
});

test("an observer sees the new login, and a frame's text leaves the passcode out", () => {
  const connection = new Connection();
  /** @type {string[]} */
  const log = [];
  connection.observeFrames((direction, frame) => log.push(`${direction} ${frame.command}: ${frame}`));
  connection.resetLogin({ credentials: ["alice", "hunter2"], host: "orders" });
  assert.equal(connection.queuedOutput, connection.pollTransmit()?.length);
  connection.receiveBytes("CONNECTED\nserver:RabbitMQ/4\n\n\0");
  const event = connection.pollEvent();
  assert(event?.kind === "connected" && event.broker === "rabbitmq");
  assert.match(log.join("\n"), /^sent CONNECT: .*orders.*\nreceived CONNECTED: .*$/);
  assert.doesNotMatch(log[0], /hunter2/);
});

test("what an observer throws is reported, and costs no output", () => {
  // The test runner would take the rejection for a failure of its own, so this runs in another process.
  const program = `
    import { Connection } from ${JSON.stringify(import.meta.resolve("stomp-proto-wasm"))};
    const connection = new Connection();
    connection.observeFrames(() => { throw new Error("a bug in the log"); });
    console.log(connection.pollTransmit().length > 0, connection.state);`;
  const { stdout, stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", program], { encoding: "utf8" });
  assert.equal(stdout, "true connecting\n");
  assert.match(stderr, /Error: a bug in the log/);
});

test("connections with no seed do not all wait alike", () => {
  const delays = Array.from({ length: 20 }, () => {
    const connection = new Connection();
    connection.receiveEof();
    connection.pollEvent();
    return connection.reconnect();
  });
  assert(new Set(delays).size > 5, String(delays));
});
