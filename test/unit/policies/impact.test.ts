import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { securityPolicyArgs } from "../../../components/policies/args.ts";
import { withoutEmptyKeys } from "../../../components/policies/empty-keys.ts";
import { impactOf, impactOfSet } from "../../../sdk/policies/impact/impact.ts";
import { BASELINE_NAMES, baselineArgs, baselinePolicy } from "../../../sdk/policies/baseline.ts";
import { ROLLOUT_LABEL } from "../../../sdk/policies/rollout/names.ts";
import { whyRefused } from "../../../sdk/kubearmor/unenforced.ts";
import { clusterPolicy, CONFIG, EVERYTHING, fleetOf, hostPolicy, NO_APT, podPolicy, snapshotOf } from "./fixtures.ts";

const fleet = fleetOf(
  {
    "shop/web": { labels: { tier: "front" }, node: "aa" },
    "shop/api": {},
    "shop/old": { node: "aa", confined: false },
    "legacy/db": { node: "aa", confined: false },
    "seen/web": {},
    "kube-system/dns": {},
  },
  { seen: { "kubearmor-visibility": "file" } },
);
const injected = { matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "NotIn", values: ["legacy"] }] };
const impact = (policy: any, config = {}) => impactOf(policy, snapshotOf(fleet, { ...CONFIG, ...config }, injected));
const app = (name: string) => ({ selector: { matchLabels: { app: name } } });
const LINUX = { nodeSelector: { matchLabels: { "kubernetes.io/os": "linux" } } };

test("keys that are left empty are dropped, as the API server drops them", () => {
  const manifest = parse(`
    metadata: { name: p, namespace: shop, labels: }
    spec:
      severity:
      process:
        matchPaths:
          - path: /usr/bin/apt
            fromSource:`);
  expect(securityPolicyArgs.parse(withoutEmptyKeys(manifest))).toEqual({
    metadata: { name: "p", namespace: "shop" },
    spec: NO_APT,
  });
});

test("it counts the workloads that a policy selects, and those of them that are protected", () => {
  expect(impact(podPolicy(NO_APT))).toEqual({
    summary:
      "It selects 3 workloads in 1 namespace (shop/Pod/web, shop/Pod/api and shop/Pod/old), of which 2 are protected.",
    warnings: [],
  });
  expect(impact(clusterPolicy({ file: EVERYTHING })).summary).toMatch(/8 workloads in 5 namespaces .* 3 are protected/);
});

test("before an install it counts, and warns of nothing", () => {
  expect(impactOf(podPolicy({ ...NO_APT, ...app("web") }), snapshotOf(fleet))).toEqual({
    summary: expect.stringMatching(/1 workload .* KubeArmor is not running/),
    warnings: [],
  });
});

test.each([
  ["matches no pod", podPolicy({ ...NO_APT, ...app("wbe") }), /matches no pod in shop. .*app=web, tier=front/],
  ["has a namespace that is missing", podPolicy(NO_APT, "shpo"), /no namespace shpo/],
  ["has a namespace that is never injected", podPolicy(NO_APT, "legacy"), /legacy is never injected/],
  ["selects pods from before the install", podPolicy({ ...NO_APT, ...app("old") }), /restart it/],
  ["is for hosts, which are off", hostPolicy({ ...NO_APT, ...LINUX }), /hostPolicies: true/],
  ["matches no node", hostPolicy({ ...NO_APT, nodeSelector: { matchLabels: { a: "b" } } }), /matches no node/],
])("a policy that %s is said to do nothing, and why", (_, policy, why) => {
  expect(impact(policy).warnings).toEqual([expect.stringMatching(/^It does nothing/)]);
  expect(impact(policy).warnings[0]).toMatch(why);
});

test("an Audit policy works on a pod that has no profile, and a host policy once they are on", () => {
  expect(impact(podPolicy({ ...NO_APT, action: "Audit" }, "legacy")).warnings).toEqual([]);
  expect(impact(hostPolicy({ ...NO_APT, ...LINUX }), { hostPolicies: true })).toEqual({
    summary: "It selects 2 nodes, of which 2 have an enforcer.",
    warnings: [],
  });
});

describe("a rule that would be ignored", () => {
  const allowedArgs = { process: { matchPaths: [{ path: "/usr/bin/ls", allowedArgs: ["-l"] }] } };
  const dns = { network: { matchDNSQueries: [{ domain: "example.com" }] } };

  test.each([
    ["file.matchPatterns[0]", { file: { matchPatterns: [{ pattern: "/etc/*" }] } }, "api", "web", "BPF-LSM node bpf"],
    ["apparmor", { apparmor: "deny /x r," }, "api", "web", "BPF-LSM node bpf"],
    ["network.matchDNSQueries[0]", dns, "web", "api", "AppArmor node aa"],
    ["process.matchPaths[0]", allowedArgs, "web", "api", "AppArmor node aa"],
    ["presets[0]", { presets: [{ name: "filelessExec" }] }, "web", "api", "AppArmor node aa"],
  ])("is named with its nodes: %s", (field, rules, ignoring, enforcing, nodes) => {
    const [warning, ...others] = impact(podPolicy({ ...rules, ...app(ignoring) })).warnings;
    expect([warning?.includes(field), warning?.includes(nodes), others]).toEqual([true, true, []]);
    expect(impact(podPolicy({ ...rules, ...app(enforcing) })).warnings).toEqual([]);
  });

  test("is named when it is newer than the agents", () => {
    expect(impact(podPolicy({ ...dns, ...app("api") }), { version: "v1.6.9" }).warnings).toEqual([
      "In network.matchDNSQueries[0], matchDNSQueries is ignored: it came with v1.7.0, and the agents are v1.6.9.",
    ]);
  });

  test("is told of when the rules outgrow the BPF map, and only on such nodes", () => {
    const paths = (length: number) => ({
      file: { matchPaths: Array.from({ length }, (_, n) => ({ path: `/f${n}` })) },
    });
    expect(impact(podPolicy({ ...paths(400), ...app("api") })).warnings[0]).toMatch(/400 entries .* 256 .* node bpf/);
    expect(impact(podPolicy({ ...paths(256), ...app("api") })).warnings).toEqual([]);
    expect(impact(podPolicy({ ...paths(400), ...app("web") })).warnings).toEqual([]);
  });
});

test("matchExpressions is refused where the agents would widen it to the namespace", () => {
  const spec = { ...NO_APT, selector: { matchExpressions: [{ key: "label", operator: "In", values: ["a=b"] }] } };
  expect(whyRefused(podPolicy(spec), "v1.5.6")).toMatch(/whole namespace/);
  expect([whyRefused(podPolicy(spec), "v1.5.7"), whyRefused(podPolicy(NO_APT), "v1.5.6")]).toEqual([
    undefined,
    undefined,
  ]);
});

test("where the controller keeps visibility, only a namespace's own setting silences an Audit rule", () => {
  const spec = { process: { matchPaths: [{ path: "/bin/sh" }] }, action: "Audit" };
  const kept = { visibility: [], keepsVisibility: true };
  const silenced = [expect.stringContaining("raises no alert")];
  expect(impact(podPolicy(spec), kept).warnings).toEqual([]);
  expect(impact(podPolicy(spec, "seen"), kept).warnings).toEqual(silenced);
  expect(impact(podPolicy(spec), { ...kept, declared: { shop: { visibility: [] } } }).warnings).toEqual(silenced);
});

test("an Audit file rule is said to raise nothing, unless the install or the namespace makes files visible", () => {
  const spec = { file: { matchPaths: [{ path: "/etc/shadow" }] }, action: "Audit" };
  expect(impact(podPolicy(spec)).warnings).toEqual([
    expect.stringMatching(/file.matchPaths\[0\] raises no alert in shop/),
  ]);
  expect(impact(podPolicy(spec), { visibility: ["file"] }).warnings).toEqual([]);
  expect(impact(podPolicy(spec, "seen")).warnings).toEqual([]);
});

const blocking = (section: string, ...paths: string[]) => ({
  [section]: { matchPaths: paths.map((path) => ({ path })) },
});
const ALLOW = { ...blocking("process", "/app"), action: "Allow" };
const BLOCK_POSTURE = { ...CONFIG, postures: { ...CONFIG.postures, file: "block" as const } };

describe("a rule that would block nothing", () => {
  const own = fleetOf({ "shop/web": { node: "aa" }, "shop/api": {} });
  for (const { spec } of own.within("Pod", "shop")) {
    spec.volumes = [{ name: "keys", secret: {} }];
    Object.assign(spec.containers[0]!, {
      command: ["/app/server"],
      volumeMounts: [
        { name: "keys", mountPath: "/etc/keys" },
        { name: "keys", mountPath: "/etc/one", subPath: "one" },
      ],
    });
  }
  const warnings = (spec: object) => impactOf(podPolicy(spec), snapshotOf(own, CONFIG)).warnings;
  const from = (path: string) => ({ file: { matchPaths: [{ path: "/etc/shadow", fromSource: [{ path }] }] } });
  const tree = (dir: string, recursive = true) => ({ file: { matchDirectories: [{ dir, recursive }] } });

  test.for<[string, object, RegExp]>([
    [
      "its source is the entry point, on AppArmor",
      from("/app/server"),
      /no effect in shop\/Pod\/web, as .* entry point/,
    ],
    [
      "it names a Secret's file",
      blocking("file", "/etc/keys/tls.key"),
      /no effect in .* \/etc\/keys\/ are symbolic links/,
    ],
    ["it names a Secret's folder alone", tree("/etc/keys/", false), /recursive: true/],
    [
      "it names the token",
      blocking("file", "/run/secrets/kubernetes.io/serviceaccount/token"),
      /has no effect, as the files/,
    ],
    ["it goes through /var/run", tree("/var/run/secrets/"), /has no effect, .* Name \/run\/secrets\/ too/],
    ["it goes through /bin", blocking("process", "/bin/sleep"), /may have no effect, .* Name \/usr\/bin\/sleep too/],
    ["it names sh", blocking("process", "/bin/sh", "/usr/bin/sh"), /Name \/usr\/bin\/dash too/],
    ["its source is a link", from("/bin/bash"), /its fromSource \/bin\/bash .* Name \/usr\/bin\/bash too/],
  ])("is told of where %s", ([, spec, why]) => expect(warnings(spec)).toEqual([expect.stringMatching(why)]));

  test.for<[string, object]>([
    ["another source", from("/usr/bin/cat")],
    ["a whole volume", tree("/etc/keys/")],
    ["a file that is mounted by itself", blocking("file", "/etc/one")],
    ["a link beside its real path", blocking("process", "/bin/sleep", "/usr/bin/sleep", "/bin/sh", "/usr/bin/dash")],
    ["a link that is only audited", { ...blocking("process", "/bin/sleep"), action: "Audit" }],
    ...BASELINE_NAMES.map((name): [string, object] => [
      `the baseline's ${name}`,
      { ...baselinePolicy(baselineArgs.parse({ action: "Block" }), name).spec, selector: {} },
    ]),
  ])("is not %s", ([, spec]) => expect(warnings(spec)).toEqual([]));

  test("is an Allow list under the posture audit, unless the program sets it to block", () => {
    expect(impact(podPolicy(ALLOW)).warnings).toEqual([
      expect.stringMatching(/not blocked in shop, as the file posture/),
    ]);
    expect(impact(podPolicy(ALLOW), BLOCK_POSTURE).warnings).toEqual([]);
    expect(impact(podPolicy(ALLOW), { declared: { shop: { file: "block" } } }).warnings).toEqual([]);
  });
});

describe("Allow lists that overlap", () => {
  const snapshot = snapshotOf(fleet, BLOCK_POSTURE);
  const mine = podPolicy({ ...ALLOW, ...app("web") }, "shop", "mine");
  const theirs = podPolicy({ ...ALLOW, selector: { matchLabels: { tier: "front" } } }, "shop", "theirs");
  const warnings = (...stored: any[]) => impactOf(mine, snapshot, stored).warnings;

  test("are to be joined in one set, where nothing more is said", () => {
    expect(warnings(mine, theirs, clusterPolicy(ALLOW, "all"))).toEqual([
      expect.stringMatching(/with that of shop\/theirs and all, as in shop\/Pod\/web\..* one PolicySet/),
    ]);
    expect(impactOfSet([mine, theirs], snapshot, [mine, theirs]).warnings).toEqual([]);
  });

  test("are not a policy's own versions, nor lists of other pods or of another kind", () => {
    const copy = { ...theirs, metadata: { ...theirs.metadata, labels: { [ROLLOUT_LABEL]: "x" } } };
    const network = podPolicy({ network: { matchProtocols: [{ protocol: "tcp" }] }, action: "Allow" });
    const others = [podPolicy({ ...ALLOW, ...app("api") }), podPolicy(ALLOW, "seen"), podPolicy(NO_APT), network];
    expect(warnings(podPolicy(mine.spec, "shop", "mine-0a1b2c3d"), copy, ...others)).toEqual([]);
  });
});

test("a set has one summary, and each kind of warning once, however many policies it has", () => {
  const many = (specOf: (n: number) => object, name: string) =>
    Array.from({ length: 100 }, (_, n) => podPolicy(specOf(n), "shop", `${name}-${n}`));
  const { summary, warnings } = impactOfSet(
    [
      ...many(() => ({ ...NO_APT, ...app("web") }), "fine"),
      ...many((n) => ({ ...NO_APT, ...app(`gone-${n}`) }), "idle"),
      ...many((n) => blocking("process", `/bin/tool-${n}`), "link"),
      hostPolicy({ ...NO_APT, ...LINUX }),
    ],
    snapshotOf(fleet, { ...CONFIG, hostPolicies: true }),
  );
  expect(summary).toMatch(
    /^Its 300 policies for pods select 3 workloads in 1 namespace \(.*\), of which 2 are protected\. Its 1 policy for nodes selects 2 nodes/,
  );
  expect(warnings.map((warning) => warning.split("\n"))).toEqual([
    [expect.stringMatching(/^shop\/idle-0, shop\/idle-1, shop\/idle-2 and 97 more: It does nothing/)],
    [
      ...[0, 1, 2].map((n) => expect.stringContaining(`shop/link-${n}: Its process.matchPaths[0] may have no effect`)),
      expect.stringMatching(/of this kind for shop\/link-3, .* 94 more too/),
    ],
  ]);
});

test("a cluster policy and a pod policy of one name are told of, whichever is new", () => {
  const [wide, own] = [clusterPolicy(NO_APT), podPolicy(NO_APT)];
  const warnings = (policy: any, ...stored: any[]) => impactOf(policy, snapshotOf(fleet, CONFIG), stored).warnings;
  expect(warnings(wide, own)).toEqual([expect.stringMatching(/KubeArmorPolicy shop\/p has the same name/)]);
  expect(warnings(own, wide)).toEqual([expect.stringMatching(/KubeArmorClusterPolicy p has the same name/)]);
  expect(warnings(own, own, podPolicy(NO_APT, "seen"))).toEqual([]);
});
