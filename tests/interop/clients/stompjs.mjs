// Usage: node stompjs.mjs HOST:PORT | ws://HOST:PORT
import { Buffer } from "node:buffer";
import process from "node:process";

import { Client, Versions } from "@stomp/stompjs";
import { TCPWrapper } from "@stomp/tcp-wrapper";
import WebSocket from "ws";

import { Inbox, runCases } from "./cases.mjs";

const address = process.argv[2];
const isWebSocket = address.startsWith("ws://");

function openSocket() {
  if (isWebSocket) return new WebSocket(address, Versions.default.protocolVersions());
  const [host, port] = address.split(":");
  return new TCPWrapper(host, Number(port));
}

async function connect({ heartBeatMs } = {}) {
  const inbox = new Inbox();
  // A silent reconnect would hide a dropped connection.
  const client = new Client({ webSocketFactory: openSocket, reconnectDelay: 0 });
  if (heartBeatMs) client.configure({ heartbeatIncoming: heartBeatMs, heartbeatOutgoing: heartBeatMs });

  const closed = new Promise((_, reject) => {
    client.onStompError = (frame) => reject(new Error(`ERROR: ${frame.headers.message}`));
    client.onWebSocketError = (event) => reject(new Error(`socket error: ${event.message}`));
    client.onWebSocketClose = () => reject(new Error("the connection has closed"));
  });
  closed.catch((error) => inbox.fail(error));
  const callback = (name) => Promise.race([new Promise((resolve) => (client[name] = resolve)), closed]);

  const connected = callback("onConnect");
  client.activate();
  const { headers } = await connected;

  const send = (destination, body, headers = {}) =>
    client.publish({ destination, headers, [typeof body === "string" ? "body" : "binaryBody"]: body });
  return {
    version: client.connectedVersion,
    heartBeat: headers["heart-beat"],
    inbox,
    send,
    subscribe(destination, ack) {
      const put = (frame) => inbox.put({ headers: frame.headers, body: Buffer.from(frame.binaryBody), frame });
      client.subscribe(destination, put, { ack });
    },
    ack: (message) => message.frame.ack(),
    begin() {
      const { id, commit, abort } = client.begin();
      return { send: (destination, body) => send(destination, body, { transaction: id }), commit, abort };
    },
    // onDisconnect is called for the DISCONNECT receipt, and not for a mere close.
    disconnect: () => Promise.all([callback("onDisconnect"), client.deactivate()]),
  };
}

await runCases(isWebSocket ? "stompjs-websocket" : "stompjs", connect, { escapesNames: false });
