/**
 * A trial needs the agents, and must hear the pods that the same update confines. So a rollout waits for the program's
 * install and restarts. They may just as well depend on the policy, so it waits only for one that is under way already:
 * that one needs nothing more of anybody, and no cycle can come of it.
 */
import { setTimeout as sleep } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import type { Connection } from "../../sdk/model/cluster.ts";
import { SECOND } from "../../sdk/model/duration.ts";
import type { Wave } from "../../sdk/model/wave.ts";
import { hasEngine } from "../lifecycle/host/internals.ts";
import { RENDER_ONLY, type Target } from "../lifecycle/host/lifecycle.ts";
import { knownValueOf, valueOf } from "../lifecycle/host/outputs.ts";
import { isData } from "../support/pending.ts";
import { perUpdate } from "../support/per-update.ts";

/** Time for a restart that depended only on what has just ended to get under way. */
const GRACE = 2 * SECOND;

interface Confiner {
  isRestart: boolean;
  /** Absent until its connection is known. */
  target?: Target;
  state: "blocked" | "running" | "unfinished" | "complete";
  /** Neither resolves if the update fails first. */
  begun: Promise<unknown>;
  ended: Promise<unknown>;
}

const confiners = perUpdate((): Confiner[] => []);

type Declaration = { args: object; connection: pulumi.Output<Target> } & (
  { agents: pulumi.Resource[] } | { restart: pulumi.Output<Wave> }
);

/** `args` must be all that the component takes from outside, and `agents` all that decides what the agents block. */
export function declareConfiner(component: pulumi.ComponentResource, declared: Declaration): void {
  if (!hasEngine()) return;
  const isRestart = "restart" in declared;
  const isComplete = isRestart
    ? declared.restart.state.apply((state) => state === "complete")
    : pulumi.all(declared.agents.map(({ urn }) => urn));
  const confiner: Confiner = {
    isRestart,
    state: "blocked",
    begun: unblocked(component, declared.args).then(() => {
      if (confiner.state === "blocked") confiner.state = "running";
    }),
    ended: knownValueOf<unknown>(isComplete).then((known) => (confiner.state = known ? "complete" : "unfinished")),
  };
  declared.connection.apply((target) => (confiner.target = target));
  confiners().push(confiner);
}

/** A component gets its URN once its `dependsOn` is in place. One among the arguments stands for all of its children. */
async function unblocked(component: pulumi.ComponentResource, args: object): Promise<void> {
  const all = pulumi.output(args);
  const [known, sources] = await Promise.all([knownValueOf(all), pulumi.getAllResources(all), valueOf(component.urn)]);
  if (holdsComponent([known, ...sources])) await new Promise(() => undefined);
}

function holdsComponent(value: unknown): boolean {
  return isData(value) ? Object.values(value).some(holdsComponent) : pulumi.ComponentResource.isInstance(value);
}

/**
 * Waits for the installs and restarts on this cluster that can be waited for. It resolves with whether a restart may still
 * confine pods afterwards: one that depends on the caller, or has paused.
 */
export async function afterConfinement(connection: Connection, onWait: () => unknown): Promise<boolean> {
  const isHere = await sameClusterAs(connection);
  const those = (state: Confiner["state"]): Confiner[] =>
    confiners().filter((each) => each.state === state && isHere(each.target));
  const oneBegins = async (blocked: Confiner[]): Promise<boolean> =>
    blocked.length > 0 && Promise.race([sleep(GRACE, false), ...blocked.map(({ begun }) => begun.then(() => true))]);

  if (those("running").length > 0) onWait();
  while (those("running").length > 0 || (await oneBegins(those("blocked")))) {
    await Promise.all(those("running").map(({ ended }) => ended));
  }
  return [...those("blocked"), ...those("running"), ...those("unfinished")].some(({ isRestart }) => isRestart);
}

/** Two providers may lead to one cluster. One whose cluster cannot be told may be this. */
async function sameClusterAs(connection: Connection): Promise<(target?: Target) => boolean> {
  const [{ findTarget }, { thisHost }] = await Promise.all([
    import("../../sdk/cluster/kubeconfig.ts"),
    import("../../sdk/cluster/host.ts"),
  ]);
  const serverOf = (each: Connection): string => findTarget(each, thisHost()).server.href;
  return (target) => {
    try {
      return target !== RENDER_ONLY && (target === undefined || serverOf(target) === serverOf(connection));
    } catch {
      return true;
    }
  };
}
