/** A new denial fails a stage, although every pod stays Ready. */

import { describe, expect, test } from "vitest";
import { MINUTE } from "../../../sdk/model/duration.ts";
import type { KernelDenial } from "../../../sdk/model/receipt.ts";
import type { Report } from "../../../sdk/model/report.ts";
import { alertOf } from "../../../sdk/policies/in-force/kernel-denial.ts";
import { changesOf, Restrictions } from "../../../sdk/policies/rollout/change.ts";
import { editToUndo } from "../../../sdk/policies/trial/restriction.ts";
import { isServing, type Simulation, type WorkloadSpec } from "../../simulation/index.ts";
import { after, secondsIn } from "../restart/fleets.ts";
import { CONFIG, fleetOf, podPolicy } from "./fixtures.ts";
import { APT, rolloutOver, SHELL } from "./stages.ts";

const NODES = ["node-1", "node-2", "node-3"];
const failureOf = ({ workloads }: Report) => workloads.find(({ outcome }) => outcome === "failed");
const scaleUp = (sim: Simulation) => sim.edit("Deployment", "a/web", { spec: { replicas: 3 } });
const attempt = (sim: Simulation, program = SHELL) => sim.agents.attempt(sim.pods("a/web")[0], program);

const SOURCES: Record<string, (web?: Partial<WorkloadSpec>) => ReturnType<typeof rolloutOver>> = {
  "the kernel's audit log": (web) => rolloutOver(web),
  "the alerts of a node that cannot read that log": (web) => {
    const rollout = rolloutOver(web);
    rollout.sim.agents.readsAuditLog = () => false;
    for (const node of NODES) rollout.sim.agents.report(node);
    rollout.sim.clock.advance(100);
    return rollout;
  },
  "the alerts of BPF-LSM": (web) => {
    const rollout = rolloutOver(web);
    for (const node of NODES)
      rollout.sim.edit("Node", node, { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } });
    return rollout;
  },
};

describe.each(Object.keys(SOURCES))("by %s", (source) => {
  const start = SOURCES[source];

  test("a step that a new pod's entry point skips is named, and reverted", async () => {
    const { sim, run, underNewRule } = start({ tries: { program: SHELL } });
    after(sim, 60, () => scaleUp(sim));
    const report = await run();
    expect(failureOf(report)).toMatchObject({ stage: "a", reason: "denied", rolledBack: true });
    expect(failureOf(report)?.detail).toMatch(
      /^a\/Deployment\/web was denied running \/bin\/sh \(by \/?entrypoint\.sh\) on node node-\d\. To go on, narrow or remove process\.matchPaths\[1\] of guard; or add { workload: "a\/Deployment\/web", resource: "\/bin\/sh" }/,
    );
    expect(failureOf(report)?.detail).toContain("restart it: it has skipped a step.");
    expect(JSON.stringify([report, sim.store.all("ConfigMap")])).not.toContain("hunter2");
    expect([underNewRule(), sim.pods("a/web").every(isServing), sim.agents.feeds.heard]).toEqual([[], true, []]);
  });

  test("a denial counts that is heard before its pod is listed", async () => {
    const { sim, run } = start({ tries: { program: SHELL } });
    Object.assign(sim, { watchLagMs: (kind: string) => (kind === "Pod" ? 5000 : 2) });
    after(sim, 60, () => scaleUp(sim));
    expect(failureOf(await run())).toMatchObject({ stage: "a", reason: "denied" });
  });

  test("a denial in the first stage counts while the last bakes", async () => {
    const { sim, run, underNewRule } = start();
    after(sim, 230, () => attempt(sim));
    expect(failureOf(await run())).toMatchObject({ stage: "a", reason: "denied" });
    expect([[...sim.witness.starts.keys()], underNewRule()]).toEqual([["a/web", "b/api"], []]);
  });

  test("what the old rules denied too blames nothing", async () => {
    const { sim, run } = start();
    after(sim, 60, () => attempt(sim, APT));
    expect([(await run()).state, sim.agents.denials.length]).toEqual(["complete", 1]);
  });

  test.each([
    ["a/web", "complete"],
    [{ workload: "a/web", resource: "/bin/*" }, "complete"],
    [{ workload: "a/web", program: "/entrypoint.sh", resource: SHELL }, "complete"],
    [{ workload: "a/web", program: "/entrypoint.sh" }, "complete"],
    [{ workload: "a/web", program: "/usr/bin/cron" }, "halted"],
    [{ workload: "a/web", resource: "/bin/bash" }, "halted"],
    ["b/api", "halted"],
  ])("with %j accepted, it is %s", async (entry, state) => {
    const { sim, run } = start();
    after(sim, 60, () => attempt(sim));
    expect((await run({ accept: [entry] })).state).toBe(state);
  });

  test("a denial that was accepted is quoted if the pod then crashes", async () => {
    const { sim, run } = start({ needs: { program: SHELL, symptom: "crashes", afterMs: 30_000 } });
    after(sim, 29, () => attempt(sim));
    expect(failureOf(await run({ accept: ["a/web"] }))?.detail).toMatch(/crashed\. .* was denied running \/bin\/sh/);
  });
});

describe("while no run is there", () => {
  async function killed({ sim, run }: ReturnType<typeof rolloutOver>) {
    const client = sim.connect();
    after(sim, 10, () => client.kill());
    after(sim, 60, () => attempt(sim));
    await run({}, client);
    sim.clock.advance(10 * MINUTE);
  }

  test("a receipt keeps a denial for the next", async () => {
    const rollout = rolloutOver();
    await killed(rollout);
    expect(failureOf(await rollout.run())).toMatchObject({ stage: "a", reason: "denied" });
    expect([...rollout.sim.witness.starts.keys()]).toEqual(["a/web"]);
  });

  test("alerts are lost, so that time does not count as a bake", async () => {
    const rollout = rolloutOver({}, { receipts: false });
    await killed(rollout);
    const resumedAt = rollout.sim.clock.now();
    expect((await rollout.run()).state).toBe("complete");
    expect(rollout.sim.witness.starts.get("b/api")! - resumedAt).toBeGreaterThan(2 * MINUTE);
  });
});

test("a node that cannot read its audit log is named", async () => {
  const { run, said } = SOURCES["the alerts of a node that cannot read that log"]();
  await run();
  expect(said).toContain("On node-1 and node-2 the kernel's audit log cannot be read, so the agent's alerts stand in.");
});

describe("where alerts stand in, a node that cannot be heard", () => {
  test("fails the stage, unless its workloads are accepted", async () => {
    const [strict, lenient] = [rolloutOver({}, { receipts: false }), rolloutOver({}, { receipts: false })];
    for (const { sim } of [strict, lenient]) sim.agents.feeds.cut("node-1");
    expect(failureOf(await strict.run())?.detail).toContain("for the alerts of node node-1 (no route;");
    expect((await lenient.run({ accept: ["*/*"] })).state).toBe("complete");
  });

  test("for a moment begins the bake again", async () => {
    const { sim, run } = rolloutOver({}, { receipts: false });
    after(sim, 50, () => sim.clock.after(10_000, sim.agents.feeds.cut("node-1")));
    expect((await run()).state).toBe("complete");
    expect(Math.round(secondsIn(sim.witness.starts.get("b/api")!))).toBe(60 + 120);
  });
});

describe("whether the kernel's denial is the change's doing", () => {
  const paths = (section: string, action: string, ...all: (string | object)[]) => ({
    [section]: { matchPaths: all.map((path) => (typeof path === "string" ? { path } : path)) },
    action,
  });
  const readOnly = paths("file", "Block", { path: "/etc/a", readOnly: true });
  const fromShell = paths("file", "Block", { path: "/etc/a", fromSource: [{ path: SHELL }] });
  const pattern = { file: { matchPatterns: [{ pattern: "/etc/*.{key,pem}" }] } };
  const protocol = (name: string) => ({ network: { matchProtocols: [{ protocol: name }] } });
  const [wide, narrow] = [paths("process", "Allow", "/a", "/b"), paths("process", "Allow", "/a")];

  test.each<[string, string, boolean, object | undefined, object, string?]>([
    ["read /etc/a", "a rule that now covers reading", true, readOnly, paths("file", "Block", "/etc/a")],
    ["write /etc/a", "a rule that covered writing already", false, readOnly, paths("file", "Block", "/etc/a")],
    [
      "exec /bin/a",
      "a wider rule",
      false,
      paths("process", "Block", "/bin/a"),
      { process: { matchDirectories: [{ dir: "/bin/" }] } },
    ],
    ["exec /b", "an Allow list that lost it", true, wide, narrow],
    ["exec /c", "an Allow list that never had it", false, wide, narrow],
    ["read /etc/a", "a rule on its source", true, undefined, fromShell, SHELL],
    ["read /etc/a", "a rule on another source", false, undefined, fromShell],
    ["read /etc/tls.key", "a pattern", true, undefined, pattern],
    ["read /etc/ssl/tls.key", "a pattern for another folder", false, undefined, pattern],
    [
      `read /${"a".repeat(60)}`,
      "a pattern too costly to evaluate",
      true,
      undefined,
      { file: { matchPatterns: [{ pattern: `/${"*a".repeat(30)}b` }] } },
    ],
    ["network inet stream 6", "a rule on TCP", true, undefined, protocol("tcp")],
    ["network inet6 dgram 0", "a rule on UDP", true, undefined, protocol("udp")],
    ["network inet dgram 17", "a rule on TCP", false, undefined, protocol("tcp")],
    [
      "capability chown",
      "its rule",
      true,
      undefined,
      { capabilities: { matchCapabilities: [{ capability: "chown" }] } },
    ],
  ])("%s, under %s: %s", (act, _, isNew, before, wanted, source) => {
    const fleet = fleetOf({ "shop/web": { node: "aa" } }, { shop: { "kubearmor-file-posture": "block" } });
    const stored = before ? [podPolicy(before)] : [];
    const reach = new Restrictions(changesOf([podPolicy(wanted)], stored), stored, fleet, CONFIG);
    const [operation, ...resource] = act.split(" ");
    const denial = {
      profile: "",
      operation,
      resource: resource.join(" "),
      command: "sh",
      source,
      at: 0,
    } as KernelDenial;
    const restriction = reach.of(fleet.get("Pod", "shop/web")!, "app")!;
    expect(editToUndo(restriction, alertOf(denial, "aa")) !== undefined).toBe(isNew);
  });
});
