// Nodes of every kind, and pods that choose among them in every way that the scheduler's filters know.
import * as fc from "fast-check";
import type { NodeOptions } from "../../sandbox/nodes.ts";

const taint = (key: string, effect = "NoSchedule") => ({ key, value: "yes", effect });
const labels = (pool: string, zone: string, generation: number) => ({ pool, zone, generation: String(generation) });

export const NODES: (NodeOptions & { name: string })[] = [
  { name: "armor-1", labels: labels("general", "east", 1) },
  { name: "armor-2", labels: labels("general", "west", 2) },
  { name: "armor-3", labels: labels("general", "west", 3), taints: [taint("spot", "PreferNoSchedule")] },
  { name: "armor-batch", labels: labels("batch", "east", 3), taints: [taint("batch")] },
  { name: "armor-bare" },
  { name: "cordoned", labels: labels("general", "north", 2) },
  { name: "broken", labels: labels("general", "east", 2) },
  { name: "bpf", enforcer: "bpf", appArmor: false, labels: labels("modern", "west", 4) },
  { name: "bpf-batch", enforcer: "bpf", labels: labels("batch", "north", 4), taints: [taint("batch", "NoExecute")] },
  { name: "none", enforcer: "none", labels: labels("legacy", "east", 0), taints: [taint("legacy")] },
  { name: "windows", enforcer: "none", labels: { ...labels("modern", "north", 1), "kubernetes.io/os": "windows" } },
];

const NAMES = NODES.map(({ name }) => name);

const VALUES = {
  pool: ["general", "batch", "modern", "legacy"],
  zone: ["east", "west", "north"],
  "kubernetes.io/hostname": NAMES,
  "kubernetes.io/os": ["linux", "windows"],
  "kubearmor.io/enforcer": ["apparmor", "bpf"],
};

const key = fc.constantFrom(...(Object.keys(VALUES) as (keyof typeof VALUES)[]));
const maybe = <T>(arbitrary: fc.Arbitrary<T>, oneIn = 2) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 });
const inOrNot = fc.constantFrom("In", "NotIn");

const expression = fc.oneof(
  {
    weight: 4,
    arbitrary: key.chain((name) =>
      fc.record({ key: fc.constant(name), operator: inOrNot, values: fc.subarray(VALUES[name], { minLength: 1 }) }),
    ),
  },
  { weight: 1, arbitrary: fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }) },
  {
    weight: 1,
    arbitrary: fc.record({
      key: fc.constant("generation"),
      operator: fc.constantFrom("Gt", "Lt"),
      values: fc.tuple(fc.constantFrom("1", "2", "3")),
    }),
  },
);

const field = fc.record({
  key: fc.constant("metadata.name"),
  operator: inOrNot,
  values: fc.tuple(fc.constantFrom(...NAMES)),
});

const term = fc.record({
  matchExpressions: fc.array(expression, { maxLength: 2 }),
  matchFields: maybe(fc.tuple(field), 4),
});

const toleration = fc.constantFrom<object>(
  { operator: "Exists" },
  { key: "batch", operator: "Exists" },
  { key: "batch", value: "yes", effect: "NoSchedule" },
  { key: "batch", value: "no" },
  { key: "legacy", operator: "Exists", effect: "NoSchedule" },
  { key: "node.kubernetes.io/unschedulable", operator: "Exists" },
);

const placement = fc.record({
  nodeSelector: maybe(
    key.chain((name) => fc.constantFrom(...VALUES[name]).map((value) => ({ [name]: value }))),
    3,
  ),
  affinity: maybe(
    fc.array(term, { minLength: 1, maxLength: 3 }).map((nodeSelectorTerms) => ({
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
    })),
  ),
  tolerations: fc.array(toleration, { maxLength: 2 }),
});

/** Fields of a pod's spec. */
export const randomPlacements = async (seed: number, numRuns: number): Promise<any[]> =>
  JSON.parse(JSON.stringify(await fc.sample(placement, { seed, numRuns, unbiased: true })));
