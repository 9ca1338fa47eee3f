/** Proves on real pods that a policy blocks. */
import { AgentNodes } from "../../injectors/kubearmor/nodes.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { isApiError } from "../../model/errors.ts";
import type { Proof, ProofOutcome, Verification } from "../../model/verification.ts";
import { excerpt, listSome } from "../../model/wording.ts";
import { readAgentFleet, readInstalled } from "../installed.ts";
import { admittingNamespace, candidateNamespaces } from "./namespace.ts";
import { patienceOf } from "./patience.ts";
import { recordProof } from "./record.ts";
import { chooseSamples, type Sample } from "./samples.ts";
import { runTrial } from "./trial.ts";

export interface VerifySettings {
  /** Without it, the first that the install confines and that admits the pod. */
  namespace?: string;
  /** How long a pod may take to start, and again how long its rules may take to arrive. */
  timeout: string;
  signal?: AbortSignal;
  onStatus?: (message: string) => void;
}

export async function verifyEnforcement(cluster: Cluster, settings: VerifySettings): Promise<Verification> {
  try {
    return await attempt(cluster, settings);
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    return { outcome: "unproven", proofs: [], notes: [`A permission is missing: ${excerpt(error.message)}.`] };
  }
}

async function attempt(cluster: Cluster, settings: VerifySettings): Promise<Verification> {
  const patience = patienceOf(settings.timeout);
  const [fleet, installed] = await Promise.all([readAgentFleet(cluster), readInstalled(cluster)]);
  const { samples, notes } = chooseSamples([...fleet.all("Node")], new AgentNodes(fleet));
  const candidates = candidateNamespaces([...fleet.all("Namespace")], installed, samples, settings.namespace);
  if (!samples[0]) return { outcome: "unproven", proofs: [], notes };
  if (installed.forbidden.includes(RESOURCES.MutatingWebhookConfiguration.kind) && settings.namespace === undefined) {
    const note = "The caller may not list webhooks, to find a namespace that is injected; name one.";
    return { outcome: "unproven", proofs: [], notes: [...notes, note] };
  }
  const place = await admittingNamespace(cluster, candidates, samples[0], patience);
  if ("refusal" in place) return { outcome: "unproven", proofs: [], notes: [...notes, place.refusal] };

  const { home } = place;
  const namespace = home.metadata.name;
  const whole = notes.length === 0;
  settings.onStatus?.(`Proving that a policy blocks, on ${listSome(samples.map(({ node }) => node))}`);
  const prove = async (sample: Sample): Promise<Proof> => {
    const { node, enforcer, pool, daemonSet } = sample;
    const verdict = await runTrial({ cluster, home, sample, patience, signal: settings.signal });
    const proof = { node, enforcer, pool, ...verdict };
    const note = await recordProof(cluster, proof, daemonSet);
    if (note !== undefined) notes.push(note);
    return proof;
  };
  const trials = samples.map(prove);
  // Each must have cleaned up before an error closes the connection.
  await Promise.allSettled(trials);
  const proofs = await Promise.all(trials);
  return { outcome: worstOf(proofs, whole), namespace, proofs, notes };
}

function worstOf(proofs: Proof[], everyPoolTried: boolean): ProofOutcome {
  if (proofs.some(({ outcome }) => outcome === "failed")) return "failed";
  return everyPoolTried && proofs.every(({ outcome }) => outcome === "passed") ? "passed" : "unproven";
}
