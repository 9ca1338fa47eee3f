// Pods must start whatever becomes of the nodes, the agents and the controller.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { coverage } from "../../../sdk/index.ts";
import { WEBHOOK_CONFIGURATION } from "../../../sdk/model/installation.ts";
import { base64, selfSigned } from "../../sandbox/certificate.ts";
import { isConfined, isReady, podPath, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { fitsAffinity } from "../../sandbox/kubelet-admission.ts";
import { isAgent, kubeArmorProfiles } from "../../sandbox/pods.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { story } from "../../support/story.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { aProfile } from "../../support/profile-name.ts";
import { CONTROLLER, dryRun, enforcement, localClaim, secretOf, SERVICE_HOST } from "./cluster.ts";
import { requiredTerms, startCluster, untilOutcome } from "./cluster.ts";

const kubectl = path.join(await ensureTool("kubectl"), "kubectl");

const NODES = ["a", "b", "c"];
const BATCH = { name: "batch", nodeSelector: { pool: "batch" }, enforcer: "apparmor" };

let sandbox: Sandbox;
beforeAll(async () => {
  ({ sandbox } = await startCluster({ nodes: NODES.map((name) => ({ name })) }, { nodePools: [BATCH] }));
});
afterAll(() => sandbox?.stop());

const waitingReason = (namespace: string) =>
  sandbox.pods(namespace)[0]?.status.containerStatuses?.[0].state.waiting?.reason;

const newPods = async () => (await coverage({ kubeconfig: sandbox.kubeconfig })).newPods;

const hostnames = (...values: string[]) => ({
  matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values }],
});

function preferring(node: string) {
  const preferred = [{ weight: 100, preference: hostnames(node) }];
  return { affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: preferred } } };
}

test.for(["client", "server"])(
  "the manifest of a confined bare pod can be applied again, on the %s's side",
  async (side) => {
    const required = { nodeSelectorTerms: [hostnames("a", "b")] };
    const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: required } };
    const items = [
      barePod("plain"),
      barePod("preferring", { pod: preferring("a") }),
      barePod("tied", { pod: { affinity } }),
    ];
    const file = path.join(temporaryDirectory("manifest"), "pods.json");
    writeFileSync(file, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    await sandbox.deploy(side, deployment("web", { replicas: 0 }));
    const flags = ["--kubeconfig", sandbox.kubeconfig, "--cache-dir", path.dirname(file), "--namespace", side];
    const apply = () =>
      promisify(execFile)(kubectl, [...flags, "apply", `--server-side=${side === "server"}`, "-f", file]);
    await apply();
    await sandbox.settled(side);
    await apply();
    expect(enforcement(sandbox, side)).toEqual(Array(3).fill(expect.stringMatching(/true$/)));
  },
);

test("a pod whose annotations leave no room for a profile starts without one", async () => {
  const pod = (name: string, kibibytes: number) =>
    barePod(name, { annotations: { notes: "x".repeat(kibibytes * 1024 - "notes".length) } });
  await sandbox.deploy("annotated", [pod("full", 256), pod("large", 240)]);
  const confined = sandbox.pods("annotated").map((each) => [each.metadata.name, isConfined(each)]);
  expect(Object.fromEntries(confined)).toEqual({ full: false, large: true });
});

test("a container that a later webhook adds gets a profile too", async () => {
  const mutate = (pod) => pod.spec.containers.push({ name: "proxy", image: "proxy:1" });
  const mesh = await sandbox.addWebhook({ name: "linkerd", namespaces: ["mesh"], mutate });
  await sandbox.deploy("mesh", deployment("web", { replicas: 1 }));
  expect(sandbox.pods("mesh").map(kubeArmorProfiles)).toEqual([[aProfile("mesh_web_app"), aProfile("mesh_web_proxy")]]);
  await mesh.remove();
});

test("a debugging copy, and a restricted pod that names another's profile, each run under their own", async () => {
  const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } };
  await sandbox.deploy("copied", barePod("web", { labels: { app: "web" } }));
  const [theirs] = kubeArmorProfiles(sandbox.pods("copied")[0]);
  const cache = temporaryDirectory("kubectl");
  const flags = ["--kubeconfig", sandbox.kubeconfig, "--cache-dir", cache, "--namespace", "copied"];
  await promisify(execFile)(kubectl, [...flags, "debug", "web", "--copy-to=copy", "--image=shell:1", "--container=sh"]);
  await sandbox.api.patch("/api/v1/namespaces/copied", {
    metadata: { labels: { "pod-security.kubernetes.io/enforce": "restricted" } },
  });
  const pod = {
    shareProcessNamespace: true,
    initContainers: [{ name: "logs", image: "logs:1", restartPolicy: "Always", securityContext }],
    securityContext: {
      runAsNonRoot: true,
      seccompProfile: { type: "RuntimeDefault" },
      appArmorProfile: { type: "Localhost", localhostProfile: theirs },
    },
  };
  await sandbox.deploy("copied", barePod("guest", { pod, container: { securityContext } }));
  const profiles = sandbox
    .pods("copied")
    .map(({ metadata, spec }) => [
      metadata.name,
      [...spec.containers, ...(spec.initContainers ?? [])].map(
        (each) => each.securityContext.appArmorProfile.localhostProfile,
      ),
    ]);
  expect(Object.fromEntries(profiles)).toEqual({
    web: [theirs],
    copy: [aProfile("copied_copy_app"), aProfile("copied_copy_sh")],
    guest: [aProfile("copied_guest_app"), aProfile("copied_guest_logs")],
  });
});

describe("a node joins", () => {
  /** The only open node is a new one, whose agent is still being pulled, and a pod with a profile has gone to it. */
  async function join(name: string, enforcer: "apparmor" | "bpf") {
    await Promise.all(NODES.map((node) => sandbox.nodes.cordon(node)));
    sandbox.behave((pod) => isAgent(pod) && pod.spec.nodeName === name && { imagePullMs: Infinity });
    await sandbox.nodes.add({ name, enforcer });
    const agent = await waitFor("its agent", () =>
      sandbox.pods("kubearmor").find((pod) => pod.spec.nodeName === name && pod.status.containerStatuses),
    );
    await untilOutcome(sandbox, "injected");
    await sandbox.apply(deployment("web", { replicas: 1 }), name);
    await waitFor("the pod to wait for its profile", () => waitingReason(name) === "CreateContainerError");
    return { startAgent: () => sandbox.kubelets.change(agent, {}) };
  }

  afterEach(async () => {
    await Promise.all(NODES.map((node) => sandbox.nodes.cordon(node, false)));
    for (const node of sandbox.nodes.names().filter((it) => !NODES.includes(it))) await sandbox.nodes.remove(node);
    await untilOutcome(sandbox, "injected");
  });

  test("as AppArmor: a pod that comes before the agent waits for it, and starts confined", async () => {
    (await join("armor", "apparmor")).startAgent();
    await sandbox.settled("armor");
    expect(enforcement(sandbox, "armor")).toEqual(["armor: true"]);
  });

  test.for([
    ["a random enforcer", { "kubearmor.io/enforcer": "5577006791947779410" }],
    ["none", {}],
  ] as const)("from Karpenter, with %s, and gets no agent: pods are confined on the others", async ([, label]) => {
    const name = `made-${Object.keys(label).length}`;
    // The agents' DaemonSet passes over a node that is not labelled Linux.
    const labels = { "karpenter.sh/nodepool": "default", "kubernetes.io/os": "other", ...label };
    await sandbox.nodes.add({ name, labels: { ...labels, "node.kubernetes.io/instance-type": "large" } });
    const node = await sandbox.api.get(`/api/v1/nodes/${name}`);
    await waitFor("it to be shunned", async () => !fitsAffinity((await dryRun(sandbox)).pod, node));
    await sandbox.deploy(name, deployment("web", { pod: preferring(name) }));
    expect(enforcement(sandbox, name)).toEqual(Array(2).fill(expect.stringMatching(/^[abc]: true$/)));
    expect(JSON.stringify(sandbox.pods(name).map(requiredTerms))).not.toContain("matchFields");
    expect(await newPods()).toEqual({ confined: true, detail: expect.stringContaining(`are kept off ${name},`) });
  });

  test("as the first of a pool that is declared AppArmor: the pod that waited for it starts confined", async () => {
    await sandbox.apply(deployment("web", { replicas: 1, pod: { nodeSelector: BATCH.nodeSelector } }), "batch");
    await waitFor("its pod", () => sandbox.pods("batch").length > 0);
    await sandbox.nodes.add({ name: "first", labels: BATCH.nodeSelector });
    await sandbox.settled("batch");
    expect(enforcement(sandbox, "batch")).toEqual(["first: true"]);
  });

  test("as BPF-LSM: a pod that came before the agent is stuck, and its successor starts", async () => {
    (await join("bpf", "bpf")).startAgent();
    await untilOutcome(sandbox, "no-apparmor");
    expect(waitingReason("bpf")).toBe("CreateContainerError");
    await sandbox.api.delete(podPath(sandbox.pods("bpf")[0]));
    await sandbox.settled("bpf");
    expect(sandbox.pods("bpf").map(isConfined)).toEqual([false]);
    expect(enforcement(sandbox, "bpf")).toEqual(["bpf: true"]);
  });
});

describe("with one agent broken", () => {
  const test = story();

  beforeAll(async () => {
    await sandbox.deploy("earlier", deployment("web", { replicas: 1 }));
    sandbox.agents.break("a");
    await untilOutcome(sandbox, "agents-down", { nodeName: "a" });
  });
  afterAll(async () => {
    for (const node of NODES) sandbox.agents.mend(node);
    for (const nodeName of NODES) await untilOutcome(sandbox, "injected", { nodeName });
  });

  test("new pods are confined, on the other nodes", async () => {
    await sandbox.deploy("one", deployment("web", { replicas: 4, pod: preferring("a") }));
    expect(enforcement(sandbox, "one")).toEqual(Array(4).fill(expect.stringMatching(/^[bc]: true$/)));
  });

  test("a pod that a volume ties to that node starts there, unconfined", async () => {
    await sandbox.apply([localClaim("default", "on-a", "a"), localClaim("default", "on-b", "b")]);
    const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "on-a" } }];
    await untilOutcome(sandbox, "agents-down", { volumes });
    await sandbox.deploy(
      "default",
      ["on-a", "on-b"].map((claim) => barePod(claim, { claim })),
    );
    expect(enforcement(sandbox, "default")).toEqual(["a: false", "b: true"]);
  });

  test("a bare pod that fits only that node starts there, unconfined", async () => {
    const larger = { cpu: "2000" };
    await sandbox.api.patch("/api/v1/nodes/a/status", { status: { capacity: larger, allocatable: larger } });
    await sandbox.deploy("large", barePod("task", { container: { resources: { requests: { cpu: "1500" } } } }));
    expect(enforcement(sandbox, "large")).toEqual(["a: false"]);
  });

  test("coverage says that new pods would be confined, until most agents are down", async () => {
    expect(await newPods()).toEqual({ confined: true, detail: expect.stringContaining("are kept off a,") });
    sandbox.agents.break("b");
    await untilOutcome(sandbox, "agents-down");
    expect(await newPods()).toEqual({
      confined: false,
      detail: expect.stringMatching(/on a\W.*b\b.*start unconfined/),
    });
  });

  test("and then all of them, new pods start unconfined", async () => {
    for (const node of NODES) sandbox.agents.break(node);
    for (const nodeName of NODES) await untilOutcome(sandbox, "agents-down", { nodeName });
    await sandbox.deploy("all", deployment("web", { replicas: 3 }));
    expect(sandbox.pods("all").map(isConfined)).toEqual([false, false, false]);
  });

  test("each confined pod still meets its affinity, which the descheduler and a restarted kubelet ask", async () => {
    for (const pod of [...sandbox.pods("earlier"), ...sandbox.pods("one")]) {
      const node = await sandbox.api.get(`/api/v1/nodes/${pod.spec.nodeName}`);
      expect(node.metadata.labels["kubearmor.io/enforcer"]).toBe("apparmor-pending");
      expect([isConfined(pod), fitsAffinity(pod, node)]).toEqual([true, true]);
    }
  });
});

describe("the controller", () => {
  test("injects every pod while its replica is replaced", async () => {
    const first = sandbox.webhook.calls.length;
    const template = { metadata: { annotations: { restarted: "now" } } };
    await sandbox.api.patch(CONTROLLER, { spec: { template } });
    let replaced = false;
    const rollout = sandbox.settled("kubearmor").finally(() => (replaced = true));
    const outcomes = new Set();
    await waitFor("the rollout", async () => outcomes.add((await dryRun(sandbox)).outcome) && replaced);
    await rollout;
    outcomes.add((await dryRun(sandbox)).outcome);
    expect([...outcomes]).toEqual(["injected"]);
    expect(new Set(sandbox.webhook.calls.slice(first).map(({ replica }) => replica)).size).toBe(2);
  });

  test("serves a renewed certificate without a restart", async () => {
    const replicas = () =>
      sandbox
        .pods("kubearmor", "kubearmor-controller")
        .map(({ metadata, status }) => [metadata.uid, status.containerStatuses[0].restartCount]);
    const before = replicas();
    const renewed = await selfSigned(SERVICE_HOST);
    const trust = [{ op: "replace", path: "/webhooks/0/clientConfig/caBundle", value: base64(renewed.cert) }];
    const configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    await sandbox.api.patch(`${configurations}/${WEBHOOK_CONFIGURATION}`, trust, "json");
    await untilOutcome(sandbox, undefined);
    await sandbox.apply(secretOf(renewed), "kubearmor");
    await untilOutcome(sandbox, "injected");
    expect(replicas()).toEqual(before);
  });

  test("keeps no pod from starting or stopping while it is down", async () => {
    const scale = async (replicas: number) => {
      await sandbox.api.patch(CONTROLLER, { spec: { replicas } });
      await sandbox.settled("kubearmor");
    };
    await sandbox.deploy("down", deployment("web", { replicas: 1 }));
    onTestFinished(() => scale(1).then(() => untilOutcome(sandbox, "injected")));
    await scale(0);
    const [old] = sandbox.pods("down");
    await sandbox.api.delete(podPath(old));
    const isReplaced = () => !sandbox.mirrors.pods.byUid(old.metadata.uid) && sandbox.pods("down").some(isReady);
    await waitFor("its successor", isReplaced);
    expect(sandbox.pods("down").map(isConfined)).toEqual([false]);
  });
});
