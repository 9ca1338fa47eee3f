import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { survivesFailures } from "./properties.ts";
import { SEARCH } from "./scenarios.ts";

vi.mock(import("../../../sdk/fleet/budget.ts"), async (original) => {
  const real = await original();
  return { ...real, budgetState: (...args) => ({ ...real.budgetState(...args), minimum: 0 }) };
});

test("the search for broken promises finds one when the engine takes every budget's minimum for zero", async () => {
  const failure = await fc.assert(survivesFailures, { ...SEARCH, endOnFailure: true }).catch((error) => error);
  expect(String(failure?.cause)).toContain("steps that broke a budget");
});
