import * as fc from "fast-check";
import { test } from "vitest";
import { keepsToThePlan, survivesAKill, survivesFailures } from "./properties.ts";
import { SEARCH } from "./scenarios.ts";

test.each([
  ["where nothing fails, a run restarts just what its plan said, each pod once", keepsToThePlan],
  [
    "whatever fails: no budget broken, no outage, no false success, no start after a halt, no limit passed",
    survivesFailures,
  ],
  ["killed at any write, the next run goes on, and replaces no pod twice", survivesAKill],
])("%s", { timeout: 600_000 }, (_, property) => fc.assert(property, SEARCH));
