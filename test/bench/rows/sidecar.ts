import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { policyKey } from "../../../sdk/model/receipt.ts";
import { podPath, startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { APPARMOR } from "../../sandbox/pods.ts";
import { receiptOn } from "../../sandbox/sidecar.ts";
import { installObjects } from "../../support/install-objects.ts";
import { barePod } from "../../support/workloads.ts";
import { count, median, size, time, type Result, type Row } from "../result.ts";

const NODE = "node-1";
const GOALS = { percent: 1, bytes: 40 * 2 ** 20 };
const PODS_PER_NAMESPACE = 5;
const CLUSTER_POLICIES = 10;
const CHURN_MS = 5000;
const MS_PER_TICK = 10;

const times = <T>(length: number, make: (index: number) => T) => Array.from({ length }, (_, index) => make(index));
const namespaceOf = (index: number) => `team-${Math.floor(index / PODS_PER_NAMESPACE)}`;

/** Each has a profile of its own, which is the most work, and about as many bytes as a real one. */
function podOf(index: number, generation = 0): object {
  const [namespace, app] = [namespaceOf(index), `app-${index}`];
  return barePod(`${app}-${generation}`, {
    metadata: { namespace },
    labels: { app },
    annotations: { [`${APPARMOR}app`]: `localhost/kubearmor-${namespace}-${app}-${generation}-app` },
    container: { env: times(30, (n) => ({ name: `SETTING_${n}`, value: "a value of ordinary length".repeat(2) })) },
    pod: { nodeName: NODE },
  });
}

function policyOf(index: number, revision = 0): object {
  const isCluster = index < CLUSTER_POLICIES;
  const paths = (folder: string) => times(5, (n) => ({ path: `${folder}/${index}-${revision}-${n}` }));
  const everywhere = { matchExpressions: [{ key: "namespace", operator: "NotIn", values: ["kube-system"] }] };
  return {
    apiVersion: "security.kubearmor.com/v1",
    kind: isCluster ? "KubeArmorClusterPolicy" : "KubeArmorPolicy",
    metadata: { name: `policy-${index}`, namespace: isCluster ? undefined : namespaceOf(index) },
    spec: {
      selector: isCluster ? everywhere : { matchLabels: { app: `app-${index}` } },
      process: { matchPaths: paths("/usr/bin") },
      file: { matchPaths: paths("/etc") },
      action: "Block",
    },
  };
}

export const sidecar: Row = async function* ({ quick }) {
  const [pods, policies, namespaces, periodMs] = quick ? [20, 40, 50, 5000] : [250, 500, 1000, 60_000];
  const sandbox = await startSandbox({ nodes: 1, audit: true });
  try {
    const objects = installObjects();
    const agentAt = objects.findIndex(({ kind }) => kind === "DaemonSet");
    await sandbox.apply(objects.slice(0, agentAt), "kubearmor");
    await sandbox.apply([
      times(namespaces, (n) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name: `team-${n}` } })),
      times(policies, (index) => policyOf(index)),
      times(pods, (index) => podOf(index)),
    ]);
    // The sidecar comes last, so that it begins with whole lists.
    await sandbox.apply(objects[agentAt], "kubearmor");
    await untilSeen(sandbox, pods);
    const scene = `${count(pods)} pods, ${count(policies)} policies, ${count(namespaces)} namespaces`;
    yield* idle(sandbox, scene, periodMs);
    yield* churn(sandbox, pods, periodMs);
    yield await toReceipt(sandbox, "one profile", CLUSTER_POLICIES);
    yield await toReceipt(sandbox, `${count(pods)} profiles`, 0);
    const bytes = memoryOf(sandbox, "VmHWM");
    yield { what: "Peak memory", ours: size(bytes), goal: "under 40 MiB", met: bytes < GOALS.bytes };
  } finally {
    await sandbox.stop();
  }
};

async function untilSeen(sandbox: Sandbox, pods: number): Promise<void> {
  await sandbox.settled();
  await waitFor("a receipt for every pod", () => receiptOn(sandbox, NODE)?.seen.length === pods);
  await sandbox.nodes.get(NODE)!.agent.idle;
}

const fromProc = (sandbox: Sandbox, file: string): string =>
  readFileSync(`/proc/${sandbox.nodes.get(NODE)!.sidecar!.child.pid}/${file}`, "utf8");

const memoryOf = (sandbox: Sandbox, field: "VmRSS" | "VmHWM"): number =>
  1024 * Number(new RegExp(`${field}:\\s*(\\d+)`).exec(fromProc(sandbox, "status"))![1]);

/** The sidecar's own share of a core while `work` runs, without the parser's, and its memory afterwards. */
async function* cost(sandbox: Sandbox, what: string, work: () => Promise<unknown>): AsyncIterable<Result> {
  const used = () => {
    const [user, system] = fromProc(sandbox, "stat").split(") ")[1]!.split(" ").slice(11, 13);
    return (Number(user) + Number(system)) * MS_PER_TICK;
  };
  const [before, started] = [used(), performance.now()];
  await work();
  const percent = (100 * (used() - before)) / (performance.now() - started);
  const bytes = memoryOf(sandbox, "VmRSS");
  yield {
    what,
    ours: `${percent.toFixed(2)}% of a core, ${size(bytes)}`,
    goal: "under 1% and 40 MiB",
    met: percent < GOALS.percent && bytes < GOALS.bytes,
  };
}

async function* idle(sandbox: Sandbox, scene: string, periodMs: number): AsyncIterable<Result> {
  const since = Date.now();
  let loads = 0;
  const unfollow = sandbox.nodes.get(NODE)!.kernel.follow(() => loads++);
  yield* cost(sandbox, `Idle: ${scene}`, () => sleep(periodMs));
  unfollow();
  const writes = sandbox.auditLog().filter(({ write, at }) => write && at >= since).length;
  yield {
    what: `Written in ${time(periodMs)} of that`,
    ours: `${writes} objects, ${loads} profiles`,
    goal: "nothing",
    met: writes + loads === 0,
  };
}

async function* churn(sandbox: Sandbox, pods: number, periodMs: number): AsyncIterable<Result> {
  const rounds = times(periodMs / CHURN_MS, (round) => CLUSTER_POLICIES + round);
  yield* cost(sandbox, `A pod replaced and a policy changed every ${time(CHURN_MS)}`, async () => {
    for (const index of rounds) {
      await Promise.all([
        sandbox.api.delete(podPath({ metadata: { namespace: namespaceOf(index), name: `app-${index}-0` } })),
        sandbox.apply([podOf(index, 1), policyOf(pods - 1, index)]),
        sleep(CHURN_MS),
      ]);
    }
  });
  await untilSeen(sandbox, pods);
}

async function toReceipt(sandbox: Sandbox, reach: string, index: number): Promise<Result> {
  const took: number[] = [];
  for (const revision of [1, 2, 3]) {
    const started = performance.now();
    const [{ metadata }] = await sandbox.apply(policyOf(index, revision));
    // Once it has reached every profile, its last version is in none.
    const [key, last] = [metadata, { ...metadata, generation: metadata.generation - 1 }].map(policyKey);
    await waitFor("the receipt", () => {
      const { policies } = receiptOn(sandbox, NODE)!;
      return policies.includes(key!) && !policies.includes(last!);
    });
    took.push(performance.now() - started);
    await sandbox.nodes.get(NODE)!.agent.idle;
  }
  return { what: `From a policy's write to its receipt, for ${reach}`, ours: time(median(took)) };
}
