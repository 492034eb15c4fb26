// Two instances and a real broker, which is at $RELAY_PORT and which `brokers` knows by the label.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { connect } from "node:net";
import process from "node:process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { expect, label, open, run, until } from "./tabs.mjs";

const brokers = (verb) => promisify(execFile)(fileURLToPath(new URL("../interop/brokers", import.meta.url)), [verb, label]);

// Each of these makes one of the brokers close a connection, or lose the message.
const ODD_HEADERS = [
  { CC: "x", "user-id": "someone", transformation: "jms-map-json", _AMQ_ROUTE_TO: "x", _AMQ_DUPL_ID: "1" },
  { priority: "high", JMSXGroupSeq: "x", timestamp: "now", persistent: "maybe", _AMQ_DUPL_ID: "1" },
  { "content-type": "x".repeat(300), "correlation-id": "x".repeat(300), ["n".repeat(256)]: "x" },
  { expiration: "999999999999999", long: "x".repeat(40_000) },
  { gateway_user: "bob", gateway_destination: "/topic/room/1", gateway_stamp: "1.0.0.999", gateway_format: "x" },
  Object.fromEntries(Array.from({ length: 2000 }, (_, number) => [`h${number}`, "x"])),
];

await run({
  async "odd names, headers and sizes"() {
    const [sender, witness, near] = [await open("alice"), await open("bob"), await open("bob")];
    const heard = await witness.subscribe("/topic/open/**");
    const names = ["a,b", ">", "#", "a::b", "50%", "a\\b", "a\nb", "ż".repeat(500)].map((name) => `/topic/open/${name}`);
    const sends = [
      ...ODD_HEADERS.map((headers) => ["/topic/open/x", "x", headers]),
      ...names.map((name) => [name, "x", {}]),
      ["/topic/open/x", "x".repeat(1_000_000), {}],
    ];
    for (const send of sends) sender.send(...send);
    for (const user of ["ż".repeat(500), "a%0Ab", "%00"]) sender.send(`/app/tell/${user}`);
    await expect(heard, sends.map(([, body]) => body));
    sends.forEach(([destination, , headers], index) => {
      for (const [name, value] of Object.entries({ destination, ...headers })) assert.equal(heard[index].headers[name], value);
    });
    for (const [body, headers, cause] of [["x".repeat(5 << 20), {}, /relay's limit/], ["x", { expires: "never" }, /not a number/]]) {
      const rude = await open("rude");
      rude.send("/topic/open/x", body, headers);
      await rude.expectRefusal(cause);
    }
    // An instance that loses its relay closes all its tabs.
    for (const tab of [sender, witness, near]) await tab.sync();
  },
  async "another service"() {
    const tabs = [await open("alice"), await open("alice")];
    const inboxes = await Promise.all(tabs.map((tab) => tab.subscribe("/user/queue/inbox")));
    const service = connect(process.env.RELAY_PORT, "127.0.0.1");
    service.write("CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest\n\n\0");
    const headers = "gateway_destination:/queue/inbox\ngateway_user:alice\ncontent-type:application/json";
    service.once("data", () => service.write(`SEND\ndestination:/topic/gateway\n${headers}\n\n{}\0`));
    try {
      for (const inbox of inboxes) await expect(inbox, ["{}"]);
    } finally {
      service.destroy();
    }
    assert.equal(inboxes[0][0].headers["content-type"], "application/json");
  },
  async "a restart of the broker"() {
    const tabs = [await open("alice", { reconnectDelay: 200 }), await open("bob", { reconnectDelay: 200 })];
    await brokers("kill");
    await until("every tab to be told", () => tabs.every((tab) => tab.closes));
    for (const tab of tabs) assert.match(tab.errors[0], /lost its relay/);
    await brokers("restart");
    await until("every tab to be back", () => tabs.every((tab) => tab.sessions === 2), 60);
    for (const tab of tabs) tab.errors = [];
    const rooms = await Promise.all(tabs.map((tab) => tab.subscribe("/topic/room/1")));
    tabs[0].send("/app/say/1", "back");
    for (const room of rooms) await expect(room, ["alice: back"]);
  },
});
