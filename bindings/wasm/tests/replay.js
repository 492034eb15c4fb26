// Replays every client scenario, and compares with the Rust snapshots.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import console from "node:console";
import { readdirSync, readFileSync } from "node:fs";
import process from "node:process";
import { URL } from "node:url";
import { Connection } from "stomp-proto-wasm";
import { showBytes, showFrame, showValue, Transcript } from "./transcript.js";

/** @import { AckToken, Frame, StompError, StompEvent, Subscription, Transaction } from "stomp-proto-wasm" */
/** @typedef {{ name: string, config?: object, steps: any[][] }} Scenario */

const ROOT = new URL("../../../", import.meta.url);

/** @param {string} name */
const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

/** @param {string[]} list */
const pairs = (list) => list.flatMap((name, at) => (at % 2 ? [] : [[name, list[at + 1]]]));

/** Settings or options as the binding spells them. */
const translate = (fields = {}) =>
  Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [camelCase(key), key === "headers" ? pairs(value) : value]),
  );

/** @param {unknown} error */
function showRefusal(error) {
  if (!(error instanceof Error) || error.name !== "StompError") throw error;
  return `${/** @type {StompError} */ (error).code}: ${error.message}`;
}

class Run {
  /** @type {Set<string>} */
  held = new Set();
  /** @type {Subscription[]} */
  subscriptions = [];
  /** @type {Transaction[]} */
  transactions = [];
  /** @type {{ frame: Frame, token: AckToken }[]} */
  messages = [];
  /** @type {Uint8Array[]} */
  chunks = [];

  /**
   * @param {Connection} connection
   * @param {Transcript} transcript
   * @param {boolean} byteByByte
   */
  constructor(connection, transcript, byteByByte) {
    this.connection = connection;
    this.transcript = transcript;
    this.byteByByte = byteByByte;
  }

  /** @param {any[]} step */
  step(step) {
    const { connection, transcript } = this;
    const [name, argument] = step;
    switch (name) {
      case "receive":
        return this.receive(Buffer.from(argument, "latin1"));
      case "eof":
        transcript.line("<", "EOF");
        return connection.receiveEof();
      case "tick":
        connection.tick((transcript.now = argument));
        return transcript.line(".", "tick");
      case "run":
        return this.runUntil(argument);
      case "hold":
      case "release":
        this.held[name === "hold" ? "add" : "delete"](argument);
        return transcript.line(".", showValue(step));
      case "transmit":
        return void this.transmitOne();
      case "status": {
        const { nextDeadline, wantsRead, isFinished } = connection;
        return transcript.line(
          "?",
          `deadline=${nextDeadline ?? "none"} wants_read=${wantsRead} finished=${isFinished}`,
        );
      }
    }
    try {
      transcript.line("*", `${showValue(step)} → ${this.call(step)}`);
    } catch (error) {
      transcript.line("*", `${showValue(step)} → ${showRefusal(error)}`);
    }
  }

  /** @param {any[]} step */
  call([name, ...given]) {
    const { connection, subscriptions, transactions, messages } = this;
    const options = translate(given.at(-1) instanceof Object ? given.pop() : {});
    options.transaction &&= transactions[options.transaction - 1];
    options.forward &&= messages[options.forward - 1].frame;
    const [first, second, third] = given;
    switch (name) {
      case "subscribe":
        return `subscription ${subscriptions.push(connection.subscribe(first, second, options))}`;
      case "subscribe_as":
        return `subscription ${subscriptions.push(connection.subscribeAs(first, second, third, options))}`;
      case "begin":
        return `transaction ${transactions.push(connection.begin(options))}`;
      case "ack":
        return connection.ack(messages[first - 1].token, options);
      case "nack":
        return connection.nack(messages[first - 1].token, options);
      case "discard":
        return connection.discard(messages[first - 1].token, options);
      case "state":
        return connection.state;
      case "subscription_state":
        return connection.subscriptionState(subscriptions[first - 1]);
      case "broker":
        return connection.broker ?? "none";
      case "stats": {
        const { framesReceived, framesSent, bytesReceived, bytesSent } = connection.stats;
        return `${framesReceived} ${framesSent} ${bytesReceived} ${bytesSent}`;
      }
      case "can_send":
        return connection.canSend;
      case "reconnect": {
        const delay = connection.reconnect();
        return delay === undefined ? "none" : `${delay} ms`;
      }
    }
    /** @type {Record<string, () => void>} */
    const commands = {
      send: () => connection.send(first, Buffer.from(second, "latin1"), options),
      unsubscribe: () => connection.unsubscribe(subscriptions[first - 1], options),
      unsubscribe_id: () => connection.unsubscribeId(first, options),
      remove_durable: () => connection.removeDurable(first, second, options),
      flush: () => connection.flush(first),
      commit: () => connection.commit(transactions[first - 1], options),
      abort: () => connection.abort(transactions[first - 1], options),
      set_credentials: () => connection.setCredentials(first, second),
      set_host: () => connection.setHost(first),
      set_header: () => connection.setHeader(first, second),
      set_one_frame_per_buffer: () => connection.setOneFramePerBuffer(first),
      receive_progress: () => connection.receiveProgress(),
      disconnect: () => connection.disconnect(),
      close: () => connection.close(),
    };
    commands[name]();
    return "ok";
  }

  /** @param {Uint8Array} bytes */
  receive(bytes) {
    this.transcript.buffer("<", bytes);
    if (!this.byteByByte) return this.connection.receiveBytes(bytes);
    for (const byte of bytes) {
      this.connection.receiveBytes(Uint8Array.of(byte));
      this.pollEvents();
    }
  }

  /** @param {number} end */
  runUntil(end) {
    const { connection, transcript } = this;
    for (;;) {
      connection.tick(transcript.now);
      this.poll();
      if (transcript.now >= end) return;
      const deadline = connection.nextDeadline ?? end;
      assert(deadline > transcript.now, "the driver would spin");
      transcript.now = Math.min(deadline, end);
    }
  }

  poll() {
    this.pollEvents();
    while (!this.held.has("output") && this.transmitOne());
  }

  transmitOne() {
    const buffer = this.connection.pollTransmit();
    if (buffer) this.transcript.buffer(">", buffer);
    return buffer !== undefined;
  }

  pollEvents() {
    for (let event; !this.held.has("events") && (event = this.connection.pollEvent());) {
      const line = this.show(event);
      if (line) this.transcript.line("!", line);
    }
  }

  /** @param {StompEvent} event */
  show(event) {
    /** @param {Subscription} [subscription] */
    const number = (subscription) => (subscription ? this.subscriptions.indexOf(subscription) + 1 : "none");
    switch (event.kind) {
      case "connected":
        return `Connected ${event.version} heart-beat ${event.heartBeat} ${showFrame(event.frame)}`;
      case "message":
      case "message-head": {
        const label = `${event.kind === "message" ? "Message" : "MessageHead"} ${this.messages.push(event)}`;
        return `${label} of subscription ${number(event.subscription)} ${showFrame(event.frame)}`;
      }
      case "unreadable": {
        this.chunks = [];
        const label = `Unreadable ${this.messages.push(event)} of subscription ${number(event.subscription)}`;
        return `${label} ${showFrame(event.frame)} ends_session=${event.endsSession} (${event.description})`;
      }
      case "chunk":
        this.chunks.push(event.bytes);
        return event.isLast ? `Chunks "${showBytes(Buffer.concat(this.chunks.splice(0)))}"` : undefined;
      case "receipt":
        assert.equal(event.frame !== undefined, ["rejected", "after-error"].includes(event.code));
        return `Receipt ${event.tag} ${event.code} (${event.description})`;
      case "error":
        return `Error ${showFrame(event.frame)}`;
      case "subscription-ended":
        return `SubscriptionEnded ${number(event.subscription)} (${event.description})`;
      case "closed":
        this.chunks = [];
        assert.equal(event.frameCutShort, event.description.includes("; a frame was cut short"));
        assert.equal(event.outputUnsent, event.description.includes("; some output was not sent"));
        return `Closed ${event.code} graceful=${event.isGraceful} (${event.description})`;
      case "other":
        assert.fail(`unknown event ${event.description}`);
    }
  }
}

/**
 * @param {Scenario} scenario
 * @param {boolean} byteByByte
 */
function replay({ config, steps }, byteByByte) {
  const transcript = new Transcript();
  try {
    const run = new Run(new Connection(translate({ seed: 0, ...config })), transcript, byteByByte);
    for (const step of steps) {
      run.step(step);
      run.poll();
    }
  } catch (error) {
    transcript.line("*", `new → ${showRefusal(error)}`);
  }
  return transcript.lines.join("\n");
}

/** @param {Scenario} scenario */
function passes(scenario) {
  const snapshot = readFileSync(new URL(`snapshots/client/${scenario.name}.snap`, ROOT), "utf8");
  const expected = snapshot.slice(snapshot.indexOf("\n---\n") + 5).trimEnd();
  try {
    assert.equal(replay(scenario, false), expected);
    assert.equal(replay(scenario, true), expected);
    return true;
  } catch (error) {
    console.log(`${scenario.name}: ${error}`);
    return false;
  }
}

const folder = new URL("tests/scenarios/client/", ROOT);
/** @type {Scenario[]} */
const scenarios = readdirSync(folder).flatMap((file) => JSON.parse(readFileSync(new URL(file, folder), "utf8")));
const passed = scenarios.filter(passes).length;
console.log(`${passed} of ${scenarios.length} scenarios match`);
process.exitCode = passed > 0 && passed === scenarios.length ? 0 : 1;
