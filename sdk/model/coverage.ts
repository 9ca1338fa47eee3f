/** Who is protected, and why not the others. docs/coverage.md explains each field. */
import type { WorkloadRef } from "./glob.ts";

export interface Coverage {
  /** The API server's time, in ISO 8601. */
  takenAt: string;
  /** `uid` is that of kube-system, and `name` the agents' `clusterName`. */
  cluster: { uid: string; name?: string };
  /** Of the workloads in scope. `percent` is rounded down, and absent if there are none. */
  summary: { inScope: number; protected: number; percent?: number };
  /** `confined` is absent where that could not be found out. */
  newPods: { confined?: boolean; detail: string };
  nodes: NodeCoverage[];
  workloads: WorkloadCoverage[];
  notes: string[];
}

export interface NodeCoverage {
  name: string;
  /** "apparmor", "bpf", "none", or "unknown" for a node with no label. */
  enforcer: string;
  agent: "up" | "down" | "absent";
  /** Whether a sidecar reports what the kernel says of the node's pods. */
  kernelReports: boolean;
}

export interface WorkloadCoverage extends WorkloadRef {
  /** Whether it counts: it has a pod on a node, is no part of KubeArmor, and its namespace is meant to be confined. */
  inScope: boolean;
  /** A Block policy would be enforced on every one of its pods. */
  protected: boolean;
  /** Unless it is protected: a stable code, and the cause and the way out. */
  reason?: string;
  detail?: string;
  /**
   * If it is protected, the weakest ground for that among its pods. `spec`: the pod names a profile, and no sidecar
   * reports. `agent`: BPF-LSM, with the agent up. `kernel`: the kernel confirms the profile.
   */
  evidence?: "spec" | "agent" | "kernel";
  /** How many of its pods are on a node. */
  pods: number;
  unprotectedPods: { name: string; node: string; reason: string }[];
  nodes: string[];
  /** Of its nodes. */
  enforcers: string[];
  agentsUp: boolean;
  /** The AppArmor profiles that its pods name for each container. `null` leaves it to the runtime. */
  containers: { name: string; profiles: (string | null)[] }[];
  /** Those that select it. Absent if policies could not be read. */
  policies?: { kind: string; name: string; action?: string }[];
}
