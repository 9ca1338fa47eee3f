/** The controller's decisions beside autoscalers, backups, device drivers and manifests that are applied again. */
import { describe, expect, test } from "vitest";
import { formatPools, parsePools, type Pools } from "../../../sdk/kubearmor/injection/pools.ts";
import { AGENT_RUN_LABEL } from "../../../sdk/model/enforcer.ts";
import { selectsNode } from "../../../sdk/fleet/node-match.ts";
import { aNode, aPod, ENFORCER } from "../../support/controller.ts";
import { APPARMOR, type NodeSketch, NOW, oneOf, requiring, type Sort, termsOf, world } from "./world.ts";

const bare = (spec: object = {}, metadata: object = {}) =>
  aPod(spec, { name: "debug", ownerReferences: undefined, labels: {}, ...metadata });
const asking = (requests: object) => ({ containers: [{ name: "app", resources: { requests } }] });
const reached = (pod: any, nodes: any[]) =>
  nodes.filter((node) => selectsNode(pod.spec, node)).map(({ metadata }) => metadata.name);

describe("under Karpenter", () => {
  const TYPE = "node.kubernetes.io/instance-type";
  const made = (sort: Sort, type = "large", labels = {}): NodeSketch => ({
    sort,
    labels: { "karpenter.sh/nodepool": "default", [TYPE]: type, ...labels },
  });

  /** It refuses names, and takes the requirements on one label together: with a `NotIn`, any value will do. */
  function makesNodeFor(pod: any): boolean {
    const terms = termsOf(pod)!;
    const requirements = terms.flatMap(({ matchExpressions }) => matchExpressions);
    return (
      terms.every(({ matchFields }) => !matchFields) &&
      requirements.every(({ key }) => key !== "kubernetes.io/hostname") &&
      requirements.every(({ key, operator }) => operator === "NotIn" || (key === ENFORCER && operator === "Exists"))
    );
  }

  test.each<Sort>(["numberedAgentless", "numberedUnpullable", "agentless", "unpullable", "broken", "silent", "none"])(
    "one node that is %s leaves pods confined on the others, and on new ones",
    (sort) => {
      const cluster = world([made("apparmor", "small"), made(sort)]);
      const { outcome, pod } = cluster.admit(aPod());
      const next = aNode("next", "42", { labels: { [TYPE]: "small" } });
      expect([outcome, reached(pod, [...cluster.nodes, next])]).toEqual(["injected", ["n0", "next"]]);
      expect(makesNodeFor(pod)).toBe(true);
    },
  );

  test("a node with no label costs a pod no good node of the same type", () => {
    const cluster = world([made("apparmor"), made("unpullable")]);
    expect(reached(cluster.admit(aPod()).pod, cluster.nodes)).toEqual(["n0"]);
  });

  describe("a node whose sidecar died with its agent", () => {
    const run = (value: string) => ({ [AGENT_RUN_LABEL]: value });
    const alike = [made("apparmor", "large", run("a")), made("silent", "large", run("b"))];

    test("is the only one that a pod loses, even among nodes of its type, and only until its next agent is up", () => {
      const cluster = world(alike);
      const { outcome, pod } = cluster.admit(aPod());
      expect([outcome, reached(pod, cluster.nodes), makesNodeFor(pod)]).toEqual(["injected", ["n0"], true]);
      expect(reached(pod, [aNode("n1", "apparmor", { labels: run("c") })])).toEqual(["n1"]);
    });

    test("is shunned beside one that never had an agent, and neither stays in a pod that is decided afresh", () => {
      const cluster = world([...alike, made("apparmor"), made("unpullable")]);
      const { pod } = cluster.admit(aPod());
      expect(reached(pod, cluster.nodes)).toEqual(["n0", "n2"]);
      expect(JSON.stringify(world(["bpf"]).admit(pod).pod)).not.toContain("kubearmor");
    });

    test("and that no label tells from the good ones does not crowd every pod onto the few of another type", () => {
      const good = Array<NodeSketch>(5).fill(made("apparmor"));
      expect(world([...good, made("silent")]).admit(aPod()).outcome).toBe("agents-down");
      expect(world([...good, made("apparmor", "small"), made("silent")]).admit(aPod()).outcome).toBe("agents-down");
    });
  });
});

describe("a pool with a declared enforcer", () => {
  const POOLS: Pools = [
    { nodeSelector: { pool: "unknown" } },
    { nodeSelector: { pool: "batch" }, enforcer: "apparmor" },
    { nodeSelector: { pool: "spot" }, enforcer: "apparmor" },
    { nodeSelector: { pool: "gpu" }, enforcer: "bpf" },
  ];
  const inPool = (sort: Sort, pool: string): NodeSketch => ({ sort, labels: { pool } });
  const to = (...pools: string[]) => requiring({ matchExpressions: [oneOf("pool", ...pools)] });
  const outcomeOf = (nodes: NodeSketch[], spec: object) => world(nodes, "skip", POOLS).admit(aPod(spec)).outcome;

  test.each<[string, NodeSketch[], object, string]>([
    ["selects it while it is empty", ["bpf"], { nodeSelector: { pool: "batch", arch: "arm" } }, "injected"],
    ["requires one of two that are empty", [], to("batch", "spot"), "injected"],
    ["could also go to an empty pool of unknown kind", [], to("batch", "unknown"), "no-apparmor"],
    ["could also go to an empty BPF-LSM pool", [], to("batch", "gpu"), "no-apparmor"],
    ["selects a pool that is not listed", ["apparmor"], to("other"), "no-apparmor"],
    ["selects none, in an empty cluster", [], {}, "no-apparmor"],
    ["selects it while its first agent starts", [inPool("joining", "batch")], to("batch"), "injected"],
    ["names its node while the first agent starts", [inPool("numbered", "batch")], { nodeName: "n0" }, "injected"],
    ["selects it after its only agent failed to start", [inPool("unpullable", "batch")], to("batch"), "agents-down"],
    ["selects it although its node turned out otherwise", [inPool("bpf", "batch")], to("batch"), "no-apparmor"],
    ["could go to a new node of the BPF-LSM pool", ["apparmor", inPool("joining", "gpu")], {}, "mixed-nodes"],
    ["claims a device, which the empty BPF-LSM pool may have", ["apparmor"], { resourceClaims: [{}] }, "mixed-nodes"],
  ])("decides for a pod that %s", (_, nodes, spec, expected) => {
    expect(outcomeOf(nodes, spec)).toBe(expected);
  });

  test("that is empty and uses BPF-LSM does not make a cluster mixed, and takes no pod with a profile", () => {
    const cluster = world(["apparmor"], "skip", POOLS);
    const { outcome, pod } = cluster.admit(aPod());
    const first = aNode("first", undefined, { labels: { pool: "gpu" } });
    expect([outcome, reached(pod, [...cluster.nodes, first])]).toEqual(["injected", ["n0"]]);
  });

  test("that is empty and uses BPF-LSM strands no bare pod whose own affinity must stay as it is", () => {
    const cluster = world([inPool("apparmor", "batch")], "skip", POOLS);
    const bare = (spec: object) => ({ ...aPod(spec), metadata: { name: "bare", namespace: "shop" } });
    const outcomes = [to("batch", "gpu"), to("batch")].map((spec) => cluster.admit(bare(spec)).outcome);
    expect(outcomes).toEqual(["mixed-nodes", "injected"]);
  });

  test("that is wrongly declared BPF-LSM keeps no pod off its AppArmor nodes", () => {
    const cluster = world([inPool("apparmor", "gpu")], "skip", POOLS);
    expect(reached(cluster.admit(aPod()).pod, cluster.nodes)).toEqual(["n0"]);
  });

  test("is waited for a moment on a new node, whose agent's pod may come after other DaemonSets'", () => {
    const { tracker, time } = world([], "skip", POOLS);
    const node = aNode("first", undefined, { labels: { pool: "batch" } });
    tracker.setNode({ ...node, metadata: { ...node.metadata, creationTimestamp: new Date(NOW).toISOString() } });
    expect(tracker.index.get("first")?.fitness).toBe("expected");
    time.now += 30_000;
    tracker.tick();
    expect(tracker.index.get("first")?.fitness).toBe("unserved");
  });

  test("reaches the controller as text, less the pools that decide nothing", () => {
    expect(parsePools(formatPools([...POOLS, { nodeSelector: { pool: "last" } }]))).toEqual(POOLS);
    expect(formatPools(POOLS.slice(0, 1))).toBeUndefined();
    const wrong = ["{", "{}", "[null]", '[{"nodeSelector":"a"}]', '[{"nodeSelector":{},"enforcer":"selinux"}]'];
    expect(wrong.filter((text) => parsePools(text))).toEqual([]);
  });
});

describe("a pod whose manifest may be applied again", () => {
  const own = requiring({ matchExpressions: [oneOf("kubernetes.io/hostname", "n0", "n1")] });
  const ofOperator = aPod(own, {
    annotations: { "banzaicloud.com/last-applied": "{}" },
    ownerReferences: [
      { apiVersion: "kafka.banzaicloud.io/v1beta1", kind: "KafkaCluster", name: "a", controller: true },
    ],
  });

  test.each([
    ["a bare one", bare(own)],
    ["an operator's", ofOperator],
  ])("keeps its own node affinity, and gets a profile only where that is enough: %s", (_, given) => {
    const { outcome, pod } = world(["apparmor", "apparmor", "bpf"]).admit(given);
    expect([outcome, pod.spec.affinity]).toEqual(["injected", own.affinity]);
    expect(world(["apparmor", "broken"]).admit(given).outcome).toBe("agents-down");
    expect(world(["apparmor", "bpf"], "steer").admit(given).outcome).toBe("mixed-nodes");
  });
});

describe("a pod that may need the room of a node that it would lose", () => {
  const sized = (sort: Sort, cpu: string): NodeSketch => ({ sort, status: { allocatable: { cpu, memory: "8Gi" } } });
  const ten = Array<NodeSketch>(10).fill(sized("apparmor", "4"));
  const big = sized("broken", "16");

  test.each<[string, NodeSketch[], any, string]>([
    ["too large for every other", [...ten, big], aPod(asking({ cpu: "8" })), "agents-down"],
    ["too large for that one too", [...ten, big], aPod(asking({ cpu: "32" })), "injected"],
    ["bare, among few nodes", [ten[0]!, big], bare(asking({ memory: "1Gi" })), "agents-down"],
    ["bare, among many", [...ten, big], bare(asking({ memory: "1Gi" })), "injected"],
    ["bare and small", [ten[0]!, big], bare(asking({ cpu: "100m" })), "injected"],
    ["a Deployment's", [ten[0]!, big], aPod(asking({ memory: "1Gi" })), "injected"],
  ])("and is %s", (_, nodes, pod, expected) => {
    expect(world(nodes).admit(pod).outcome).toBe(expected);
  });
});

test.each([
  ["a claim", { resourceClaims: [{ name: "gpu" }] }],
  [
    "a class",
    { containers: [{ name: "app", resources: { limits: { "deviceclass.resource.kubernetes.io/gpu": "1" } } }] },
  ],
])("a pod that asks for a device by %s is confined, but never at the cost of a node", (_, spec) => {
  const ten = Array<NodeSketch>(10).fill("apparmor");
  const outcomeAmong = (...nodes: NodeSketch[]) => world([...ten, ...nodes], "steer").admit(aPod(spec)).outcome;
  expect([outcomeAmong(), outcomeAmong("broken"), outcomeAmong("bpf")]).toEqual([
    "injected",
    "agents-down",
    "mixed-nodes",
  ]);
});

test("annotations that leave no room are counted in bytes, and their pod is left alone", () => {
  const outcomeWith = (notes: string) => world(["apparmor"]).admit(aPod({}, { annotations: { notes } })).outcome;
  expect([outcomeWith("x".repeat(130_000)), outcomeWith("é".repeat(130_000))]).toEqual(["injected", "too-large"]);
});

describe("a pod that Velero restores", () => {
  function restored({ metadata, spec }: any) {
    const labels = { ...metadata.labels, "velero.io/restore-name": "monday" };
    const { namespace, annotations } = metadata;
    return { metadata: { namespace, name: "web-1", labels, annotations }, spec: { ...spec, nodeName: undefined } };
  }
  const own = requiring({ matchFields: [{ key: "metadata.name", operator: "NotIn", values: ["n7"] }] });
  const made = (sort: Sort): NodeSketch => ({
    sort,
    labels: { "karpenter.sh/nodepool": "a", "topology.kubernetes.io/zone": "a" },
  });

  test.each<[string, any, unknown]>([
    ["that shunned a node by name", world(["unpullable", "apparmor"]).admit(aPod(own)).pod, termsOf({ spec: own })],
    ["that shunned a zone", world([made("unpullable"), made("apparmor")]).admit(aPod()).pod, undefined],
    ["that shunned an outage", world(["broken", "apparmor"]).admit(aPod()).pod, undefined],
    ["that was created on its node", world(["apparmor"]).admit(aPod({ nodeName: "n0" })).pod, undefined],
    [
      "that got its profile on its Binding",
      aPod({}, { annotations: { [`${APPARMOR}app`]: "localhost/kubearmor-shop-web-app" } }),
      undefined,
    ],
  ])("%s loses all that it was given, among nodes with no AppArmor", (_, backedUp, terms) => {
    expect(JSON.stringify(backedUp)).toContain("localhost/kubearmor-shop");
    const { pod } = world(["bpf"]).admit(restored(backedUp));
    expect(JSON.stringify(pod)).not.toContain("kubearmor");
    expect(termsOf(pod)).toEqual(terms);
  });

  test("is confined afresh among AppArmor nodes, the one that it shunned included", () => {
    const backedUp = world(["unpullable", "apparmor"]).admit(aPod()).pod;
    const cluster = world(["apparmor"]);
    const { outcome, pod } = cluster.admit(restored(backedUp));
    expect([outcome, reached(pod, cluster.nodes)]).toEqual(["injected", ["n0"]]);
  });
});
