/** Proves on real pods that a policy blocks. */
import type { Cluster } from "../../../model/cluster.ts";
import { onApiError } from "../../../model/errors.ts";
import type { Proof, ProofOutcome, Verification } from "../../../model/verification.ts";
import { excerpt, listSome } from "../../../model/wording.ts";
import { maySeeWebhooks, readAgentNodes, readInstalled } from "../installed.ts";
import type { Verdict } from "./judge.ts";
import { admittingNamespace, candidateNamespaces } from "./namespace.ts";
import { runProof } from "./proof-run.ts";
import { recordProof } from "./record.ts";
import { chooseSamples, type Sample } from "./samples.ts";
import { timeoutsOf } from "./timeouts.ts";

export interface VerifySettings {
  /** Without it, the first that the install confines and that admits the pod. */
  namespace?: string;
  /** How long a pod may take to start, and again how long its rules may take to arrive. */
  timeout: string;
  /** Repeats a proof that fails, so that a passing fault, such as one lost call to the webhook, does not count. */
  confirmFailure?: boolean;
  signal?: AbortSignal;
  onStatus?: (message: string) => void;
}

const SECOND_PROOF: Record<ProofOutcome, string> = {
  passed: "A second proof passed",
  failed: "A second proof failed too",
  unproven: "A second proof could not be made",
};

const notTried = (...notes: string[]): Verification => ({ outcome: "unproven", proofs: [], notes });

export function verifyEnforcement(cluster: Cluster, settings: VerifySettings): Promise<Verification> {
  const forbidden = ({ message }: Error): Verification => notTried(`A permission is missing: ${excerpt(message)}.`);
  return attempt(cluster, settings).catch(onApiError([403], forbidden));
}

async function attempt(cluster: Cluster, settings: VerifySettings): Promise<Verification> {
  const timeouts = timeoutsOf(settings.timeout);
  const [nodes, installed] = await Promise.all([readAgentNodes(cluster), readInstalled(cluster)]);
  const { samples, notes } = chooseSamples(nodes);
  const candidates = candidateNamespaces({ nodes, installed }, samples, settings.namespace);
  if (!samples[0]) return notTried(...notes);
  if (!maySeeWebhooks(installed) && settings.namespace === undefined) {
    return notTried(...notes, "The caller may not list webhooks, to find a namespace that is injected; name one.");
  }
  const place = await admittingNamespace(cluster, candidates, samples[0], timeouts);
  if ("refusal" in place) return notTried(...notes, place.refusal);

  const { home } = place;
  const namespace = home.metadata.name;
  const whole = notes.length === 0;
  settings.onStatus?.(`Proving that a policy blocks, on ${listSome(samples.map(({ node }) => node))}`);
  const prove = async (sample: Sample): Promise<Proof> => {
    const { node, enforcer, pool, daemonSet } = sample;
    const proveOnce = (): Promise<Verdict> =>
      runProof({ cluster, nodes, home, sample, timeouts, signal: settings.signal });
    let verdict = await proveOnce();
    if (verdict.outcome === "failed" && settings.confirmFailure) {
      settings.onStatus?.(`The proof failed on ${node}; making it once more`);
      const second = await proveOnce();
      const first = second.outcome === "passed" ? ` The first had failed: ${verdict.detail}` : "";
      notes.push(`${SECOND_PROOF[second.outcome]} on ${node}.${first}`);
      // Only evidence that it works outweighs the failure.
      if (second.outcome !== "unproven") verdict = second;
    }
    const proof = { node, enforcer, pool, ...verdict };
    const note = await recordProof(cluster, proof, daemonSet);
    if (note !== undefined) notes.push(note);
    return proof;
  };
  const running = samples.map(prove);
  // Every proof must have removed its pod before an error closes the connection.
  await Promise.allSettled(running);
  const proofs = await Promise.all(running);
  return { outcome: worstOf(proofs, whole), namespace, proofs, notes };
}

function worstOf(proofs: Proof[], everyPoolTried: boolean): ProofOutcome {
  if (proofs.some(({ outcome }) => outcome === "failed")) return "failed";
  return everyPoolTried && proofs.every(({ outcome }) => outcome === "passed") ? "passed" : "unproven";
}
