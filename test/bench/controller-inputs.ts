/** Nodes, agents and pods of about the size that a managed cluster has. */
import { anAgent, aNode, aPod } from "../support/controller.ts";

const range = (length: number) => Array.from({ length }, (_, index) => index);
const entries = (length: number, prefix: string, value: string) =>
  Object.fromEntries(range(length).map((index) => [`${prefix}-${index}`, value]));
const managedFields = (length: number) => [
  { manager: "kubelet", fieldsV1: { "f:status": entries(length, "f:field", "") } },
];

const ZONE = "topology.kubernetes.io/zone";
const POOLS = 10;

export function benchNode(index: number) {
  const name = `node-${index}`;
  const labels = {
    ...entries(16, "cloud.example/property", "the-usual-value"),
    "cloud.example/instance": `i-${index}`,
    [ZONE]: `zone-${index % 3}`,
    pool: `pool-${index % POOLS}`,
  };
  const images = range(40).map((image) => ({
    names: [`registry.example/team/image-${image}@sha256:${"0".repeat(64)}`],
    sizeBytes: 1e8,
  }));
  const taints = index % POOLS === 0 ? [{ key: "dedicated", value: "batch", effect: "NoSchedule" }] : undefined;
  const node = aNode(name, "apparmor", {
    labels,
    spec: { taints },
    status: { images, allocatable: { cpu: "8", pods: "110" } },
  });
  node.metadata.managedFields = managedFields(200);
  return node;
}

export function benchAgent(index: number) {
  const agent = anAgent(`node-${index}`);
  agent.metadata.managedFields = managedFields(300);
  agent.spec.containers = [container("kubearmor"), container("labeller")];
  return agent;
}

const container = (name: string) => ({
  name,
  image: `registry.example/${name}:1.2.3`,
  env: range(15).map((index) => ({ name: `SETTING_${index}`, value: "some-ordinary-value" })),
  resources: { requests: { cpu: "10m", memory: "16Mi" } },
  securityContext: { allowPrivilegeEscalation: false },
});

export const benchPod = (spec: object = {}) => aPod({ containers: [container("app"), container("proxy")], ...spec });

const requiring = (term: object) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } } },
});

/** In equal parts: pods that go anywhere, to a pool, to a zone, to one node by its name, and by its hostname. */
export function variedPod(index: number, nodes: number) {
  const node = `node-${index % nodes}`;
  const tolerations = [{ key: "dedicated", operator: "Exists" }];
  const placements = [
    {},
    { nodeSelector: { pool: `pool-${Math.floor(index / 5) % POOLS}` }, tolerations },
    requiring({ matchExpressions: [{ key: ZONE, operator: "In", values: [`zone-${index % 3}`] }] }),
    { ...requiring({ matchFields: [{ key: "metadata.name", operator: "In", values: [node] }] }), tolerations },
    { nodeSelector: { "kubernetes.io/hostname": node }, tolerations },
  ];
  return benchPod(placements[index % placements.length]);
}
