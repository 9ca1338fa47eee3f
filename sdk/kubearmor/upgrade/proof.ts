/** A canary's denial: `verify`'s proof, on a node of the upgrade's choosing. */
import type { Session } from "../../engine/live/context.ts";
import { isEnforcing } from "../../model/enforcer.ts";
import { VERIFY_TIMEOUT } from "../../model/verification.ts";
import { isSwitchedOff } from "../../restart/injectors/registration.ts";
import { AgentNodes } from "../injection/nodes.ts";
import { maySeeWebhooks, readInstalled } from "../install/installed.ts";
import { unproven, type Verdict } from "../install/verify/judge.ts";
import { admittingNamespace, candidateNamespaces } from "../install/verify/namespace.ts";
import { runProof } from "../install/verify/proof-run.ts";
import { sampleOf } from "../install/verify/samples.ts";
import { timeoutsOf } from "../install/verify/timeouts.ts";
import type { UpgradeRequest } from "./request.ts";

/** Undefined where the install blocks nothing, so that there is nothing to show. It may reject once `signal` aborts. */
export type Prove = (node: string, signal: AbortSignal) => Promise<Verdict | undefined>;
export type Prover = (session: Session, settings: Exclude<UpgradeRequest["verify"], false>) => Prove;

export const verifyProver: Prover = ({ cluster, fleet, progress }, { namespace, timeout = VERIFY_TIMEOUT } = {}) => {
  const nodes = new AgentNodes(fleet);
  const timeouts = timeoutsOf(timeout);
  const told = new Set<string>();
  return async (name, signal) => {
    if (!isEnforcing(nodes.enforcerOf(name))) return undefined;
    const node = nodes.node(name);
    const sample = node && sampleOf(node, nodes);
    if (!sample) return unproven("The node has no agent.");
    const installed = await readInstalled(cluster);
    const { webhook } = installed;
    const lacksWebhook =
      sample.enforcer === "apparmor" && maySeeWebhooks(installed) && (!webhook || isSwitchedOff(webhook));
    const candidates = candidateNamespaces({ nodes, installed }, [sample], namespace);
    if (lacksWebhook || candidates.length === 0) {
      if (!told.has(name)) progress.say(`Node ${name} can show no denial, since no new pod would be confined there.`);
      told.add(name);
      return undefined;
    }
    const place = await admittingNamespace(cluster, candidates, sample, timeouts);
    if ("refusal" in place) return unproven(place.refusal);
    return runProof({ cluster, nodes, home: place.home, sample, timeouts, signal });
  };
};

/** Gives nothing if `isOver` cut it short. A proof that does not pass is made once more, as a call may have been lost. */
export async function proveOn(
  { waiters }: Session,
  prove: Prove,
  node: string,
  isOver: () => boolean,
): Promise<Verdict | undefined> {
  const controller = new AbortController();
  const { signal } = controller;
  const abort = (): void => controller.abort();
  waiters.until(() => signal.aborted || isOver() || undefined).then(abort, abort);
  try {
    const first = isOver() ? undefined : ((await prove(node, signal)) ?? NOTHING_TO_SHOW);
    if (!first || first.outcome === "passed") return first;
    const second = (await prove(node, signal)) ?? NOTHING_TO_SHOW;
    return second.outcome === "unproven" ? first : second;
  } catch (error) {
    if (signal.aborted) return undefined;
    throw error;
  } finally {
    abort();
  }
}

export const NOTHING_TO_SHOW: Verdict = { outcome: "passed", detail: "The install confines nothing there." };
