// Every feature that speaks of protection, asked about the same random pod on the same random node.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Fleet } from "../../../sdk/fleet/fleet.ts";
import { coverWorkloads } from "../../../sdk/kubearmor/coverage/workloads.ts";
import { isConfined, kubearmorInjector } from "../../../sdk/kubearmor/injection/injector.ts";
import { GAP_REASONS, gapsOf, gapsWithAgent } from "../../../sdk/kubearmor/injection/protection.ts";
import { judgeRunning } from "../../../sdk/kubearmor/install/verify/judge.ts";
import { chooseSamples } from "../../../sdk/kubearmor/install/verify/samples.ts";
import { KERNEL_ANNOTATION, podKey } from "../../../sdk/model/enforcer.ts";
import { impactOf } from "../../../sdk/policies/impact/impact.ts";
import { mustBeHeard } from "../../../sdk/policies/trial/census.ts";
import { CONFIG, NO_APT, podPolicy, snapshotOf } from "../policies/fixtures.ts";
import { factsOf } from "./scene.ts";

/** Mostly the first value, so that many pods are one fault away from being protected. */
const mostly = <const T>(usual: T, ...others: T[]) =>
  fc.oneof({ arbitrary: fc.constant(usual), weight: 3 }, { arbitrary: fc.constantFrom(...others), weight: 1 });

const cases = fc.record({
  label: mostly("apparmor", "bpf", "bpf", "none", "apparmor-pending", "bpf-pending", "pending", undefined),
  agent: mostly("ready", "unready", "gone"),
  nodeReady: mostly(true, false),
  kernel: mostly("kept", "lost", "overflow", "silent"),
  namespace: mostly("shop", "untracked", "kube-system"),
  profiles: fc.array(mostly("ours", "none", "own"), { minLength: 1, maxLength: 2 }),
  phase: mostly("Running", "Pending"),
  mark: mostly("none", "audited", "gvisor", "kubearmor", "loop"),
});
type Case = typeof cases extends fc.Arbitrary<infer T> ? T : never;

const status = (ready: boolean) => ({ conditions: [{ type: "Ready", status: ready ? "True" : "False" }] });
const REPORTS = { kept: { lost: [] }, lost: { lost: [podKey("web")] }, overflow: { lost: [], overflow: true } };
const PROFILES = { ours: { type: "Localhost", localhostProfile: "kubearmor-web" }, own: { type: "Unconfined" } };
const MARKS = {
  audited: { annotations: { "kubearmor-policy": "audited" } },
  kubearmor: { labels: { "kubearmor-app": "kubearmor-relay" } },
  loop: {
    labels: { "pulumi-kubearmor/loop-check": "left-alone" },
    ownerReferences: [{ apiVersion: "db.example/v1", kind: "Database", name: "web", uid: "db", controller: true }],
  },
};

function clusterOf({ label, agent, nodeReady, kernel, namespace, profiles, phase, mark }: Case) {
  const fleet = new Fleet();
  const put = (kind: any, name: string, metadata: object, rest = {}): any => {
    const object = { metadata: { name, uid: name, ...metadata }, ...rest };
    fleet.set(kind, object);
    return object;
  };
  put("Namespace", namespace, {});
  const annotations = { [KERNEL_ANNOTATION]: JSON.stringify(REPORTS[kernel]) };
  put("Node", "node", { labels: { "kubearmor.io/enforcer": label }, annotations }, { status: status(nodeReady) });
  const template = { spec: { containers: [{ name: "kubearmor", image: "agent", args: ["-untrackedNs=untracked"] }] } };
  put("DaemonSet", "pool", { namespace: "kubearmor" }, { spec: { template } });
  if (agent !== "gone") {
    const ownerReferences = [{ apiVersion: "apps/v1", kind: "DaemonSet", name: "pool", uid: "pool", controller: true }];
    const metadata = { namespace: "kubearmor", labels: { "kubearmor-app": "kubearmor" }, ownerReferences };
    put("Pod", "agent", metadata, { spec: { ...template.spec, nodeName: "node" }, status: status(agent === "ready") });
  }
  const containers = profiles.map((kind, n) => ({
    name: `c${n}`,
    securityContext: { appArmorProfile: PROFILES[kind] },
  }));
  const spec = { nodeName: "node", containers, runtimeClassName: mark === "gvisor" ? mark : undefined };
  const running = { ...status(true), phase, containerStatuses: [] };
  const pod = put("Pod", "web", { namespace, ...MARKS[mark] }, { spec, status: running });
  return { pod, ...snapshotOf(fleet, CONFIG) };
}

/** Promise 9, written from the drawn facts and not from the product's code. */
function isProtected({ label, agent, nodeReady, kernel, namespace, profiles, phase, mark }: Case): boolean {
  if (agent !== "ready" || !nodeReady || namespace !== "shop" || (mark !== "none" && mark !== "loop")) return false;
  if (label === "bpf") return phase === "Running" || !profiles.includes("ours");
  return label === "apparmor" && profiles.every((kind) => kind === "ours") && ["kept", "silent"].includes(kernel);
}

const RUNS = { seed: 9, numRuns: 2000 };
function forEachCase(check: (drawn: Case, cluster: ReturnType<typeof clusterOf>, reasons: string[]) => void) {
  const property = fc.property(cases, (drawn) => {
    const cluster = clusterOf(drawn);
    check(
      drawn,
      cluster,
      gapsOf(cluster.pod, cluster.nodes).map(({ reason }) => reason),
    );
  });
  return fc.assert(property, RUNS);
}

test("the cases reach every reason, and a protected pod", async () => {
  const firsts = new Set();
  await forEachCase((_drawn, _cluster, reasons) => void firsts.add(reasons[0]));
  expect(firsts).toEqual(new Set([...GAP_REASONS, undefined]));
});

test("a pod has no gap only if its agent is up, it is within the enforcer's reach, and the kernel does not object", async () => {
  await forEachCase((drawn, _, reasons) => {
    expect(reasons.length === 0).toBe(isProtected(drawn));
    expect(reasons).toEqual(GAP_REASONS.filter((reason) => reasons.includes(reason)));
  });
});

test("a restart, coverage, a policy's impact, its trial and verify agree on who is protected, and on why not", async () => {
  await forEachCase((drawn, cluster, reasons) => {
    const { pod, nodes } = cluster;
    const isSafe = isProtected(drawn);

    const covered = coverWorkloads({ ...factsOf(nodes.fleet), installed: cluster.installed }).find(
      ({ name }) => name === "web",
    );
    expect([covered?.protected, covered?.reason]).toEqual([isSafe, reasons[0]]);

    const injector = kubearmorInjector(nodes);
    const status = injector.statusOf(pod);
    const skip = status === "current" ? injector.shortfall?.(pod) : status;
    expect(skip === undefined).toBe(isSafe);
    if (typeof skip === "object") expect(skip.reason).toBe(reasons[0]);
    if (isSafe || skip === "stale") expect(isConfined(pod, nodes)).toBe(isSafe);

    expect(impactOf(podPolicy(NO_APT, drawn.namespace), cluster).summary.includes("1 is protected")).toBe(isSafe);

    const isTried = mustBeHeard(gapsWithAgent(pod, nodes));
    if (isSafe) expect(isTried).toBe(true);
    if (["not-enforced", "untracked", "opted-out"].some((each) => reasons.includes(each))) expect(isTried).toBe(false);

    const isDenied = chooseSamples(nodes).samples.length > 0 && judgeRunning(pod, gapsOf(pod, nodes)) === "denied";
    if (isSafe) expect(isDenied).toBe(true);
    if (["no-agent", "agent-down", "no-enforcer", "no-profile"].some((each) => reasons.includes(each))) {
      expect(isDenied).toBe(false);
    }
  });
});

test("a pod has no gap beside its agent if it would be protected with that agent up", async () => {
  await forEachCase((drawn, { pod, nodes }) => {
    // What a first agent will find is not known, and the flags of one that is gone cannot be read.
    if (drawn.label === "pending" || (drawn.agent === "gone" && drawn.namespace === "untracked")) return;
    const label = drawn.label?.replace("-pending", "") as Case["label"];
    const repaired = isProtected({ ...drawn, label, agent: "ready", nodeReady: true });
    expect(gapsWithAgent(pod, nodes).length === 0).toBe(repaired);
  });
});
