// STOMP.js clients that stand for a browser's tabs, and the loop that runs the cases.
// The command line is: LABEL ws|sockjs HOST:PORT...    Tabs go to the addresses in turn.
import assert from "node:assert/strict";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@stomp/stompjs";
import SockJS from "sockjs-client";
import WebSocket from "ws";

export const [label, transport, ...addresses] = process.argv.slice(2);
let tabs = [];

export async function until(what, isSo, seconds = 10) {
  for (const deadline = Date.now() + seconds * 1000; !isSo(); await sleep(5)) {
    assert.ok(Date.now() < deadline, `waited in vain for ${what}`);
  }
}

class Tab {
  errors = [];
  closes = 0;
  sessions = 0;

  constructor(login, address, settings) {
    const webSocketFactory = () =>
      transport === "sockjs" ? new SockJS(`http://${address}/sockjs`) : new WebSocket(`ws://${address}/ws`, ["v12.stomp"]);
    this.client = new Client({ webSocketFactory, connectHeaders: { login, passcode: "secret" }, reconnectDelay: 0, ...settings });
    this.client.onStompError = (frame) => this.errors.push(frame.headers.message);
    this.client.onWebSocketClose = () => this.closes++;
    this.client.onConnect = (frame) => {
      this.connected = frame.headers;
      this.replies = this.listen("/user/queue/reply");
      this.sessions++;
    };
    this.client.activate();
  }

  // The messages of a new subscription, as they come.
  listen(destination, headers) {
    const messages = [];
    this.client.subscribe(destination, (message) => messages.push(message), headers);
    return messages;
  }

  async subscribe(destination, headers) {
    const messages = this.listen(destination, headers);
    await this.sync();
    return messages;
  }

  send(destination, body = "x", headers = {}) {
    this.client.publish({ destination, body, headers });
  }

  // Spring gives no receipts, so a ping shows that the earlier frames have taken effect.
  async sync() {
    const count = this.replies.length;
    this.send("/app/ping");
    await until("a pong", () => this.replies.length > count || this.errors.length);
    assert.deepEqual(this.errors, []);
  }

  async expectRefusal(cause) {
    await until("the close", () => this.closes);
    assert.match(this.errors.join(), cause);
  }
}

export async function open(login, settings = {}, address = addresses[tabs.length % addresses.length]) {
  const tab = new Tab(login, address, settings);
  tabs.push(tab);
  await until("CONNECTED", () => tab.sessions || tab.closes);
  return tab;
}

// The messages have to be exactly these.
export async function expect(messages, bodies) {
  await until(JSON.stringify(bodies).slice(0, 100), () => messages.length >= bodies.length);
  assert.deepEqual(messages.map((message) => message.body), bodies);
}

export async function run(cases) {
  for (const [name, play] of Object.entries(cases)) {
    const outcome = await play().then(
      () => "ok",
      (error) => `FAILED: ${error.message.replace(/\s+/g, " ").slice(0, 300)}`,
    );
    if (outcome !== "ok") process.exitCode = 1;
    console.log(`${`${label}-${transport}`.padEnd(28)} ${name.padEnd(36)} ${outcome}`);
    await Promise.all(tabs.map((tab) => tab.client.deactivate({ force: true })));
    tabs = [];
  }
}
