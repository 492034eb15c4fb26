// Usage: node stompit.mjs HOST:PORT
import { Buffer } from "node:buffer";
import process from "node:process";
import { promisify } from "node:util";

import stompit from "stompit";

import { Inbox, runCases } from "./cases.mjs";

const [host, port] = process.argv[2].split(":");

function send(sender, destination, body, headers = {}) {
  // stompit never counts a body, and one that holds a NUL needs it.
  const length = typeof body === "string" ? {} : { "content-length": body.length };
  sender.send({ destination, ...length, ...headers }).end(body);
}

async function connect({ heartBeatMs } = {}) {
  const inbox = new Inbox();
  const connectHeaders = heartBeatMs ? { "heart-beat": `${heartBeatMs},${heartBeatMs}` } : {};
  const client = await promisify(stompit.connect)({ host, port: Number(port), connectHeaders });
  client.on("error", (error) => inbox.fail(error));

  function onMessage(error, frame) {
    if (error) return inbox.fail(error);
    const chunks = [];
    frame.on("data", (chunk) => chunks.push(chunk));
    frame.on("end", () => inbox.put({ headers: frame.headers, body: Buffer.concat(chunks), frame }));
  }

  return {
    version: client.headers.version,
    heartBeat: client.headers["heart-beat"],
    inbox,
    send: (...message) => send(client, ...message),
    subscribe: (destination, ack) => client.subscribe({ destination, ack }, onMessage),
    ack: (message) => client.ack(message.frame),
    begin() {
      const transaction = client.begin();
      return {
        send: (...message) => send(transaction, ...message),
        commit: () => transaction.commit(),
        abort: () => transaction.abort(),
      };
    },
    // It calls back at the DISCONNECT receipt.
    disconnect: promisify(client.disconnect.bind(client)),
  };
}

await runCases("stompit", connect, { escapesNames: true });
