/** Waits until a policy that has been written is enforced. */
import { isNodeUp } from "../../fleet/node-states.ts";
import type { StoredPolicy } from "../../kubearmor/install/installed.ts";
import { sleep } from "../../model/clock.ts";
import { formatDuration, MINUTE, SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { policyKey, RECEIPT_LIFETIME } from "../../model/receipt.ts";
import { backOff } from "../../model/retry.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { appliesTo } from "../../model/security-policy/selects.ts";
import { excerpt, listSome } from "../../model/wording.ts";
import { type Evidence, type Expectation, type Standing } from "./evidence.ts";
import { conflictNote } from "./messages.ts";
import type { SharedReading } from "./shared-reading.ts";

const TIMEOUT = 2 * MINUTE;
/** Enough for the receipt of a pod that has only just come. */
const LEAST_WAIT = 10 * SECOND;
const LOOKS = { first: SECOND / 10, longest: 2 * SECOND };

export type PolicyRef = Pick<PolicyObject, "kind" | "metadata">;

/**
 * Only `refusal` is a failure. A node that is down or silent is named in `warnings`: to fail on it would also stop the
 * update that repairs its agent. No message but `refusal` names the policy, so a caller with many can show each once.
 */
export interface Confirmation {
  refusal?: string;
  warnings?: string[];
  note?: string;
}

export async function confirmInForce(reading: SharedReading, ref: PolicyRef): Promise<Confirmation> {
  try {
    const evidence = await reading.evidence();
    return evidence ? await awaitReceipts(reading, evidence, ref) : {};
  } catch (error) {
    if (!isApiError(error)) throw error;
    const policy = await reading.policy(ref).catch(() => undefined);
    if (policy && !isRecent(policy, reading)) return {};
    return {
      warnings: [`Policies are written, but it cannot be seen whether they are enforced. ${excerpt(error.message)}.`],
    };
  }
}

/** How long ago it was last written. */
function ageOf({ metadata: { creationTimestamp, managedFields = [] } }: StoredPolicy, reading: SharedReading): number {
  const times = [creationTimestamp, ...managedFields.map(({ time }) => time)];
  return reading.serverNow() - Math.max(...times.flatMap((time) => (time ? Date.parse(time) : [])));
}

/** Any receipt that is still valid was written after an older change, so one of those needs no look at pods. */
const isRecent = (policy: StoredPolicy, reading: SharedReading): boolean => ageOf(policy, reading) < RECEIPT_LIFETIME;

/** For a policy that is not new, an earlier update has waited already. */
const patience = (age: number, outdated: string[]): number =>
  outdated.length === 0 && age >= TIMEOUT ? LEAST_WAIT : TIMEOUT;

async function awaitReceipts(reading: SharedReading, evidence: Evidence, ref: PolicyRef): Promise<Confirmation> {
  const { clock } = reading;
  const startedAt = clock.now();
  /** The pods that have been seen under one version, each as "KEY UID". */
  const confirmed = new Set<string>();
  for (let look = 0; ; look++) {
    // It is read each time, as the end of a rollout gives it a new version.
    const policy = await reading.policy(ref);
    if (!policy) return {};
    const key = policyKey(policy.metadata);
    const expectation = { present: [{ key, policy }], absent: [] };
    const { refusal, outdated } = readNodes(evidence, policy, expectation);
    if (refusal !== undefined)
      return { refusal: `${refusal} Until it is corrected, that node goes without this version.` };
    if (look === 0 && outdated.length === 0 && !isRecent(policy, reading)) return {};

    const isOpen = (pod: Pod): boolean =>
      !confirmed.has(`${key} ${pod.metadata.uid}`) && appliesTo(policy, pod.metadata.namespace ?? "", pod);
    const open = (await reading.pods(policy.metadata.namespace)).filter(isOpen);
    const pods = Object.groupBy(open, (pod) => evidence.standingOf(pod, expectation));
    for (const { metadata } of pods["in-force"] ?? []) confirmed.add(`${key} ${metadata.uid}`);
    const silent = [...new Set([...outdated, ...nodesOf(pods.awaited)])];
    const isOverdue = clock.now() - startedAt >= patience(ageOf(policy, reading), outdated);
    if (silent.length === 0 || isOverdue) return describe(silent, pods);
    await sleep(clock, backOff(LOOKS, look));
  }
}

/** A node is outdated while it has an earlier version, perhaps in a pod that the policy no longer selects. */
function readNodes(
  evidence: Evidence,
  { metadata }: StoredPolicy,
  expectation: Expectation,
): { refusal?: string; outdated: string[] } {
  const { fleet } = evidence.nodes;
  const nodes = [...fleet.all("Node")].map((node) => node.metadata.name);
  const key = policyKey(metadata);
  return {
    refusal: nodes.map((node) => evidence.refusalOn(node, expectation)).find(Boolean),
    outdated: nodes.filter((node) => evidence.hasEarlier(node, key) && isNodeUp(fleet, node)),
  };
}

const nodesOf = (pods: Pod[] = []): string[] => [...new Set(pods.map(({ spec }) => spec.nodeName ?? ""))].sort();

function describe(silent: string[], pods: Partial<Record<Standing, Pod[]>>): Confirmation {
  const [down, standIns] = [nodesOf(pods["node-down"]), nodesOf(pods["no-receipt"])];
  const warnings = [
    silent.length > 0 &&
      `After ${formatDuration(TIMEOUT)}, no receipt from ${listSome(silent, 10)} shows the policies in force, so ` +
        "earlier rules may still hold there. See the log of the agent's container `labeller`.",
    down.length > 0 && `The policies cannot reach ${listSome(down, 10)}, which is down.`,
    pods.conflict !== undefined && conflictNote(pods.conflict),
  ].filter((warning) => warning !== false);
  const note = `On ${listSome(standIns)} no receipt tells which rules are in force, as with BPF-LSM, so the update does not wait for them.`;
  return { warnings, ...(standIns.length > 0 && { note }) };
}
