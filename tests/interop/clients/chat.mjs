// Uses the chat example in headless Chromium.
// Usage: node chat.mjs SERVER_PROGRAM    ($CHROMIUM is the browser's path)
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import process from "node:process";

import { chromium } from "playwright-core";

let server, serverPort;
async function startServer() {
  server = spawn(process.argv[2], ["127.0.0.1:0"], { stdio: ["ignore", "pipe", "inherit"] });
  serverPort = /127\.0\.0\.1:(\d+)/.exec(await once(server.stdout, "data"))[1];
}
process.on("exit", () => server.kill());
process.on("SIGTERM", () => process.exit(1));
await startServer();

// A way to the server that can fall silent, in one direction or both, and can change what a browser sends.
async function openLink(rewrite = (bytes) => bytes) {
  const link = { dropsUp: false, dropsDown: false };
  const proxy = createServer((near) => {
    const far = connect(serverPort, "127.0.0.1");
    near.on("data", (bytes) => link.dropsUp || far.write(rewrite(bytes)));
    far.on("data", (bytes) => link.dropsDown || near.write(bytes));
    near.on("error", () => {}).on("close", () => link.dropsUp || far.end());
    far.on("error", () => {}).on("close", () => link.dropsDown || near.end());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return Object.assign(link, { url: `http://127.0.0.1:${proxy.address().port}` });
}

// The page's integrity attribute proves that this is the file that its address on the CDN names.
const stompJs = await readFile(new URL("node_modules/@stomp/stompjs/bundles/stomp.umd.min.js", import.meta.url));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  // No name resolves, so nothing leaves the machine.
  args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});

async function open(link, hasCdn = true) {
  const page = await browser.newPage({ viewport: { width: 500, height: 400 } });
  page.setDefaultTimeout(15_000);
  page.on("pageerror", (error) => pageErrors.push(error.message));
  const script = { body: stompJs, contentType: "text/javascript", headers: { "access-control-allow-origin": "*" } };
  await page.route(/^https:/, (route) => (hasCdn ? route.fulfill(script) : route.abort()));
  await page.goto(link.url);
  return page;
}

async function logIn(page, name, passcode) {
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Passcode").fill(passcode);
  await page.getByRole("button", { name: "Log in" }).click();
}

async function say(page, to, text) {
  await page.getByRole("combobox").selectOption(to);
  await page.getByLabel("Message", { exact: true }).fill(text);
  await page.getByRole("button", { name: "Send" }).click();
}

const sees = (page, text) => page.getByText(text, { exact: true }).waitFor();
const lines = (page) => page.getByRole("listitem").allTextContents();
const typed = (page) => page.getByLabel("Message", { exact: true }).inputValue();

// Logs in as Bob from a script of the page, writes frames, and gives the answer to the last.
function answerTo(page, frames) {
  const exchange = (frames) =>
    new Promise((resolve) => {
      const socket = new WebSocket(`ws://${location.host}/ws`);
      socket.onopen = () => socket.send(`CONNECT\naccept-version:1.2\nlogin:bob\npasscode:builder\n\n\0${frames}\nreceipt:r\n\nx\0`);
      socket.onmessage = ({ data }) => data.startsWith("CONNECTED") || resolve(data);
    });
  return page.evaluate(exchange, frames);
}

const pageErrors = [];
const [steady, shaky] = [await openLink(), await openLink()];
const [alice, secondTab, bob] = [await open(shaky), await open(steady), await open(steady)];
const cases = {
  async "wrong login"() {
    await logIn(alice, "alice", "builder");
    await sees(alice, "Refused: wrong login or passcode.");
  },
  async "two tabs of one user"() {
    for (const page of [alice, secondTab]) await logIn(page, "alice", "wonderland");
    await say(alice, "bob", "before his login");
    await logIn(bob, "bob", "builder");
    await sees(bob, "alice to bob: before his login");
    for (const text of ["one", "two"]) await say(bob, "alice", text);
    await say(alice, "alice", "a note");
    for (const page of [alice, secondTab]) {
      await sees(page, "bob to alice: two");
      await sees(page, "alice to alice: a note");
      assert.equal((await lines(page)).length, 4);
    }
  },
  async "topic, as text"() {
    const markup = "<img src=x onerror=alert(1)> <b>żółć</b>";
    await say(bob, "everyone", markup);
    for (const page of [alice, bob]) {
      await sees(page, `bob: ${markup}`);
      assert.equal(await page.locator("li *").count(), 0);
    }
    assert.equal(await bob.getByText("a note").count(), 0);
  },
  async "a forged message"() {
    assert.match(await answerTo(bob, "SEND\ndestination:/topic/chat"), /^ERROR[^]*not allowed/);
  },
  async "a silent cut"() {
    // The line arrives, and its receipt is lost.
    shaky.dropsDown = true;
    await say(alice, "everyone", "into the cut");
    await sees(bob, "alice: into the cut");
    shaky.dropsUp = true;
    const began = Date.now();
    await say(bob, "everyone", "missed");
    await say(bob, "alice", "missed too");
    await alice.getByText("is not confirmed").waitFor();
    assert.ok(Date.now() - began < 10_000);
    assert.equal(await typed(alice), "into the cut");
    assert.equal(await alice.getByText(/Logged in|alice: into the cut/).count(), 0);
    shaky.dropsUp = shaky.dropsDown = false;
    await sees(alice, "bob to alice: missed too");
    assert.deepEqual(await lines(alice), await lines(secondTab));
    assert.equal(await typed(alice), "");
  },
  async "the server's time-out"() {
    shaky.dropsUp = true;
    await say(alice, "everyone", "never arrived");
    await alice.getByText("The server says").waitFor();
    shaky.dropsUp = false;
    await sees(alice, "Logged in as alice.");
    assert.equal(await typed(alice), "never arrived");
    await alice.getByRole("button", { name: "Send" }).click();
    await sees(bob, "alice: never arrived");
  },
  async "a restart"() {
    const before = await lines(bob);
    server.kill();
    await sees(bob, "The server cannot be reached. Trying again…");
    await startServer();
    await say(alice, "everyone", "after the restart");
    await sees(bob, "alice: after the restart");
    await sees(bob, "Logged in as bob.");
    assert.deepEqual(await lines(bob), [...before, "Messages may be missing here.", "alice: after the restart"]);
  },
  async "the newest stays in sight"() {
    const sends = Array.from({ length: 40 }, (_, key) => `SEND\ndestination:/app/say/everyone/${key}`);
    assert.match(await answerTo(bob, sends.join("\n\nx\0")), /^RECEIPT/);
    await say(alice, "everyone", "the newest");
    for (const text of ["alice: the newest", "Logged in as bob."]) {
      const box = await bob.getByText(text).boundingBox();
      assert.ok(box.y >= 0 && box.y + box.height <= 400, `${text} is at ${box.y}`);
    }
  },
  async "logging out"() {
    await say(secondTab, "alice", "another note");
    await sees(secondTab, "alice to alice: another note");
    await secondTab.getByRole("button", { name: "Log out" }).click();
    assert.deepEqual([await lines(secondTab), await secondTab.getByLabel("Passcode").inputValue()], [[], ""]);
    await logIn(secondTab, "bob", "builder");
    await sees(secondTab, "alice: the newest");
    assert.equal(await secondTab.getByText("note").count(), 0);
  },
  async "no STOMP.js"() {
    await (await open(steady, false)).getByText("STOMP.js could not be loaded").waitFor();
  },
  async "another origin"() {
    // As behind a proxy that changes the Host header.
    const changeHost = (bytes) => Buffer.from(bytes.toString("latin1").replace(/^Host: .*/m, "Host: inner"), "latin1");
    const page = await open(await openLink(changeHost));
    await logIn(page, "bob", "builder");
    await page.getByText("Its origin may not be allowed").waitFor();
  },
  async "no script error"() {
    assert.deepEqual(pageErrors, []);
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
// The links and the server would keep it alive.
process.exit();
