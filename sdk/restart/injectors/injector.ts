import type { Workload } from "../../fleet/workload.ts";
import type { Cluster } from "../../model/cluster.ts";
import type { WorkloadRef } from "../../model/glob.ts";
import type { Labels, Pod } from "../../model/kubernetes.ts";
import type { Skip } from "../../model/reasons.ts";
import type { Goal } from "../plan/candidate.ts";
import type { Proof, ProofOptions } from "./proof.ts";

/** A merge patch for a pod template's metadata. */
export interface MetadataPatch {
  labels?: Record<string, string | null>;
  annotations?: Record<string, string | null>;
}

/** How injection is turned off, and on again, for one workload. */
export type Exemption =
  | {
      by: "webhook";
      webhook: string;
      /** The keys of the workloads that any run has exempted. They outlive that run's record. */
      list(): Promise<string[]>;
      set(workload: WorkloadRef, exempt: boolean): Promise<void>;
    }
  | {
      by: "template";
      key: string;
      value: string;
      /** The key's value on a pod or a template. */
      read(metadata: { labels?: Labels; annotations?: Labels } | undefined): string | undefined;
      /** `former` is the value that the opt-out replaced, if any. */
      patch(exempt: boolean, former?: string): MetadataPatch;
    };

/** What is particular to whatever changes pods as they are created. */
export interface Injector extends Goal {
  /** What was assumed because it cannot be seen yet. */
  assumptions: string[];
  /** What cannot be checked, and so weakens the word "current". */
  caveats?(now: number): string[];
  /** Where injection must be seen to work; `undefined` stands for any node. */
  probeNodes(): (string | undefined)[];
  /** Makes a pod fit for a dry run in which the injector acts as it would on `node`. */
  aimProbe(pod: Pod, node: string | undefined): Pod;
  /** Turns the answer to a dry run of `aimProbe`'s pod into the pod that would run on `node`. */
  landProbe?(admitted: Pod, sent: Pod, node: string | undefined): Pod;
  /** Why the successor of this stale pod would not be injected, where that is known without a dry run. */
  predictSkip?(workload: Workload, pod: Pod): Skip | undefined;
  /** Proves by dry runs, and a Binding, that it injects. */
  prove?(cluster: Cluster, options: ProofOptions): Promise<Proof>;
  /** Selects the nodes on which a pod is injected. */
  nodeSelector?: Labels;
  /** Why an injected pod could not start at present. */
  trouble(): string | undefined;
  /** For a pod that is stale because it has lost what it was given: what happened, as a clause about the pod. */
  loss?(pod: Pod): string | undefined;
  exemption?: Exemption;
}
