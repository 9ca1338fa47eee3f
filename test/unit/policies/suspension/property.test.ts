/** What a suspension does to the pods, whatever other policies select them. SEED and RUNS search elsewhere, or for longer. */

import * as fc from "fast-check";
import { expect, test } from "vitest";
import { blockingLevel, effectsOf } from "../../../../sdk/kubearmor/coverage/rules.ts";
import { policyName, type SuspensionRecord } from "../../../../sdk/kubearmor/suspensions.ts";
import { auditingForm } from "../../../../sdk/model/security-policy/auditing.ts";
import { flatten, type FlatRule } from "../../../../sdk/model/security-policy/flatten.ts";
import { manifestProblems } from "../../../../sdk/model/security-policy/manifest.ts";
import { underSuspensions } from "../../../../sdk/policies/suspension/form.ts";
import { withGrants } from "../../../../sdk/policies/suspension/grants.ts";
import { FULL } from "../../../support/long.ts";
import { type Act, judge } from "./enforcers.ts";

const SEARCH = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? (FULL ? 5000 : 300)) };

const PATHS = ["/bin/sh", "/bin/app", "/etc/key", "/etc/ssl/key"];
const SOURCES = ["/bin/app", "/bin/sh"];
const WORDS = { network: ["tcp", "udp"], dns: ["a.example", "b.example"], capabilities: ["chown", "net_raw"] };

const ACTS: Act[] = [...SOURCES, "/bin/other"].flatMap((by) => [
  ...[...PATHS, "/tmp/x"].flatMap((target): Act[] => [
    { section: "process", target, by },
    { section: "file", target, by },
    { section: "file", target, by, write: true },
  ]),
  ...Object.entries(WORDS).flatMap(([section, words]) => words.map((target) => ({ section, target, by }) as Act)),
]);
const PODS = ["a", "b"].flatMap((namespace) =>
  [{ app: "web", tier: "front" }, { app: "db", tier: "front" }, { app: "web" }].map((labels) => ({
    metadata: { namespace, labels },
  })),
);

const some = <T>(value: fc.Arbitrary<T>) => fc.oneof(fc.constant(undefined), fc.constant(undefined), value);
const oneOf = fc.constantFrom;
const entries = (fields: Record<string, fc.Arbitrary<unknown>>) =>
  some(
    fc.array(
      fc.record({
        ...fields,
        action: some(oneOf("Allow", "Block", "Audit")),
        fromSource: some(oneOf(...SOURCES).map((path) => [{ path }])),
      }),
      { minLength: 1, maxLength: 2 },
    ),
  );
const paths = (more = {}) =>
  fc.record({
    matchPaths: entries({ path: oneOf(...PATHS), ...more }),
    matchDirectories: entries({ dir: oneOf("/", "/bin/", "/etc/", "/etc/ssl/"), recursive: fc.boolean(), ...more }),
  });
const rules = fc.record({
  action: oneOf("Allow", "Allow", "Block", undefined),
  process: paths(),
  file: paths({ readOnly: some(fc.constant(true)) }),
  network: fc.record({
    matchProtocols: entries({ protocol: oneOf(...WORDS.network) }),
    matchDNSQueries: some(entries({ domain: oneOf(...WORDS.dns) })),
  }),
  capabilities: some(fc.record({ matchCapabilities: entries({ capability: oneOf(...WORDS.capabilities) }) })),
});
const scope = fc.oneof(
  fc.record({
    namespace: oneOf("a", "a", "b"),
    selector: fc.record({ matchLabels: oneOf({}, { app: "web" }, { app: "db" }, { tier: "front" }) }),
  }),
  fc
    .tuple(oneOf("In", "NotIn"), oneOf({ key: "namespace", values: ["b"] }, { key: "label", values: ["app=db"] }))
    .map(([operator, rest]) => ({ namespace: undefined, selector: { matchExpressions: [{ operator, ...rest }] } })),
);
const clusters = fc.array(fc.tuple(scope, rules), { minLength: 1, maxLength: 4 }).map((all): any[] =>
  all.map(([{ namespace, selector }, spec], index) =>
    JSON.parse(
      JSON.stringify({
        apiVersion: "security.kubearmor.com/v1",
        kind: namespace ? "KubeArmorPolicy" : "KubeArmorClusterPolicy",
        metadata: { name: `p${index}`, namespace },
        spec: { selector, ...spec },
      }),
    ),
  ),
);

/** A Block rule with `readOnly` is also a leave to read, which is lifted with it. That is no part of an Allow list. */
function withPlainBlocks(policy: any): any {
  const plain = structuredClone(policy);
  for (const entry of Object.values<any[]>(plain.spec.file).flat()) {
    if ((entry.action ?? plain.spec.action) !== "Allow") delete entry.readOnly;
  }
  return plain;
}

/** The first `count` are suspended, and the last of those is the one that is looked at. */
const cases = fc.tuple(clusters, fc.nat(3)).map(([policies, index]) => {
  const count = (index % policies.length) + 1;
  return { policies: policies.map((policy, at) => (at < count ? withPlainBlocks(policy) : policy)), count };
});

function recordsOf(policies: any[], count: number): SuspensionRecord[] {
  const records = policies.slice(0, count).map(({ kind, metadata, spec }) => {
    return {
      policy: policyName(metadata),
      by: "",
      at: "",
      reliesOn: [],
      originals: [{ kind, name: metadata.name, spec }],
    };
  });
  return withGrants(records, policies.slice(count));
}

const suspending = (policies: any[], count: number): any[] => underSuspensions(policies, recordsOf(policies, count));

/** What `after` denies that `before` permits. */
function newlyDenied(before: any[], after: any[]) {
  return (["appArmor", "bpf"] as const).flatMap((enforcer) =>
    PODS.flatMap((pod) => {
      const [permitted, permits] = [judge(enforcer, before, pod), judge(enforcer, after, pod)];
      return ACTS.filter((act) => permitted(act) && !permits(act)).map((act) => ({
        enforcer,
        ...pod.metadata,
        ...act,
      }));
    }),
  );
}

test("a suspension never makes a pod stricter", async () => {
  await fc.assert(
    fc.property(cases, ({ policies, count }) => {
      expect(newlyDenied(suspending(policies, count - 1), suspending(policies, count))).toEqual([]);
    }),
    SEARCH,
  );
});

test("the search finds a stricter pod if the Allow rules are merely dropped", async () => {
  const dropping = fc.property(cases, ({ policies: [first, ...others] }) => {
    return newlyDenied([first, ...others], [auditingForm(first), ...others]).length === 0;
  });
  await expect(fc.assert(dropping, { ...SEARCH, endOnFailure: true })).rejects.toThrow("Property failed");
});

const isDnsList = ({ by, action }: FlatRule) => by === "domain" && action === "Allow";

test("a suspended policy blocks nothing, but for the two lists that no rule can open", async () => {
  await fc.assert(
    fc.property(cases, ({ policies, count }) => {
      const forms = suspending(policies, count).slice(0, count);
      const cannotOpen = ({ enforcer, section, by }: any) =>
        section === "dns" || (enforcer === "appArmor" && section === "process" && SOURCES.includes(by));
      for (const form of forms) expect(newlyDenied([], [form]).filter((act) => !cannotOpen(act))).toEqual([]);
      for (const form of forms.filter(({ spec }) => !flatten(spec).some(isDnsList))) {
        const { denials, listed } = effectsOf(form, "bpf");
        const level = blockingLevel({ enforcer: "bpf", denies: denials.length > 0, listed, anyProgram: false });
        expect(level, "what coverage says of it").toBeUndefined();
      }
      // Those two stay only for the sake of a policy that is still in force.
      expect(newlyDenied([], suspending(policies, policies.length))).toEqual([]);
    }),
    SEARCH,
  );
});

test("a suspended form is a valid policy, and suspending it again changes nothing", async () => {
  await fc.assert(
    fc.property(cases, ({ policies, count }) => {
      const forms = suspending(policies, count);
      expect(forms.flatMap(manifestProblems)).toEqual([]);
      expect(underSuspensions(forms, recordsOf(policies, count))).toEqual(forms);
    }),
    SEARCH,
  );
});
