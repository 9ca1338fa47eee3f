/** What is blocked, who is protected, and why not the others. docs/coverage.md explains each field. */
import type { WorkloadRef } from "./glob.ts";
import type { Suspension } from "./suspension.ts";

/** From the weakest to the strongest. */
export const LEVELS = ["unconfined", "confined", "audited", "blocking", "least-privilege"] as const;
export type Level = (typeof LEVELS)[number];

export const isBlocking = (level: Level): boolean => level === "blocking" || level === "least-privilege";

export interface Coverage {
  /** What is blocked, in a sentence. */
  headline: string;
  /** What would raise the workloads to their next levels. */
  nextSteps: string[];
  /** The API server's time, in ISO 8601. */
  takenAt: string;
  /** `uid` is that of kube-system, and `name` the agents' `clusterName`. */
  cluster: { uid: string; name?: string };
  /** Of the workloads in scope. The percentages are rounded down, and absent if there are none. */
  summary: {
    inScope: number;
    /** How many have each level. */
    levels: Record<Level, number>;
    /** How many are `blocking` or `least-privilege`. */
    blocking: number;
    blockingPercent?: number;
    protected: number;
    percent?: number;
  };
  /** `confined` is absent where that could not be found out. */
  newPods: { confined?: boolean; detail: string };
  nodes: NodeCoverage[];
  workloads: WorkloadCoverage[];
  /** The policies that only audit until they are resumed. Absent if that could not be read. */
  suspensions?: Suspension[];
  notes: string[];
}

/** One context of a kubeconfig: its coverage, or else why it cannot be read. */
export interface ClusterCoverage {
  context: string;
  coverage?: Coverage;
  error?: string;
  /** An earlier context that leads to the same cluster. */
  sameAs?: string;
}

export interface CoverageAcross {
  /** In the order in which they were given. */
  clusters: ClusterCoverage[];
  /** The contexts that cannot be read. */
  unread: string[];
  /** Of the clusters that were read, each once. It says nothing of the unread ones. */
  summary: Coverage["summary"];
}

export interface NodeCoverage {
  name: string;
  /** "apparmor", "bpf", "none", or "unknown" for a node with no label. */
  enforcer: string;
  agent: "up" | "down" | "absent";
  /** Whether a sidecar reports what the kernel says of the node's pods. */
  kernelReports: boolean;
  /** Why it still has `agent.startupTaint`, if it does. */
  held?: "starting" | "no-agent" | "no-enforcer" | "agent-down" | "not-removed";
}

/** Why protected pods are under less than their policies say, or are not known to be under them. */
export interface Shortfall {
  reason:
    | "conflict"
    | "awaited"
    | "unconfirmed"
    | "refused"
    | "no-receipt"
    | "no-resync"
    | "too-many-rules"
    | "ignored"
    | "audit-posture"
    | "other-images"
    | "unheard"
    | "uneven"
    | "loose";
  /** The cause and the way out. */
  detail: string;
  pods: { name: string; node: string }[];
}

export interface WorkloadCoverage extends WorkloadRef {
  /** Whether it counts: it has a pod on a node, is no part of KubeArmor, and its namespace is meant to be confined. */
  inScope: boolean;
  /** That of its weakest pod and container. It is `unconfined` unless the workload is protected. */
  level: Level;
  shortfalls: Shortfall[];
  /** A Block policy would be enforced on every one of its pods. */
  protected: boolean;
  /** Unless it is protected: a stable code, and the cause and the way out. */
  reason?: string;
  detail?: string;
  /**
   * If it is protected, the weakest ground for that among its pods. `spec`: the pod names a profile, and that is all.
   * `agent`: BPF-LSM, with the agent up. `kernel`: a recent receipt says that its processes are under the profile.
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
