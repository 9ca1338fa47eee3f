/** A shop on simulated nodes, whose workloads are learnt and then held to their lists. */
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { SECOND } from "../../../sdk/model/duration.ts";
import type { Learning } from "../../../sdk/model/learning.ts";
import type { Report } from "../../../sdk/model/report.ts";
import { type RolloutInput, rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { loadPolicies } from "../../../sdk/policies/files/load.ts";
import { sortOutLists } from "../../../sdk/policies/learn/enforced.ts";
import { runLearning } from "../../../sdk/policies/learn/entry.ts";
import { readLists } from "../../../sdk/policies/learn/file.ts";
import { cleanUpRollout } from "../../../sdk/policies/rollout/cleanup.ts";
import { runRollout } from "../../../sdk/policies/rollout/entry.ts";
import { Simulation, type WorkloadSpec } from "../../simulation/index.ts";
import { type Image, Programs } from "../../simulation/programs.ts";
import { temporaryDirectory } from "../../support/processes.ts";

export const [WEB_1, WEB_2] = ["1", "2"].map((digit) => `web@sha256:${digit.repeat(64)}`);
export const WEB: Image = {
  entry: "/usr/bin/dash",
  start: ["/usr/bin/find", "/usr/bin/sort", "/usr/bin/envsubst --token hunter2", "/usr/sbin/nginx"],
  probe: ["/usr/bin/curl"],
  stop: ["/usr/bin/sleep"],
};
export const WEB_PROGRAMS = [
  ...["/bin/sh", "/usr/bin/curl", "/usr/bin/envsubst"],
  ...["/usr/bin/find", "/usr/bin/sleep", "/usr/bin/sort", "/usr/sbin/nginx"],
];

export const container = (more: object = {}) => ({
  name: "app",
  image: WEB_1,
  readinessProbe: { exec: { command: ["/bin/sh", "-c", "curl -u me:hunter2 localhost"] } },
  lifecycle: { preStop: { exec: { command: ["/bin/sh", "-c", "sleep 5"] } } },
  ...more,
});

export function shop(web: Partial<WorkloadSpec> = {}, images: Record<string, Image> = {}) {
  const sim = new Simulation({ confined: true });
  const programs = new Programs(sim, { [WEB_1]: { ...WEB }, "api:1": { entry: "/api" }, ...images });
  sim.namespace("shop", { annotations: { "kubearmor-file-posture": "block" } });
  sim.add(
    { name: "web", namespace: "shop", podSpec: { containers: [container()] }, ...web },
    { name: "api", namespace: "shop", podSpec: { containers: [{ name: "app", image: "api:1" }] } },
  );
  sim.install();
  const out = temporaryDirectory("lists");
  const fileOf = (name = `${(web.kind ?? "Deployment").toLowerCase()}-web`) => path.join(out, "shop", `${name}.yaml`);
  const said: string[] = [];
  const after = (seconds: number, act: () => unknown) => sim.clock.after(seconds * SECOND, act);
  const pod = () => sim.pods("shop/web")[0];

  function learn(options: object = {}, client = sim.connect()) {
    const world = { cluster: client, clock: client.clock, openFeeds: programs.opener(client.clock, client.killed) };
    const request = { namespaces: ["shop"], workloads: ["shop/web"], for: "2m", out, ...options };
    return sim.clock.until(Promise.race([runLearning(world, request), client.killed])) as Promise<Learning>;
  }

  /** What an update does with the list of one workload: its rollout, Pulumi's writes, and the cleaning up. */
  async function enforce(settings: RolloutInput = {}, client = sim.connect()) {
    const [{ policies }] = sortOutLists(loadPolicies([out]).policies.map(({ policy }) => policy)).lists;
    const onProgress = ({ message }: { message?: string }) => void (message && said.push(message));
    const run = { cluster: client, clock: client.clock, http: sim.http, name: "lists", onProgress };
    const request = {
      policies,
      rollout: rolloutSettings.parse(settings),
      openFeeds: programs.opener(client.clock, client.killed),
    };
    const report = (await sim.clock.until(Promise.race([runRollout(run, request), client.killed]))) as Report;
    if (report?.state !== "complete") return report;
    for (const policy of policies) {
      const stored = sim.store.get(policy.kind, policy.metadata);
      if (stored) sim.store.update({ ...stored, spec: policy.spec });
      else sim.addObject({ apiVersion: "security.kubearmor.com/v1", ...policy });
    }
    await sim.clock.until(cleanUpRollout(client, "lists", "kube-system"));
    sim.clock.advance(SECOND);
    return report;
  }

  return {
    ...{ sim, programs, out, said, after, pod, learn, enforce },
    text: (name?: string) => readFileSync(fileOf(name), "utf8"),
    list: (name?: string) => readLists(fileOf(name))[0],
    edit: (from: string, to: string) => writeFileSync(fileOf(), readFileSync(fileOf(), "utf8").replace(from, to)),
    replacePod: () => sim.store.delete(pod()),
    /** Learns through the replacement of one pod. */
    learnWhole(options: object = {}) {
      after(20, () => sim.store.delete(pod()));
      return learn(options);
    },
    deploy: (image: string) =>
      sim.edit("Deployment", "shop/web", { spec: { template: { spec: { containers: [container({ image })] } } } }),
  };
}
