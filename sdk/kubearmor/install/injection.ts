import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { milliseconds } from "../../model/duration.ts";
import { WEBHOOK_CONFIGURATION } from "../../model/installation.ts";
import type { LabelSelector } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL } from "../../model/names.ts";
import { reachesNamespace } from "../../model/provider-namespaces.ts";
import type { ExemptWorkload } from "../../restart/injectors/exemption-cel.ts";
import type { Proof } from "../../restart/injectors/proof.ts";
import {
  isSwitchedOff,
  readRegistration,
  switchWebhook,
  type Registration,
} from "../../restart/injectors/registration.ts";
import { proveInjection } from "../injection/proof.ts";
import { probeNamespaces, readAgentNodes } from "./installed.ts";
import { listed, waitUntilClear } from "./obstacles.ts";
import type { Progress } from "./progress.ts";

/** Which pods the webhook is registered for. */
export interface WebhookScope {
  enabled: boolean;
  namespaceSelector: LabelSelector;
  exempt: ExemptWorkload[];
}

/** A controller that is Ready and reachable works within moments, so the proof waits no longer than this. */
const LONGEST_WAIT = "90s";

/** These verdicts may pass by themselves, once the API server has the registration and the controller the nodes' labels. */
const TRANSIENT: Proof["verdict"][] = ["silent", "bare"];

export async function reachedNamespaces(
  cluster: Cluster,
  { namespaceSelector }: Pick<WebhookScope, "namespaceSelector">,
): Promise<string[]> {
  const all = await cluster.list(RESOURCES.Namespace);
  return probeNamespaces(all, ({ metadata }) => reachesNamespace(namespaceSelector, metadata));
}

export interface ProofWait {
  /** The name of the MutatingWebhookConfiguration. */
  configuration: string;
  enabled: boolean;
  timeout: string;
  /** How a pod starts while the webhook is switched off, such as "unconfined". */
  otherwise: string;
}

/**
 * Waits until a webhook is proved to work, or to be out of the way if injection is off, and switches off one that keeps
 * pods from running. `attempt` gives a proof, or says why there can be none yet.
 */
export async function awaitProof(
  cluster: Cluster,
  { configuration, enabled, timeout, otherwise }: ProofWait,
  attempt: (registration: Registration | undefined) => Promise<Proof | string>,
  { log, signal }: Progress,
): Promise<void> {
  log.status("Testing the webhook with dry runs");
  let proof = { verdict: "untested", detail: "" } as Proof;
  const obstacle = async (): Promise<string | undefined> => {
    const result = await attempt(await readRegistration(cluster, configuration));
    if (typeof result === "string") return result;
    proof = result;
    if (!enabled) return proof.verdict === "injects" ? "new pods are still injected." : undefined;
    return TRANSIENT.includes(proof.verdict) ? `${proof.detail} Nothing was restarted.` : undefined;
  };
  await waitUntilClear(obstacle, timeout, signal);

  if (!enabled) return switchWebhook(cluster, configuration, "on");
  if (proof.verdict === "untested") {
    const registration = await readRegistration(cluster, configuration);
    const stays =
      registration && isSwitchedOff(registration) ? `, so it stays switched off and new pods start ${otherwise}` : "";
    return log.warn(`The webhook could not be tested${stays}: ${proof.detail}`);
  }
  await switchWebhook(cluster, configuration, proof.verdict === "blocks" ? "off" : "on");
  if (proof.verdict === "blocks") {
    throw new Error(
      `The webhook kept pods from running: ${proof.detail}\nIt is switched off, so new pods start ${otherwise}, and ` +
        "nothing was restarted. Remove the cause and run pulumi up again, which tests it and switches it on.",
    );
  }
}

/** `awaitProof`, for KubeArmor's webhook. */
export async function awaitInjection(
  cluster: Cluster,
  scope: WebhookScope,
  timeout: string,
  progress: Progress,
): Promise<void> {
  const limit = milliseconds(timeout) < milliseconds(LONGEST_WAIT) ? timeout : LONGEST_WAIT;
  const namespaces = await reachedNamespaces(cluster, scope);
  async function attempt(registration: Registration | undefined): Promise<Proof | string> {
    const agents = await readAgentNodes(cluster);
    const all = [...agents.fleet.all("Node")];
    const nodes = all.filter(({ metadata }) => agents.enforcingOn(metadata.name) === "apparmor");
    const unlabelled = all.flatMap(({ metadata: { name, labels } }) =>
      agents.agentState(name) === "up" && !labels?.[ENFORCER_LABEL] ? name : [],
    );
    if (unlabelled.length === 0) return proveInjection(cluster, { namespaces, nodes, registration, asIfOn: true });
    return `the agents on ${listed(unlabelled)} have not labelled their nodes; see the log of their labeller container.`;
  }
  const wait = {
    configuration: WEBHOOK_CONFIGURATION,
    enabled: scope.enabled,
    timeout: limit,
    otherwise: "unconfined",
  };
  await awaitProof(cluster, wait, attempt, progress);
}
