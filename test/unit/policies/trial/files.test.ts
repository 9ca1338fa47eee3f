import { expect, test } from "vitest";
import { MINUTE } from "../../../../sdk/model/duration.ts";
import { rolloutSettings } from "../../../../sdk/model/security-policy/rollout.ts";
import { formatTrial } from "../../../../sdk/policies/trial/report-text.ts";
import { tryFiles } from "../../../../sdk/policies/trial/try-files.ts";
import { policyObject } from "../../../simulation/index.ts";
import { allowing, APT, scene, WEB } from "./scene.ts";

const OWN = policyObject([APT], { namespace: "apps" });
const BUSY = { name: "web", runs: { program: APT, everyMs: MINUTE / 4 } };

function start({ simulation, feeds }: ReturnType<typeof scene>, policies: any[], signal?: AbortSignal) {
  const cluster = simulation.connect();
  const trial = { cluster, clock: cluster.clock, feedsOf: () => feeds.opener(cluster.clock), say: () => {} };
  const running = tryFiles({ ...trial, policies, signal, rollout: rolloutSettings.parse({ trial: "2m" }) });
  return { cluster, running, ended: () => simulation.clock.until(running) };
}

test("a trial of files tells hits and what specs say, denies nothing, and heeds no other namespace", async () => {
  const podSpec = {
    containers: [{ name: "app", image: "x", lifecycle: { preStop: { exec: { command: [APT, "clean"] } } } }],
  };
  const world = scene([BUSY, { name: "hooked", podSpec }, { ...BUSY, namespace: "other" }]);
  const report = await start(world, [OWN]).ended();
  expect(formatTrial(report)).toMatch(
    /^These policies would harm 2 workloads.*apps\/Deployment\/web +\/entrypoint.sh +\/usr\/bin\/apt +16\n.*hooked, container app: its lifecycle.preStop/s,
  );
  expect(JSON.stringify(report)).not.toMatch(/other|hunter2/);
  expect([report.verdict, world.simulation.agents.denials, world.leftovers(), world.record()]).toEqual([
    "hit",
    [],
    [],
    "[]",
  ]);
});

test("it passes for what it heard, and says which policies select nothing", async () => {
  const stray = { ...policyObject([APT], { namespace: "default" }) };
  const report = await start(scene(), [OWN, stray]).ended();
  expect([report.verdict, formatTrial(report)]).toEqual([
    "passed",
    "In 2m of 1 workload, the trial heard nothing that would be blocked.\n\n" +
      `It cannot vouch for these:\n  ${WEB}: No start was heard, so what runs only then is untried.\n\n` +
      "No workload is selected by default/guard; check the namespace and the selector.",
  ]);
});

test("an Allow list is tried as under the posture block, for its own pods alone, even if it is there already", async () => {
  const world = scene([BUSY, { ...BUSY, name: "api" }]);
  const listFor = (app: string) => {
    const { spec, ...policy } = allowing("/main");
    return {
      ...policy,
      metadata: { name: app, namespace: "apps" },
      spec: { ...spec, selector: { matchLabels: { app } } },
    };
  };
  for (const app of ["web", "api"]) world.simulation.addObject(listFor(app));
  const { hits, notes } = await start(world, [listFor("web")]).ended();
  expect([hits, notes]).toMatchObject([
    [{ workload: WEB, resource: APT }],
    [expect.stringContaining("as if that were set")],
  ]);
});

test("a host policy is left out, which leaves the trial unfinished", async () => {
  const host = { kind: "KubeArmorHostPolicy", metadata: { name: "host" }, spec: OWN.spec };
  for (const policies of [[host], [host, OWN]]) {
    expect(await start(scene(), policies).ended()).toMatchObject({
      verdict: "unfinished",
      notes: [expect.stringMatching(/^Not tried: host/)],
    });
  }
});

const FILES = { ...OWN, spec: { file: { matchPaths: [{ path: "/etc/secret" }] } } };

test("interrupted, it leaves nothing, and tells how much it heard", async () => {
  const world = scene();
  const interruption = new AbortController();
  world.at(1, () => interruption.abort());
  const report = await start(world, [FILES], interruption.signal).ended();
  expect([formatTrial(report), world.leftovers()]).toEqual([
    expect.stringMatching(/^The trial is unfinished, after hearing 5\ds/),
    [],
  ]);
});

test("killed at any write, it leaves nothing that blocks, and the next one removes the rest", async () => {
  let kills = 0;
  for (; ; kills++) {
    const world = scene([{ name: "web", replicas: 1 }]);
    const { clock, store } = world.simulation;
    const { cluster, running } = start(world, [FILES]);
    cluster.killAtWrite = kills + 1;
    if (await clock.until(Promise.race([running, cluster.killed]))) break;
    expect(store.all("KubeArmorPolicy").filter(({ spec }) => spec.action !== "Audit")).toEqual([]);
    await start(world, [{ ...OWN, spec: { ...OWN.spec, action: "Audit" } }]).ended();
    expect(world.leftovers()).toEqual([]);
  }
  expect(kills).toBeGreaterThan(6);
});

test("a trial that is running outlasts another's removal of leftovers", async () => {
  const world = scene();
  const first = start(world, [FILES]);
  world.at(0.5, () => start(world, [OWN]));
  world.at(1.5, () => world.feeds.report(world.pod(), { open: "/etc/secret" }));
  expect(await first.ended()).toMatchObject({ hits: [{ resource: "/etc/secret" }], heardSeconds: 120 });
});
