import * as fc from "fast-check";
import { expect, test } from "vitest";
import { podNamePattern } from "../../../sdk/restart/injectors/pod-names.ts";

const matches = (workload, pod) => new RegExp(podNamePattern([{ namespace: "shop", ...workload }])).test(pod);

test.each([
  ["Deployment", "shop/api-7d9f8b6c5d-x2k4p", true],
  ["Deployment", "shop/api-gateway-7d9f8b6c5d-x2k4p", false],
  ["Deployment", "shops/api-7d9f8b6c5d-x2k4p", false],
  ["Deployment", "shop/api-0", false],
  ["StatefulSet", "shop/api-12", true],
  ["StatefulSet", "shop/api-db-0", false],
  ["daemonset", "shop/api-x2k4p", true],
  ["CronJob", "shop/api-29384756-x2k4p", true],
  ["Job", "shop/api-3-x2k4p", true],
  ["Pod", "shop/api", true],
  [undefined, "shop/api-0", true],
  [undefined, "shop/api-7d9f8b6c5d-x2k4p", true],
  [undefined, "shop/api-2-x2k4p", false],
  ["constructor", "shop/api-0", true],
])("the %s api has the pod %s: %s", (kind, pod, expected) => {
  expect(matches({ kind, name: "api" }, pod)).toBe(expected);
});

test("a name is only text", () => {
  expect(matches({ kind: "Pod", name: "a.b" }, "shop/a.b")).toBe(true);
  expect(matches({ kind: "Pod", name: "a.b" }, "shop/axb")).toBe(false);
  expect(matches({ kind: "Pod", name: "x|.*" }, "shop/other")).toBe(false);
});

test("a Deployment's pods match however much of their name the API server cuts", () => {
  const random = (minLength, maxLength) => fc.string({ unit: fc.constantFrom(..."bcdfz2459"), minLength, maxLength });
  const property = fc.property(fc.integer({ min: 1, max: 70 }), random(5, 10), random(5, 5), (length, hash, suffix) => {
    const name = "a".repeat(length);
    expect(matches({ kind: "Deployment", name }, `shop/${`${name}-${hash}-`.slice(0, 58)}${suffix}`)).toBe(true);
  });
  return fc.assert(property, { seed: 5, numRuns: 1000 });
});
