/** Rollouts and `coverage` go by a node's receipts, so a proof shows that those work too. */
import { slimPod } from "../../../fleet/slim.ts";
import { type Clock, sleep } from "../../../model/clock.ts";
import { type Cluster, RESOURCES } from "../../../model/cluster.ts";
import { formatDuration, SECOND } from "../../../model/duration.ts";
import type { Metadata, Pod } from "../../../model/kubernetes.ts";
import { policyKey } from "../../../model/receipt.ts";
import { AGENTS } from "../../agents.ts";
import type { AgentNodes } from "../../injection/nodes.ts";
import { Receipts } from "../../receipts.ts";
import { unproven, type Verdict } from "./judge.ts";
import { CONTAINER } from "./objects.ts";

interface Subject {
  cluster: Cluster;
  clock: Clock;
  nodes: AgentNodes;
  pod: Pod;
  policy: Metadata;
}

/** Undefined once the node's receipt has the policy in the pod's profile, and where no receipt is to be expected. */
export async function awaitReceipt(
  { cluster, clock, nodes, pod, policy }: Subject,
  timeout: number,
): Promise<Verdict | undefined> {
  const { nodeName, containers } = pod.spec;
  const container = containers.find(({ name }) => name === CONTAINER);
  let serverTime = 0;
  const receipts = new Receipts(nodes, () => serverTime);
  if (!container || !receipts.writesReceipts(nodeName)) return undefined;
  const deadline = clock.now() + timeout;
  for (; clock.now() <= deadline; await sleep(clock, SECOND)) {
    const agents = await cluster.list<Pod>(RESOURCES.Pod, { ...AGENTS, fieldSelector: `spec.nodeName=${nodeName}` });
    for (const agent of agents) nodes.fleet.set("Pod", slimPod(agent));
    serverTime = await cluster.serverTime();
    const rules = receipts.rulesOf(pod, container);
    if (rules.state === "unknowable" || (rules.state === "loaded" && rules.policies.has(policyKey(policy)))) return;
  }
  return unproven(
    `The pod was denied, but for ${formatDuration(timeout)} node ${nodeName} gave no receipt for its policy, so no ` +
      "rollout would pass there. See the log of the agent's container `labeller`.",
  );
}
