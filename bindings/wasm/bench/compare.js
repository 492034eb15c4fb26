// Times the binding against @stomp/stompjs, on the inputs and by the method of speed/compare.py.
//   node compare.js INPUT_FOLDER
import assert from "node:assert/strict";
import console from "node:console";
import { readFileSync } from "node:fs";
import { performance } from "node:perf_hooks";
import process from "node:process";
import { setImmediate } from "node:timers/promises";
import { FrameImpl, Parser } from "@stomp/stompjs";
import { Connection } from "stomp-proto-wasm";

const READ_SIZE = 16 << 10;
const ROUNDS = 201;

/** @param {Uint8Array} body */
const weigh = (body, first = "", second = "") =>
  body.length +
  body[body.length - 1] +
  first.length +
  first.charCodeAt(first.length - 1) +
  second.length +
  second.charCodeAt(second.length - 1);

/**
 * Frames are left to the collector, as most callers would leave them.
 * @param {ArrayBuffer[]} reads
 */
function binding(reads) {
  const connection = new Connection();
  let total = 0;
  connection.subscribe("/queue/orders", "auto");
  connection.pollTransmit();
  for (const read of reads) {
    connection.receiveBytes(new Uint8Array(read));
    for (let event; (event = connection.pollEvent());) {
      if (event.kind !== "message") continue;
      total += weigh(event.frame.body(), event.frame.header("message-id"), event.frame.header("trace-id"));
    }
  }
  return total;
}

/**
 * Its own read path, without the socket, the logging or the dispatch.
 * @param {ArrayBuffer[]} reads
 */
function stompjs(reads) {
  let total = 0;
  const parser = new Parser(
    (raw) => {
      const { command, binaryBody, headers } = FrameImpl.fromRawFrame(raw, true);
      if (command === "MESSAGE") total += weigh(binaryBody, headers["message-id"], headers["trace-id"]);
    },
    () => {},
  );
  for (const read of reads) parser.parseChunk(read);
  return total;
}

/** @param {number[]} values */
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** @param {number[]} values */
const sum = (values) => values.reduce((a, b) => a + b);

for (const bodySize of [64, 4096]) {
  const data = new Uint8Array(readFileSync(`${process.argv[2]}/${bodySize}.stomp`));
  const { count, expected } = JSON.parse(readFileSync(`${process.argv[2]}/${bodySize}.json`, "utf8"));
  const reads = [];
  for (let at = 0; at < data.length; at += READ_SIZE) reads.push(data.buffer.slice(at, at + READ_SIZE));
  /** @type {number[][]} */
  const [theirs, ours] = [[], []];
  for (let turn = 0; turn < ROUNDS; turn++) {
    for (const contender of turn % 2 ? [binding, stompjs] : [stompjs, binding]) {
      const start = performance.now();
      assert.equal(contender(reads), expected);
      // Finalizers run between turns of the event loop, and their time has to count.
      await setImmediate();
      (contender === binding ? ours : theirs).push(((performance.now() - start) * 1e6) / count);
    }
  }
  const ratio = median(theirs.map((time, turn) => time / ours[turn])).toFixed(2);
  const medians = `stompjs ${median(theirs).toFixed(0)} ns, WebAssembly ${median(ours).toFixed(0)} ns a message`;
  // A median hides the rounds in which the collector ran.
  const overall = `${(sum(theirs) / sum(ours)).toFixed(2)} by total time`;
  console.log(`${String(bodySize).padStart(4)} B  stompjs / WebAssembly = ${ratio}  (${medians}; ${overall})`);
}
