import { expect, test } from "vitest";
import { findLostExemptions } from "../../../sdk/kubearmor/install/lost-exemptions.ts";
import { CARRIED_ARGUMENTS, refuseLostSettings } from "../../../sdk/kubearmor/install/lost-settings.ts";

const takeOver =
  (old, stated = []) =>
  () =>
    refuseLostSettings({ namespace: "old", config: {}, flags: [], ...old }, "security", stated);

test.for([
  [{ config: { defaultFilePosture: "block" } }, 'defaultPosture.file: "block"'],
  [{ flags: ["-defaultNetworkPosture=block"] }, 'defaultPosture.network: "block"'],
  [{ config: { defaultCapabilitiesPosture: "block" } }, 'defaultPosture.capabilities: "block"'],
  [{ flags: ["-enableKubeArmorHostPolicy"] }, "hostPolicies: true"],
  [{ flags: ["--enableKubeArmorHostPolicy=true"] }, "hostPolicies: true"],
  [{ config: { untrackedNs: "kube-system, legacy,old" } }, 'untrackedNamespaces: ["legacy"]'],
])("a takeover from %j is refused until the program states that setting", ([old, needed]) => {
  expect(takeOver(old)).toThrow(`set ${needed}.`);
  expect(takeOver(old, CARRIED_ARGUMENTS)).not.toThrow();
});

test.for([
  { config: { defaultFilePosture: "audit" }, flags: ["-defaultFilePosture=block"] },
  { flags: ["-enableKubeArmorHostPolicy", "-enableKubeArmorHostPolicy=false"] },
  { config: { untrackedNs: "kube-system,kubearmor,old,security" } },
])("a takeover from %j needs nothing stated", (old) => expect(takeOver(old)).not.toThrow());

test.for([
  ["a new name", { name: "new" }, ["shop/Deployment/api", "shop/StatefulSet/db"]],
  [
    "a new Service, known by its resource",
    { name: "new", webhook: "b.svc", mark: "m" },
    ["shop/Deployment/api", "shop/StatefulSet/db"],
  ],
  ["a new name, with one listed", { name: "new", exempt: ["shop/api"] }, ["shop/StatefulSet/db"]],
  ["the same name", {}, []],
  ["another injector", { name: "new", webhook: "b.svc" }, []],
])("the exemptions that are lost under %s", async ([, change, lost]) => {
  const annotations = {
    "pulumi-kubearmor/rolled-back": "shop/Deployment/api,shop/StatefulSet/db",
    "pulumi-kubearmor/resource": "m",
  };
  const cluster: any = {
    list: async () => [{ metadata: { name: "old", annotations }, webhooks: [{ name: "a.svc" }] }],
  };
  expect(
    await findLostExemptions(cluster, { name: "old", webhook: "a.svc", mark: "other", exempt: [], ...change }),
  ).toEqual(lost);
});
