// Trying a webhook on a few pods must give what trying it on all of them would.

import * as fc from "fast-check";
import { expect, test } from "vitest";
import { UNKNOWN_VALUE } from "../../../sdk/model/unknown.ts";
import { ConditionError } from "../../../sdk/rules/admission/conditions.ts";
import { reach, type WebhookMatch } from "../../../sdk/rules/admission/match.ts";
import { webhooksOf } from "../../../sdk/rules/admission/webhook.ts";
import { PodSet } from "../../../sdk/rules/pods/pod-set.ts";
import { CREATE_POD, podOf } from "../../../sdk/rules/pods/pod.ts";
import { subjectsOf } from "../../../sdk/rules/subject.ts";
import { slowPodRequests } from "../../../sdk/rules/webhooks/slow-pods.ts";
import { checkWebhooks } from "../../../sdk/rules/webhooks/index.ts";
import { overruns } from "../../../sdk/rules/webhooks/waits.ts";
import { daemonSet, deployment } from "../../support/workloads.ts";
import { BY_URL, conditions, mutating, on, term, validating, verdictOf } from "./objects.ts";

const rules = [on("CREATE", "pods")];
const namespace = { name: "kube-system", labels: { known: new Map() } };
const podSetOf = (workloads: object[]) => new PodSet(subjectsOf(workloads).map(podOf));
const webhookOf = (configuration: object) => subjectsOf(configuration).flatMap(webhooksOf)[0]!;
const kindOf = (outcome: WebhookMatch) =>
  typeof outcome === "boolean" ? outcome : outcome instanceof ConditionError ? "error" : "unknown";

const key = fc.constantFrom("a", "b", "c");
const value = fc.constantFrom("x", "y", "xy", "x", "y", "xy", UNKNOWN_VALUE);
const metadata = fc.dictionary(key, value, { noNullPrototype: true });
const workloads = fc.array(
  fc
    .tuple(fc.constantFrom(deployment, daemonSet), metadata, metadata, fc.nat(9))
    .map(([make, labels, annotations, luck]) => {
      const workload = make("any", { labels, annotations });
      if (luck === 0) workload.spec.template.metadata.labels = UNKNOWN_VALUE;
      return workload;
    }),
  { minLength: 1, maxLength: 40, size: "max" },
);
const objectSelector = fc.record({
  matchExpressions: fc.array(
    fc.oneof(
      fc.record({
        key,
        operator: fc.constantFrom("In", "NotIn"),
        values: fc.array(value, { minLength: 1, maxLength: 2 }),
      }),
      fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
    ),
    { maxLength: 2 },
  ),
});
const expression = fc
  .tuple(
    fc.constantFrom(
      "has(object.metadata.MAP)",
      "has(object.metadata.MAP.KEY)",
      "!('KEY' in object.metadata.MAP)",
      "object.metadata.MAP['KEY'] != 'x'",
      "'y' == object.metadata.?MAP[?'KEY'].orValue('y')",
      "object.metadata.?MAP.orValue({}).KEY in ['x', 'xy']",
      "object.metadata['MAP'].?KEY.hasValue()",
      "object.metadata.MAP.KEY.startsWith('x')",
      "object.metadata.MAP.KEY == object.metadata.labels.a",
      "object.metadata.MAP.exists(key, key == 'KEY')",
      "size(object.metadata.MAP) > 2",
      "request.userInfo.username.endsWith('set-controller') && !request.userInfo.username.contains('daemon')",
    ),
    fc.constantFrom("labels", "annotations"),
    key,
  )
  .map(([text, map, key]) => text.replaceAll("MAP", map).replaceAll("KEY", key));
const matchConditions = fc.array(expression, { maxLength: 2 }).map((expressions) => conditions(...expressions));

test("every pod fares as the one that stands for its group, and a pod in no group is not caught", async () => {
  const seen = { grouped: 0, outcomes: new Set() };
  const property = fc.property(
    workloads,
    objectSelector,
    matchConditions,
    (objects, objectSelector, matchConditions) => {
      const webhook = webhookOf(validating("gate", { rules, objectSelector, matchConditions }));
      const set = podSetOf(objects);
      const groups = set.groups(webhook);
      const outcomes = set.pods.map((pod) => kindOf(reach(webhook, CREATE_POD(pod, namespace))));
      const byGroup = set.pods.map((_, index) => {
        const group = groups.find(({ members }) => (members >> BigInt(index)) & 1n);
        return group ? kindOf(reach(webhook, CREATE_POD(group.pod, namespace))) : false;
      });
      expect(byGroup).toEqual(outcomes);
      seen.grouped += outcomes.filter(Boolean).length > groups.length ? 1 : 0;
      for (const outcome of outcomes) seen.outcomes.add(outcome);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: process.env.FULL ? 3000 : 300 });
  expect(seen.grouped).toBeGreaterThan(50);
  expect(seen.outcomes).toEqual(new Set([true, false, "error", "unknown"]));
}, 300_000);

test("a pod that waits too long is found whenever there is one", async () => {
  const entry = fc.record({
    make: fc.constantFrom(mutating, mutating, validating),
    timeoutSeconds: fc.constantFrom(1, 7, 12, 15, 17, 30),
    objectSelector,
  });
  const seen = new Set<string>();
  const property = fc.property(workloads, fc.array(entry, { minLength: 2, maxLength: 7 }), (objects, entries) => {
    const peers = entries.map(({ make, ...more }) => ({
      webhook: webhookOf(make("any", { rules, ...more })),
      label: "any",
    }));
    const pods = podSetOf(objects);
    const worst = (requests: ReturnType<typeof CREATE_POD>[]) => {
      const truths = requests.flatMap((request) =>
        [...overruns(peers, request, 34).values()].map(({ truth }) => truth),
      );
      return truths.includes(true) ? "certain" : truths.length > 0 ? "possible" : "none";
    };
    const expected = worst(pods.pods.map((pod) => CREATE_POD(pod, namespace)));
    expect(worst(slowPodRequests({ namespace, pods }, peers, 34))).toBe(expected);
    seen.add(expected);
  });
  await fc.assert(property, { seed: 1, numRuns: process.env.FULL ? 3000 : 300 });
  expect(seen).toEqual(new Set(["certain", "possible", "none"]));
}, 300_000);

const fleet = Array.from({ length: 500 }, (_, index) =>
  deployment(`app-${index}`, { metadata: { namespace: "kube-system" } }),
);
const verdictAmongFleet = (webhook: object) =>
  verdictOf(checkWebhooks([validating("gate", { clientConfig: BY_URL, rules, ...webhook }), ...fleet]));

test.for([
  { objectSelector: term("app", "In", "app-499") },
  { matchConditions: conditions("object.metadata.?labels.app.orValue('') == 'app-499'") },
])("among 500 workloads, %j needs at most three tries, and finds the last", (webhook) => {
  expect(podSetOf(fleet).groups(webhookOf(validating("gate", webhook))).length).toBeLessThanOrEqual(3);
  expect(verdictAmongFleet(webhook)).toBe("block:system-lockout");
});

test("a condition that may tell any two pods apart is tried on some, and is unchecked for the rest", () => {
  const ending = (text: string) => ({
    matchConditions: conditions(`object.metadata.?labels.app.orValue('').endsWith('${text}')`),
  });
  expect(verdictAmongFleet(ending("-40"))).toBe("block:system-lockout");
  expect(verdictAmongFleet(ending("-499"))).toBe("warn:system-lockout warn:unchecked");
});
