import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { survivesFailures } from "./properties.ts";
import { SEARCH } from "./scenarios.ts";

vi.mock(import("../../../sdk/restart/workload/machine/watching.ts"), async (original) => ({
  ...(await original()),
  nextWatch: (state) => ({ state: { ...state, terminating: undefined } }),
}));

test("the search for broken promises finds one when the engine looks away from a workload after its turn", async () => {
  const failure = await fc.assert(survivesFailures, { ...SEARCH, endOnFailure: true }).catch((error) => error);
  expect(String(failure?.cause)).toMatch(/is still well|starts after the halt/);
});
