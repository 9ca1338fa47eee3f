import { expect, test } from "vitest";
import { readAgentNodes } from "../../../sdk/kubearmor/install/installed.ts";
import { awaitReceipt } from "../../../sdk/kubearmor/install/verify/receipt.ts";
import { policyObject, type Settings, Simulation } from "../../simulation/index.ts";

async function verdictOf(receiptMs: number, settings: Settings = {}) {
  const podSpec = { containers: [{ name: "verify", image: "agent" }] };
  const sim = new Simulation({ confined: true, nodes: 1, ...settings }).add({ name: "proof", replicas: 1, podSpec });
  const cluster = sim.connect();
  const nodes = await sim.clock.until(readAgentNodes(cluster));
  sim.agents.receiptMs = () => receiptMs;
  const { metadata: policy } = sim.addObject(policyObject(["/bin/bash"], { namespace: "apps" }));
  const [pod] = sim.pods("apps/proof");
  return sim.clock.until(awaitReceipt({ cluster, clock: cluster.clock, nodes, pod, policy }, 20_000));
}

test("a proof waits for the receipt of its policy", async () => {
  expect(await verdictOf(10_000)).toBeUndefined();
});

test("a node that denies, but gives no receipt in time, is named", async () => {
  expect(await verdictOf(60_000)).toEqual({
    outcome: "unproven",
    detail: expect.stringContaining("for 20s node node-1 gave no receipt"),
  });
});

test("an agent that writes no receipts owes none", async () => {
  expect(await verdictOf(60_000, { receipts: false })).toBeUndefined();
});
