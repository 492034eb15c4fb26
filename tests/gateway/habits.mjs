// Habits of Spring's that the gateway must not have.
import assert from "node:assert/strict";

import { expect, open, run, until } from "./tabs.mjs";

await run({
  async "no pattern reads private messages"() {
    const [alice, spy] = [await open("alice"), await open("spy")];
    const [inbox, overheard] = [await alice.subscribe("/user/queue/inbox"), await spy.subscribe("/queue/**")];
    alice.send("/app/tell/alice", "secret");
    alice.send("/queue/open/x", "public");
    await expect(inbox, ["alice: secret"]);
    await expect(overheard, ["public"]);
  },
  async "no forged message"() {
    const alice = await open("alice");
    const [room, inbox] = [await alice.subscribe("/topic/room/1"), await alice.subscribe("/user/queue/inbox")];
    for (const name of ["/topic/room/1", "/user/alice/queue/inbox"]) {
      const forger = await open("forger");
      forger.send(name, "bob: forged");
      await forger.expectRefusal(/not allowed/);
    }
    alice.send("/app/tell/alice", "true");
    await expect(inbox, ["alice: true"]);
    await expect(room, []);
  },
  async "frames in order"() {
    const alice = await open("alice");
    const rooms = Array.from({ length: 50 }, (_, number) => {
      const room = alice.listen(`/topic/room/n${number}`);
      for (const text of ["1", "2"]) alice.send(`/app/say/n${number}`, text);
      return room;
    });
    for (const room of rooms) await expect(room, ["alice: 1", "alice: 2"]);
  },
  async receipts() {
    const [alice, receipts] = [await open("alice"), []];
    alice.client.onUnhandledReceipt = (frame) => receipts.push([frame.headers["receipt-id"], room.length]);
    const room = alice.listen("/topic/room/r", { receipt: "subscribed" });
    alice.send("/app/say/r", "x", { receipt: "handled" });
    await until("two receipts", () => receipts.length === 2);
    assert.deepEqual(receipts, [["subscribed", 0], ["handled", 1]]);
    alice.send("/app/fail", "x", { receipt: "fails" });
    await alice.expectRefusal(/handler of \/app\/fail has failed/);
  },
  async "an aborted transaction"() {
    const [alice, bob] = [await open("alice"), await open("bob")];
    const all = await bob.subscribe("/topic/*/t");
    for (const ending of ["abort", "commit"]) {
      const transaction = alice.client.begin();
      for (const name of ["/app/say/t", "/topic/open/t"]) alice.send(name, ending, { transaction: transaction.id });
      transaction[ending]();
    }
    await expect(all, ["alice: commit", "commit"]);
  },
  async "no regular expressions"() {
    const alice = await open("alice");
    const [byExpression, byName] = [alice.listen("/topic/room/{x:[a-z]+}"), await alice.subscribe("/topic/room/abc")];
    alice.send("/app/say/abc");
    await expect(byName, ["alice: x"]);
    await alice.sync();
    await expect(byExpression, []);
  },
});
