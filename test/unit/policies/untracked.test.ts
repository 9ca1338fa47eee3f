/** A rule that would block in an untracked namespace, which the agent does not spare on BPF-LSM. */

import { expect, test } from "vitest";
import { policyObject, Simulation } from "../../simulation/index.ts";
import { APT } from "./stages.ts";

const AUDITED = { annotations: { "kubearmor-policy": "audited" } };
const SPARING = { matchExpressions: [{ key: "namespace", operator: "NotIn", values: ["kubearmor"] }] };

function rollOut({ enforcer = "bpf", namespace = "kubearmor", podMetadata = {}, selector = {} }) {
  const sim = new Simulation({ confined: true }).add({ name: "web" }, { name: "tool", namespace, podMetadata });
  sim.install();
  for (const { metadata } of sim.store.all("Node"))
    sim.edit("Node", metadata.name, { metadata: { labels: { "kubearmor.io/enforcer": enforcer } } });
  return { sim, done: sim.rollOut(policyObject([APT], { selector }), {}) };
}

test("it is refused with the way out, and nothing is written", async () => {
  const { sim, done } = rollOut({});
  await expect(done).rejects.toThrow(/^Pods in kubearmor are selected by guard\..*excludeNamespaces/);
  expect(sim.store.all("KubeArmorClusterPolicy")).toEqual([]);
});

test.each([
  ["on AppArmor", { enforcer: "apparmor" }],
  ["in kube-system, which the agent always only audits", { namespace: "kube-system" }],
  ["for a pod that is annotated as ours are", { podMetadata: AUDITED }],
  ["once the namespace is excluded", { selector: SPARING }],
])("it is rolled out %s", async (_, given) => {
  expect(await rollOut(given).done).toMatchObject({ state: "complete" });
});
