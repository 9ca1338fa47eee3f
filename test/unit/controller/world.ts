import { randomUUID } from "node:crypto";
import { mutatePod, type Operation } from "../../../sdk/kubearmor/controller/mutation.ts";
import { NodeTracker } from "../../../sdk/kubearmor/controller/nodes.ts";
import { VolumeIndex } from "../../../sdk/kubearmor/controller/volumes.ts";
import type { MixedNodes } from "../../../sdk/kubearmor/injection/decision.ts";
import type { Pools } from "../../../sdk/kubearmor/injection/pools.ts";
import { OUTAGE_LABEL } from "../../../sdk/model/enforcer.ts";
import { anAgent, aNode } from "../../support/controller.ts";

export const NOW = Date.parse("2026-12-25T12:00:00Z");
export const APPARMOR = "container.apparmor.security.beta.kubernetes.io/";

/** The label and the agent of each sort of node. */
const SORTS = {
  apparmor: ["apparmor", anAgent],
  bpf: ["bpf", anAgent],
  none: ["none", anAgent],
  broken: ["apparmor-pending", (name) => anAgent(name, NOW)],
  /** Its sidecar died too, and left the label. */
  silent: ["apparmor", (name) => anAgent(name, NOW - 60_000)],
  joining: [undefined, (name) => anAgent(name, NOW - 1000)],
  unpullable: [undefined, (name) => anAgent(name, NOW - 600_000)],
  agentless: [undefined, () => undefined],
  /** Karpenter made it for a pod that has our affinity. */
  numbered: ["5577006791947779410", (name) => anAgent(name, NOW - 1000)],
  numberedAgentless: ["8674665223082153551", () => undefined],
  numberedUnpullable: ["6129484611666145821", (name) => anAgent(name, NOW - 600_000)],
} satisfies Record<string, [string | undefined, (name: string) => unknown]>;

export type Sort = keyof typeof SORTS;
export const ALL_SORTS = Object.keys(SORTS) as Sort[];
export type NodeSketch = Sort | ({ sort: Sort } & Record<string, unknown>);

/** As the API server applies it: a path must exist up to its last step, and in full to be removed. */
export function applyPatch(object: any, patch: Operation[]): any {
  const result = structuredClone(object);
  for (const { op, path, value } of JSON.parse(JSON.stringify(patch))) {
    const steps = path
      .split("/")
      .slice(1)
      .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    const last = steps.pop();
    const parent = steps.reduce((inner, step) => inner[step], result);
    if (op === "add") parent[last] = value;
    else if (!(last in parent && delete parent[last])) throw new Error(`nothing to remove at ${path}`);
  }
  return result;
}

/** The nodes are n0, n1 and so on. */
export function world(sketches: NodeSketch[], mixedNodes: MixedNodes = "skip", pools: Pools = []) {
  const time = { now: NOW };
  const tracker = new NodeTracker({ now: () => time.now, after: () => () => {} }, pools);
  const volumes = new VolumeIndex();
  const nodes = sketches.map((sketch, index) => {
    const { sort, ...rest } = typeof sketch === "string" ? { sort: sketch } : sketch;
    const [label, agentOn] = SORTS[sort];
    const [node, agent] = [aNode(`n${index}`, label, rest), agentOn(`n${index}`)];
    if (sort === "broken") node.metadata.labels = { [OUTAGE_LABEL]: randomUUID(), ...node.metadata.labels };
    tracker.setNode(node);
    if (agent) tracker.setAgent(agent);
    return node;
  });
  const context = { nodes: tracker.index, volumes, mixedNodes, pools, now: NOW };
  function admit(pod: any) {
    const { outcome, patch } = mutatePod(structuredClone(pod), context);
    return { outcome, patch, pod: applyPatch(pod, patch) };
  }
  return { time, tracker, volumes, nodes, context, admit };
}

export const requiring = (...nodeSelectorTerms: object[]) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});

export const termsOf = (pod: any): any[] | undefined =>
  pod.spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;

export const oneOf = (key: string, ...values: string[]) => ({ key, operator: "In", values });
