import { expect, test } from "vitest";
import { selectedContainers, selects } from "../../../sdk/model/security-policy/selects.ts";

const pod = {
  namespace: "shop",
  labels: { app: "web", tier: "front", "pod-template-hash": "abc" },
  containers: ["app", "proxy"],
};
const namespaced = (selector: object, namespace = "shop") => ({ metadata: { namespace }, spec: { selector } });
const clusterWide = (...matchExpressions: object[]) => ({ metadata: {}, spec: { selector: { matchExpressions } } });
const by = (key: string, operator: string, ...values: string[]) => ({ key, operator, values });

test.for([
  ["no selector takes its whole namespace", { metadata: { namespace: "shop" } }, true],
  ["a policy stays in its namespace", namespaced({ matchLabels: { app: "web" } }, "bank"), false],
  ["every one of matchLabels must hold", namespaced({ matchLabels: { app: "web", tier: "back" } }), false],
  ["a revision's hash is not seen", namespaced({ matchLabels: { "pod-template-hash": "abc" } }), false],
  ["any one of several In holds", clusterWide(by("label", "In", "app=db"), by("label", "In", "app=web")), true],
  ["NotIn after In is ignored", clusterWide(by("label", "In", "app=web"), by("label", "NotIn", "tier=front")), true],
  ["In after NotIn is ignored", clusterWide(by("label", "NotIn", "app=db"), by("label", "In", "app=cache")), true],
  ["NotIn keeps a label out", namespaced({ matchExpressions: [by("label", "NotIn", "app=db", "app=web")] }), false],
  ["a cluster policy with no selector takes all", clusterWide(), true],
  [
    "a namespace's In outranks NotIn",
    clusterWide(by("namespace", "NotIn", "shop"), by("namespace", "In", "shop")),
    true,
  ],
  ["an empty In of namespaces takes none", clusterWide(by("namespace", "In")), false],
  ["namespaces and labels must both hold", clusterWide(by("namespace", "In", "shop"), by("label", "In", "a=b")), false],
] as const)("%s", ([, policy, expected]) => {
  expect(selects(policy, pod)).toBe(expected);
});

test.for([
  ["[proxy, log]", ["proxy"]],
  ["[]", ["app", "proxy"]],
  ["proxy", []],
] as const)("the container list %s selects %j", ([list, expected]) => {
  const policy = namespaced({ matchLabels: { app: "web", "kubearmor.io/container.name": list } });
  expect(selectedContainers(policy, pod)).toEqual(expected);
});
