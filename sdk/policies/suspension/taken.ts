/** Waits until the nodes have taken some policies as they now are. A node counts only on evidence. */
import { isNodeUp } from "../../fleet/node-states.ts";
import { AGENT_DEFAULTS } from "../../kubearmor/agent-config.ts";
import { readAgentNodes, type StoredPolicy } from "../../kubearmor/install/installed.ts";
import { sleep } from "../../model/clock.ts";
import type { Cluster } from "../../model/cluster.ts";
import { formatDuration, SECOND } from "../../model/duration.ts";
import { ApiError, isApiError } from "../../model/errors.ts";
import type { Node, Pod } from "../../model/kubernetes.ts";
import { policyKey } from "../../model/receipt.ts";
import { warning } from "../../model/report.ts";
import { backOff } from "../../model/retry.ts";
import { policyType } from "../../model/security-policy/flatten.ts";
import { appliesTo, appliesToNode } from "../../model/security-policy/selects.ts";
import type { SuspensionReport } from "../../model/suspension.ts";
import { excerpt, listSome } from "../../model/wording.ts";
import { Evidence, type Expectation, policyId, type Standing } from "../in-force/evidence.ts";
import { SharedReading } from "../in-force/shared-reading.ts";
import { isForPods } from "./overlap.ts";
import type { Context } from "./scene.ts";

const LOOKS = { first: SECOND / 10, longest: SECOND };

/** A node stands as the first of these that holds. Only the first two are worth waiting for. */
const STATES = ["silent", "agent-down", "refused", "node-down", "stand-in"] as const;
type State = (typeof STATES)[number];

export type Taken = Pick<SuspensionReport, "unconfirmed" | "standIns" | "notes">;

const OF_POD: Partial<Record<Standing, State>> = {
  awaited: "silent",
  "node-down": "node-down",
  "no-receipt": "stand-in",
};

/** A quota on pods is kept by whichever node has one of them. */
const reachesNode = (policy: StoredPolicy, node: Node): boolean =>
  !isForPods(policy) && (policy.spec.nodeSelector === undefined || appliesToNode(policy.spec, node));

/** A rollout that is under way gives a suspended policy its selector back, and deletes its copies. */
async function readExpectation(cluster: Cluster, policies: StoredPolicy[]): Promise<Expectation> {
  const expectation: Expectation = { present: [], absent: [] };
  for (const { kind, metadata } of policies.filter(isForPods)) {
    const now = await cluster.get<StoredPolicy>(policyType(kind), metadata);
    if (now?.metadata.uid !== metadata.uid) expectation.absent.push(policyId(metadata));
    if (now) expectation.present.push({ key: policyKey(now.metadata), policy: { ...now, kind } });
  }
  return expectation;
}

function look(evidence: Evidence, policies: StoredPolicy[], expectation: Expectation, pods: Pod[]): Map<string, State> {
  const { nodes } = evidence;
  const selecting = [...policies.filter(isForPods), ...expectation.present.map(({ policy }) => policy)];
  const isSelected = (pod: Pod): boolean =>
    selecting.some((each) => appliesTo(each, pod.metadata.namespace ?? "", pod));
  const byNode = Map.groupBy(pods.filter(isSelected), ({ spec }) => spec.nodeName);
  const stateOf = (node: Node): State | undefined => {
    const { name } = node.metadata;
    if (evidence.refusalOn(name, expectation)) return "refused";
    const found = new Set(byNode.get(name)?.map((pod) => OF_POD[evidence.standingOf(pod, expectation)]));
    const isOutdated = expectation.present.some(({ key }) => evidence.hasEarlier(name, key));
    if (isOutdated && evidence.receipts.writesReceipts(name)) found.add("silent");
    if (nodes.agentOn(name) && policies.some((policy) => reachesNode(policy, node))) found.add("stand-in");
    if (found.has("stand-in") && nodes.agentState(name) !== "up") found.add("agent-down");
    const state = STATES.find((each) => found.has(each));
    return state && !isNodeUp(nodes.fleet, name) ? "node-down" : state;
  };
  const states = [...nodes.fleet.all("Node")].map((node) => [node.metadata.name, stateOf(node)] as const);
  return new Map(states.filter((entry): entry is [string, State] => entry[1] !== undefined));
}

function describe(states: Map<string, State>, refusal: string | undefined, timeout: number): Taken {
  const nodes = (...wanted: State[]): string[] =>
    [...states].flatMap(([node, state]) => (wanted.includes(state) ? node : [])).sort();
  const about = (state: State, say: (names: string) => string): string[] =>
    nodes(state).length > 0 ? [say(listSome(nodes(state), 20))] : [];
  const problems = [
    ...about(
      "silent",
      (names) =>
        `After ${formatDuration(timeout)}, no receipt from ${names} shows the change, so the earlier rules may still ` +
        "hold there. See the log of the agent's container `labeller`.",
    ),
    ...about("agent-down", (names) => `The agent on ${names} is not Ready, and takes the change only when it is.`),
    ...about("node-down", (names) => `The change cannot reach ${names}, which is down.`),
    ...about("refused", (names) => `The earlier rules may still hold on ${names}. ${refusal}`),
  ];
  const standIn = about(
    "stand-in",
    (names) =>
      `On ${names} a Ready agent stands in for a receipt. BPF-LSM gives none, nor does any node for a host or ` +
      "network policy, so the change was not seen there.",
  );
  return {
    unconfirmed: nodes("silent", "agent-down", "refused", "node-down"),
    standIns: nodes("stand-in"),
    notes: [...problems.map(warning), ...standIn],
  };
}

/** Its watches last until the client is closed. */
export async function awaitNodes({ cluster, clock, timeout }: Context, policies: StoredPolicy[]): Promise<Taken> {
  if (policies.length === 0) return { unconfirmed: [], standIns: [], notes: [] };
  const deadline = clock.now() + timeout;
  const reading = new SharedReading(cluster, clock);
  const namespaces = new Set(policies.map(({ metadata }) => metadata.namespace));
  const [namespace] = namespaces.size === 1 ? namespaces : [];
  try {
    for (let count = 0; ; count++) {
      // Where no node writes receipts, only the agents' readiness is asked for.
      const evidence =
        (await reading.evidence()) ?? new Evidence(await readAgentNodes(cluster), AGENT_DEFAULTS, () => clock.now());
      const expectation = await readExpectation(cluster, policies);
      const states = look(
        evidence,
        policies,
        expectation,
        policies.some(isForPods) ? await reading.pods(namespace) : [],
      );
      const isAwaited = states.values().some((state) => state === "silent" || state === "agent-down");
      if (!isAwaited || clock.now() >= deadline) {
        const refusals = [...states.keys()].map((node) => evidence.refusalOn(node, expectation));
        return describe(states, refusals.find(Boolean), timeout);
      }
      await sleep(clock, backOff(LOOKS, count));
    }
  } catch (error) {
    if (!isApiError(error)) throw error;
    throw new ApiError(
      error.code,
      `The change is written, but it cannot be seen whether the nodes have taken it. ${excerpt(error.message)}.`,
    );
  }
}
