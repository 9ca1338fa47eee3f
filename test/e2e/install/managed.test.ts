import { afterAll, beforeAll, expect } from "vitest";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { coverage } from "../../../sdk/index.ts";
import { isAutopilot } from "../../../sdk/kubearmor/install/platform.ts";
import { isConfined, startSandbox, type Sandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { addWarden, dressAsOpenShift, gkeQuotaFlags, project, SCCS, serveKind } from "./providers.ts";
import { CRDS, dryRunProfile, fails, listCustom, podUids, program, succeeds } from "./support.ts";

const HOME = "/api/v1/namespaces/kubearmor";
const PROVIDERS = ["openshift-dns", "gke-managed-cim", "gmp-system", "app-routing-system"];
const ARGS = {
  agent: { priorityClassName: "system-node-critical" },
  controller: { priorityClassName: "system-cluster-critical" },
  verify: "require",
  readyTimeout: "1m",
  restart: { soak: "200ms", bake: "0s" },
};
const BASELINE = `
  import { HardeningBaseline } from "pulumi-kubearmor";
  new HardeningBaseline("baseline", { policies: ["package-managers"] }, { dependsOn: armor.crds });
`;

// One cluster is dressed as every provider at once.
let sandbox: Sandbox;
let stack: Stack;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0, apiServerFlags: gkeQuotaFlags() });
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(ARGS, BASELINE) });
});
afterAll(() => sandbox?.stop());

const test = story();

const seemsAutopilot = () => withCluster({ kubeconfig: sandbox.kubeconfig }, isAutopilot);

test("with no node, Autopilot is told from Standard by what it refuses", async ({ afterStep }) => {
  await serveKind(sandbox, "auto.gke.io", "AllowlistedWorkload", "allowlistedworkloads");
  expect(await seemsAutopilot()).toBe(false);
  afterStep((await addWarden(sandbox)).remove);
  expect(await seemsAutopilot()).toBe(true);
});

test("Autopilot is refused before anything is made, and a Standard cluster with one of its nodes is not", async () => {
  await sandbox.nodes.add({ name: "gk3-shop-pool-1" });
  for (const command of [stack.up, ...(FULL ? [stack.preview] : [])]) {
    expect(await fails(command())).toMatch(/GKE Autopilot cluster.*Nothing was changed/);
  }
  const made = [...(await sandbox.api.list(CRDS)), ...(await sandbox.api.list("/api/v1/namespaces"))];
  expect(made.filter(({ metadata }) => metadata.name.includes("kubearmor"))).toEqual([]);

  await sandbox.nodes.add({ name: "gke-shop-pool-1" });
  expect(await seemsAutopilot()).toBe(false);
  await sandbox.nodes.remove("gk3-shop-pool-1");
});

test("the install gets past OpenShift's and GKE's admission, and leaves the providers' namespaces alone", async () => {
  const refused = await dressAsOpenShift(sandbox);
  const labels = { "kubernetes.azure.com/managedby": "aks" };
  await sandbox.apply([
    ["default", "kubearmor", "shop"].map((name, index) => project(name, 1_000_000_000 + index * 10_000)),
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "app-routing-system", labels } },
  ]);
  await Promise.all(["shop", ...PROVIDERS].map((name) => sandbox.deploy(name, deployment("web", { replicas: 1 }))));
  const theirPods = () => Promise.all(PROVIDERS.map((name) => podUids(sandbox, name)));
  const before = await theirPods();
  const tryPod = (pod: object) => sandbox.api.post("/api/v1/namespaces/shop/pods?dryRun=All", barePod("a", { pod }));
  await expect(tryPod({ priorityClassName: "system-node-critical" })).rejects.toThrow(/insufficient quota/);
  await expect(tryPod({ securityContext: { runAsUser: 65535 } })).rejects.toThrow(/security context constraint/);

  await succeeds(stack.up());

  expect(refused).toEqual(["a"]);
  const { report } = await stack.outputs();
  expect(report).toMatchObject({ state: "complete", workloads: [{ namespace: "shop", outcome: "restarted" }] });
  // A note would say that no namespace admits the preflight Job.
  expect(report.notes).toBeUndefined();
  expect(sandbox.pods("shop", "web").map(isConfined)).toEqual([true]);
  expect(sandbox.pods("kubearmor", "kubearmor")[0].spec.securityContext.seLinuxOptions).toEqual({ type: "spc_t" });

  expect(await theirPods()).toEqual(before);
  const profiles = await Promise.all(
    ["shop", ...PROVIDERS].map((name) => dryRunProfile(sandbox, name, "gke-shop-pool-1")),
  );
  expect(profiles.map(Boolean)).toEqual([true, false, false, false, false]);
  expect((await coverage({ kubeconfig: sandbox.kubeconfig })).summary).toMatchObject({ inScope: 1, percent: 100 });
  const [policy] = await listCustom(sandbox, "/apis/security.kubearmor.com/v1/kubearmorclusterpolicies");
  expect(policy.spec.selector.matchExpressions).toEqual([
    { key: "namespace", operator: "NotIn", values: expect.arrayContaining(PROVIDERS) },
  ]);
});

test.runIf(FULL)("it is stable, injects a namespace that is named, and takes its SCC and quotas away", async () => {
  await succeeds(stack.preview("--refresh", "--expect-no-changes"));

  const named = ["openshift-dns", "app-routing-system"];
  stack.setProgram(program({ ...ARGS, injection: { namespaces: named }, relay: { enabled: true, ...ARGS.agent } }));
  await succeeds(stack.up());
  expect(PROVIDERS.filter((name) => sandbox.pods(name, "web").every(isConfined))).toEqual(named);

  // Changing the keys of logTls leaves the agents in place.
  const authority = async () => (await sandbox.api.get(`${HOME}/secrets/kubearmor-log-authority`)).data["tls.crt"];
  const [old, pods] = [await authority(), await podUids(sandbox, "kubearmor")];
  const { urn } = (await stack.state()).resources.find(({ type }) => type.endsWith(":LogCertificates"));
  await succeeds(stack.up("--replace", urn));
  expect([(await authority()) === old, await podUids(sandbox, "kubearmor")]).toEqual([false, pods]);

  await succeeds(stack.destroy());
  expect([await sandbox.api.list(SCCS), await sandbox.api.list("/api/v1/resourcequotas")]).toEqual([[], []]);
});
