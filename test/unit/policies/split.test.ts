import { describe, expect, test } from "vitest";
import { judgeSplits, keepsSelector, splitBy } from "../../../sdk/policies/impact/split.ts";
import { clusterPolicy, CONFIG, fleetOf, NO_APT, podPolicy, snapshotOf } from "./fixtures.ts";

const CANARY = { track: "canary" };
const canaries = (rest = {}, name = "p") =>
  podPolicy({ selector: { matchLabels: CANARY }, ...NO_APT, ...rest }, "shop", name);

const under = (localhostProfile: string, name = "app") => ({
  name,
  securityContext: { appArmorProfile: { type: "Localhost", localhostProfile } },
});
const ownedBy = (kind: string, name: string) => [{ apiVersion: "apps/v1", kind, name, uid: name, controller: true }];

function aPod(name: string, labels = {}, { metadata, spec, status }: any = {}): any {
  return {
    metadata: { name, namespace: "shop", uid: name, labels: { app: "web", ...labels }, ...metadata },
    spec: { nodeName: "aa", containers: [under("kubearmor-shop-web-app")], ...spec },
    status: { phase: "Running", ...status },
  };
}
const PAIR = [aPod("web-1", CANARY), aPod("web-2")];

function verdictOn(policy: any, pods: any[], { stored = [], owners = [] }: { stored?: any[]; owners?: any[] } = {}) {
  const fleet = fleetOf({});
  fleet.set("Node", { metadata: { name: "aa2", uid: "aa2", labels: { "kubearmor.io/enforcer": "apparmor" } } });
  for (const pod of pods) fleet.set("Pod", pod);
  for (const owner of owners) fleet.set(owner.kind, owner);
  return judgeSplits(policy, splitBy(policy, snapshotOf(fleet, CONFIG) as any), stored);
}

test("a selector that takes some of a profile's pods is refused, with the pods, the label and the way out", () => {
  const { refusal } = verdictOn(canaries(), [...PAIR, aPod("web-3", { other: "label" })]);
  expect(refusal?.split("\n")).toEqual([
    expect.stringContaining("would split pods that share an AppArmor profile"),
    "  On node aa, of the pods under kubearmor-shop-web-app, it selects shop/web-1 but not shop/web-2 and shop/web-3: " +
      "they differ in the label track=canary.",
    expect.stringContaining("Select all of these pods or none, or replace them first"),
  ]);
});

test.each<[string, any, any[], string]>([
  [
    "an Allow list that leaves a label out",
    clusterPolicy({
      selector: { matchExpressions: [{ key: "label", operator: "NotIn", values: ["track=canary"] }] },
      action: "Allow",
      ...NO_APT,
    }),
    PAIR,
    "selects shop/web-2 but not shop/web-1: they differ in the label track=canary",
  ],
  [
    "a namespace whose name joins to the same text as another's",
    podPolicy({ selector: { matchLabels: { app: "web" } }, ...NO_APT }),
    [aPod("web-1"), aPod("app-1", {}, { metadata: { namespace: "shop-web" } })],
    "but not shop-web/app-1: they differ in their namespace",
  ],
  [
    "one of two containers that were given one name",
    podPolicy({ selector: { matchLabels: { "kubearmor.io/container.name": "[app]" } }, ...NO_APT }),
    [aPod("web-1", {}, { spec: { containers: [under("kubearmor-web"), under("kubearmor-web", "proxy")] } })],
    "they differ in the container's name",
  ],
])("so is %s", (_, policy, pods, expected) => {
  expect(verdictOn(policy, pods).refusal).toContain(expected);
});

test("no pod need be read where a version that blocks is in force with the same selector", () => {
  const versions = [canaries(), canaries({ action: "Audit" }), canaries({}, "other"), canaries({ selector: {} })];
  expect(versions.map((stored) => keepsSelector(canaries(), [stored]))).toEqual([true, false, false, false]);
});

test("a refusal describes three profiles, and counts the rest", () => {
  const pods = ["a", "b", "c", "d", "e"].flatMap((name) => {
    const spec = { containers: [under(`kubearmor-${name}`)] };
    return [aPod(`${name}-1`, CANARY, { spec }), aPod(`${name}-2`, {}, { spec })];
  });
  expect(verdictOn(canaries(), pods).refusal).toMatch(/kubearmor-c,.*\n.*2 more profiles/);
});

const beside = (rest: object) => [PAIR[0], aPod("web-2", {}, rest)];
const both = (rest: object) => [aPod("web-1", CANARY, rest), aPod("web-2", {}, rest)];

test.each<[string, any[], any?]>([
  ["it takes them all", PAIR, canaries({ selector: { matchLabels: { app: "web" } } })],
  ["it takes none", PAIR, canaries({ selector: { matchLabels: { app: "api" } } })],
  ["it only audits", PAIR, canaries({ action: "Audit" })],
  ["they have a profile each", beside({ spec: { containers: [under("kubearmor-shop_web_app_0f")] } })],
  ["they are on different nodes", beside({ spec: { nodeName: "aa2" } })],
  ["the other is being deleted", beside({ metadata: { deletionTimestamp: "2026-12-25T12:00:00Z" } })],
  ["the other has finished", beside({ status: { phase: "Succeeded" } })],
  ["they are on BPF-LSM", both({ spec: { nodeName: "bpf" } })],
  ["their profile is not KubeArmor's", both({ spec: { containers: [under("custom")] } })],
  [
    "no policy is enforced in their namespace",
    both({ metadata: { namespace: "kube-system" } }),
    podPolicy(canaries().spec, "kube-system"),
  ],
])("nothing is said if %s", (_, pods, policy = canaries()) => {
  expect(verdictOn(policy, pods)).toEqual({ refusal: undefined, warnings: [] });
});

describe("a split that the cluster has already", () => {
  const corrected = canaries({ process: { matchPaths: [{ path: "/usr/bin/dpkg" }] } });

  test.each(["p", "p-1a2b3c4d", "p-stage-0123"])("by the policy stored as %s is only warned of", (name) => {
    for (const policy of [canaries(), corrected]) {
      expect(verdictOn(policy, PAIR, { stored: [canaries({}, name)] })).toEqual({
        refusal: undefined,
        warnings: [expect.stringMatching(/already splits.*\n.*shop\/web-1 but not shop\/web-2/)],
      });
    }
  });

  test.each([
    ["another policy", canaries({}, "p-other")],
    ["a version that only audits", canaries({ action: "Audit" })],
    ["a version with another selector", canaries({ selector: { matchLabels: { app: "web" } } })],
  ])("is not one of %s", (_, stored) => {
    expect(verdictOn(canaries(), PAIR, { stored: [stored] }).refusal).toContain("would split");
  });
});

describe("a Deployment whose new pods have the label", () => {
  function rolling({ spec, status }: any = {}, oldLabels = {}) {
    const template = { metadata: { labels: { app: "web", ...CANARY } }, spec: { containers: [{ name: "app" }] } };
    const metadata = (name: string) => ({ name, namespace: "shop", uid: name });
    const owners = [
      { kind: "Deployment", metadata: metadata("web"), spec: { replicas: 2, template, ...spec }, status },
      ...["old", "new"].map((name) => ({
        kind: "ReplicaSet",
        metadata: { ...metadata(name), ownerReferences: ownedBy("Deployment", "web") },
        spec: { replicas: 1, template },
      })),
    ];
    const of = (name: string) => ({ metadata: { ownerReferences: ownedBy("ReplicaSet", name) } });
    return { owners, pods: [aPod("old-1", oldLabels, of("old")), aPod("new-1", CANARY, of("new"))] };
  }

  test("is only warned of while its old pods go", () => {
    const { owners, pods } = rolling();
    expect(verdictOn(canaries(), pods, { owners })).toEqual({
      refusal: undefined,
      warnings: [expect.stringContaining("That ends with their rollout")],
    });
  });

  test.each([
    ["is paused", { spec: { paused: true } }],
    ["has stalled", { status: { conditions: [{ type: "Progressing", status: "False" }] } }],
  ])("is refused if its rollout %s", (_, state) => {
    const { owners, pods } = rolling(state);
    expect(verdictOn(canaries(), pods, { owners }).refusal).toContain("shop/new-1 but not shop/old-1");
  });

  test("is refused if a pod that stays shares their profile", () => {
    const { owners, pods } = rolling();
    expect(verdictOn(canaries(), [...pods, aPod("debug")], { owners }).refusal).toContain("shop/debug");
  });
});
