// What a front end sees of Spring. It has to pass, unchanged, on Spring and on the example `gateway`.
import assert from "node:assert/strict";

import WebSocket from "ws";

import { addresses, expect, open, run, until } from "./tabs.mjs";

const destinations = (messages) => messages.map((message) => message.headers.destination);

await run({
  async "user-name"() {
    assert.equal((await open("alice")).connected["user-name"], "alice");
  },
  async "a route knows its sender"() {
    const [alice, bob] = [await open("alice"), await open("bob")];
    const room = await bob.subscribe("/topic/room/1");
    const text = 'żółć 😀 "quoted" \\ \u2028';
    alice.send("/app/say/1", text);
    await expect(room, [`alice: ${text}`]);
    assert.equal(room[0].headers["content-type"], "text/plain;charset=UTF-8");
  },
  async "a private message"() {
    const [first, second, bob] = [await open("alice"), await open("alice"), await open("bob")];
    const witness = await open("carol");
    const told = await witness.subscribe("/user/queue/inbox");
    bob.send("/app/tell/alice", "nobody listens yet");
    bob.send("/app/tell/carol", "so that has passed");
    await expect(told, ["bob: so that has passed"]);
    const inboxes = [await first.subscribe("/user/queue/inbox"), await second.subscribe("/user/queue/inbox")];
    const own = await bob.subscribe("/user/queue/inbox");
    bob.send("/app/tell/alice", "hello");
    bob.send("/app/tell/bob", "last");
    for (const inbox of inboxes) {
      await expect(inbox, ["bob: hello"]);
      assert.deepEqual(destinations(inbox), ["/user/queue/inbox"]);
    }
    await expect(own, ["bob: last"]);
  },
  async "a reply to one tab"() {
    const [first, second] = [await open("alice"), await open("alice")];
    await second.sync();
    await first.sync();
    await second.sync();
    assert.deepEqual([first.replies.length, second.replies.length], [1, 2]);
  },
  async "a snapshot"() {
    const alice = await open("alice");
    const [first, second] = [await alice.subscribe("/app/snapshot/a"), await alice.subscribe("/app/snapshot/a")];
    await alice.sync();
    for (const snapshots of [first, second]) await expect(snapshots, ["snapshot of a"]);
    assert.deepEqual(destinations(first), ["/app/snapshot/a"]);
  },
  async "unknown and failing routes"() {
    const alice = await open("alice");
    alice.send("/app/none");
    alice.send("/app/fail");
    await expect(await alice.subscribe("/app/none"), []);
    assert.equal(alice.closes, 0);
  },
  async patterns() {
    const [alice, bob] = [await open("alice"), await open("bob")];
    const names = ["", "/a", "/ab", "/a.b", "/a/b", "/a/z", "/a/b/c/z"];
    const matches = {
      "/*": ["/a", "/ab", "/a.b"],
      "/a*b": ["/ab", "/a.b"],
      "/?": ["/a"],
      "/a?b": ["/a.b"],
      "/*/b": ["/a/b"],
      "/**": names,
      "/a/**": ["/a", "/a/b", "/a/z", "/a/b/c/z"],
      "/a/**/z": ["/a/z", "/a/b/c/z"],
      "/a/b": ["/a/b"],
    };
    const heard = Object.keys(matches).map((pattern) => bob.listen(`/topic/open/p${pattern}`));
    const end = await bob.subscribe("/topic/open/end");
    for (const name of names) alice.send(`/topic/open/p${name}`);
    alice.send("/topic/open/end");
    await expect(end, ["x"]);
    assert.deepEqual(heard.map(destinations), Object.values(matches).map((all) => all.map((name) => `/topic/open/p${name}`)));
  },
  async "a pattern on one's own"() {
    const [alice, bob] = [await open("alice"), await open("bob")];
    const own = await alice.subscribe("/user/queue/in*");
    bob.send("/app/tell/bob", "not hers");
    bob.send("/app/tell/alice", "hers");
    await expect(own, ["bob: hers"]);
  },
  async "repeated and disordered acks"() {
    const alice = await open("alice");
    for (const ack of ["client", "client-individual", "auto"]) {
      const messages = await alice.subscribe(`/topic/room/${ack}`, { ack });
      for (const text of ["1", "2"]) alice.send(`/app/say/${ack}`, text);
      await expect(messages, ["alice: 1", "alice: 2"]);
      for (const index of [1, 0, 1]) messages[index].ack();
      await alice.sync();
      assert.equal(messages.length, 2);
    }
  },
  async "/queue and /sub as topics"() {
    const [alice, bob] = [await open("alice"), await open("bob")];
    for (const name of ["/queue/open/x", "/sub/open/x"]) {
      const early = await bob.subscribe(name);
      alice.send(name, "1");
      await expect(early, ["1"]);
      const late = await alice.subscribe(name);
      alice.send(name, "2");
      await expect(early, ["1", "2"]);
      await expect(late, ["2"]);
    }
  },
  async "session events"() {
    const presence = await (await open("alice")).subscribe("/topic/presence");
    const has = (text) => until(text, () => presence.some((message) => message.body === text));
    const dave = await open("dave");
    await has("dave came");
    await dave.client.deactivate();
    await has("dave left");
  },
  async "SockJS's other paths"() {
    assert.equal((await (await fetch(`http://${addresses[0]}/sockjs/info`)).json()).websocket, true);
    await (await open("alice", { webSocketFactory: () => new WebSocket(`ws://${addresses[0]}/sockjs/websocket`) })).sync();
  },
});
