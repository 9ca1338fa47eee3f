import { afterAll, beforeAll, expect } from "vitest";
import { forgetRestart, inspectRestart, planRestart, runRestart } from "../../../sdk/index.ts";
import { LEASE } from "../../../sdk/model/names.ts";
import {
  type Identity,
  isConfined,
  LEAN_INSTALL,
  type Sandbox,
  startSandbox,
  waitFor,
  WEBHOOK_CONFIGURATION,
} from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { rolesFor } from "../../support/manual.ts";
import { story } from "../../support/story.ts";
import { budget, daemonSet, deployment, replicaSet, statefulSet } from "../../support/workloads.ts";
import { outcomes } from "../faults/scenario.ts";

// The sandbox names its webhook as upstream's chart does.
const manifest = rolesFor("restart", (text) => text.replace("[kubearmor]", `[${WEBHOOK_CONFIGURATION}]`));
const roles = manifest.filter(({ rules }) => rules);

/** One for each verb on each resource. */
const grants = roles.flatMap((role) =>
  role.rules.flatMap((rule) =>
    rule.resources.flatMap((resource) =>
      rule.verbs.map((verb) => ({ role, verb, resource, rule: { ...rule, resources: [resource], verbs: [verb] } })),
    ),
  ),
);
type Grant = (typeof grants)[number];
const nameOf = ({ verb, resource }: Grant) => `${verb} ${resource}`;

let sandbox: Sandbox;
let restarter: Identity;
let options: any;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 2, audit: true });
  const { metadata, spec } = replicaSet("legacy");
  await sandbox.deploy("shop", [
    [deployment("web"), budget("web", { minAvailable: 1 }), deployment("solo", { replicas: 1 })],
    [statefulSet("db"), daemonSet("logs"), replicaSet("bare")],
    { apiVersion: "v1", kind: "ReplicationController", metadata, spec: { ...spec, selector: { app: "legacy" } } },
  ]);
  await sandbox.installKubeArmor(LEAN_INSTALL);
  await sandbox.apply(manifest);
  restarter = await sandbox.serviceAccount("restarts", "restarter");
  options = {
    kubeconfig: restarter.kubeconfig,
    namespaces: ["shop"],
    recordNamespace: "restarts",
    until: { confined: true },
    injector: { kubearmor: { webhook: WEBHOOK_CONFIGURATION } },
    statefulSets: "restart",
    daemonSets: "restart",
    soak: "100ms",
    maxFailures: 1,
  };
  options.clusterUid = (await inspectRestart({ ...options, kubeconfig: sandbox.kubeconfig })).clusterUid;
});
afterAll(() => sandbox?.stop());

async function isAllowed({ role, verb, resource: path, rule }: Grant) {
  const [resource, subresource] = path.split("/");
  const namespace = role.metadata.namespace ?? (role.metadata.name === "restarter-workloads" ? "shop" : undefined);
  const resourceAttributes = {
    verb,
    group: rule.apiGroups[0],
    resource,
    subresource,
    namespace,
    name: rule.resourceNames?.[0],
  };
  const reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
  return (await restarter.api.post(reviews, { spec: { resourceAttributes } })).status.allowed;
}

let inForce = grants;

/** Leaves the restarter exactly these. */
async function grantOnly(kept: Grant[]) {
  const changed = grants.filter((grant) => kept.includes(grant) !== inForce.includes(grant));
  const rulesOf = (role) => kept.filter((grant) => grant.role === role).map(({ rule }) => rule);
  await sandbox.apply(roles.map((role) => ({ ...role, rules: rulesOf(role) })));
  for (const grant of changed) {
    await waitFor(nameOf(grant), async () => (await isAllowed(grant)) === kept.includes(grant));
  }
  inForce = kept;
}

const requests = () => sandbox.auditLog().filter(({ user }) => user === restarter.username);

// The last test restarts the fleet that the others need unconfined.
const test = story();

test("a plan needs only to read", async () => {
  const toPlan = /^list |^get (configmaps|namespaces)/;
  await grantOnly(grants.filter((grant) => toPlan.test(nameOf(grant))));
  const plan = await planRestart(options);
  expect(plan.counts.planned).toBe(6);
  expect(plan.notes!.join()).toContain("takes permission to create pods");
});

/** A run does without these: the first tidies up sooner, and the second is for `destroy`. */
const OPTIONAL = ["list jobs", "delete configmaps"];
const SAMPLE = /^(watch pods|list nodes|create pods\/eviction|patch .*|delete (pods|jobs|leases))$/;
const tried = grants.filter((grant) => !OPTIONAL.includes(nameOf(grant)) && (FULL || SAMPLE.test(nameOf(grant))));

for (const missing of tried) {
  test(`without ${nameOf(missing)}, the run names it and touches nothing`, async () => {
    await grantOnly(grants.filter((grant) => grant !== missing));
    const { verb, resource } = missing;
    await expect(runRestart(options)).rejects.toThrow(
      new RegExp(`(may not|cannot) ${verb} (resource ")?${resource}[" .]`),
    );
    const written = requests().filter(({ write }) => write);
    expect(written.filter(({ resource }) => !["leases", "configmaps"].includes(resource!))).toEqual([]);

    await sandbox.api.request(
      "DELETE",
      `/apis/coordination.k8s.io/v1/namespaces/${LEASE.namespace}/leases/${LEASE.name}`,
    );
    await sandbox.api.delete("/api/v1/namespaces/restarts/configmaps");
  });
}

/** What a run asks for, and does without. */
const EXTRAS = /^list (\w+webhookconfigurations|persistentvolumes|services|events)$|^create pods\/binding$/;

test("the fuller role leaves nothing unchecked", async () => {
  await grantOnly(grants);
  const [extras] = rolesFor("restart-extras");
  const binding = manifest.find(({ kind }) => kind === "ClusterRoleBinding");
  const { name } = extras.metadata;
  await sandbox.apply([extras, { ...binding, metadata: { name }, roleRef: { ...binding.roleRef, name } }]);
  const isUnchecked = async () => /unchecked/.test((await planRestart(options)).notes?.join() ?? "");
  await waitFor("a plan that checks everything", async () => !(await isUnchecked()));
  await sandbox.api.delete(`/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/${name}`);
  await waitFor("the role to lapse", isUnchecked);
});

test("under exactly the least role, a plan, a restart with preflight, a rollback and destroy are refused only the extras", async () => {
  await grantOnly(grants);
  const since = Date.now();
  const watcher = await sandbox.watch("shop");
  sandbox.behave((pod) => pod.metadata.labels?.app === "db" && isConfined(pod) && { crashAfterMs: 0 });

  const plan = await planRestart(options);
  const notes = ["spec decides", "behind a Service is unchecked", "serve a webhook is unchecked"].map((note) =>
    expect.stringContaining(note),
  );
  expect([plan.counts.planned, plan.notes]).toEqual([6, notes]);
  const report = await runRestart(options);
  const restarted = ["web", "solo", "logs", "bare", "legacy"].map((name) => [name, "restarted"]);
  expect(outcomes(report)).toEqual({ ...Object.fromEntries(restarted), db: "failed: crashed" });
  expect(report.workloads.find(({ name }) => name === "db")).toMatchObject({ rolledBack: true });
  await forgetRestart({ kubeconfig: options.kubeconfig, recordNamespace: "restarts" });

  expect(await watcher.verdict()).toMatchObject({ outages: [], brokenBudgets: [] });
  const made = requests().filter(({ at }) => at >= since);
  const isExtra = (request) => EXTRAS.test(nameOf(request)) || request.name === "cluster-autoscaler-status";
  expect(made.filter((request) => request.code === 403 && !isExtra(request))).toEqual([]);
  // These two come only when an answer is lost, and when the run lasts long enough to renew its lease.
  const unused = grants.map(nameOf).filter((name) => !made.some((request) => nameOf(request) === name));
  expect(unused.filter((name) => !["get jobs", "patch leases"].includes(name))).toEqual([]);
});
