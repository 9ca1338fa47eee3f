// Learns a fleet in real time. The cluster is in memory, and each event is encoded and decoded as on its wire.
import { keepHeapSmall } from "../../../sdk/cli/heap.ts";
import { toAlert } from "../../../sdk/kubearmor/feeds/events.ts";
import type { Handlers } from "../../../sdk/kubearmor/feeds/listener.ts";
import { LOG_SERVICE } from "../../../sdk/kubearmor/feeds/protocol.ts";
import { IMAGES_LABEL } from "../../../sdk/kubearmor/injection/images-label.ts";
import { systemClock } from "../../../sdk/model/clock.ts";
import { runLearning } from "../../../sdk/policies/learn/entry.ts";
import { daemonSet, deployment } from "../../support/workloads.ts";

const { workloads, eventsPerSecond, programs, seconds, out } = JSON.parse(process.argv[2]!);
keepHeapSmall();
const NODES = Array.from({ length: 100 }, (_, at) => `node-${at}`);
const REPLICAS = 3;
const PROBE = { readinessProbe: { exec: { command: ["/bin/check", "--quick"] } } };

const deployments = Array.from({ length: workloads }, (_, at) =>
  deployment(`w${at}`, { metadata: { namespace: `team-${at % 50}` }, container: PROBE }),
);
const agents = daemonSet("kubearmor", {
  labels: { "kubearmor-app": "kubearmor" },
  metadata: { namespace: "kubearmor" },
});

function podOf(at: number, replica: number, createdAt: number): any {
  const { metadata, spec } = deployments[at];
  const [name, profile] = [`${metadata.name}-abc-${replica}`, `localhost/kubearmor-${metadata.name}`];
  const pod = {
    metadata: {
      ...{ name, uid: name, namespace: metadata.namespace, creationTimestamp: new Date(createdAt).toISOString() },
      labels: { ...spec.template.metadata.labels, [IMAGES_LABEL]: `i${at}` },
      annotations: { "container.apparmor.security.beta.kubernetes.io/app": profile },
      ownerReferences: [{ kind: "ReplicaSet", name: `${metadata.name}-abc`, controller: true }],
    },
    spec: { ...spec.template.spec, nodeName: NODES[(at + replica) % NODES.length] },
    status: { conditions: [{ type: "Ready", status: "True" }] },
  };
  return JSON.parse(JSON.stringify(pod));
}

let watcher: any;
const cluster: any = {
  serverTime: async () => Date.now(),
  list: async ({ kind }: any) => ({ Deployment: deployments, DaemonSet: [agents] })[kind as string] ?? [],
  async watch(_type: unknown, _query: unknown, handler: any) {
    watcher = handler;
    for (let at = 0; at < workloads * REPLICAS; at++) handler.set(podOf(at % workloads, Math.floor(at / workloads), 0));
    return () => {};
  },
};

function replaceOnePodOfEach() {
  for (let at = 0; at < workloads; at++) {
    const old = podOf(at, 0, 0);
    watcher.set({ ...old, metadata: { ...old.metadata, deletionTimestamp: "now" } });
    watcher.delete(old.metadata.uid);
    watcher.set(podOf(at, REPLICAS, Date.now()));
  }
}

/** One exec, in both feeds. One in five is a probe, and one in a hundred a temporary program that is never run again. */
function exec(handlers: Handlers, pid: number) {
  const [at, turn] = [pid % workloads, Math.floor(pid / workloads)];
  const [isProbe, isTemporary] = [turn % 5 === 4, pid % 101 === 0];
  const path = isTemporary ? `/tmp/${pid}` : isProbe ? "/bin/check" : `/usr/bin/p${Math.floor(turn / 5) % programs}`;
  const { name, namespace } = deployments[at].metadata;
  const where = { time: new Date().toISOString(), node: NODES[(at + 1) % NODES.length], namespace, container: "app" };
  const [pod, act] = [`${name}-abc-1`, { operation: "Process", data: "", result: "Passed" }];
  const kernel = { profile: `kubearmor-${name}`, pods: [pod], count: 1, pid };
  handlers.onAlert(
    JSON.parse(JSON.stringify({ ...where, ...act, program: "sh", target: path, resource: path, kernel })),
  );
  const logged: any = {
    ...where,
    ...act,
    pod,
    pid,
    process: path,
    resource: `${path} --quick`,
    exec: { id: `${isProbe ? pid : 0}` },
  };
  handlers.onAlert(toAlert(LOG_SERVICE.logs.responseDeserialize(LOG_SERVICE.logs.responseSerialize(logged))));
}

let [events, lagMs] = [0, 0];
const openFeeds = async (handlers: Handlers): Promise<any> => {
  const startedAt = performance.now();
  const timers = [
    setInterval(() => {
      const elapsed = performance.now() - startedAt;
      lagMs = Math.max(lagMs, elapsed - (events / eventsPerSecond) * 1000);
      for (; events < (elapsed / 1000) * eventsPerSecond; events += 2) exec(handlers, events / 2);
    }, 20),
    setInterval(() => NODES.forEach((node) => handlers.onHeard?.(`node ${node}`)), 1000),
    setTimeout(replaceOnePodOfEach, 10_000),
  ];
  const sources = NODES.map((node) => ({ id: `node ${node}`, node, kernel: {} }));
  return { sources: () => sources, listen: async () => undefined, close: () => timers.forEach(clearInterval) };
};

const learning = await runLearning(
  { cluster, clock: systemClock, openFeeds },
  { namespaces: ["team-*"], for: `${seconds}s`, out },
);
const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
const whole = learning.workloads.filter((each) => each.whole && each.programs === programs + 1).length;
const load = (userCPUTime + systemCPUTime) / 1e6 / process.uptime();
console.log(JSON.stringify({ whole, events, lagMs, load, bytes: maxRSS * 1024 }));
