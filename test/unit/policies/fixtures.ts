import type { Alert } from "../../../sdk/model/alert.ts";
import { Fleet } from "../../../sdk/fleet/fleet.ts";
import { AGENT_DEFAULTS, type AgentConfig } from "../../../sdk/kubearmor/agent-config.ts";
import { AgentNodes } from "../../../sdk/kubearmor/injection/nodes.ts";
import { allWorkloads } from "../../../sdk/fleet/workload.ts";

export const CONFIG = { ...AGENT_DEFAULTS, version: "v1.7.4" };

const READY = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };

export interface PodOptions {
  labels?: Record<string, string>;
  node?: string;
  confined?: boolean;
}

/** A cluster with the nodes `aa` and `bpf`, each with its agent, and a bare pod for each "namespace/name". */
export function fleetOf(pods: Record<string, PodOptions>, annotations: Record<string, object> = {}): Fleet {
  const fleet = new Fleet();
  const add = (key: string, { labels, node = "bpf", confined = true }: PodOptions) => {
    const [namespace, name] = key.split("/") as [string, string];
    const own = { "kubernetes.io/metadata.name": namespace };
    fleet.set("Namespace", {
      metadata: { name: namespace, uid: namespace, labels: own, annotations: annotations[namespace] as never },
    });
    const profile = { type: "Localhost", localhostProfile: `kubearmor-${namespace}-${name}-app` };
    const securityContext = node === "aa" && confined ? { appArmorProfile: profile } : undefined;
    fleet.set("Pod", {
      metadata: { name, namespace, uid: key, labels: { app: name, ...labels } },
      spec: { nodeName: node, containers: [{ name: "app", securityContext }] },
      status: READY,
    });
  };
  for (const [name, enforcer] of Object.entries({ aa: "apparmor", bpf: "bpf" })) {
    const labels = { "kubearmor.io/enforcer": enforcer, "kubernetes.io/os": "linux" };
    fleet.set("Node", { metadata: { name, uid: name, labels }, status: READY });
    add(`kubearmor/agent-${name}`, { labels: { "kubearmor-app": "kubearmor" }, node: name });
  }
  for (const [key, options] of Object.entries(pods)) add(key, options);
  return fleet;
}

/** The fleet as a preview reads it, under a webhook that takes the namespaces which `namespaceSelector` matches. */
export const snapshotOf = (fleet: Fleet, config?: AgentConfig, namespaceSelector = {}) => ({
  nodes: new AgentNodes(fleet),
  installed: { webhook: { metadata: { name: "kubearmor", uid: "webhook" } }, namespaceSelector, forbidden: [] },
  workloads: Map.groupBy(allWorkloads(fleet), ({ namespace }) => namespace),
  config,
});

export const podPolicy = (spec: object, namespace = "shop", name = "p"): any => ({
  apiVersion: "security.kubearmor.com/v1",
  kind: "KubeArmorPolicy",
  metadata: { name, namespace },
  spec,
});
export const clusterPolicy = (spec: object, name = "p"): any => ({
  ...podPolicy(spec),
  kind: "KubeArmorClusterPolicy",
  metadata: { name },
});
export const hostPolicy = (spec: object): any => ({ ...clusterPolicy(spec), kind: "KubeArmorHostPolicy" });

export const NO_APT = { process: { matchPaths: [{ path: "/usr/bin/apt" }] } };
export const EVERYTHING = { matchDirectories: [{ dir: "/", recursive: true }] };

export const event = (operation: string, target: string, more: Partial<Alert> = {}): Alert => ({
  ...{ time: "", node: "bpf", namespace: "shop", pod: "web", container: "app" },
  ...{ operation, program: "/bin/sh", target, resource: target, data: "flags=O_RDONLY", result: "Passed" },
  ...more,
});
