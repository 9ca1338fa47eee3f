/** What the monitor counts. Each source is read apart, and throws rather than count what it has seen only in part. */
import type { Gauge } from "@prometheus-io/client";
import { COMMON_FORMAT } from "../engine/record/record.ts";
import { findRuns, type FoundRun } from "../engine/record/store.ts";
import { stateOf } from "../engine/status.ts";
import { readFacts } from "../kubearmor/coverage/coverage.ts";
import { judgeNewPodsByReading } from "../kubearmor/coverage/new-pods.ts";
import { type CoverageFacts, coverWorkloads, enforcerName } from "../kubearmor/coverage/workloads.ts";
import { readSuspensions } from "../kubearmor/suspensions.ts";
import type { Cluster } from "../model/cluster.ts";
import { LEVELS, type WorkloadCoverage } from "../model/coverage.ts";
import type { KubeObject } from "../model/kubernetes.ts";

/** Makes the gauge `kubearmor_NAME`. */
export type NewGauge = (name: string, help: string, ...labels: string[]) => Gauge<string>;
export type Source = (cluster: Cluster, gauge: NewGauge) => Promise<void>;

export const SOURCES = { coverage, suspensions, changes } satisfies Record<string, Source>;

async function coverage(cluster: Cluster, gauge: NewGauge): Promise<void> {
  const { facts, policies } = await readFacts(cluster);
  const forbidden = [...facts.installed.forbidden, ...(policies ? [] : ["KubeArmor's policies"])];
  if (forbidden.length > 0) throw new Error(`Its ClusterRole does not let it list ${forbidden.join(" or ")}.`);
  const workloads = coverWorkloads(facts, policies).filter(({ inScope }) => inScope);
  countWorkloads(workloads, gauge);
  countPods(workloads, facts, gauge);
  countNodes(facts, gauge);
  const { confined } = await judgeNewPodsByReading(facts);
  gauge("injection_off", "1 while new pods are known to start unconfined.").set(Number(confined === false));
}

function countWorkloads(workloads: WorkloadCoverage[], gauge: NewGauge): void {
  const levels = gauge("workloads", "Workloads in scope, by level.", "namespace", "level");
  const short = gauge("workload_shortfalls", "Workloads under less than their policies say.", "namespace", "reason");
  for (const namespace of new Set(workloads.map((workload) => workload.namespace))) {
    for (const level of LEVELS) levels.set({ namespace, level }, 0);
  }
  for (const { namespace, level, shortfalls } of workloads) {
    levels.inc({ namespace, level });
    for (const reason of new Set(shortfalls.map((shortfall) => shortfall.reason))) short.inc({ namespace, reason });
  }
}

/** The reasons of a pod that lacks a profile although nobody meant it to. */
const MISSED = ["no-profile", "mixed-nodes"];

const createdAt = (object?: KubeObject): string => object?.metadata.creationTimestamp ?? "";

function countPods(workloads: WorkloadCoverage[], { nodes, installed }: CoverageFacts, gauge: NewGauge): void {
  const unprotected = gauge("unprotected_pods", "Pods in scope that no policy is enforced on.", "namespace", "reason");
  const missed = gauge("pods_started_unconfined", "Pods that the webhook should have given a profile.", "namespace");
  // Pods from before the webhook wait for a restart, which is no fault.
  const since = nodes.fleet.all("Pod").filter((pod) => createdAt(pod) > createdAt(installed.webhook));
  const newPods = new Set(since.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));
  for (const { namespace, unprotectedPods } of workloads) {
    for (const { name, reason } of unprotectedPods) {
      unprotected.inc({ namespace, reason });
      if (MISSED.includes(reason) && newPods.has(`${namespace}/${name}`)) missed.inc({ namespace });
    }
  }
}

function countNodes({ nodes }: CoverageFacts, gauge: NewGauge): void {
  const all = gauge("nodes", "Nodes, by their enforcer and the state of their agent.", "enforcer", "agent");
  // By name, or a cluster in which some agent is always starting would look like one with an agent that stays down.
  const down = gauge("agent_down", "1 for each node whose agent is not Ready.", "node");
  for (const { metadata } of nodes.fleet.all("Node")) {
    const agent = nodes.agentState(metadata.name);
    all.inc({ enforcer: enforcerName(nodes, metadata.name), agent });
    if (agent === "down") down.set({ node: metadata.name }, 1);
  }
}

async function suspensions(cluster: Cluster, gauge: NewGauge): Promise<void> {
  const suspended = gauge("policy_suspended", "1 for each policy that is suspended.", "policy");
  for (const { policy } of await readSuspensions(cluster)) suspended.set({ policy }, 1);
}

async function changes(cluster: Cluster, gauge: NewGauge): Promise<void> {
  const states = gauge("change_state", "1 for each recorded change, in its state.", "change", "kind", "state");
  for (const run of await findRuns(cluster)) {
    states.set({ change: run.name, kind: run.kind ?? "restart", state: recordedState(run) }, 1);
  }
}

function recordedState(run: FoundRun): string {
  try {
    const { state } = stateOf(run.open(COMMON_FORMAT), null);
    return state === "planned" ? "unfinished" : state;
  } catch {
    return "unreadable";
  }
}
