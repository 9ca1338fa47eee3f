import { MINUTE } from "../../../../sdk/model/duration.ts";
import { type RolloutInput, rolloutSettings } from "../../../../sdk/model/security-policy/rollout.ts";
import { runRollout } from "../../../../sdk/policies/rollout/entry.ts";
import { policyObject, type Settings, Simulation, type WorkloadSpec } from "../../../simulation/index.ts";

export const APT = "/usr/bin/apt";
export const NO_APT = policyObject([APT]);
export const WEB = "apps/Deployment/web";
export const POSTURE_BLOCK = { annotations: { "kubearmor-file-posture": "block" } };

/** An Allow list of these programs in the namespace `apps`, which leaves files alone. */
export function allowing(...programs: string[]) {
  const policy = policyObject(programs, { namespace: "apps" });
  const file = { matchDirectories: [{ dir: "/", recursive: true }] };
  return { ...policy, spec: { ...policy.spec, file, action: "Allow" } };
}

/** A confined fleet. With `kernel`, its sidecars serve the kernel's feed. */
export function scene(
  workloads: WorkloadSpec[] = [{ name: "web" }],
  { kernel = false, ...settings }: Settings & { kernel?: boolean } = {},
) {
  const simulation = new Simulation({ confined: true, ...settings });
  simulation.agents.feeds.hasKernel = () => kernel;
  simulation.add(...workloads);
  const { clock, agents, store } = simulation;

  /** One update. It stops after the trial, so `outcome` is "through" if that passed; else a pause's reason, or "failed". */
  async function up(
    policies: any = NO_APT,
    given: RolloutInput = {},
    { client = simulation.connect(), ...more }: any = {},
  ) {
    const said: string[] = [];
    const onProgress = ({ message }: { message?: string }) => void (message && said.push(message));
    const run = { cluster: client, clock: client.clock, http: simulation.http, name: "policy", onProgress };
    const rollout = rolloutSettings.parse({ through: "trial", ...given });
    const request = { policies: [policies].flat(), rollout, openFeeds: agents.feeds.opener(client.clock), ...more };
    const begun = clock.now();
    const ended = runRollout(run, request).then(
      (report) => ({ outcome: report?.reason ?? "complete", detail: report?.detail ?? "" }),
      (error: Error) => ({ outcome: "failed", detail: error.message }),
    );
    const end = await clock.until(Promise.race([ended, client.killed.then(() => ({ outcome: "killed", detail: "" }))]));
    return { ...end, said: said.join("\n"), minutes: Math.round((clock.now() - begun) / MINUTE) };
  }

  return {
    simulation,
    feeds: agents.feeds,
    up,
    /** So many minutes from now. */
    at: (minutes: number, act: () => unknown) => void simulation.install().clock.after(minutes * MINUTE, act),
    pod: (workload = "apps/web") => simulation.install().pods(workload)[0],
    restart: (workload = "apps/web") =>
      simulation.edit("Deployment", workload, {
        spec: { template: { metadata: { annotations: { at: `${clock.now()}` } } } },
      }),
    record: () => JSON.stringify(store.all("ConfigMap")),
    leftovers: () =>
      ["KubeArmorPolicy", "KubeArmorClusterPolicy", "Pod", "Namespace"]
        .flatMap((kind) => store.all(kind))
        .filter(
          ({ metadata }) =>
            !metadata.deletionTimestamp &&
            /rollout|visibility/.test(JSON.stringify([metadata.labels, metadata.annotations])),
        )
        .map(({ metadata }) => metadata.name),
  };
}
