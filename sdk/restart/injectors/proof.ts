/** What it takes to prove that an injector works, and what a proof can find. */
import type { Node } from "../../model/kubernetes.ts";
import type { Registration } from "./registration.ts";

export interface ProofOptions {
  /** Injected namespaces. The first that admits the probe is used. */
  namespaces: readonly string[];
  /** The AppArmor nodes whose agents are up. */
  nodes: readonly Node[];
  registration?: Registration;
  /** The probe's image, which is never pulled, for clusters that admit only some. */
  image?: string;
  /** Dry runs alone: leaves out the Binding, for which a pod has to exist. */
  readOnly?: boolean;
  /** Proves a webhook that is switched off as it would be if it were on. */
  asIfOn?: boolean;
}

export interface Proof {
  /**
   * - `injects`: a new pod for an AppArmor node gets a profile, and can be bound.
   * - `answers`: there is no AppArmor node, and the webhook does not hold pods up.
   * - `bare`, `silent`, `no-bindings`, `switched-off`: pods start, unconfined.
   * - `blocks`: the webhook keeps pods from running.
   */
  verdict: "injects" | "answers" | "untested" | "bare" | "silent" | "no-bindings" | "switched-off" | "blocks";
  /** Sentences, the first in lower case. */
  detail: string;
}

export const NO_NAMESPACE: Proof = { verdict: "untested", detail: "no namespace is injected yet." };

export const refusedDryRun = (message: string): Proof => ({
  verdict: "untested",
  detail: `the cluster refuses a dry-run pod: ${message}.`,
});
