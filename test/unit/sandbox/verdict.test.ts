import { expect, test } from "vitest";
import { judge } from "../../sandbox/verdict.ts";
import { budget, statefulSet } from "../../support/workloads.ts";

const inShop = (object) => ({ ...object, metadata: { ...object.metadata, namespace: "shop" }, status: {} });
const set = (name, replicas) => inShop(statefulSet(name, { replicas, labels: { tier: "db" } }));
const pod = (owner, uid, { ready = true, ...metadata } = {}) => ({
  kind: "Pod",
  metadata: {
    namespace: "shop",
    name: uid,
    uid,
    labels: { app: owner, tier: "db" },
    ownerReferences: [{ kind: "StatefulSet", name: owner, controller: true }],
    ...metadata,
  },
  spec: { containers: [{ name: "app" }] },
  status: { conditions: [{ type: "Ready", status: ready ? "True" : "False" }] },
});
const leaving = (owner, uid) => pod(owner, uid, { deletionTimestamp: "now" });

function replay(limit, ...objects) {
  const initial = [set("a", 2), set("b", 2), inShop(budget("db", limit, { tier: "db" }))];
  initial.push(pod("a", "a0"), pod("a", "a1"), pod("b", "b0"), pod("b", "b1"));
  const changes = objects.map((object, index) => ({ object, deleted: false, at: index + 1 }));
  return judge(initial, changes, 0);
}

test("one pod at a time harms nothing", () => {
  const verdict = replay({ maxUnavailable: 1 }, leaving("b", "b0"), pod("b", "b2"), leaving("a", "a0"), pod("a", "a2"));
  expect(verdict).toMatchObject({ incidents: [], replacedTwice: [], touched: ["shop/b", "shop/a"] });
  expect(verdict.peak).toEqual({ workloads: 1, pods: 1 });
  expect(verdict.budgets["shop/db"].map(({ ready }) => ready)).toEqual([4, 3, 4, 3, 4]);
});

test.each([
  [{ maxUnavailable: 1 }, ["shop/db"]],
  [{ maxUnavailable: "26%" }, []],
  [{ minAvailable: 2 }, []],
  [{ minAvailable: "51%" }, ["shop/db"]],
])("two of four pods down, under %j", (limit, broken) => {
  expect(replay(limit, leaving("a", "a0"), leaving("b", "b0")).brokenBudgets).toEqual(broken);
});

test("a successor that is not Ready does not cover for the last old pod", () => {
  const changes = [leaving("a", "a0"), pod("a", "a2", { ready: false }), leaving("a", "a1")];
  expect(replay({ minAvailable: 0 }, ...changes)).toMatchObject({
    incidents: [{ type: "outage", subject: "shop/a", pod: "a1", cause: "deleted" }],
    minReady: { "shop/a": 0, "shop/b": 2 },
  });
});

test("scaling to zero is no outage, and shrinks the budget", () => {
  expect(replay({ maxUnavailable: 1 }, set("a", 0), leaving("a", "a0"), leaving("a", "a1")).incidents).toEqual([]);
});

test("the loss of a successor is a second replacement", () => {
  const verdict = replay({ minAvailable: 0 }, leaving("a", "a0"), pod("a", "a2"), leaving("a", "a2"));
  expect(verdict.replacedTwice).toEqual(["shop/a"]);
});
