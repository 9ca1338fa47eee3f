import { expect, test } from "vitest";
import { lowerBound } from "../../bench/lower-bound.ts";

const app = (name, replicas, more = {}) => ({
  namespace: "a",
  kind: "Deployment",
  name,
  replicas,
  startMs: 10,
  ...more,
});
const shared = { budget: "shared" };

test.each([
  ["the longest chain", [[app("a", 3), app("b", 1)]], 10 + 100 + 20],
  ["a quarter of the replicas at once", [[app("a", 8)]], 10 + 100 + 40],
  ["one at a time under a budget", [[app("a", 8, shared)]], 10 + 100 + 70],
  ["a shared budget's queue", [[app("a", 2, shared), app("b", 2, shared)]], 2 * 120],
  ["the slots", [[app("a", 1), app("b", 1), app("c", 1)]], 330 / 2],
  ["stages in turn", [[app("a", 1)], [app("b", 1)]], 220],
])("the benchmark's lower bound follows %s", (_, stages, expected) => {
  expect(lowerBound(stages, { workloads: 2, soakMs: 100 })).toBe(expected);
});

test("the benchmark's lower bound has a bake after the first stage and one after the last", () => {
  const stages = ["a", "b", "c"].map((name) => [app(name, 1)]);
  expect(lowerBound(stages, { workloads: 2, soakMs: 100, bakeMs: 400 })).toBe(330 + 800);
});
