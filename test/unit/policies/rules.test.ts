import { describe, expect, test } from "vitest";
import { UNKNOWN_VALUE } from "../../../sdk/model/unknown.ts";
import { checkObjects } from "../../../sdk/rules/check.ts";
import { readManifests } from "../../sandbox/manifests.ts";
import { lacksSharedManifests, sharedManifest } from "../../support/shared.ts";
import { clusterPolicy, EVERYTHING, hostPolicy, NO_APT, podPolicy } from "./fixtures.ts";

const verdicts = (policy: object) => checkObjects([policy]).map(({ rule, severity }) => `${severity} ${rule}`);
const selecting = (...matchExpressions: object[]) => clusterPolicy({ ...NO_APT, selector: { matchExpressions } });
const root = (more: object) => ({ matchDirectories: [{ dir: "/", recursive: true, ...more }] });

describe("a policy that blocks everything", () => {
  test.each([
    ["by its action", clusterPolicy({ file: EVERYTHING, action: "Block" })],
    ["by default", podPolicy({ process: EVERYTHING })],
    ["by its section's action", podPolicy({ process: { ...EVERYTHING, action: "Block" }, action: "Audit" })],
    ["by a pattern", podPolicy({ file: { matchPatterns: [{ pattern: "/**" }] } })],
    ["on a node", hostPolicy({ nodeSelector: { matchLabels: { a: "b" } }, process: EVERYTHING })],
  ])("is blocked: %s", (_, policy) => expect(verdicts(policy)).toEqual(["block policy-blocks-everything"]));

  test.each([
    ["it audits", root({ action: "Audit" })],
    ["it allows", root({ action: "Allow" })],
    ["it leaves reading", root({ readOnly: true })],
    ["it is for one program", root({ fromSource: [{ path: "/bin/sh" }] })],
    ["it is not recursive", root({ recursive: false })],
    ["its directory is not known yet", root({ dir: UNKNOWN_VALUE })],
  ])("is not one where %s", (_, file) => expect(verdicts(podPolicy({ file }))).toEqual([]));

  test("is only a warning while its action is not known", () => {
    expect(verdicts(podPolicy({ file: EVERYTHING, action: UNKNOWN_VALUE }))).toEqual(["warn policy-blocks-everything"]);
  });
});

describe("a policy that blocks what nearly every program reads", () => {
  const file = (path: string, more = {}) => ({ file: { matchPaths: [{ path, ...more }] } });
  const RESOLVER = file("/etc/resolv.conf");
  const byLabel = (operator: string) => ({ matchExpressions: [{ key: "label", operator, values: ["app=web"] }] });

  test.each([
    ["the resolver's settings", clusterPolicy(RESOLVER)],
    ["glibc's loader", clusterPolicy(file("/lib64/ld-linux-x86-64.so.2"))],
    ["musl's loader", clusterPolicy(file("/lib/ld-musl-aarch64.so.1"))],
    ["a folder above", clusterPolicy({ file: root({ dir: "/usr/lib/" }) })],
    ["by a pattern", clusterPolicy({ file: { matchPatterns: [{ pattern: "/etc/*.conf" }] } })],
    ["for all but some pods", clusterPolicy({ ...RESOLVER, selector: byLabel("NotIn") })],
  ])("is blocked: %s", (_, policy) => {
    expect(verdicts(policy)).toEqual(["block policy-blocks-essentials"]);
    expect(checkObjects([policy])[0]!.message).toMatch(/stops nearly every/);
  });

  test("is a warning where it is for chosen pods or nodes", () => {
    const onNodes = hostPolicy({ ...RESOLVER, nodeSelector: { matchLabels: { a: "b" } } });
    for (const policy of [podPolicy(RESOLVER), onNodes, clusterPolicy({ ...RESOLVER, selector: byLabel("In") })])
      expect(verdicts(policy)).toEqual(["warn policy-blocks-essentials"]);
  });

  test.each([
    ["it audits", { ...RESOLVER, action: "Audit" }],
    ["it leaves reading", file("/etc/resolv.conf", { readOnly: true })],
    ["it is for one program", file("/etc/resolv.conf", { fromSource: [{ path: "/usr/bin/cat" }] })],
    ["the loader may only not be run by name", { process: file("/lib64/ld-linux-x86-64.so.2").file }],
    ["its folder holds none", { file: root({ dir: "/etc/ssh/" }) }],
  ])("is not one where %s", (_, spec) => expect(verdicts(clusterPolicy(spec))).toEqual([]));
});

test.each([
  ["no rules", podPolicy({ action: "Block", process: { matchPaths: [] }, file: null }), "no-rules", /no rules/],
  ["no namespace", { ...podPolicy(NO_APT), metadata: { name: "p" } }, "no-namespace", /metadata.namespace/],
  ["kube-system", podPolicy(NO_APT, "kube-system"), "selects-nothing", /no policy in kube-system/],
  ["no node labels", hostPolicy({ ...NO_APT, nodeSelector: {} }), "selects-nothing", /selects no node/],
  ["no namespaces", selecting({ key: "namespace", operator: "In" }), "selects-nothing", /lists no namespace/],
  [
    "a bare label value",
    selecting({ key: "label", operator: "In", values: ["front"] }),
    "selects-nothing",
    /"tier=front"/,
  ],
  ["no operator", selecting({ key: "namespace", values: ["shop"] }), "selector-ignored", /lacks a key or an operator/],
  [
    "NotIn after In",
    selecting({ key: "label", operator: "In", values: ["a=b"] }, { key: "label", operator: "NotIn", values: ["c=d"] }),
    "selector-ignored",
    /matchExpressions\[1\]/,
  ],
])("a policy with %s gets one warning, which says why", (_, policy, rule, why) => {
  expect(checkObjects([policy])).toMatchObject([
    { rule: `policy-${rule}`, severity: "warn", message: expect.stringMatching(why) },
  ]);
});

test("a spec that a preview does not know raises nothing", () => {
  expect(verdicts({ ...podPolicy({}), spec: UNKNOWN_VALUE })).toEqual([]);
});

test.skipIf(lacksSharedManifests)("none of upstream's 98 examples is blocked", async () => {
  const examples = await readManifests(sharedManifest("kubearmor/policies.yaml"));
  expect(examples).toHaveLength(98);
  expect(checkObjects(examples).filter(({ severity }) => severity === "block")).toEqual([]);
});
