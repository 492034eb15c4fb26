// Uses the chat example in headless Chromium.
// Usage: node chat.mjs http://127.0.0.1:PORT    ($CHROMIUM is the browser's path)
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import process from "node:process";

import { chromium } from "playwright-core";

const site = process.argv[2];
const socketUrl = `${site.replace("http", "ws")}/ws`;
// The page's integrity attribute proves that this is the file that its address on the CDN names.
const stompJs = await readFile(new URL("node_modules/@stomp/stompjs/bundles/stomp.umd.min.js", import.meta.url));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  // No name resolves, so nothing leaves the machine.
  args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});

async function open(url) {
  const page = await browser.newPage();
  await page.route(/^https:/, (route) =>
    route.fulfill({ body: stompJs, contentType: "text/javascript", headers: { "access-control-allow-origin": "*" } }),
  );
  await page.goto(url);
  return page;
}

async function logIn(page, name, passcode) {
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Passcode").fill(passcode);
  await page.getByRole("button", { name: "Log in" }).click();
}

async function say(page, to, text) {
  await page.getByRole("combobox").selectOption(to);
  await page.getByLabel("Message").fill(text);
  await page.getByRole("button", { name: "Send" }).click();
}

const sees = (page, text) => page.getByText(text, { exact: true }).waitFor();

// Logs in as Bob from a script of the page, writes a frame, and gives the answer to it.
function answerTo(page, frame) {
  const exchange = ([url, frame]) =>
    new Promise((resolve) => {
      const socket = new WebSocket(url);
      socket.onerror = () => resolve("no connection");
      socket.onopen = () => socket.send(`CONNECT\naccept-version:1.2\nlogin:bob\npasscode:builder\n\n\0${frame}\nreceipt:r\n\n\0`);
      socket.onmessage = ({ data }) => data.startsWith("CONNECTED") || resolve(data);
    });
  return page.evaluate(exchange, [socketUrl, frame]);
}

const [alice, bob] = [await open(site), await open(site)];
const cases = {
  async "wrong login"() {
    await logIn(alice, "alice", "builder");
    await sees(alice, "Refused: wrong login or passcode.");
  },
  async login() {
    await logIn(alice, "alice", "wonderland");
    await sees(alice, "server to you: Welcome, alice.");
  },
  async "private queue"() {
    await say(alice, "bob", "for Bob alone");
    await logIn(bob, "bob", "builder");
    await sees(bob, "alice to you: for Bob alone");
    assert.equal(await alice.getByText("to you: for Bob alone").count(), 0);
  },
  async "topic, as text"() {
    const markup = "<img src=x onerror=alert(1)> <b>żółć</b>";
    await say(bob, "everyone", markup);
    for (const page of [alice, bob]) {
      await sees(page, `bob: ${markup}`);
      assert.equal(await page.locator("li *").count(), 0);
    }
  },
  async "another's queue"() {
    assert.match(await answerTo(bob, "SUBSCRIBE\nid:s\ndestination:/user/alice/queue/inbox"), /^ERROR[^]*is private/);
  },
  async "another's name"() {
    assert.match(await answerTo(bob, "SEND\ndestination:/topic/chat\nfrom:alice"), /^ERROR[^]*not allowed/);
  },
  async "another origin"() {
    const server = createServer((_, response) => response.setHeader("content-type", "text/html").end("<!doctype html>"));
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    const subscribe = "SUBSCRIBE\nid:s\ndestination:/topic/chat";
    assert.equal(await answerTo(await open(`http://127.0.0.1:${server.address().port}`), subscribe), "no connection");
    assert.match(await answerTo(bob, subscribe), /^RECEIPT/);
  },
};

for (const [name, run] of Object.entries(cases)) {
  const outcome = await run().then(
    () => "ok",
    (error) => `FAILED: ${error.message.split("\n")[0]}`,
  );
  if (outcome !== "ok") process.exitCode = 1;
  console.log(`${"chromium-chat".padEnd(28)} ${name.padEnd(28)} ${outcome}`);
}
await browser.close();
