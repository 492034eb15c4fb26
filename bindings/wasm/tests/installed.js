// Runs client/echo.js against the package as npm has installed it in PROJECT, in Node or in headless Chromium.
//   node installed.js node|chromium PROJECT URL QUEUE COUNT    ($CHROMIUM is the browser's path)
import assert from "node:assert/strict";
import console from "node:console";
import { once } from "node:events";
import { copyFile, readFile } from "node:fs/promises";
import { createServer } from "node:http";
import process from "node:process";
import { pathToFileURL, URL } from "node:url";

const PACKAGE = "/node_modules/stomp-proto-wasm/";
const [runtime, project, url, queue, count] = process.argv.slice(2);

/** A page whose import map is what a bundler would make of the package's exports. */
async function page() {
  const { name, exports } = JSON.parse(await readFile(`${project}${PACKAGE}package.json`, "utf8"));
  const imports = { [name]: PACKAGE + exports["."].default, [`${name}/driver`]: PACKAGE + exports["./driver"].default };
  return `<!doctype html><script type="importmap">${JSON.stringify({ imports })}</script>`;
}

async function inChromium() {
  const server = createServer(async (request, response) => {
    const [path, extension] = /^[\w/-]+\.(m?js|wasm)$/.exec(request.url ?? "") ?? [];
    if (!path) return void response.setHeader("content-type", "text/html").end(await page());
    response.setHeader("content-type", extension === "wasm" ? "application/wasm" : "text/javascript");
    response.end(await readFile(project + path));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = server.address();
  assert(address && typeof address === "object");

  const { chromium } = await import("playwright-core");
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-quic"],
  });
  try {
    const tab = await browser.newPage();
    await tab.goto(`http://127.0.0.1:${address.port}/`);
    const call = `echo(...${JSON.stringify([url, queue, Number(count)])})`;
    return await tab.evaluate(`import("/echo.mjs").then(({ echo }) => ${call})`);
  } finally {
    await browser.close();
    server.close();
  }
}

async function inNode() {
  const { echo } = await import(pathToFileURL(`${project}/echo.mjs`).href);
  return echo(url, queue, Number(count));
}

await copyFile(new URL("../client/echo.js", import.meta.url), `${project}/echo.mjs`);
console.log(await (runtime === "node" ? inNode() : inChromium()));
