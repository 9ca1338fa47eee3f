/** A program's updates on the simulation: each runs the rollout, and then writes what Pulumi would. */
import { sleep } from "../../../../sdk/model/clock.ts";
import { MINUTE } from "../../../../sdk/model/duration.ts";
import { annotationsFor } from "../../../../sdk/model/security-policy/namespace-settings.ts";
import { type RolloutInput, rolloutSettings } from "../../../../sdk/model/security-policy/rollout.ts";
import { cleanUpRollout, isUnfinished } from "../../../../sdk/policies/rollout/cleanup.ts";
import { rollOut } from "../../../../sdk/policies/rollout/entry.ts";
import { forecastRollout } from "../../../../sdk/policies/rollout/forecast.ts";
import { type Settings, Simulation, type WorkloadSpec } from "../../../simulation/index.ts";

export const [LS, CAT, CURL] = ["/bin/ls", "/bin/cat", "/usr/bin/curl"];
export const AUDIT = { file: "audit", network: "audit", capabilities: "audit" } as const;
export const BLOCKING = { annotations: { "kubearmor-file-posture": "block" } };

/** No pod of these tests starts in a trial, and an Allow list would wait for that. */
export const NO_START = { workload: "*/*", resource: "start" };

/** In one namespace, or without one in all. An Allow list leaves files alone. */
export function policy(name: string, action: string, programs: string[], namespace?: string): any {
  const file = action === "Allow" && { file: { matchDirectories: [{ dir: "/", recursive: true }] } };
  return {
    kind: namespace ? "KubeArmorPolicy" : "KubeArmorClusterPolicy",
    metadata: { name, ...(namespace && { namespace }) },
    spec: { selector: {}, action, process: { matchPaths: programs.map((path) => ({ path })) }, ...file },
  };
}

export const running = (namespace: string, program: string, name = "web"): WorkloadSpec => ({
  namespace,
  name,
  runs: { program, everyMs: 10_000 },
});

export const postures = (namespaces: object, file = "audit"): any => ({ default: { ...AUDIT, file }, namespaces });

export function scene(workloads: WorkloadSpec[], settings: Settings = {}) {
  const sim = new Simulation({ confined: true, ...settings }).add(...workloads);
  const { store, clock } = sim;
  const metadata = {
    name: "kubearmor-config",
    namespace: "kubearmor",
    labels: { "kubearmor-app": "kubearmor-configmap" },
  };
  sim.addObject({ apiVersion: "v1", kind: "ConfigMap", metadata, data: {} });
  let earlierPostures: any = {};

  function write(...policies: any[]) {
    for (const { kind, metadata, spec } of policies) {
      const stored = store.get(kind, metadata);
      if (stored) store.update({ ...stored, spec });
      else sim.addObject({ apiVersion: "security.kubearmor.com/v1", kind, metadata, spec });
    }
  }

  function writePostures({ default: { file }, namespaces }: any) {
    sim.edit("ConfigMap", "kubearmor/kubearmor-config", { data: { defaultFilePosture: file } });
    for (const name of Object.keys({ ...earlierPostures, ...namespaces })) {
      const [was, is] = [earlierPostures[name], namespaces[name]].map(annotationsFor);
      const removed = Object.fromEntries(Object.keys(was).map((key) => [key, null]));
      if (JSON.stringify(was) !== JSON.stringify(is)) sim.namespace(name, { annotations: { ...removed, ...is } });
    }
    earlierPostures = namespaces;
  }

  function requestOf({ name = "set", needsStart, ...wanted }: any, { accept: own = [], ...given }: RolloutInput) {
    const accept = needsStart ? own : [NO_START, ...own];
    const rollout = rolloutSettings.parse({ trial: "30s", bake: "30s", accept, ...given });
    return { name, policies: [], earlierPostures, ...wanted, rollout };
  }

  /** `outcome` is "complete", "failed", "killed", or the reason for which it paused. `slowly` parts Pulumi's writes. */
  async function start(wanted: any, given: RolloutInput = {}, client = sim.connect()) {
    const said: string[] = [];
    const request = { ...requestOf(wanted, given), openFeeds: sim.agents.feeds.opener(client.clock) };
    const onProgress = ({ message }: { message?: string }) => void (message && said.push(message));
    const run = { cluster: client, clock: client.clock, http: sim.http, name: request.name, onProgress };
    const update = async () => {
      const ended = await rollOut(run, request);
      const written = ended.state === "complete" ? request : ended.held;
      const pause = () => sleep(client.clock, MINUTE);
      for (const each of written.policies) {
        // Pulumi leaves alone what it has written before.
        if (ended.state === "complete" || !store.get(each.kind, each.metadata)) write(each);
        if (request.slowly) await pause();
      }
      if (written.postures) writePostures(written.postures);
      if (ended.state !== "complete") return { outcome: ended.report.reason, message: ended.message, held: ended.held };
      if (await isUnfinished(client, request.name, "kube-system"))
        await cleanUpRollout(client, request.name, "kube-system");
      // Pulumi deletes last.
      for (const { kind, metadata } of request.removed ?? []) {
        if (store.get(kind, metadata)) store.delete(store.get(kind, metadata));
        if (request.slowly) await pause();
      }
      return { outcome: "complete" };
    };
    const begun = clock.now();
    const end: { outcome?: string; message?: string; held?: any } = await Promise.race([
      update().catch((error: Error) => ({ outcome: "failed", message: error.message })),
      client.killed.then(() => ({ outcome: "killed" })),
    ]);
    return { ...end, said: said.join("\n"), minutes: (clock.now() - begun) / MINUTE };
  }

  return {
    sim,
    write,
    writePostures,
    start,
    async up(...args: Parameters<typeof start>) {
      const end = await clock.until(start(...args));
      clock.advance(1000);
      return end;
    },
    preview: (wanted: any, given: RolloutInput = {}) =>
      clock.until(forecastRollout(sim.connect(), requestOf(wanted, given))),
    /** So many seconds from now. */
    at: (seconds: number, act: () => unknown) => void sim.install().clock.after(seconds * 1000, act),
    /** The namespaces in which a pod would be denied this program now. */
    blockedIn: (program: string) =>
      [
        ...new Set(
          store
            .all("Pod")
            .filter((pod) => sim.agents.blocks(pod, program))
            .map(({ metadata }) => metadata.namespace),
        ),
      ].sort(),
    denied: () => [...new Set(sim.agents.denials.map(({ pod, program }) => `${pod.metadata.namespace} ${program}`))],
  };
}
