// Runs client/echo.js in headless Chromium, from a page served on loopback.
//   node browser.js URL QUEUE COUNT    ($CHROMIUM is the browser's path)
import assert from "node:assert/strict";
import console from "node:console";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import process from "node:process";
import { URL } from "node:url";
import { chromium } from "playwright-core";

const [url, queue, count] = process.argv.slice(2);

const server = createServer(async (request, response) => {
  const [, path, extension] = /^\/((?:client|pkg)\/\w+\.(js|wasm))$/.exec(request.url ?? "") ?? [];
  if (!path) return void response.setHeader("content-type", "text/html").end("<!doctype html>");
  response.setHeader("content-type", extension === "js" ? "text/javascript" : "application/wasm");
  response.end(await readFile(new URL(`../${path}`, import.meta.url)));
});
await once(server.listen(0, "127.0.0.1"), "listening");
const address = server.address();
assert(address && typeof address === "object");

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
});
try {
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${address.port}/`);
  const call = `echo(...${JSON.stringify([url, queue, Number(count)])})`;
  console.log(await page.evaluate(`import("/client/echo.js").then(({ echo }) => ${call})`));
} finally {
  await browser.close();
  server.close();
}
