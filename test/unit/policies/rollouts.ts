import { Denials } from "../../../sdk/kubearmor/feeds/denials.ts";
import { rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { runRollout } from "../../../sdk/policies/rollout/entry.ts";
import type { Simulation } from "../../simulation/index.ts";

/** Runs a rollout that has no trial, and so hears no agent. */
export function rollOut(sim: Simulation, { name, rollout, ...request }: any) {
  const cluster = sim.connect();
  const deaf = { openFeeds: () => Promise.reject(new Error("No feed.")), denials: new Denials(async () => undefined) };
  const run = { cluster, clock: cluster.clock, http: sim.http, name };
  return sim.clock.until(runRollout(run, { ...request, ...deaf, rollout: rolloutSettings.parse(rollout) }));
}
