// When the sidecar takes the agent to have lost a change, with watches that are fed by hand.
import { expect, test } from "vitest";
import { evaluate } from "./python.ts";

const PLAY = `
import collisions
collisions.Watch.start = lambda _: None
them, result = collisions.Collisions(None), []
for now, *lists in given:
    collisions.time.monotonic = lambda: now
    for kind, items in zip(them.kinds, lists):
        if items is not None:
            kind.watch.replace(items)
    result.append(them.happened())`;

const [NONE, FIRST, SECOND, THIRD] = [{}, { a: "1" }, { a: "2" }, { a: "3" }];

test("only changes of both kinds within ten seconds are a collision", async () => {
  // The second, what the namespaced and the cluster policies become, and the answer.
  const steps = [
    [0, null, null, false],
    [1, FIRST, FIRST, false],
    [2, FIRST, FIRST, false],
    [3, SECOND, null, false],
    [4, THIRD, null, false],
    [15, null, SECOND, false],
    [24, NONE, null, true],
    [24.5, null, null, false],
    [60, FIRST, NONE, true],
  ];
  const given = steps.map((step) => step.slice(0, -1));
  expect(await evaluate(PLAY, given)).toEqual(steps.map((step) => step.at(-1)));
});
