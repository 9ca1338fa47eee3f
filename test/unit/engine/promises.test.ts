import * as fc from "fast-check";
import { describe, test } from "vitest";
import { KINDS, ROLLOUT, UPGRADE } from "./kinds.ts";
import { keepsItsPromises, searchFor } from "./property.ts";
import { AIMS, type Focus, isOfPolicies } from "./scenarios.ts";

describe.each([...KINDS, UPGRADE])("$name keeps its promises", { timeout: 1_800_000 }, (kind) => {
  test.each<[string, Focus]>([
    ["where nothing fails", { harmless: true }],
    ["whatever it harms", {}],
    ...AIMS.filter((aim) => kind === ROLLOUT || !isOfPolicies(aim)).map((aim): [string, Focus] => [
      `with ${aim.what} ${aim.phase}`,
      { aim },
    ]),
  ])("%s", (_, focus) => fc.assert(keepsItsPromises(kind, focus), searchFor(focus)));
});
