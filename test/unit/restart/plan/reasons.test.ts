import { describe, expect, test } from "vitest";
import { SKIP_REASONS } from "../../../../sdk/model/reasons.ts";
import { ON_DELETE, RECREATE, Simulation } from "../../../simulation/index.ts";
import { antiAffinity, claim, hostPort, mounts, ownedBy, podObject, quota, sized, spread } from "./fragments.ts";

const web = (spec = {}) => ({ name: "web", ...spec });
const ALL_KINDS = { statefulSets: "restart", daemonSets: "restart" };
const DOWNTIME = { allowDowntime: ["apps/web"] };
const APPARMOR = "container.apparmor.security.beta.kubernetes.io/app";
const NEW_IMAGE = { spec: { template: { spec: { containers: [{ name: "app", image: "example/app:2" }] } } } };

/** Changes the running fleet, and lets its controllers react. */
const afterwards = (change) => (sim) => {
  change(sim.install());
  sim.clock.advance(30_000);
};
const everyNode = (patch) =>
  afterwards((sim) => sim.store.all("Node").forEach(({ metadata }) => sim.edit("Node", metadata.name, patch)));
const confinedThen = (change) => (sim) => {
  afterwards(() => sim.add(web()))(sim);
  change(sim);
};
const budget = (limit) => (sim) => sim.addBudget({ name: "web", ...limit });
const object = (fragment) => (sim) => sim.addObject(fragment);

async function verdictOn({ workload, given, policy }) {
  const sim = new Simulation();
  if (workload) sim.add(workload);
  given?.(sim);
  const { report } = await sim.plan({ ...ALL_KINDS, ...policy });
  expect(sim.witness.writes).toEqual([]);
  expect(report.workloads).toHaveLength(1);
  return report.workloads[0];
}

// prettier-ignore
const SKIPS = [
  { reason: "excluded", when: "exclude names it", workload: web(), policy: { exclude: ["apps/w*"] }, says: "exclude" },
  { reason: "owner-skip", when: "it is annotated", says: "pulumi-kubearmor/skip",
    workload: web({ metadata: { annotations: { "pulumi-kubearmor/skip": "true" } } }) },
  { reason: "owner-skip", when: "its namespace is annotated", workload: web(), says: "namespace",
    given: (sim) => sim.namespace("apps", { annotations: { "pulumi-kubearmor/skip": "true" } }) },
  { reason: "do-not-disrupt", when: "the autoscaler may not evict it", says: "safe-to-evict",
    workload: web({ podMetadata: { annotations: { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" } } }) },
  { reason: "do-not-disrupt", when: "Karpenter may not disrupt it", says: "karpenter.sh",
    workload: web({ podMetadata: { annotations: { "karpenter.sh/do-not-disrupt": "true" } } }) },
  { reason: "no-stage", when: "no stage picks it", workload: web(), says: "takes the rest",
    policy: { stages: [{ name: "staging", namespaces: ["staging"] }] } },
  { reason: "opted-out", when: "its container names another profile", says: "profile",
    workload: web({ podMetadata: { annotations: { [APPARMOR]: "unconfined" } } }) },
  { reason: "no-enforcer", when: "its nodes enforce nothing", workload: web(), says: "node-",
    given: everyNode({ metadata: { labels: { "kubearmor.io/enforcer": "none" } } }) },
  { reason: "no-agent", when: "it is confined, and the agents are gone", says: "No KubeArmor agent",
    given: confinedThen((sim) => sim.pods("kubearmor/kubearmor").forEach(({ metadata }) =>
      sim.edit("Pod", `kubearmor/${metadata.name}`, { metadata: { labels: { "kubearmor-app": null } } }))) },
  { reason: "agent-down", when: "it is confined, and the agents have stopped", says: "not Ready",
    given: confinedThen(everyNode({ metadata: { labels: { "kubearmor.io/enforcer": "apparmor-pending" } } })) },
  { reason: "untracked", when: "it is confined, in a namespace that the agents ignore", says: "untrackedNamespaces",
    given: confinedThen((sim) => sim.edit("DaemonSet", "kubearmor/kubearmor",
      { spec: { template: { spec: { containers: [{ name: "app", args: ["-untrackedNs=other,apps"] }] } } } })) },
  { reason: "not-enforced", when: "it is confined, and asks to be audited", says: "audited",
    given: afterwards((sim) => sim.add(web({ podMetadata: { annotations: { "kubearmor-policy": "audited" } } }))) },
  { reason: "partly-confined", when: "only its sidecar has the profile", says: "in main",
    given: afterwards((sim) => sim.add(web({ podSpec: { containers: [
      { name: "main", securityContext: { appArmorProfile: { type: "Unconfined" } } }, { name: "app" }] } }))) },
  { reason: "part-of-kubearmor", when: "it has KubeArmor's label", says: "KubeArmor",
    workload: web({ labels: { "kubearmor-app": "kubearmor-relay" } }) },
  { reason: "bare-pod", when: "nothing owns the pod", given: object(podObject()), says: "recreate" },
  { reason: "mirror-pod", when: "the pod is static", says: "kubelet",
    given: object(podObject({ annotations: { "kubernetes.io/config.mirror": "1f0e" }, ...ownedBy("v1", "Node") })) },
  { reason: "job", when: "a Job owns the pod", given: object(podObject(ownedBy("batch/v1", "Job"))), says: "finish" },
  { reason: "operator-owned", when: "a known operator owns the pod", says: "`kubectl cnpg restart -n apps owner`",
    given: object(podObject(ownedBy("postgresql.cnpg.io/v1", "Cluster"))) },
  { reason: "data-loss", when: "nothing shows an emptyDir to be scratch space", says: "nothing shows it to be scratch space",
    workload: web({ podSpec: { containers: [{ name: "app", volumeMounts: [{ name: "files", mountPath: "/srv" }] }], volumes: [{ name: "files", emptyDir: {} }] } }) },
  { reason: "missing-reference", when: "its Secret is gone", says: "without Secret key",
    workload: web({ podSpec: { volumes: [{ name: "key", secret: { secretName: "key" } }] } }) },
  { reason: "operator-owned", when: "an operator owns the StatefulSet", says: "allowOperatorOwned",
    workload: web({ kind: "StatefulSet", spec: ON_DELETE, metadata: ownedBy("example.com/v1", "Database") }) },
  { reason: "statefulset", when: "StatefulSets were not asked for", workload: web({ kind: "StatefulSet" }),
    policy: { statefulSets: "skip" }, says: "`kubectl rollout restart -n apps statefulset/web`" },
  { reason: "statefulset", when: "nor would a stamp restart it", workload: web({ kind: "StatefulSet", spec: ON_DELETE }),
    policy: { statefulSets: "skip" }, says: "`kubectl delete pod -n apps web-1`" },
  { reason: "daemonset", when: "DaemonSets were not asked for", workload: web({ kind: "DaemonSet" }),
    policy: { daemonSets: "skip" }, says: "`kubectl rollout restart -n apps daemonset/web`" },
  { reason: "too-large", when: "it has 10,001 pods", workload: web({ replicas: 10_001 }), says: "by hand" },
  { reason: "deleted", when: "a finalizer holds it", workload: web(), says: "deleted",
    given: afterwards((sim) => sim.edit("Deployment", "apps/web", { metadata: { deletionTimestamp: sim.store.timestamp() } })) },
  { reason: "paused", when: "its rollout is paused", workload: web(), says: "`kubectl rollout resume -n apps deployment/web`",
    given: afterwards((sim) => sim.edit("Deployment", "apps/web", { spec: { paused: true } })) },
  { reason: "mid-rollout", when: "two ReplicaSets have pods", says: "halfway",
    workload: web({ injected: { neverReady: true } }),
    given: afterwards((sim) => sim.edit("Deployment", "apps/web", NEW_IMAGE)) },
  { reason: "mid-rollout", when: "a StatefulSet's update is stuck", says: "halfway",
    workload: web({ kind: "StatefulSet", injected: { neverReady: true } }),
    given: afterwards((sim) => sim.edit("StatefulSet", "apps/web", NEW_IMAGE)) },
  ...[["StatefulSet", ON_DELETE], ["DaemonSet", ON_DELETE], ["ReplicaSet", {}]].map(([kind, spec]) => ({
    reason: "pending-change", when: `a ${kind} has a change that it does not roll`, says: "would ship",
    workload: web({ kind, spec }), given: afterwards((sim) => sim.edit(kind, "apps/web", NEW_IMAGE)) })),
  { reason: "unhealthy", when: "one pod of two is not Ready", says: "1 of 2 pods Ready",
    workload: web({ fate: (pod) => ({ neverReady: pod.spec.nodeName === "node-1" }) }), given: budget({ maxUnavailable: 1 }) },
  { reason: "nowhere-to-go", when: "every node is cordoned", workload: web(), says: "no schedulable node",
    given: everyNode({ spec: { unschedulable: true } }) },
  { reason: "nowhere-to-go", when: "every node has since been tainted", workload: web(), says: "tolerations",
    given: everyNode({ spec: { taints: [{ key: "gpu", effect: "NoSchedule" }] } }) },
  { reason: "no-room", when: "its nodes are full", workload: web({ replicas: 1, podSpec: sized("1") }), says: "too little cpu",
    given: afterwards((sim) => sim.store.all("Node").forEach(({ metadata: { name } }) => sim.edit("Node", name,
      { status: { allocatable: { pods: "9", cpu: sim.pods("apps/web")[0].spec.nodeName === name ? "1" : "0.9" } } }))) },
  { reason: "claim-deleted", when: "its claim is gone", workload: web({ podSpec: mounts("data") }), says: "claim data no longer" },
  { reason: "would-overlap", when: "a ReplicaSet must stop first", workload: web({ kind: "ReplicaSet" }),
    policy: { stopFirst: ["apps/web"] }, says: "stopFirst" },
  { reason: "needs-downtime", when: "a budget forbids what stopFirst asks", workload: web(), given: budget({ minAvailable: 1 }),
    policy: { stopFirst: ["apps/web"] }, says: "stopFirst stops every pod" },
  { reason: "deleted", when: "its namespace is being deleted", workload: web(), says: "its namespace",
    given: afterwards((sim) => sim.namespace("apps", { deletionTimestamp: sim.store.timestamp() })) },
  { reason: "unhealthy", when: "none of its pods has a node", workload: web({ fate: { unschedulable: true } }), says: "Pending" },
  { reason: "admission-refused", when: "a newer policy refuses its template", workload: web(), says: "image is not signed",
    given: afterwards((sim) => (sim.webhook.refuse = (pod) => pod.metadata.labels?.app === "web" && "image is not signed")) },
  { reason: "needs-downtime", when: "it is a StatefulSet of one", says: '"apps/web" to allowDowntime',
    workload: web({ kind: "StatefulSet", replicas: 1 }) },
  { reason: "needs-downtime", when: "its strategy is Recreate", workload: web({ spec: RECREATE }), says: "Recreate" },
  { reason: "needs-downtime", when: "a budget forbids what allowDowntime allows", workload: web({ spec: RECREATE }),
    given: budget({ minAvailable: 1 }), policy: DOWNTIME, says: "PodDisruptionBudget web" },
  { reason: "needs-downtime", when: "its maxSurge is 0", says: "maxSurge is 0",
    workload: web({ replicas: 1, spec: { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } } }) },
  { reason: "needs-downtime", when: "its claim is exclusive", says: "claim data is ReadWriteOnce",
    workload: web({ replicas: 1, podSpec: mounts("data") }), given: object(claim("data", "ReadWriteOnce")) },
  { reason: "needs-downtime", when: "its quota is full", says: "ResourceQuota tight",
    workload: web({ replicas: 1 }), given: object(quota({ pods: "1" }, { pods: "1" })) },
  { reason: "needs-downtime", when: "its quota lacks the CPU", says: "requests.cpu: 600m of 1",
    workload: web({ replicas: 1, podSpec: { containers: [{ name: "app", resources: { limits: { cpu: "0.5" } } }] } }),
    given: object(quota({ "requests.cpu": "1" }, { "requests.cpu": "600m" })) },
  { reason: "overlapping-budgets", when: "two budgets select its pods", workload: web({ replicas: 3 }), says: "one and two",
    given: (sim) => ["one", "two"].forEach((name) => sim.addBudget({ name, matchLabels: { app: "web" }, minAvailable: 1 })) },
  { reason: "budget-never-opens", when: "a StatefulSet may lose no pod", workload: web({ kind: "StatefulSet" }),
    given: budget({ maxUnavailable: 0 }), policy: DOWNTIME, says: "PodDisruptionBudget web" },
  { reason: "budget-never-opens", when: "a percentage rounds up to every pod", workload: web({ kind: "StatefulSet" }),
    given: budget({ minAvailable: "51%" }), says: "relax the budget" },
  { reason: "budget-never-opens", when: "the budget asks for more pods than there are", workload: web(),
    given: budget({ minAvailable: 3 }), says: "more pods than there are" },
  ...[["host port 80/TCP", hostPort(80)], ["anti-affinity", antiAffinity("web")]].map(([says, podSpec]) => ({
    reason: "budget-never-opens", when: `its ${says} blocks the surge too`, says,
    workload: web({ replicas: 3, podSpec }), given: budget({ minAvailable: "100%" }) })),
  { reason: "budget-never-opens", when: "its spread blocks the surge too", says: "topology spread",
    workload: web({ replicas: 3, podSpec: spread("web", { minDomains: 4 }) }), given: budget({ minAvailable: "100%" }) },
];

describe("a workload is skipped", () => {
  test.each(SKIPS)("as $reason when $when", async (row) => {
    const detail = expect.stringContaining(row.says);
    expect(await verdictOn(row)).toMatchObject({ outcome: "skipped", reason: row.reason, detail });
  });

  test("as would-not-inject when its template opts out of the sidecar", async () => {
    const sim = new Simulation({ injector: "sidecar" }).add(web({ labels: { "mesh/inject": "false" } }), {
      name: "api",
    });
    const { report } = await sim.plan();
    expect(report.workloads).toMatchObject([
      { name: "api", outcome: "planned" },
      { name: "web", outcome: "skipped", reason: "would-not-inject" },
    ]);
  });

  test("for no reason that is tested neither here nor, where only a run can show it, in run/", () => {
    const inARun = ["rolled-back", "blocked", "refused", "reverted", "redeployed"];
    const withTheController = ["mixed-nodes", "operator-recreates", "stuck-profile"];
    const tested = new Set([...SKIPS.map(({ reason }) => reason), "would-not-inject", ...inARun, ...withTheController]);
    expect(tested).toEqual(new Set(SKIP_REASONS));
  });
});

// prettier-ignore
const METHODS = [
  { method: "evict", when: "it has two replicas", workload: web() },
  { method: "evict", when: "its budget spares a pod", workload: web(), given: budget({ minAvailable: "50%" }) },
  ...["StatefulSet", "DaemonSet", "ReplicaSet"].map((kind) => ({
    method: "evict", when: `it is a ${kind}, whatever is preferred`, workload: web({ kind }), policy: { prefer: "surge" } })),
  { method: "evict", when: "it is an OnDelete StatefulSet", workload: web({ kind: "StatefulSet", spec: ON_DELETE }) },
  { method: "evict", when: "a surge is preferred, but its anti-affinity leaves no node", policy: { prefer: "surge" },
    workload: web({ replicas: 3, podSpec: antiAffinity("web") }) },
  { method: "evict", when: "its claim is exclusive and downtime is allowed", policy: DOWNTIME, note: ["run at once on claim data", "while the old one still stops"],
    workload: web({ replicas: 1, podSpec: mounts("data") }), given: object(claim("data", "ReadWriteOnce")) },
  { method: "evict", when: "its owner allows downtime", note: "down until",
    workload: web({ kind: "StatefulSet", replicas: 1, metadata: { annotations: { "pulumi-kubearmor/allow-downtime": "true" } } }) },
  { method: "evict", when: "an operator owns it and that is allowed", policy: { allowOperatorOwned: ["apps/web"], prefer: "surge" },
    workload: web({ metadata: ownedBy("ceph.rook.io/v1", "CephCluster") }) },
  { method: "evict", when: "it says no to its namespace's skip",
    workload: web({ metadata: { annotations: { "pulumi-kubearmor/skip": "false" } } }),
    given: (sim) => sim.namespace("apps", { annotations: { "pulumi-kubearmor/skip": "true" } }) },
  { method: "evict", when: "it has scratch data", workload: web({ podSpec: { volumes: [{ name: "cache", emptyDir: {} }] } }),
    note: "emptyDir cache is lost" },
  { method: "surge", when: "it has one replica", workload: web({ replicas: 1 }) },
  { method: "surge", when: "it has one replica, although downtime is allowed", workload: web({ replicas: 1 }), policy: DOWNTIME },
  { method: "surge", when: "its budget needs its one pod", workload: web({ replicas: 1 }), given: budget({ minAvailable: 1 }) },
  { method: "surge", when: "its budget never opens", workload: web({ replicas: 4 }), given: budget({ maxUnavailable: 0 }) },
  { method: "surge", when: "that is preferred", workload: web(), policy: { prefer: "surge" } },
  { method: "surge", when: "its claim can be shared", note: '"apps/web" to stopFirst', workload: web({ replicas: 1, podSpec: mounts("data") }),
    given: object(claim("data", "ReadWriteMany")) },
  { method: "surge", when: "its quota has room for just one pod", workload: web({ replicas: 1 }),
    given: object(quota({ pods: "2" }, { pods: "1" })) },
  { method: "surge", when: "another node has its host port free", workload: web({ replicas: 1, podSpec: hostPort(80) }) },
  { method: "recreate", when: "it must stop first", workload: web({ replicas: 1, podSpec: mounts("data") }),
    given: object(claim("data", "ReadWriteMany")), policy: { stopFirst: ["apps/web"] }, note: "down until" },
  { method: "evict", when: "it must stop first, as a StatefulSet does anyway", workload: web({ kind: "StatefulSet", replicas: 1 }),
    policy: { stopFirst: ["apps/web"] }, note: "down until" },
  { method: "recreate", when: "its strategy is Recreate and downtime is allowed", workload: web({ spec: RECREATE }),
    policy: DOWNTIME, note: "down until" },
];

test.each(METHODS)("the method is $method when $when", async (row) => {
  const { outcome, method, notes = [] } = await verdictOn(row);
  expect({ outcome, method }).toEqual({ outcome: "planned", method: row.method });
  expect(notes).toEqual([row.note ?? []].flat().map((note) => expect.stringContaining(note)));
});

test.each([
  { when: "it has no pods", workload: web({ replicas: 0 }) },
  { when: "its pods came after the webhook", given: afterwards((sim) => sim.add(web())) },
  {
    when: "BPF-LSM enforces",
    workload: web(),
    given: everyNode({ metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } }),
  },
])("a workload is current when $when", async (row) => {
  expect(await verdictOn(row)).toMatchObject({ outcome: "current" });
});
