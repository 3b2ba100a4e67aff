// node-redis, which speaks RESP3, against a server that swaps every value.

import assert from "node:assert/strict";
import process from "node:process";
import { afterEach, beforeEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { createClient } from "redis";

const socket = { host: "127.0.0.1", port: Number(process.env.PAGEDIS_PORT), reconnectStrategy: false };
let client, other;

beforeEach(async () => {
  client = await createClient({ socket }).connect();
  other = await client.duplicate().connect();
  await client.flushAll();
});

afterEach(() => [client, other].forEach((connection) => connection.destroy()));

async function awaitInfo(line) {
  for (let tries = 0; !(await client.info()).includes(`${line}\r\n`); tries++) {
    assert.ok(tries < 4000, `INFO never said ${line}`);
    await sleep(5);
  }
}

test("maps and doubles come back from swap", async () => {
  await client.multi().hSet("hash", { f: "v" }).zAdd("ranks", { value: "m", score: 1.5 }).exec();
  await awaitInfo("vm_stats_swapped_objects:2");
  assert.deepEqual({ ...(await client.hGetAll("hash")) }, { f: "v" });
  assert.deepEqual(await client.zRangeWithScores("ranks", 0, -1), [{ value: "m", score: 1.5 }]);
});

test("a script's writes reach a blocked client and a subscriber", { timeout: 20000 }, async () => {
  let hear;
  const heard = new Promise((resolve) => (hear = resolve));
  await client.subscribe("news", hear);
  const popped = other.blPop("jobs", 0);
  await awaitInfo("blocked_clients:1");
  const script = "redis.call('RPUSH', KEYS[1], ARGV[1]) return redis.call('PUBLISH', 'news', ARGV[1])";
  assert.equal(await client.eval(script, { keys: ["jobs"], arguments: ["mail"] }), 1);
  assert.deepEqual(await popped, { key: "jobs", element: "mail" });
  assert.equal(await heard, "mail");
});

test("a consumer group delivers and acknowledges", async () => {
  await client.xGroupCreate("stream", "group", "$", { MKSTREAM: true });
  const id = await client.xAdd("stream", "*", { f: "v" });
  await awaitInfo("vm_stats_swapped_objects:1");
  const [{ messages }] = await client.xReadGroup("group", "worker", { key: "stream", id: ">" });
  assert.deepEqual(messages.map((message) => message.id), [id]);
  assert.equal(await client.xAck("stream", "group", id), 1);
});
