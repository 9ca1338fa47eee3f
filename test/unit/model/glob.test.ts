import * as fc from "fast-check";
import { expect, test } from "vitest";
import { matchesGlob, matchesWorkload, parseWorkloadKey, workloadKey } from "../../../sdk/model/glob.ts";
import { workloadGlob } from "../../../sdk/model/selection-schemas.ts";

const cart = { namespace: "shop", kind: "StatefulSet", name: "cart.v2" };

test("a glob matches what the same pattern matches as a regular expression", () => {
  const text = (...letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
  const agrees = fc.property(text("a", "b", ".", "*"), text("a", "b", ".", "/"), (glob, subject) => {
    const pattern = new RegExp(`^${glob.replaceAll(".", "\\.").replaceAll("*", ".*")}$`);
    expect(matchesGlob(glob, subject)).toBe(pattern.test(subject));
  });
  return fc.assert(agrees, { seed: 1, numRuns: 3000 });
});

test.each([
  ["shop/cart.v2", true],
  ["shop/*", true],
  ["*/*", true],
  ["sh*/statefulset/cart*", true],
  ["shop/StatefulSet/*", true],
  ["shop/*Set/cart.v2", true],
  ["shop/Deployment/cart.v2", false],
  ["shop/cart", false],
  ["shop/cartxv2", false],
  ["shopping/*", false],
  ["shop/statefulset", false],
])("%s names shop/StatefulSet/cart.v2: %s", (glob, expected) => {
  expect(matchesWorkload([workloadGlob.parse(glob)], cart)).toBe(expected);
});

test.each(["cart", "*", "shop/", "/cart", "a/b/c/d", "shop/cart?", "shop/[ab]", "Shop/cart", "shop/cart "])(
  "%j is no workload glob",
  (glob) => {
    expect(workloadGlob.safeParse(glob).error?.issues[0].message).toContain("namespace/kind/name");
  },
);

test("a key leads back to its workload, and names it as a glob", () => {
  expect(parseWorkloadKey(workloadKey(cart))).toEqual(cart);
  expect(matchesWorkload([workloadGlob.parse(workloadKey(cart))], cart)).toBe(true);
});
