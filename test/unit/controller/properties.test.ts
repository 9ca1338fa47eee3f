import * as fc from "fast-check";
import { expect, test } from "vitest";
import { answer, parseReview } from "../../../sdk/kubearmor/controller/review.ts";
import { eligibleNodes } from "../../../sdk/kubearmor/injection/eligible-nodes.ts";
import { selectsNode, untoleratedTaint } from "../../../sdk/fleet/node-match.ts";
import { aBinding, aPod, aReview, namesIn } from "../../support/controller.ts";
import { silenceLog } from "./silence.ts";
import { ALL_SORTS, requiring, world } from "./world.ts";

const RUNS = { seed: 11, numRuns: 1000 };
const maybe = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 2 });
const plain = <T>(value: T): T => JSON.parse(JSON.stringify(value));

const pool = fc.constantFrom("a", "b");
const name = fc.constantFrom("n0", "n1", "n2", "n9");
const operator = fc.constantFrom("In", "NotIn");
const node = fc
  .record({
    sort: fc.oneof(fc.constant("apparmor" as const), fc.constantFrom(...ALL_SORTS)),
    labels: fc.record({ pool: maybe(pool) }),
    spec: fc.record({
      unschedulable: fc.constantFrom(true, false, false, false),
      taints: fc.array(fc.record({ key: pool, effect: fc.constant("NoSchedule") }), { maxLength: 1 }),
    }),
  })
  .map(plain);
const nodes = fc.array(node, { minLength: 1, maxLength: 6 });
const one = <T>(value: fc.Arbitrary<T>) => fc.array(value, { minLength: 1, maxLength: 1 });
const expression = fc.oneof(
  fc.record({ key: fc.constant("pool"), operator, values: one(pool) }),
  fc.record({
    key: fc.constant("kubernetes.io/hostname"),
    operator,
    values: fc.array(name, { minLength: 1, maxLength: 3 }),
  }),
  fc.record({
    key: fc.constantFrom("pool", "kubernetes.io/hostname"),
    operator: fc.constantFrom("Exists", "DoesNotExist"),
  }),
);
const term = fc.record({
  matchExpressions: maybe(fc.array(expression, { minLength: 1, maxLength: 2 })),
  matchFields: maybe(one(fc.record({ key: fc.constant("metadata.name"), operator, values: one(name) }))),
});
const pod = fc
  .record({
    terms: maybe(fc.array(term, { minLength: 1, maxLength: 3 })),
    nodeSelector: maybe(fc.record({ pool })),
    tolerations: fc.array(fc.record({ key: maybe(pool), operator: fc.constant("Exists") }), { maxLength: 2 }),
  })
  .map(({ terms, ...spec }) => plain(aPod({ ...spec, ...(terms && requiring(...terms)) })));
const mode = fc.constantFrom("skip" as const, "steer" as const);

const CORDON = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** Asks of each node in turn, with none of the index's grouping. */
function openTo({ spec }: any, all: any[]): string[] {
  const takes = (each: any) => {
    const taints = [...each.spec.taints, ...(each.spec.unschedulable ? [CORDON] : [])];
    return selectsNode(spec, each) && !untoleratedTaint(spec, { ...each, spec: { taints } });
  };
  return all.filter(takes).map(({ metadata }) => metadata.name);
}

test("the groups that a pod reaches hold just the nodes that would take it, also after nodes change and go", async () => {
  const property = fc.property(nodes, nodes, pod, (before, after, given) => {
    const cluster = world(before);
    const reached = () => eligibleNodes(given.spec, cluster.tracker.index).open;
    expect(reached().flatMap(namesIn).sort()).toEqual(openTo(given, cluster.nodes));
    const next = world(after).nodes;
    for (const each of next) cluster.tracker.setNode(each);
    for (const each of cluster.nodes.slice(next.length)) cluster.tracker.deleteNode(each.metadata.uid);
    expect(reached().flatMap(namesIn).sort()).toEqual(openTo(given, next));
    for (const group of reached()) expect(group.size).toBe(namesIn(group).length);
  });
  await fc.assert(property, RUNS);
});

test("a pod with a profile gains no node, keeps one if it had any, and can reach none that is known not to load it", async () => {
  let injected = 0;
  const property = fc.property(nodes, pod, mode, (sketches, given, mixedNodes) => {
    const cluster = world(sketches, mixedNodes);
    const admitted = cluster.admit(given);
    if (admitted.outcome !== "injected") return void expect(admitted.patch).toEqual([]);
    injected++;
    const [before, after] = [openTo(given, cluster.nodes), openTo(admitted.pod, cluster.nodes)];
    const fit = before.filter((each) =>
      ["apparmor", "joining", "numbered"].includes(sketches[Number(each.slice(1))]!.sort),
    );
    expect(after).toEqual(fit);
    expect(after.length > 0).toBe(before.length > 0);
  });
  await fc.assert(property, RUNS);
  expect(injected).toBeGreaterThan(RUNS.numRuns / 5);
});

test("an answer that is given twice changes nothing the second time", async () => {
  const property = fc.property(nodes, pod, mode, (sketches, given, mixedNodes) => {
    const { admit } = world(sketches, mixedNodes);
    const first = admit(given);
    expect(admit(first.pod)).toMatchObject({ outcome: first.outcome, patch: [] });
  });
  await fc.assert(property, RUNS);
});

test("a review with any part replaced by anything is admitted, or is no review", async () => {
  silenceLog();
  const { context } = world(["apparmor"]);
  const reviewer = { context: () => context, readPod: async () => aPod() };
  const full = aPod({
    ...requiring({ matchExpressions: [{ key: "a", operator: "DoesNotExist" }] }),
    volumes: [{ ephemeral: {} }],
  });
  const paths = (value: any): string[][] =>
    typeof value === "object"
      ? Object.keys(value).flatMap((key) => [[key], ...paths(value[key]).map((rest) => [key, ...rest])])
      : [];
  const targets = [full, aBinding("web-1", "n0")]
    .map((object) => aReview(object))
    .flatMap((review) => paths(review).map((path) => ({ review, path })));
  const property = fc.asyncProperty(
    fc.constantFrom(...targets),
    fc.jsonValue({ maxDepth: 2 }),
    async ({ review, path }, value) => {
      const damaged = structuredClone(review);
      path.slice(0, -1).reduce((inner, key) => inner[key], damaged)[path.at(-1)!] = value;
      const request = parseReview(JSON.stringify(damaged));
      if (!request) return void expect(["request", "request.uid"]).toContain(path.join("."));
      const { outcome, body } = await answer(request, reviewer);
      expect(JSON.parse(body).response).toMatchObject({ uid: request.uid, allowed: true });
      if (outcome === "error") expect(body).not.toContain("patch");
    },
  );
  await fc.assert(property, RUNS);
});
