// A policy's rollout with `after`, through the Pulumi resource's own methods. The cluster is the simulation.
import { expect, test, vi } from "vitest";
import { requestOf } from "../../../components/lifecycle/rollout/inputs.ts";
import { rollout } from "../../../components/lifecycle/rollout/rollout.ts";
import { rolloutId } from "../../../sdk/policies/rollout/change-id.ts";
import { forecastRollout } from "../../../sdk/policies/rollout/forecast.ts";
import { Simulation } from "../../simulation/index.ts";

const current = vi.hoisted(() => ({ sim: undefined as any }));
vi.mock("../../../sdk/cluster/index.ts", () => ({
  withCluster: (_, use) => use(current.sim.connect()),
  connect: async () => current.sim.connect(),
}));
vi.mock("../../../sdk/model/clock.ts", async (original) => ({
  ...(await original<object>()),
  systemClock: { now: () => current.sim.clock.now(), after: (ms, callback) => current.sim.clock.after(ms, callback) },
}));
// Virtual time does not wait for a module to load.
await import("../../../sdk/policies/rollout/entry.ts");

const policyOn = (path: string, action = "Block"): any => ({
  kind: "KubeArmorClusterPolicy",
  metadata: { name: "programs" },
  spec: {
    selector: { matchExpressions: [{ key: "namespace", operator: "In", values: ["alpha", "beta"] }] },
    process: { matchPaths: [{ path }] },
    action,
  },
});
const waveOf = (path: string) => ({
  state: "complete",
  changes: { policy: rolloutId("policy", [policyOn(path)]).digest },
});

function scene() {
  const namespaces = ["alpha", "beta"];
  const sim = new Simulation({ confined: true }).add(...namespaces.map((namespace) => ({ namespace, name: "web" })));
  current.sim = sim.install();
  const log = { info: vi.fn(), warn: vi.fn(), status: vi.fn() };
  const context = { urn: "urn", log, signal: new AbortController().signal };
  const inputsOf = (settings: object, policy = policyOn("/bin/sh")): any => ({
    kind: "policy",
    run: "policy/programs",
    policies: [policy],
    rollout: { trial: "0s", ...settings },
    connection: {},
  });
  return {
    sim,
    up: (settings: object, policy?: object) => sim.clock.until(rollout.create(inputsOf(settings, policy), context)),
    preview: (settings: object) =>
      sim.clock.until(forecastRollout(sim.connect(), requestOf(inputsOf(settings))).then(({ summary }) => summary)),
    warned: () => log.warn.mock.lastCall?.[0],
    diff: (stored: (inputs: any) => any) => sim.clock.until(rollout.diff(stored(inputsOf({})), inputsOf({}), context)),
    blocked: () => namespaces.filter((each) => sim.agents.blocks(sim.pods(`${each}/web`)[0], "/bin/sh")),
  };
}

test("a rollout after the wave of earlier rules waits and writes nothing, as its preview says", async () => {
  const { sim, up, preview, warned, blocked } = scene();
  const stale = { after: [waveOf("/bin/bash")] };
  expect(await preview(stale)).toMatch(/for another change/);
  expect(await up(stale)).toMatchObject({ pausedFor: "after" });
  expect(warned()).toMatch(/is paused.*for another change[^]*No stage has begun/);
  expect(sim.witness.writes).toEqual([]);

  await up({ after: [waveOf("/bin/sh")] });
  expect(blocked()).toEqual(["alpha", "beta"]);
});

test("a change that blocks nothing does not wait", async () => {
  await expect(scene().up({ after: [{ state: "halted" }] }, policyOn("/bin/sh", "Audit"))).resolves.toHaveProperty(
    "passedAt",
  );
});

test("through pauses after its stage, and new pace and a later wave let the same rollout go on", async () => {
  const { sim, up, warned, blocked } = scene();
  expect(await up({ through: "canary", after: [waveOf("/bin/sh")] })).not.toHaveProperty("passedAt");
  expect(warned()).toMatch(/is paused[^]*stay in place in stage canary/);
  expect(blocked()).toEqual(["alpha"]);

  const deleted: string[] = [];
  sim.store.listen("KubeArmorClusterPolicy", (now, before) => now ?? deleted.push(before.metadata.name));
  await up({ maxDuration: "1h", after: [waveOf("/bin/bash")] });
  expect([deleted, blocked()]).toEqual([[], ["alpha", "beta"]]);
});

test("outside its windows a rollout pauses, and enforces nothing", async () => {
  const { up, blocked } = scene();
  expect(await up({ windows: [{ hours: "01:00-02:00" }] })).not.toHaveProperty("passedAt");
  expect(blocked()).toEqual([]);
});

test("a preview says what may pause the rollout", async () => {
  const { sim, preview } = scene();
  sim.addObject({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "kubearmor-config", namespace: "kubearmor" },
    data: {},
  });
  expect(await preview({ through: "canary" })).toMatch(/restricts 2 workloads.*If through pauses it/);
});

test("the state of release 0.2.0, which has no kind, is no change", async () => {
  expect(await scene().diff(({ kind, ...stored }) => ({ ...stored, passedAt: "noon" }))).toBe("none");
});
