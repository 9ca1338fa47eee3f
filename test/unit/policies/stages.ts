/** A policy that blocks the shell, rolled out on the simulation: first in the namespace `a`, and then in `b`. */

import type { RolloutInput } from "../../../sdk/model/security-policy/rollout.ts";
import type { Client } from "../../simulation/client.ts";
import { policyObject, type Settings, Simulation, type WorkloadSpec } from "../../simulation/index.ts";

export const SHELL = "/bin/sh";
export const APT = "/usr/bin/apt";

export function rolloutOver(web: Partial<WorkloadSpec> = {}, settings: Settings = {}) {
  const sim = new Simulation({ confined: true, ...settings }).add(
    { name: "web", namespace: "a", ...web },
    { name: "api", namespace: "b" },
  );
  sim.addObject(policyObject([APT]));
  sim.install();
  const stages = ["a", "b"].map((name) => ({ name, namespaces: [name] }));
  const said: string[] = [];
  const onProgress = ({ message }: { message?: string }) => void (message && said.push(message));
  return {
    sim,
    said,
    run: (settings: RolloutInput = {}, client?: Client) =>
      sim.rollOut(policyObject([APT, SHELL]), { stages, ...settings }, { client, onProgress }),
    /** The namespaces for which the new rule is written. */
    underNewRule() {
      const pods = sim.store.all("Pod").filter((pod) => sim.witness.isUnderNewRules(pod));
      return [...new Set(pods.map(({ metadata }) => metadata.namespace))].sort();
    },
  };
}
