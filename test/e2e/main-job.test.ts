import path from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { deployFleet, readFleet } from "../../scripts/demo/fleet.ts";
import { ROOT } from "../../scripts/toolchain/programs.js";
import { status } from "../../sdk/index.ts";
import { isConfined, podPath, startSandbox, workloadOf } from "../sandbox/index.ts";
import { FULL } from "../support/long.ts";
import { expectQuoted } from "../support/manual.ts";
import { createStack, ENFORCE_PACK } from "../support/pulumi.ts";
import { lacksSharedManifests, sharedManifest } from "../support/shared.ts";
import { story } from "../support/story.ts";
import { barePod, deployment } from "../support/workloads.ts";

const FLEETS = [
  {
    name: "a small shop and intranet",
    skip: false,
    files: ["scripts/demo/shop.yaml", "test/fixtures/intranet.yaml"].map((file) => path.join(ROOT, file)),
    workloads: 9,
    needDowntime: ["ledger", "mailer"],
    noRoomToSurge: "shop/gateway",
    quorum: { namespace: "intranet", workload: "search", budget: "search" },
    deletingWebhook: path.join(ROOT, "test/fixtures/deleting-webhook.yaml"),
    inGuides: true,
  },
  {
    name: "three real applications",
    skip: !FULL || lacksSharedManifests,
    files: ["online-boutique", "zookeeper", "argo-cd-ha"].map((app) => sharedManifest(`apps/${app}.yaml`)),
    workloads: 21,
    needDowntime: ["argocd-application-controller", "argocd-notifications-controller"],
    noRoomToSurge: "argo-cd-ha/argocd-redis-ha-haproxy",
    quorum: { namespace: "zookeeper", workload: "zk", budget: "zk-pdb" },
    deletingWebhook: sharedManifest("webhooks/k-rail.yaml"),
    inGuides: false,
    consent: { allowDataLoss: ["*/*redis*"] },
  },
];
const RESTART = { statefulSets: "restart", soak: "500ms" };

describe.for(FLEETS.filter(({ skip }) => !skip))("the root project, on $name", (fleet) => {
  const { needDowntime, quorum, consent } = fleet;
  const namespaces = fleet.files.map((file) => path.parse(file).name);
  const quoted: typeof expectQuoted = fleet.inGuides ? expectQuoted : () => {};
  let sandbox, stack;

  beforeAll(async () => {
    sandbox = await startSandbox({ nodes: 3, audit: true });
    await deployFleet(sandbox, await readFleet(fleet.files));
    await sandbox.settled();
    sandbox.behave((pod) => isConfined(pod) && { startMs: 100 });
    stack = await createStack({ directory: ROOT, kubeconfig: sandbox.kubeconfig });
  });
  afterAll(() => sandbox?.stop());

  const test = story();

  const fleetPods = () => namespaces.flatMap((namespace) => sandbox.pods(namespace));

  /** Runs a Pulumi command under the eyes of the watcher and the audit log. */
  async function observe(command) {
    const watcher = await sandbox.watch(...namespaces, "fragile");
    const earlier = sandbox.auditLog().length;
    const result = await command();
    const writes = sandbox
      .auditLog()
      .slice(earlier)
      .filter(({ user, write }) => user === "admin" && write)
      .map(({ verb, uri }) => `${verb} ${uri}`);
    return { ...result, writes, verdict: await watcher.verdict() };
  }

  function expectNoPodReplaced({ pods }) {
    expect(pods.length).toBeGreaterThan(0);
    expect(pods.filter((pod) => pod.createdAt || pod.deletedAt)).toEqual([]);
  }

  test("a misspelt or wrong argument fails the preview, naming the field", async () => {
    stack.setConfig({ restart: { statefulsets: "restart", soak: "soon" } });
    const { code, output, writes } = await observe(stack.preview);
    expect(code, output).not.toBe(0);
    expect(output).toContain("statefulsets");
    expect(output).toContain("restart.soak");
    expect(writes).toEqual([]);
  });

  test("without restart, no pod is replaced, a warning counts the unprotected, and new pods are confined", async () => {
    stack.setConfig({});
    const { code, output, verdict } = await observe(stack.up);
    expect(code, output).toBe(0);
    expectNoPodReplaced(verdict);
    expect(output).toMatch(new RegExp(`warning: ${fleet.workloads} workloads`));
    quoted("first-rollout", "unprotected", output);

    await sandbox.deploy("later", deployment("newcomer"));
    expect(sandbox.pods("later").map(isConfined)).toEqual([true, true]);
  });

  test("pods older than the install can still be updated", async () => {
    const pods = sandbox.pods(quorum.namespace, quorum.workload);
    expect(pods).toHaveLength(3);
    for (const pod of pods) {
      const updated = await sandbox.api.patch(podPath(pod), { metadata: { labels: { updated: "yes" } } });
      expect(updated.metadata.labels.updated).toBe("yes");
    }
  });

  test("with the webhook down, pods are still created, updated and deleted", async ({ afterStep }) => {
    sandbox.webhook.setMode("down");
    afterStep(() => sandbox.webhook.setMode("up"));
    const [pod] = await sandbox.deploy("outage", barePod("lonely"));
    expect(sandbox.pods("outage").map(isConfined)).toEqual([false]);
    await sandbox.api.patch(podPath(pod), { metadata: { labels: { updated: "yes" } } });
    await sandbox.api.delete(podPath(pod));
    await sandbox.settled("outage");
    expect(await sandbox.api.find(podPath(pod))).toBeUndefined();
  });

  test("with restart, the preview passes the pack, lists the stages and changes nothing", async () => {
    stack.setConfig({ restart: { statefulSets: "restart", ...consent } });
    const { code, output, writes, verdict } = await observe(() => stack.preview("--policy-pack", ENFORCE_PACK));
    expect(code, output).toBe(0);
    expect(output).toMatch(/canary[^]*stateless[^]*stateful/);
    for (const name of needDowntime) expect(output).toContain(name);
    quoted("first-rollout", "Stage 1", output);
    expect(writes).toEqual([]);
    expectNoPodReplaced(verdict);
  });

  test("up confines all that can be confined, with no outage and no broken budget", async () => {
    stack.setConfig({ restart: { ...RESTART, ...consent } });
    const { code, output, verdict } = await observe(stack.up);
    expect(code, output).toBe(0);
    expect(verdict).toMatchObject({ outages: [], brokenBudgets: [], replacedTwice: [], gaps: 0 });
    expect(verdict.touched).toHaveLength(fleet.workloads - needDowntime.length);
    expect(verdict.touched).toContain(fleet.noRoomToSurge);
    expect(Math.min(...verdict.budgets[`${quorum.namespace}/${quorum.budget}`].map(({ ready }) => ready))).toBe(2);
    quoted("first-rollout", "is complete", output);
    expect(output).toContain("warning: Nothing is blocked.");

    await sandbox.settled();
    const unconfined = fleetPods().filter((pod) => !isConfined(pod));
    expect(unconfined.map((pod) => workloadOf(pod).name).sort()).toEqual(needDowntime);
    expect(await stack.outputs()).toEqual({
      summary: expect.objectContaining({ state: "complete", restarted: verdict.touched.length, skipped: 2, failed: 0 }),
    });
    const report = await status({
      name: "quickstart/test/armor",
      recordNamespace: "kubearmor",
      kubeconfig: sandbox.kubeconfig,
    });
    const skipped = report.workloads.filter(({ outcome }) => outcome === "skipped");
    expect(skipped.map(({ name, reason }) => [name, reason]).sort()).toEqual(
      needDowntime.map((name) => [name, "needs-downtime"]),
    );
  });

  test("a second up changes nothing", async () => {
    const { code, output, writes, verdict } = await observe(() => stack.up("--expect-no-changes"));
    expect(code, output).toBe(0);
    expect(writes).toEqual([]);
    expectNoPodReplaced(verdict);
  });

  test("a workload that crashes once confined halts the run and fails up", async () => {
    sandbox.webhook.setMode("down");
    await sandbox.deploy("fragile", [
      deployment("allergic", { replicas: 2 }),
      deployment("bystander", { replicas: 1 }),
    ]);
    sandbox.webhook.setMode("up");
    sandbox.behave((pod) => isConfined(pod) && workloadOf(pod).name === "allergic" && { crashAfterMs: 0 });
    const stages = [{ name: "first", selector: { matchLabels: { app: "allergic" } } }, { name: "rest" }];
    stack.setConfig({ restart: { ...RESTART, stages, triggers: ["again"] } });

    const { code, output, verdict } = await observe(stack.up);
    expect(code, output).not.toBe(0);
    expect(output).toMatch(/fragile\/(Deployment\/)?allergic/);
    expect(output).toMatch(/CrashLoopBackOff|crash/);
    expect(output).toContain("pulumi-kubearmor resume");
    quoted("first-rollout", "halted", output);
    expect(verdict).toMatchObject({ touched: ["fragile/allergic"], outages: [] });
  });

  test("the next up restarts nothing", async () => {
    await sandbox.settled("fragile");
    const { code, output, verdict } = await observe(stack.up);
    expect(code, output).toBe(0);
    expect(output).toMatch(/warning: .*halted/);
    expectNoPodReplaced(verdict);
  });

  test("destroy restarts nothing, and counts the pods that keep a profile", async () => {
    const { code, output, verdict } = await observe(stack.destroy);
    expect(code, output).toBe(0);
    expectNoPodReplaced(verdict);
    const confined = [...fleetPods(), ...sandbox.pods("later")].filter(isConfined);
    expect(output).toContain(`${confined.length} pods still carry a KubeArmor profile`);
    quoted("leaving", "still carry", output);
    expect(await sandbox.api.list("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations")).toEqual([]);
  });

  test("the pack blocks a stack that holds a webhook on deletions", async () => {
    const program = `
      import * as k8s from "@pulumi/kubernetes";
      new k8s.yaml.v2.ConfigFile("webhook", { file: ${JSON.stringify(fleet.deletingWebhook)} });`;
    const other = await createStack({ program, kubeconfig: sandbox.kubeconfig });
    const { code, output } = await other.preview("--policy-pack", ENFORCE_PACK);
    expect(code, output).not.toBe(0);
    expect(output).toMatch(/\[mandatory\].*mutating-delete/);
  });
});

describe.skipIf(lacksSharedManifests)("the root project, on the public applications", () => {
  // KubeArmor's own manifest is left out, since the project installs that.
  const apps = ["argo-cd-ha", "gatekeeper", "ingress-nginx", "online-boutique", "rook-wordpress", "zookeeper"];
  const keepData = ["argo-cd-ha/argocd-redis-ha-server", "online-boutique/redis-cart"];
  const needDowntime = [
    "argo-cd-ha/argocd-application-controller",
    "argo-cd-ha/argocd-notifications-controller",
    "rook-wordpress/wordpress",
    "rook-wordpress/wordpress-mysql",
  ];
  const restart = { statefulSets: "restart", soak: "200ms", concurrency: { workloads: 10, pods: 10 } };
  let sandbox, stack;

  beforeAll(async () => {
    sandbox = await startSandbox({ nodes: 3 });
    const fleet = await readFleet(apps.map((app) => sharedManifest(`apps/${app}.yaml`)));
    expect(await deployFleet(sandbox, fleet)).toEqual([]);
    stack = await createStack({ directory: ROOT, kubeconfig: sandbox.kubeconfig });
  });
  afterAll(() => sandbox?.stop());

  const test = story();

  /** Runs `up`, which must do no harm, and gives what it touched and what it left unconfined. */
  async function up(settings: object) {
    const watcher = await sandbox.watch(...apps);
    stack.setConfig({ restart: { ...restart, ...settings } });
    const { code, output } = await stack.up();
    expect(code, output).toBe(0);
    const verdict = await watcher.verdict();
    expect(verdict).toMatchObject({ outages: [], brokenBudgets: [], replacedTwice: [], gaps: 0 });
    await sandbox.settled();
    const bare = apps.flatMap((app) => sandbox.pods(app)).filter((pod) => !isConfined(pod));
    const unconfined = new Set(bare.map((pod) => `${pod.metadata.namespace}/${workloadOf(pod).name}`));
    return { output, touched: verdict.touched.toSorted(), unconfined: [...unconfined].sort() };
  }

  test("up confines them with no outage, but for those that would lose data or need downtime", async () => {
    const { output, touched, unconfined } = await up({});
    expect(unconfined, output).toEqual([...keepData, ...needDowntime].sort());
    expect(touched).toHaveLength(20);
    for (const name of keepData) expect(output).toContain(`add "${name}" to restart.allowDataLoss`);
  });

  test("those that keep data in an emptyDir follow once allowDataLoss names them", async () => {
    const { touched, unconfined } = await up({ allowDataLoss: keepData });
    expect(touched).toEqual(keepData);
    expect(unconfined).toEqual(needDowntime);
  });
});
