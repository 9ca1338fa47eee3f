import { expect, test } from "vitest";
import { securityPolicyArgs } from "../../../components/policies/args.ts";
import type { Alert } from "../../../sdk/model/alert.ts";
import { parseInput } from "../../../sdk/model/errors.ts";
import { flatten } from "../../../sdk/model/security-policy/flatten.ts";
import { selects } from "../../../sdk/model/security-policy/selects.ts";
import { BASELINE_NAMES, baselineArgs, baselinePolicy } from "../../../sdk/policies/baseline.ts";
import { BPF_MAP_ENTRIES, bpfEntries } from "../../../sdk/kubearmor/unenforced.ts";
import { canBeAudited } from "../../../sdk/model/security-policy/effects.ts";
import { blocks } from "../../../sdk/policies/trial/matching.ts";
import { checkObjects } from "../../../sdk/rules/check.ts";
import { clusterPolicy, hostPolicy, NO_APT } from "./fixtures.ts";

const all = (args: object) => BASELINE_NAMES.map((name) => baselinePolicy(baselineArgs.parse(args), name));

test("the baseline only audits by default", () => {
  expect(new Set(all({}).flatMap(({ spec }) => flatten(spec).map(({ action }) => action)))).toEqual(new Set(["Audit"]));
});

test("its policies are valid, break no rule, can all be tried, and leave half of a BPF map free", () => {
  const policies = all({ action: "Block", excludePods: ["a=b"] });
  for (const policy of policies) securityPolicyArgs.parse(policy);
  expect(checkObjects(policies.map((policy) => ({ apiVersion: "security.kubearmor.com/v1", ...policy })))).toEqual([]);
  const rules = policies.flatMap(({ spec }) => flatten(spec));
  expect(rules.filter((rule) => !canBeAudited(rule))).toEqual([]);
  expect(bpfEntries(rules)).toBeLessThan(BPF_MAP_ENTRIES / 2);
});

test("a package manager's own file may not be read, while its database, its settings and /tmp may", () => {
  const rules = all({ action: "Block" }).flatMap(({ spec }) => flatten(spec));
  const isDenied = (target: string) =>
    rules.some((rule) => blocks(rule, { operation: "File", target, data: "flags=O_RDONLY" } as Alert));
  const programs = ["/usr/bin/dpkg", "/sbin/apk", "/usr/bin/dnf-3", "/usr/bin/nmap"];
  const harmless = ["/usr/bin/dpkg-query", "/var/lib/dpkg/status", "/etc/logrotate.d/apt", "/tmp/libjni.so"];
  expect([...programs, ...harmless].filter(isDenied)).toEqual(programs);
});

test.each([[undefined], [["shop", "ci", "pay"]]])(
  "exclusions hold as the agent reads them, within %j",
  (namespaces) => {
    const overrides = [{ policy: "accounts", action: "Block", excludeNamespaces: ["pay"] }];
    const baseline = baselineArgs.parse({
      namespaces,
      excludeNamespaces: ["ci"],
      excludePods: ["role=admin"],
      overrides,
    });
    const reached = (name: any, labels = {}) =>
      ["shop", "ci", "pay", "kube-system"].filter((namespace) =>
        selects(baselinePolicy(baseline, name), { namespace, labels, containers: ["app"] }),
      );
    expect([reached("crypto-miners"), reached("accounts"), reached("accounts", { role: "admin" })]).toEqual([
      ["shop", "pay"],
      ["shop"],
      [],
    ]);
    expect(baselinePolicy(baseline, "accounts").spec.action).toBe("Block");
  },
);

test.each([
  [
    baselineArgs,
    { policies: ["accounts"], overrides: [{ policy: "crypto-miners" }] },
    /overrides\[0\].policy: is not among/,
  ],
  [baselineArgs, { excludePods: ["admin"] }, /excludePods\[0\]: .*key=value/],
  [
    securityPolicyArgs,
    { ...clusterPolicy(NO_APT), rollout: { accept: [{ resource: "/x" }] } },
    /rollout.accept\[0\].workload/,
  ],
  [
    securityPolicyArgs,
    { ...clusterPolicy(NO_APT), rollout: { stages: [{ name: "a" }, { name: "b" }] } },
    /must come last/,
  ],
])("wrong arguments are refused by name: %#", (schema, args, message) => {
  expect(() => parseInput(schema, args, "It")).toThrow(message);
});

test.each([{ metadata: { name: "p" }, spec: NO_APT }, hostPolicy({ nodeSelector: {} })])(
  "a policy in the provider's namespace, and one for hosts, may have a rollout: %#",
  (policy) => {
    expect(parseInput(securityPolicyArgs, { ...policy, rollout: { bake: "1m" } }, "It")).toMatchObject({
      rollout: { bake: "1m" },
    });
  },
);
