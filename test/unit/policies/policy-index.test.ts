import * as fc from "fast-check";
import { expect, test } from "vitest";
import { PolicyIndex } from "../../../sdk/model/security-policy/policy-index.ts";
import { selects } from "../../../sdk/model/security-policy/selects.ts";
import { clusterPolicy, podPolicy } from "./fixtures.ts";

const namespace = fc.constantFrom("shop", "pay");
const app = fc.constantFrom("web", "api", "db");
const policy = fc.oneof(
  fc.tuple(namespace, app).map(([where, app]) => podPolicy({ selector: { matchLabels: { app } } }, where)),
  fc
    .tuple(fc.constantFrom("In", "NotIn"), app)
    .map(([operator, app]) =>
      clusterPolicy({ selector: { matchExpressions: [{ key: "label", operator, values: [`app=${app}`] }] } }),
    ),
);
const pod = fc.tuple(namespace, app).map(([namespace, app]) => ({ namespace, labels: { app }, containers: ["c"] }));

test("it gives the policies that select a pod, and the same array to pods that they select alike", () => {
  fc.assert(
    fc.property(fc.array(policy), fc.array(pod), (policies, pods) => {
      const index = new PolicyIndex(policies);
      const arrays = new Map<string, unknown>();
      for (const each of pods) {
        const found = index.selecting(each);
        const positions = found.map((one) => policies.indexOf(one)).sort((a, b) => a - b);
        expect(positions).toEqual(policies.flatMap((one, at) => (selects(one, each) ? [at] : [])));
        expect(arrays.get(positions.join()) ?? found).toBe(found);
        arrays.set(positions.join(), found);
      }
    }),
  );
});
