// The real sidecar, under its real guards and with a pod-bound token, on a host that is a folder. The agent is
// the writer of profiles here; profiles.test.ts has the sidecar as that.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import net from "node:net";
import path from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { retireTaint } from "../../../sdk/kubearmor/install/startup-taint.ts";
import { kernelReport, podKey, RESYNC_ANNOTATION } from "../../../sdk/model/enforcer.ts";
import { APPARMOR_ANNOTATION_PREFIX, ENFORCER_LABEL } from "../../../sdk/model/names.ts";
import { RECEIPT_ANNOTATION } from "../../../sdk/model/receipt.ts";
import { Api, podPath } from "../../sandbox/api.ts";
import { startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { Kernel } from "../../sandbox/kernel.ts";
import { reservePorts } from "../../sandbox/ports.ts";
import { imageEnvironment } from "../../sandbox/sidecar.ts";
import { installObjects } from "../../support/install-objects.ts";
import { startProcess, temporaryDirectory, type RunningProcess } from "../../support/processes.ts";
import { story } from "../../support/story.ts";
import { barePod } from "../../support/workloads.ts";
import { APT, blockPolicy } from "./blocking.ts";

const NODE = "/api/v1/nodes/host";
const TAINT = "example.com/kubearmor";
const WITH_TAINT = { agent: { startupTaint: TAINT } };
const host = temporaryDirectory("host");
const agent = net.createServer((socket) => socket.on("error", () => {}).resume());
let sandbox: Sandbox;
let asAgent: Api;
let sidecar: RunningProcess;
let reservation: Awaited<ReturnType<typeof reservePorts>>;
let lastPid = 100;

function write(name: string, text: string): void {
  mkdirSync(path.dirname(path.join(host, name)), { recursive: true });
  writeFileSync(path.join(host, name), text);
}

async function startAgent(ActiveLSM = "AppArmor"): Promise<void> {
  await once(agent.listen(reservation.ports[0], "127.0.0.1"), "listening");
  write("tmp/karmorProbeData.cfg", JSON.stringify({ ActiveLSM }));
}

async function startSidecar(args = {}): Promise<void> {
  const { command, env } = installObjects({ ...WITH_TAINT, ...args }).find(({ kind }) => kind === "DaemonSet").spec
    .template.spec.containers[1];
  const script = path.join(ROOT, "components/agent-scripts", path.basename(command[1]));
  const inHost = ({ name, value }: any) => [name, value?.startsWith("/") ? host + value : value];
  const { hostname, port } = new URL(sandbox.endpoint.server);
  sidecar = startProcess(path.join(await ensureTool("python"), "python3"), [script], {
    env: {
      ...Object.fromEntries(env.map(inHost)),
      ...(await imageEnvironment(new Kernel({ appArmor: true, tunables: true }))),
      PROFILE_WRITER: "agent",
      POD_NAMESPACE: "kubearmor",
      POD_NAME: "agent",
      NODE_NAME: "host",
      AGENT_PORT: String(reservation.ports[0]),
      CREDENTIALS_DIR: host,
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
      RESYNC_SECONDS: "0",
    },
  });
}

async function stopSidecar(): Promise<void> {
  sidecar.child.kill("SIGTERM");
  await sidecar.exited;
}

/** A running pod. Each label is that of one of its container's processes, the oldest first. */
async function runPod(name: string, labels: string[], options: object = ANNOTATED): Promise<any> {
  const id = createHash("sha256").update(name).digest("hex");
  for (const [age, label] of labels.entries()) {
    // Process ids wrap around, so the oldest need not have the lowest.
    const folder = `host/procfs/${(lastPid += 10) - 2 * 10 * age}`;
    write(`${folder}/cgroup`, `0::/kubepods.slice/cri-containerd-${id}.scope\n`);
    write(`${folder}/stat`, `1 (a) b) S ${"0 ".repeat(18)}${1000 + age} 0\n`);
    write(`${folder}/attr/current`, `${label}\n`);
  }
  lastPid += 100;
  const object = barePod(name, options);
  const [pod] = await sandbox.apply({ ...object, spec: { nodeName: "host", ...object.spec } }, "shop");
  const status = { name: "app", containerID: `containerd://${id}`, state: { running: {} }, image: "", imageID: "" };
  return sandbox.api.patch(`${podPath(pod)}/status`, { status: { containerStatuses: [status] } });
}

const ANNOTATED = { annotations: { [`${APPARMOR_ANNOTATION_PREFIX}app`]: "localhost/kubearmor-app" } };
const CONFINED = "kubearmor-app (enforce)";

const outage = async () => (await sandbox.api.get(NODE)).metadata.labels?.["kubearmor.io/outage"];
const label = async () => (await sandbox.api.get(NODE)).metadata.labels?.[ENFORCER_LABEL];
const report = async () => kernelReport(await sandbox.api.get(NODE));
const resyncOf = async (pod: any) => (await sandbox.api.get(podPath(pod))).metadata.annotations?.[RESYNC_ANNOTATION];
const eventually = (read: () => unknown) => expect.poll(read, { timeout: 120_000 });

beforeAll(async () => {
  [sandbox, reservation] = await Promise.all([startSandbox({ nodes: 0 }), reservePorts()]);
  const isAccess = ({ kind, metadata }: any) =>
    /^(ValidatingAdmission|CustomResource)/.test(kind) || metadata.name === "kubearmor-agent";
  await sandbox.apply(installObjects(WITH_TAINT).filter(isAccess), "kubearmor");
  await sandbox.api.post("/api/v1/nodes", { metadata: { name: "host" } });
  await sandbox.api.post("/api/v1/nodes", { metadata: { name: "other" } });
  const [{ metadata }] = await sandbox.apply(
    barePod("agent", { pod: { nodeName: "host", serviceAccountName: "kubearmor-agent" } }),
    "kubearmor",
  );
  const { status } = await sandbox.api.post("/api/v1/namespaces/kubearmor/serviceaccounts/kubearmor-agent/token", {
    spec: { boundObjectRef: { apiVersion: "v1", kind: "Pod", name: metadata.name, uid: metadata.uid } },
  });
  asAgent = new Api({ ...sandbox.endpoint, token: status.token });
  write("token", status.token);
  write("ca.crt", sandbox.endpoint.ca);
  for (const file of ["tunables/global", "abstractions/base"]) write(`etc/apparmor.d/${file}`, "");
  await startAgent();
  await startSidecar();
});

afterAll(async () => {
  agent.close();
  asAgent?.close();
  await sidecar?.kill();
  reservation?.release();
  await sandbox?.stop();
});

// One host goes through these states in turn.
const test = story();

describe("the report", () => {
  test("says that nothing is lost, once the node is labelled", async () => {
    await waitFor(
      () => sidecar.output(),
      () => existsSync(path.join(host, "tmp/labelled")),
    );
    expect(await label()).toBe("apparmor");
    await eventually(report).toEqual({ lost: [] });
  });

  test("names the pods whose main process lacks the profile that their spec gives, until they go", async () => {
    const field = { securityContext: { appArmorProfile: { type: "Localhost", localhostProfile: "kubearmor-app" } } };
    const quiet = { annotations: { "kubearmor-policy": "audited" } };
    const kept = [
      await runPod("probed", [CONFINED, "runc (unconfined)"]),
      await runPod("from-source", ["kubearmor-app_usrbinsource (enforce)"]),
      await runPod("stacked", [`crun//&${CONFINED}`]),
      await runPod("never-had-one", ["cri-containerd.apparmor.d (enforce)"], {}),
      await runPod("own-kernel", []),
    ];
    const lost = [
      await runPod("execed-into", ["unconfined", CONFINED]),
      await runPod("complaining", ["kubearmor-app (complain)"]),
      await runPod("by-field", ["unconfined"], { ...quiet, container: field }),
      await runPod("by-pod-field", ["unconfined"], { ...quiet, pod: field }),
    ];
    await eventually(report).toEqual({ lost: lost.map(({ metadata }) => podKey(metadata.uid)).sort() });

    for (const pod of [...kept, ...lost]) await sandbox.api.delete(podPath(pod), { gracePeriodSeconds: 0 });
    await eventually(report).toEqual({ lost: [] });
  });
});

describe("on AppArmor", () => {
  test("a pod is updated until the agent has written its rules, and the Node is not written meanwhile", async () => {
    const version = async () => (await sandbox.api.get(NODE)).metadata.resourceVersion;
    const before = await version();
    write("etc/apparmor.d/kubearmor-app", "## == POLICY START == ##");
    const [bare, pod] = [await runPod("bare", ["unconfined"], {}), await runPod("missed", [CONFINED])];
    const first = await waitFor("an update", () => resyncOf(pod));
    await eventually(() => resyncOf(pod)).not.toBe(first);
    write("etc/apparmor.d/kubearmor-app", "## == Dispatcher profile START == ##");
    expect(await resyncOf(bare)).toBeUndefined();
    expect(await version()).toBe(before);
  });
});

describe("the guards", () => {
  const patch = (url: string, change: object) => asAgent.patch(`${url}?dryRun=All`, change, "strategic");
  const own = { metadata: { annotations: { [RESYNC_ANNOTATION]: "1" } } };

  test("let the agent change one annotation of the pods of its own node, and nothing else", async () => {
    const pod = podPath(await runPod("guarded", [], { annotations: { team: "a" } }));
    expect((await patch(pod, own)).metadata.annotations).toMatchObject(own.metadata.annotations);
    for (const change of [
      { metadata: { annotations: { team: null } } },
      { metadata: { annotations: { "kubearmor-policy": "disabled" } } },
      { metadata: { labels: { app: "other" } } },
      { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } },
      { metadata: { finalizers: ["example.com/hold"] } },
      { spec: { activeDeadlineSeconds: 1 } },
      { spec: { containers: [{ name: "app", image: "other" }] } },
    ]) {
      await expect(patch(pod, change), JSON.stringify(change)).rejects.toThrow("only the annotation");
    }
    const others = [barePod("elsewhere", { pod: { nodeName: "other" } }), barePod("unscheduled")];
    for (const other of await sandbox.apply(others, "shop")) {
      await expect(patch(podPath(other), own)).rejects.toThrow("only the pods of its own node");
    }
  });

  test("let it write a receipt on its own pod, and on no other, not even an agent's on the same node", async () => {
    const receipt = { metadata: { annotations: { [RECEIPT_ANNOTATION]: "{}" } } };
    const written = await patch("/api/v1/namespaces/kubearmor/pods/agent", receipt);
    expect(written.metadata.annotations).toMatchObject(receipt.metadata.annotations);
    const pod = { nodeName: "host", serviceAccountName: "kubearmor-agent" };
    const [successor] = await sandbox.apply(barePod("successor", { pod }), "kubearmor");
    await expect(patch(podPath(successor), receipt)).rejects.toThrow(`${RECEIPT_ANNOTATION} of its own`);
    await sandbox.api.delete(podPath(successor), { gracePeriodSeconds: 0 });
  });
});

const STARTUP = { key: TAINT, effect: "NoSchedule" };
const GPU = { key: "gpu", value: "true", effect: "NoSchedule" };
const UNWELL = { key: "node.kubernetes.io/not-ready", effect: "NoExecute", timeAdded: "2026-01-01T00:00:00Z" };
const taint = (taints: object[], node = NODE) => sandbox.api.patch(node, { spec: { taints } });
const taints = async (node = NODE) => (await sandbox.api.get(node)).spec.taints ?? [];
const logged = (text: string) => eventually(() => sidecar.output()).toContain(text);

describe("the startup taint", () => {
  const OTHER = "/api/v1/nodes/other";
  const patch = (spec: object, node = NODE) => asAgent.patch(`${node}?dryRun=All`, { spec });

  test("stays while the agent's pod is not Ready, although the node is labelled", async () => {
    await taint([GPU, STARTUP, UNWELL]);
    await logged(`keeping the taint ${TAINT}, since the agent's pod is not Ready`);
    expect([await label(), await taints()]).toEqual(["apparmor", [GPU, STARTUP, UNWELL]]);
  });

  test("is all that the guard lets the agent remove, and only from its own node", async () => {
    await sandbox.api.patch(NODE, { spec: { unschedulable: true } });
    expect((await patch({ taints: [GPU, UNWELL] })).spec.taints).toEqual([GPU, UNWELL]);
    for (const spec of [
      { taints: null },
      { taints: [STARTUP, UNWELL] },
      { taints: [GPU, UNWELL, { key: "new", effect: "NoExecute" }] },
      { taints: [{ ...GPU, effect: "NoExecute" }, UNWELL] },
      { taints: [GPU, { ...UNWELL, timeAdded: "2020-01-01T00:00:00Z" }] },
      { taints: [GPU, { ...STARTUP, effect: "NoExecute" }, UNWELL] },
      { taints: [GPU, UNWELL], unschedulable: null },
      { taints: [GPU, UNWELL], providerID: "cloud://other" },
    ]) {
      await expect(patch(spec), JSON.stringify(spec)).rejects.toThrow(`It may remove the taint ${TAINT}.`);
    }
    await taint([STARTUP], OTHER);
    await expect(patch({ taints: [] }, OTHER)).rejects.toThrow("only its own node");
    await sandbox.api.patch(NODE, { spec: { unschedulable: null } });
  });

  test("goes once the pod is Ready, and no taint that is added meanwhile goes with it", async () => {
    const conditions = [{ type: "Ready", status: "True" }];
    await sandbox.api.patch("/api/v1/namespaces/kubearmor/pods/agent/status", { status: { conditions } });
    const added: object[] = [];
    await waitFor("the taint to go", async () => {
      const value = { key: `added-${added.length}`, effect: "NoSchedule" };
      const { spec } = await sandbox.api.patch(NODE, [{ op: "add", path: "/spec/taints/-", value }], "json");
      added.push(value);
      return !spec.taints.some(({ key }: any) => key === TAINT);
    });
    expect(await taints()).toEqual([GPU, UNWELL, ...added]);
    expect(sidecar.output()).not.toContain("cannot remove");
  });

  test("goes if it comes later, and the agent cannot put it back", async () => {
    await taint([STARTUP, { ...STARTUP, value: "true", effect: "NoExecute" }]);
    await eventually(() => taints()).toEqual([]);
    await expect(patch({ taints: [STARTUP] })).rejects.toThrow(`It may remove the taint ${TAINT}.`);
  });

  test("stays on a node that has no enforcer, until it has one", async () => {
    write("tmp/karmorProbeData.cfg", JSON.stringify({ ActiveLSM: "" }));
    await eventually(label).toBe("none");
    await taint([STARTUP]);
    await logged(`keeping the taint ${TAINT}, since the node has no enforcer`);
    expect(await taints()).toEqual([STARTUP]);
    write("tmp/karmorProbeData.cfg", JSON.stringify({ ActiveLSM: "AppArmor" }));
    await eventually(() => taints()).toEqual([]);
  });

  test("is taken off a node that has no agent, when no agent will remove it any more", async () => {
    await taint([GPU, STARTUP], OTHER);
    const said = await withCluster({ kubeconfig: sandbox.kubeconfig }, (cluster) => retireTaint(cluster, TAINT));
    expect([said, await taints(OTHER)]).toEqual([expect.stringContaining("taken off other."), [GPU]]);
  });
});

describe("the label", () => {
  test("is not apparmor where a confined pod could not be stopped, or could not start", async () => {
    write("etc/apparmor.d/runc", "");
    await eventually(report).toEqual({ lost: [], fault: "no-signal-rule" });
    rmSync(path.join(host, "etc/apparmor.d/tunables"), { recursive: true });
    await eventually(report).toEqual({ lost: [], fault: "no-tunables" });
    expect(await label()).toBe("none");

    for (const file of ["tunables/global", "abstractions/base.d/pulumi-kubearmor"]) write(`etc/apparmor.d/${file}`, "");
    await eventually(label).toBe("apparmor");
  });

  test("keeps the enforcer's name while the agent is down, across a new sidecar; the report goes with the old", async () => {
    agent.close();
    await eventually(label).toBe("apparmor-pending");
    const began = await outage();
    expect(began).toMatch(/^[0-9a-f]{8}$/);
    expect(existsSync(path.join(host, "tmp/labelled"))).toBe(false);
    await stopSidecar();
    expect(await report()).toBeUndefined();

    await startSidecar();
    await eventually(report).toEqual({ lost: [] });
    expect([await label(), await outage()]).toEqual(["apparmor-pending", began]);
  });

  test("is absent before the first enforcer, where a bare pending would turn host policies to audit", async () => {
    await stopSidecar();
    await sandbox.api.patch(NODE, { metadata: { labels: { [ENFORCER_LABEL]: "pending" } } });
    await startSidecar({ hostPolicies: true });
    await eventually(label).toBeUndefined();
    await startAgent("BPFLSM");
    await eventually(label).toBe("bpf");
    expect(await outage()).toBeUndefined();
  });
});

describe("on BPF-LSM, whose rules cannot be seen", () => {
  test("a pod is updated again, since the first update may come too soon, unless its operator would recreate it", async () => {
    for (const pod of await sandbox.api.list("/api/v1/namespaces/shop/pods")) {
      await sandbox.api.delete(podPath(pod), { gracePeriodSeconds: 0 });
    }
    const ownerReferences = [
      { apiVersion: "streaming.nats.io/v1alpha1", kind: "NatsStreamingCluster", name: "a", uid: "a" },
    ];
    const spared = [
      await runPod("looped", [], {
        labels: { "pulumi-kubearmor/loop-check": "left-alone" },
        metadata: { ownerReferences: [{ apiVersion: "db.example/v1", kind: "Database", name: "b", uid: "b" }] },
      }),
      await runPod("compared", [], { metadata: { ownerReferences } }),
    ];
    const pod = await runPod("unprofiled", [], {});
    const first = await waitFor("an update", () => resyncOf(pod));
    await eventually(() => resyncOf(pod)).not.toBe(first);
    // Every pod's first update comes before any pod's second.
    expect(await Promise.all(spared.map(resyncOf))).toEqual([undefined, undefined]);
  });

  test("a pod is updated once more when policies of both kinds change together", async () => {
    await sandbox.api.delete("/api/v1/namespaces/shop/pods/unprofiled", { gracePeriodSeconds: 0 });
    const [pod, values] = [await runPod("steady", [], {}), new Set<string | undefined>([undefined])];
    await waitFor("its three updates", async () => values.add(await resyncOf(pod)).size > 3);
    const last = await resyncOf(pod);

    const selector = { matchExpressions: [{ key: "namespace", operator: "In", values: ["shop"] }] };
    await sandbox.apply({ ...blockPolicy("wide", {}, APT, { selector }), kind: "KubeArmorClusterPolicy" });
    await sandbox.apply(blockPolicy("narrow", { app: "web" }), "shop");
    await eventually(() => resyncOf(pod)).not.toBe(last);
  });
});
