// The real sidecar as the writer of profiles, on a real API server. The kernel and the agent are simulated.
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { podKey } from "../../../sdk/model/enforcer.ts";
import { policyKey, profileKey } from "../../../sdk/model/receipt.ts";
import { isReady, podPath, startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { APPARMOR, kubeArmorProfiles } from "../../sandbox/pods.ts";
import { agentPodOn, receiptOn } from "../../sandbox/sidecar.ts";
import { installObjects } from "../../support/install-objects.ts";
import { story } from "../../support/story.ts";
import { barePod, type WorkloadOptions } from "../../support/workloads.ts";
import { APT, blockPolicy, hasGap, hasGapOn, mayRun } from "./blocking.ts";
import { policiesIn } from "./support.ts";

const CURL = { run: "/usr/bin/curl" };
const AGENTS = "/apis/apps/v1/namespaces/kubearmor/daemonsets/kubearmor";

let sandbox: Sandbox;

const node = () => sandbox.nodes.get("node")!;
const receipt = () => receiptOn(sandbox, "node");
const permits = (pod: any, act = APT) => mayRun(sandbox, pod, act);
const profileOf = (pod: any) => kubeArmorProfiles(pod)[0]!;
const keyOf = (pod: any) => podKey(pod.metadata.uid);
const onHost = (profile: string) => path.join(node().root, "etc/apparmor.d", profile);
const until = (what: string, check: () => unknown) => waitFor(() => `${what}\n${node().sidecar?.output()}`, check);
const untilSeen = (pod: any) => until("the pod to be seen", () => receipt()?.seen.includes(keyOf(pod)));
const untilReceived = ({ metadata }: any) =>
  until("a receipt", () => receipt()?.policies.includes(policyKey(metadata)));

/** No controller is installed, so each pod names its profile. */
async function create(
  namespace: string,
  name: string,
  { profile, ...options }: WorkloadOptions & { profile?: string } = {},
) {
  const annotations = { [`${APPARMOR}app`]: `localhost/${profile ?? `kubearmor-${namespace}-${name}-app`}` };
  return (await sandbox.apply(barePod(name, { annotations, pod: { nodeName: "node" }, ...options }), namespace))[0];
}

async function start(...args: Parameters<typeof create>) {
  const pod = await create(...args);
  await untilSeen(pod);
  return pod;
}

/** Creates or changes a policy. */
async function block(namespace: string, matchLabels: object, act = APT, { name = "block", ...more } = {} as any) {
  return (await sandbox.apply(blockPolicy(name, matchLabels, act, more), namespace))[0];
}

async function startBlocked(namespace: string, name = "web") {
  const [pod, policy] = await Promise.all([start(namespace, name), block(namespace, { app: name })]);
  await untilReceived(policy);
  expect([permits(pod), permits(pod, CURL)]).toEqual([false, true]);
  return pod;
}

async function untilNewAgent(change: (agent: any) => Promise<unknown>): Promise<void> {
  const old = agentPodOn(sandbox, "node");
  await change(old);
  await until("a new agent", () => {
    const agent = agentPodOn(sandbox, "node");
    return agent && agent.metadata.uid !== old.metadata.uid && isReady(agent) && receipt();
  });
}

const DISTURBANCES = {
  async "a kill"() {
    sandbox.agents.break("node");
    sandbox.agents.mend("node");
  },
  "a new pod": () => untilNewAgent((agent) => sandbox.api.delete(podPath(agent))),
};

async function gapsOf(pod: any): Promise<Record<string, boolean>> {
  const gaps: Record<string, boolean> = {};
  for (const [name, disturb] of Object.entries(DISTURBANCES)) {
    await until("the rule", () => !permits(pod));
    gaps[name] = await hasGap(sandbox, pod, disturb);
  }
  return gaps;
}

async function untilCrashing(pod: any): Promise<void> {
  await until(
    "a crash",
    () => sandbox.mirrors.pods.byUid(pod.metadata.uid)?.status.containerStatuses?.[0].restartCount,
  );
}

function agentObjects(agent: object = {}): any[] {
  const objects = installObjects({ agent: { rollout: false, ...agent } });
  const last = objects.findIndex(({ kind }) => kind === "DaemonSet");
  objects[last].spec.template.spec.containers[1].env.push({ name: "UNUSED_SECONDS", value: "0.5" });
  return objects.slice(0, last + 1);
}

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: [{ name: "node" }], audit: true });
  await sandbox.deploy("kubearmor", agentObjects());
});
afterAll(() => sandbox?.stop());

// The last steps take the sidecar away.
const test = story();

test("nothing is written or loaded for a change that alters no rule", async () => {
  const pod = await startBlocked("quiet");
  const [since, loaded] = [Date.now(), [] as unknown[]];
  const unfollow = node().kernel.follow(() => loaded.push(node().kernel.textOf(profileOf(pod))));
  await sandbox.api.patch(podPath(pod), { metadata: { annotations: { note: "b" } } });
  await block("elsewhere", { app: "web" });
  await block("quiet", { app: "other" }, CURL, { name: "other" });
  await DISTURBANCES["a kill"]();
  await node().agent.idle;

  // Its receipt shows that the sidecar has got past all of those.
  const last = await block("quiet", { app: "web" }, CURL);
  await untilReceived(last);
  unfollow();
  const writes = () =>
    sandbox.auditLog().filter(({ write, resource, at }) => write && resource === "pods" && at > since);
  await until("the write to be logged", () => writes().length > 0);
  expect(loaded).toEqual([expect.stringContaining(CURL.run)]);
  expect(writes().map(({ name }) => name)).toEqual([agentPodOn(sandbox, "node").metadata.name]);
});

test("a workload's first pod has its rules as it starts, and what it was denied reaches the receipt", async () => {
  const [, policy] = await Promise.all([
    start("first", "witness", { labels: { tier: "a" } }),
    block("first", { tier: "a" }),
  ]);
  await untilReceived(policy);
  sandbox.behave(({ metadata }) => metadata.name === "newcomer" && { tries: [APT, CURL] });
  const pod = await start("first", "newcomer", { labels: { tier: "a" } });
  const denials = () => receipt()?.denials?.filter(({ profile }) => profile === profileKey(profileOf(pod)));
  await until("a denial", () => denials()?.length);
  expect(denials()).toMatchObject([{ operation: "exec", resource: APT.run, command: "main" }]);
});

test("rules stay while the agent is killed, its pod is replaced, or the sidecar is killed", async () => {
  const pod = await startBlocked("steady");
  expect(await gapsOf(pod)).toEqual({ "a kill": false, "a new pod": false });
  const killSidecar = async () => {
    await node().sidecar!.kill();
    await untilReceived(await block("steady", { app: "web" }, CURL, { name: "later" }));
  };
  expect(await hasGap(sandbox, pod, killSidecar)).toBe(false);
  // This is what the node loads when it boots.
  expect(readFileSync(onHost(profileOf(pod)), "utf8")).toBe(node().kernel.textOf(profileOf(pod)));
});

test("a policy that is changed or deleted while the agent is down takes effect", async ({ afterStep }) => {
  const pod = await startBlocked("away");
  sandbox.agents.break("node");
  afterStep(() => (sandbox.agents.mend("node"), sandbox.settled("kubearmor")));
  await untilReceived(await block("away", { app: "web" }, CURL));
  expect([permits(pod), permits(pod, CURL)]).toEqual([true, false]);
  await sandbox.api.delete(`${policiesIn("away")}/block`);
  await until("the rule to go", () => permits(pod, CURL));
});

test("a pod that its policy crashes as it starts recovers when the policy is corrected or deleted", async () => {
  const names = ["corrected", "deleted"];
  const pods = await Promise.all(names.map((name) => startBlocked(name, "db")));
  for (const pod of pods) sandbox.kubelets.change(pod, { needs: [APT] });
  await Promise.all(pods.map(untilCrashing));
  await block("corrected", { app: "db" }, CURL);
  await sandbox.api.delete(`${policiesIn("deleted")}/block`);
  await Promise.all(names.map((name) => sandbox.settled(name)));
  expect(pods.map((pod) => permits(pod, CURL))).toEqual([false, true]);
});

test("no pod changes the rules of another whose profile it shares, and the receipt names each that would", async () => {
  const owner = await startBlocked("shared-a", "web");
  const profile = profileOf(owner);
  let others: any[] = [];
  const join = async () => {
    others = await Promise.all([
      // As `kubectl debug --copy-to` makes it, without the labels.
      start("shared-a", "copy", { profile, metadata: { labels: {} } }),
      // The agent's formula gives this one the same name.
      start("shared", "a-web"),
      start("stranger", "web", { profile }),
      // A policy selects only this replica.
      start("shared-a", "canary", { profile, labels: { app: "web", track: "canary" } }),
    ]);
    await block("shared-a", { track: "canary" }, CURL, { name: "canary" });
    await until("the conflicts", () => others.every((pod) => receipt()?.conflicts.includes(keyOf(pod))));
    await DISTURBANCES["a new pod"]();
  };
  expect(await hasGap(sandbox, owner, join)).toBe(false);
  expect(others.map(profileOf)).toEqual(Array(4).fill(profile));
  expect(permits(owner, CURL)).toBe(true);
  expect(receipt()!.conflicts.toSorted()).toEqual(others.map(keyOf).sort());
});

test("a policy that the parser refuses is left out and named, and the others hold", async () => {
  const pod = await startBlocked("refused");
  const { metadata } = await block("refused", { app: "web" }, CURL, { name: "typo", apparmor: "dney /etc/shadow r," });
  await until("the refusal", () => receipt()?.refused[policyKey(metadata)]);
  expect(receipt()!.refused[policyKey(metadata)]).toContain("dney /etc/shadow");
  expect(receipt()!.policies).not.toContain(policyKey(metadata));
  expect([permits(pod), permits(pod, CURL)]).toEqual([false, true]);
});

test("a profile that no pod uses leaves the kernel and the node's folder", async () => {
  const [gone, kept] = await Promise.all([start("unused", "gone"), start("unused", "kept")]);
  await sandbox.api.delete(podPath(gone));
  await until("it to go", () => !node().kernel.hasProfile(profileOf(gone)) && !existsSync(onHost(profileOf(gone))));
  expect(node().kernel.label(kept)).toBe(`${profileOf(kept)} (enforce)`);
});

test("a profile with a section that the sidecar does not know is loaded as the agent wrote it", async ({
  afterStep,
}) => {
  node().agent.moreTemplate = ["## == Devices START == ##", "deny /dev/sda rw,", "## == Devices END == ##"];
  afterStep(() => (node().agent.moreTemplate = []));
  await block("newer", { app: "web" });
  const pod = await start("newer", "web");
  await until("the receipt", () => receipt()?.passedThrough.includes(profileKey(profileOf(pod))));
  await until("the agent's text", () => node().kernel.textOf(profileOf(pod)) === node().agent.textOf(profileOf(pod)));
  expect([permits(pod), node().kernel.permits(pod, { read: "/dev/sda" })]).toEqual([false, false]);
});

test("when the DaemonSet is deleted, every rule is lifted and every pod keeps its profile", async () => {
  const pod = await startBlocked("removed");
  const blocked = () => sandbox.pods().filter((it) => !permits(it) || !permits(it, CURL));
  expect(blocked().length).toBeGreaterThan(1);
  await sandbox.api.delete(AGENTS);
  await node().sidecar!.exited;
  expect(blocked().map(podPath)).toEqual([]);
  expect(node().kernel.label(pod)).toBe(`${profileOf(pod)} (enforce)`);
  expect(readFileSync(onHost(profileOf(pod)), "utf8")).not.toContain(APT.run);
});

test("with the agent as the writer, the same checks see each fault", async () => {
  // The agent of this option also unloads profiles, which would hide its other faults.
  const objects = agentObjects({ unsafeUnloadProfiles: true });
  objects.at(-1).spec.template.spec.containers[0].volumeMounts.push({ name: "commands", mountPath: "/usr/local/sbin" });
  await sandbox.deploy("kubearmor", objects);
  await block("faulty", { app: "web" });
  // The gap can be over before the pod's creation is answered.
  let pod: any;
  const startFirst = async () => ((pod = await create("faulty", "web")), sandbox.settled("faulty"));
  expect(await hasGapOn(sandbox, "node", () => sandbox.pods("faulty"), startFirst)).toBe(true);
  expect(await gapsOf(pod)).toEqual({ "a kill": true, "a new pod": true });

  await create("faulty", "copy", { profile: profileOf(pod) });
  await until("the copy to erase the rule", () => permits(pod));

  const [crashing, witness] = await Promise.all(
    ["db", "witness"].map((name) => start("stuck", name, { labels: { a: "b" } })),
  );
  await block("stuck", { a: "b" });
  await until("the rule", () => !permits(crashing) && !permits(witness));
  sandbox.kubelets.change(crashing, { needs: [APT] });
  await untilCrashing(crashing);
  await sandbox.api.delete(`${policiesIn("stuck")}/block`);
  await until("the rule to go from a running pod", () => permits(witness));
  await node().agent.idle;
  expect(permits(crashing)).toBe(false);
});
