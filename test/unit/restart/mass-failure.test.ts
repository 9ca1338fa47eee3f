/** A fault that shows in every workload at once, after all were restarted. The simulation has the API server's limits. */
import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { COMMON_FORMAT, DONE } from "../../../sdk/engine/record/record.ts";
import { readRun, recordRef } from "../../../sdk/engine/record/store.ts";
import { RecordWriter } from "../../../sdk/engine/record/writer.ts";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { rolledBackOn } from "../../../sdk/restart/injectors/exemption.ts";
import { requestRetry } from "../../../sdk/restart/retry.ts";
import { isInjected, isServing, Simulation } from "../../simulation/index.ts";
import { WEBHOOK } from "../../simulation/webhook.ts";
import { FULL } from "../../support/long.ts";
import { after, ONE_STAGE } from "./fleets.ts";

const POLICY = { ...ONE_STAGE, soak: "1s", bake: "30m", preflight: false, concurrency: { workloads: 250, pods: 250 } };

/** Random, so that they compress as badly as names can. */
const nameOf = (seed: string, length: number) =>
  createHash("shake256", { outputLength: length }).update(seed).digest("hex").slice(length);

function failingFleet(count: number, { nameLength, namespace }: { nameLength: number; namespace: string }) {
  const workloads = Array.from({ length: count }, (_, index) => ({
    namespace,
    name: nameOf(String(index), nameLength),
    replicas: 1,
  }));
  const sim = new Simulation({ nodes: 30 }).add(...workloads);
  const pods = () => sim.store.all("Pod").filter(({ metadata }) => metadata.namespace === namespace);
  after(sim, 600, () => pods().forEach((pod) => sim.setReady(pod, false)));
  const exempt = () => rolledBackOn(sim.get("MutatingWebhookConfiguration", WEBHOOK));
  return { sim, exempt, recovered: () => pods().filter((pod) => isServing(pod) && !isInjected(pod)) };
}

test.runIf(FULL)("2,600 workloads with names of 60 characters are each rolled back", { timeout: 600_000 }, async () => {
  const { sim, recovered } = failingFleet(2600, { nameLength: 60, namespace: nameOf("namespace", 60) });
  expect(await sim.run(POLICY)).toMatchObject({ state: "halted", reason: "workload-failed", counts: { failed: 2600 } });
  expect(recovered()).toHaveLength(2600);
});

// With the longest names that Kubernetes allows, a third of that fleet passes the same limits.
test(
  "more failures than plain text could hold outlast a kill, and status and retry know each",
  { timeout: 300_000 },
  async () => {
    const count = 850;
    const { sim, exempt, recovered } = failingFleet(count, { nameLength: 253, namespace: nameOf("namespace", 63) });
    const client = sim.connect();
    const stopListening = sim.store.listen(
      "MutatingWebhookConfiguration",
      () => exempt().length > 500 && client.kill(),
    );
    expect(await sim.run(POLICY, { client })).toBeUndefined();
    stopListening();

    const halted = { state: "halted", reason: "workload-failed", counts: { failed: count } };
    const report = await sim.run(POLICY);
    expect(report).toMatchObject(halted);
    expect(report.workloads.filter(({ rolledBack }) => !rolledBack)).toEqual([]);
    expect(recovered()).toHaveLength(count);
    expect((await sim.clock.until(sim.status())).report).toMatchObject(halted);

    expect(await sim.clock.until(sim.operate((...run) => requestRetry(...run, "*/*")))).toHaveLength(count);
    await sim.clock.until(sim.operate(requestResume));
    const stages = [{ name: "first", percent: 0.1 }, { name: "rest" }];
    expect((await sim.run({ ...POLICY, stages, through: "first" })).counts).toMatchObject({
      restarted: 1,
      planned: count - 1,
    });
    expect(exempt()).toEqual([]);
  },
);

test("a history that failures fill keeps each step that is still watched, however old", async () => {
  const sim = new Simulation();
  const cluster = sim.connect();
  const ref = recordRef("default", "kube-system");
  const blank = {
    version: 1,
    name: "default",
    startedAt: "2026-06-01",
    state: "running",
    takenByStage: {},
    inFlight: {},
    failed: {},
  };
  const start = { ref, record: COMMON_FORMAT.record.parse(blank), history: { ended: [], samples: [] } };
  const writer = new RecordWriter({ cluster, clock: cluster.clock }, { ...start, exists: false, serverTime: 0 });
  const keys = Array.from({ length: 2600 }, (_, index) => `apps/Deployment/w${index}`);
  for (const workload of keys) writer.noteEnding({ workload, stage: "all", outcome: DONE, watch: {} });
  await sim.clock.until(writer.save());
  for (const workload of keys.slice(1600)) writer.noteEnding({ workload, stage: "all", outcome: "failed" });
  await sim.clock.until(writer.save());

  const { history } = (await sim.clock.until(readRun(cluster, ref, COMMON_FORMAT)))!;
  const last = new Map(history.ended.map((ending) => [ending.workload, ending]));
  expect(history.truncated).toBe(true);
  expect(keys.filter((key) => last.get(key)?.watch)).toEqual(keys.slice(0, 1600));
});
