import { expect, test } from "vitest";
import { recordRef } from "../../../../sdk/engine/record/store.ts";
import { readSuspensions } from "../../../../sdk/kubearmor/suspensions.ts";
import { MINUTE } from "../../../../sdk/model/duration.ts";
import { ApiError } from "../../../../sdk/model/errors.ts";
import { RECORD_LABEL } from "../../../../sdk/model/names.ts";
import { auditingForm } from "../../../../sdk/model/security-policy/auditing.ts";
import { manifestProblems } from "../../../../sdk/model/security-policy/manifest.ts";
import type { SuspensionReport } from "../../../../sdk/model/suspension.ts";
import { underSuspensions } from "../../../../sdk/policies/suspension/form.ts";
import { holdSuspensions } from "../../../../sdk/policies/suspension/hold.ts";
import { readStatusNotes } from "../../../../sdk/policies/suspension/notes.ts";
import { resume } from "../../../../sdk/policies/suspension/resume.ts";
import { suspend } from "../../../../sdk/policies/suspension/suspend.ts";
import type { Client } from "../../../simulation/client.ts";
import { policyObject, type Settings, Simulation } from "../../../simulation/index.ts";
import { after, secondsIn } from "../../restart/fleets.ts";
import { APT, rolloutOver, SHELL } from "../stages.ts";
import { judge } from "./enforcers.ts";

const GUARD = policyObject([SHELL], { namespace: "a" });

const policyOf = (kind: string, metadata: object, spec: object): any => ({ ...GUARD, kind, metadata, spec });
const listOf = (name: string, path: string, matchLabels = {}) =>
  policyOf(
    GUARD.kind,
    { name, namespace: "a" },
    { selector: { matchLabels }, action: "Allow", process: { matchPaths: [{ path }] } },
  );

function commandsOn(sim: Simulation) {
  const call = <T>(act: (client: Client) => Promise<T>, client = sim.connect()) =>
    sim.clock.until(Promise.race([act(client), client.killed])) as Promise<T>;
  const command = (act: typeof suspend) => (policy: string, client?: Client) =>
    call((cluster) => act({ cluster, clock: cluster.clock, timeout: MINUTE }, policy), client);
  const suspendDeleted = command((context, policy) => suspend(context, policy, { deleted: true }));
  return { call, suspend: command(suspend), suspendDeleted, resume: command(resume) };
}

function cluster(policies = [GUARD], settings: Settings = {}) {
  const sim = new Simulation({ confined: true, ...settings }).add({ name: "web", namespace: "a", replicas: 3 });
  for (const policy of policies) sim.addObject(policy);
  sim.install();
  const commands = commandsOn(sim);
  const specOf = ({ kind, metadata }: any) => sim.store.get(kind, metadata)?.spec;
  /** Makes this the policy's spec, as its owner would. */
  const write = (policy: any) => {
    const stored = sim.store.get(policy.kind, policy.metadata);
    return stored ? sim.store.update({ ...stored, spec: policy.spec }) : sim.addObject(policy);
  };
  return {
    ...commands,
    sim,
    specOf,
    write,
    update: async (policy: any) => write(underSuspensions([policy], await commands.call(readSuspensions))[0]),
    blocked: () => sim.pods("a/web").filter((pod) => sim.agents.blocks(pod, SHELL)).length,
    mayRun: (target: string) =>
      judge("appArmor", sim.store.all(GUARD.kind), sim.pods("a/web")[0])({ section: "process", target, by: "/main" }),
  };
}

test("it returns once the slowest node has lifted the policy, which then audits, and resume brings it back", async () => {
  const { sim, suspend, resume, blocked, specOf, call } = cluster();
  sim.agents.loadMs = (node) => (node === "node-2" ? 5000 : 50);
  const who = { policy: "a/guard", by: "operator", at: "2026-06-01T12:00:00Z" };
  expect(await suspend("a/guard")).toEqual({ ...who, state: "suspended", unconfirmed: [], standIns: [], notes: [] });
  expect([blocked(), secondsIn(sim.clock.now()) < 7]).toEqual([0, true]);
  expect(specOf(GUARD).process).toEqual({ matchPaths: [{ path: SHELL, action: "Audit" }] });
  expect(await suspend("a/guard")).toMatchObject(who);

  expect(await resume("a/guard")).toMatchObject({ state: "restored", unconfirmed: [], notes: [] });
  expect([blocked(), specOf(GUARD), await call(readSuspensions)]).toEqual([3, GUARD.spec, []]);
});

test.each<[string, (sim: Simulation) => unknown, RegExp]>([
  ["is silent", (sim) => sim.agents.stall("node-2"), /After 1m, no receipt from node-2/],
  ["is down", (sim) => sim.loseNode("node-2", "unreachable"), /cannot reach node-2/],
  ["refuses it", (sim) => (sim.agents.refuses = (_, node) => node === "node-2" && "no memory"), /node-2.*no memory/],
  [
    "has BPF-LSM and no Ready agent",
    (sim) => {
      sim.edit("Node", "node-2", { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } });
      sim.silenceAgents("node-2");
    },
    /agent on node-2 is not Ready/,
  ],
])("a node that %s is named as one that has not taken it", async (_, trouble, note) => {
  const { sim, suspend } = cluster();
  trouble(sim);
  expect(await suspend("a/guard")).toMatchObject({ unconfirmed: ["node-2"], notes: [expect.stringMatching(note)] });
});

test("where no receipt comes, it says that a Ready agent stands in", async () => {
  const { suspend } = cluster([GUARD], { receipts: false });
  const report = await suspend("a/guard");
  expect(report).toMatchObject({ unconfirmed: [], standIns: ["node-1", "node-2", "node-3"] });
  expect(report.notes).toEqual([expect.stringMatching(/a Ready agent stands in.*not seen there/)]);
});

test("host and network policies of one name are both suspended, on the nodes that they select", async () => {
  const nodeSelector = { matchLabels: { "kubernetes.io/hostname": "node-1" } };
  const device = { matchDevice: [{ class: "HID", action: "Allow" }, { class: "ALL" }] };
  const host = policyOf("KubeArmorHostPolicy", { name: "edge" }, { nodeSelector, device });
  const ingress = [{ ports: [{ port: "22" }] }];
  const network = policyOf("KubeArmorNetworkPolicy", { name: "edge" }, { nodeSelector, ingress, action: "Allow" });
  const { suspend, resume, specOf } = cluster([host, network]);
  expect(await suspend("edge")).toMatchObject({ unconfirmed: [], standIns: ["node-1"] });
  expect(specOf(host).device.matchDevice.map(({ action }) => action)).toEqual(["Audit", "Audit"]);
  expect(specOf(network)).toMatchObject({ action: "Audit", ingress: [{ ...ingress[0], action: "Audit" }] });
  await resume("edge");
  expect([specOf(host), specOf(network)]).toEqual([host.spec, network.spec]);
});

test("a host's Allow list that meets another is opened, in a form that its CRD takes", async () => {
  const listOn = (name: string, protocol: string) => {
    const network = { matchProtocols: [{ protocol, fromSource: [{ path: "/usr/sbin/sshd" }] }] };
    return policyOf("KubeArmorHostPolicy", { name }, { nodeSelector: { matchLabels: {} }, network, action: "Allow" });
  };
  const one = listOn("one", "tcp");
  const { suspend, specOf } = cluster([one, listOn("two", "udp")]);
  await suspend("one");
  expect(specOf(one).network.matchProtocols.map(({ protocol }) => protocol)).toEqual(["tcp", "all"]);
  expect(manifestProblems({ ...one, spec: specOf(one) })).toEqual([]);
});

test("the auditing form leaves no rule or preset that blocks, at whichever level its action stands", () => {
  const file = {
    action: "Block",
    severity: 3,
    matchPaths: [
      { path: "/a", readOnly: true },
      { path: "/b", action: "Allow" },
    ],
  };
  const process = { matchPaths: [{ path: "/c", allowedArgs: ["x"] }] };
  const spec: any = {
    action: "Allow",
    file,
    process,
    presets: [{ name: "exec" }],
    apparmor: "deny mount,",
    message: "m",
  };
  expect(auditingForm({ spec }).spec).toEqual({
    action: "Audit",
    file: { severity: 3, matchPaths: [{ path: "/a", readOnly: true, action: "Audit" }] },
    presets: [{ name: "exec", action: "Audit" }],
    message: "m",
  });
});

test.each([
  ["deny /a w,\nsignal peer=x, # and, so on\naudit deny dbus\n  send,\n/b{,/**} r,", "signal peer=x,\n/b{,/**} r,"],
  ["/a r, deny /b r,", undefined],
  ["profile child {\n  /a r,\n}", undefined],
])("of the apparmor rules %j only those that permit stay", async (apparmor, kept) => {
  const { suspend, specOf } = cluster([{ ...GUARD, spec: { selector: {}, apparmor } }]);
  await suspend("a/guard");
  expect(specOf(GUARD).apparmor).toBe(kept);
});

test("a policy that has just been deleted comes back auditing, and resume leaves its rules to the next update", async () => {
  const { suspendDeleted, resume, update, specOf } = cluster([listOf("guard2", "/x", { app: "db" })]);
  const { notes } = await suspendDeleted("a/guard");
  expect(notes).toEqual([expect.stringMatching(/no policy a\/guard at present.*a\/guard2/)]);
  await update(GUARD);
  expect((await resume("a/guard")).state).toBe("lifted");
  expect(specOf(GUARD).action).toBe("Audit");
  await update(GUARD);
  expect(specOf(GUARD)).toEqual(GUARD.spec);
});

test.each([
  ["guard", "There is no policy guard, so nothing was suspended. Did you mean a/guard?"],
  ["a/gaurd", "Did you mean a/guard?"],
  ["a/no-token", "Did you mean a/no-token-5f3a91c2?"],
  ["nowhere/guard", "Did you mean a/guard? There is no namespace nowhere"],
  ["a/unheard-of", "nothing was suspended. If it has been deleted"],
])("the slip %s is refused with the near names and the flag, and nothing changes", async (name, message) => {
  const { suspend, call, blocked } = cluster([GUARD, listOf("no-token-5f3a91c2", "/x", { app: "db" })]);
  const refusal = suspend(name);
  await expect(refusal).rejects.toThrow(message);
  await expect(refusal).rejects.toThrow(`suspend ${name} --deleted`);
  expect([await call(readSuspensions), blocked()]).toEqual([[], 3]);
});

test("a deleted policy needs no flag while its rollout's record is there, nor once it is suspended", async () => {
  const { sim, suspend, suspendDeleted } = cluster([]);
  const metadata = { ...recordRef("policy/a/guard", "a"), labels: { [RECORD_LABEL]: "true" } };
  sim.addObject({ kind: "ConfigMap", metadata, data: { record: '{"name":"policy/a/guard"}' } });
  await expect(suspend("guard")).rejects.toThrow("There is no policy");
  await suspendDeleted("a/other");
  for (const name of ["a/guard", "a/other"]) expect(await suspend(name)).toMatchObject({ state: "suspended" });
});

test("resume names what is suspended, if its policy is not", async () => {
  const { suspend, resume } = cluster();
  await suspend("a/guard");
  await expect(resume("guard")).rejects.toThrow("not suspended. The suspended ones are: a/guard. If a run is meant");
});

test("an update that read no suspension, and wrote after the command, is undone by its own second look", async () => {
  const { sim, suspend, write, call, blocked } = cluster();
  await suspend("a/guard");
  write(policyObject([SHELL, APT], { namespace: "a" }));
  expect(await call(readStatusNotes)).toEqual([expect.stringContaining("has been written over since, and may block")]);
  await call(async (client) => holdSuspensions(client, await readSuspensions(client)));
  sim.clock.advance(MINUTE);
  expect(blocked()).toBe(0);
  expect(await call(readStatusNotes)).toEqual([
    expect.stringContaining("suspended by operator at 2026-06-01T12:00:00Z. It"),
  ]);
});

test("a write of another's between the read and the edit is suspended too", async () => {
  const { sim, suspend, write, specOf } = cluster();
  sim.intercept = ({ verb, kind }) => {
    if (verb !== "patch" || kind !== GUARD.kind) return;
    sim.intercept = () => {};
    write(policyObject([APT], { namespace: "a" }));
  };
  await suspend("a/guard");
  expect(specOf(GUARD).process.matchPaths).toEqual([{ path: APT, action: "Audit" }]);
});

test("an update that changes nothing leaves the form as it is, and resume still restores", async () => {
  const lists = [listOf("one", "/one"), listOf("two", "/two")];
  const { suspend, resume, update, specOf } = cluster(lists);
  await suspend("a/one");
  const form = specOf(lists[0]);
  await update(lists[0]);
  expect(specOf(lists[0])).toEqual(form);
  expect((await resume("a/one")).state).toBe("restored");
});

test.each<[string, (scene: ReturnType<typeof cluster>) => unknown]>([
  ["the program has changed its Allow rules", ({ update }) => update(listOf("one", "/fixed"))],
  ["another list is deleted", ({ sim }) => sim.store.delete(sim.get(GUARD.kind, "a/two"))],
  ["another list is narrowed", ({ write }) => write(listOf("two", "/less"))],
  ["the posture has changed", ({ sim }) => sim.namespace("a", { annotations: { "kubearmor-file-posture": "block" } })],
])("if %s meanwhile, resume starts to block nothing, and gives the rules that it had", async (_, change) => {
  const scene = cluster([listOf("one", "/one"), listOf("two", "/two")]);
  await scene.suspend("a/one");
  await change(scene);
  const { state, notes } = await scene.resume("a/one");
  expect([state, scene.mayRun("/two"), scene.mayRun("/any")]).toEqual(["lifted", true, true]);
  expect(notes).toEqual([expect.stringContaining("not put back"), expect.stringContaining('{"path":"/one"}')]);
  expect(await scene.call(readSuspensions)).toEqual([]);
});

test("a list that shares no pod only audits, and one that does says which other list it opens", async () => {
  const lists = [
    listOf("web", "/a", { app: "web" }),
    listOf("db", "/b", { app: "db" }),
    listOf("db2", "/c", { app: "db" }),
  ];
  const { suspend, specOf } = cluster(lists);
  expect((await suspend("a/web")).notes).toEqual([]);
  expect(specOf(lists[0]).process).toEqual({ matchDirectories: [{ dir: "/", recursive: true, action: "Audit" }] });
  expect((await suspend("a/db")).notes).toEqual([expect.stringMatching(/where it meets a\/db2, what that list/)]);
});

test("killed at any write, no pod is stricter, and the same command ends the work", async () => {
  const lists = [listOf("one", "/one"), listOf("two", "/two")];
  const steps = [
    ["suspend", "one"],
    ["suspend", "two"],
    ["resume", "one"],
    ["resume", "two"],
  ] as const;
  let kills = 0;
  for (const write of [1, 2, 3, 4]) {
    const scene = cluster(lists);
    const denied: string[] = [];
    scene.sim.store.listen(GUARD.kind, () => denied.push(...["/one", "/two"].filter((path) => !scene.mayRun(path))));
    for (const [command, name] of steps) {
      const client = Object.assign(scene.sim.connect(), { killAtWrite: write });
      if (await scene[command](`a/${name}`, client)) continue;
      kills += 1;
      const isOver =
        command === "resume" && (await scene.call(readSuspensions)).every(({ policy }) => policy !== `a/${name}`);
      if (!isOver) await scene[command](`a/${name}`);
    }
    expect([denied, lists.map(scene.specOf)]).toEqual([[], lists.map(({ spec }) => spec)]);
  }
  expect(kills).toBe(12);
});

test("it suspends for a caller whom the server will not name, and says so if it cannot see the nodes", async () => {
  const { sim, suspend, specOf, call } = cluster();
  sim.intercept = ({ kind }) => {
    if (kind === "SelfSubjectReview" || kind === "Pod") throw new ApiError(403, "forbidden");
  };
  await expect(suspend("a/guard")).rejects.toThrow("The change is written, but it cannot be seen");
  expect([specOf(GUARD).action, (await call(readSuspensions))[0].by]).toEqual([
    "Audit",
    expect.stringContaining("not name"),
  ]);
});

test("in mid-rollout the stage's copy is lifted too, also by the name that its alerts give", async () => {
  const { sim, run } = rolloutOver();
  const { suspend, resume } = commandsOn(sim);
  await run({ through: "a" });
  const blocked = () =>
    ["a/web", "b/api"].flatMap((key) => [APT, SHELL].filter((path) => sim.agents.blocks(sim.pods(key)[0], path)));
  expect(blocked()).toEqual([APT, SHELL, APT]);
  const [, copy] = sim.store.all("KubeArmorClusterPolicy");
  expect(await suspend(copy.metadata.name)).toMatchObject({ policy: "guard", unconfirmed: [] });
  expect(blocked()).toEqual([]);
  expect([(await resume("guard")).state, blocked()]).toEqual(["lifted", []]);
});

test("it follows a rollout that takes its stage back meanwhile", async () => {
  const { sim, run } = rolloutOver();
  const running = run({ bake: "1h" });
  const client = sim.connect();
  const suspending = new Promise<SuspensionReport>((resolve) =>
    after(sim, 60, () => resolve(suspend({ cluster: client, clock: client.clock, timeout: MINUTE }, "guard"))),
  );
  expect(await running).toMatchObject({ reason: "suspended" });
  expect(await sim.clock.until(suspending)).toMatchObject({
    unconfirmed: [],
    notes: [expect.stringContaining("under way")],
  });
  expect(sim.agents.blocks(sim.pods("a/web")[0], APT)).toBe(false);
});

test("it fails if the policy is written over before the nodes have taken it", async () => {
  const { sim, suspend, write } = cluster();
  sim.agents.loadMs = () => 5000;
  after(sim, 1, () => write(GUARD));
  await expect(suspend("a/guard")).rejects.toThrow("has already written a/guard again");
});
