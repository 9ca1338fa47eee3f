import { describe, expect, test } from "vitest";
import { selectsNode } from "../../../sdk/fleet/node-match.ts";
import { aPod, ENFORCER } from "../../support/controller.ts";
import { aLocalProfile, aProfile } from "../../support/profile-name.ts";
import { APPARMOR, type NodeSketch, oneOf, requiring, termsOf, world } from "./world.ts";

const OTHER_KINDS = { key: ENFORCER, operator: "NotIn", values: ["bpf", "selinux", "none", "bpf-pending", "pending"] };
const many = (count: number, sketch: NodeSketch): NodeSketch[] => Array(count).fill(sketch);
const tainted = (key: string) => ({ spec: { taints: [{ key, effect: "NoSchedule" }] } });
const FIRST_20 = Array.from({ length: 20 }, (_, index) => `n${index}`).join(" ");
const CORDONED = { spec: { unschedulable: true } };
const onNode = (name: string) => requiring({ matchFields: [oneOf("metadata.name", name)] });

/** The outcome, and for a pod that got a profile, the nodes that it may still go to. */
function fate(nodes: NodeSketch[], spec: object = {}, mixedNodes?: "steer") {
  const cluster = world(nodes, mixedNodes);
  const { outcome, pod, patch } = cluster.admit(aPod(spec));
  if (outcome !== "injected") return patch.length === 0 ? outcome : `${outcome}, but changed`;
  return cluster.nodes
    .filter((node) => selectsNode(pod.spec, node))
    .map(({ metadata }) => metadata.name)
    .join(" ");
}

test("where every node enforces AppArmor, each container gets a profile twice over, and the pod an affinity", () => {
  const containers = [{ name: "app", securityContext: { runAsUser: 1 } }, { name: "proxy" }];
  const given = aPod(
    { containers, initContainers: [{ name: "init" }] },
    { annotations: { "kubearmor-policy": "audited" } },
  );
  const { pod } = world(["apparmor", "apparmor"]).admit(given);
  const field = (name: string) => ({ type: "Localhost", localhostProfile: aProfile(`shop_web_${name}`) });
  expect(pod.metadata.annotations).toEqual({
    "kubearmor-policy": "audited",
    [`${APPARMOR}app`]: aLocalProfile("shop_web_app"),
    [`${APPARMOR}proxy`]: aLocalProfile("shop_web_proxy"),
  });
  expect(pod.spec).toEqual({
    containers: [
      { name: "app", securityContext: { runAsUser: 1, appArmorProfile: field("app") } },
      { name: "proxy", securityContext: { appArmorProfile: field("proxy") } },
    ],
    initContainers: [{ name: "init" }],
    ...requiring({ matchExpressions: [OTHER_KINDS] }),
  });
});

describe("by the nodes that it could reach", () => {
  const pool = (sort: string, name: string) => ({ sort, labels: { pool: name } }) as NodeSketch;
  const gpu = { status: { allocatable: { "nvidia.com/gpu": "1" } } };
  const wantsGpu = { containers: [{ name: "app", resources: { limits: { "nvidia.com/gpu": "1" } } }] };

  test.each<[string, NodeSketch[], object, string]>([
    ["there are none", [], {}, "no-apparmor"],
    ["none has AppArmor", ["bpf", "none", "agentless"], {}, "no-apparmor"],
    ["some have BPF-LSM", ["apparmor", "bpf"], {}, "mixed-nodes"],
    ["one has no agent", ["apparmor", "agentless"], {}, "n0"],
    ["one has an agent that enforces nothing", ["apparmor", "none"], {}, "n0"],
    ["one in eleven has no agent", [...many(20, "apparmor"), "agentless", "none"], {}, FIRST_20],
    ["more have none, as if by choice", [...many(19, "apparmor"), "agentless", "none"], {}, "mixed-nodes"],
    ["one has a label that no agent wrote", ["apparmor", "numbered"], {}, "n0 n1"],
    ["it selects the AppArmor pool", [pool("apparmor", "a"), pool("bpf", "b")], { nodeSelector: { pool: "a" } }, "n0"],
    ["it selects a pool that is scaled to zero", ["apparmor"], { nodeSelector: { pool: "a" } }, "no-apparmor"],
    ["the others are tainted", ["apparmor", { sort: "bpf", ...tainted("gpu") }], {}, "n0"],
    [
      "it tolerates them",
      ["apparmor", { sort: "bpf", ...tainted("gpu") }],
      { tolerations: [{ operator: "Exists" }] },
      "mixed-nodes",
    ],
    ["only the others have the device that it needs", ["apparmor", { sort: "bpf", ...gpu }], wantsGpu, "no-apparmor"],
    ["one has just joined", ["apparmor", "joining"], {}, "n0 n1"],
    ["the only open one has just joined", [{ sort: "apparmor", ...CORDONED }, "joining"], {}, "n0 n1"],
    ["all are cordoned", [{ sort: "apparmor", ...CORDONED }], {}, "n0"],
    ["a cordoned one has no agent", ["apparmor", { sort: "agentless", ...CORDONED }], {}, "n0"],
    ["one agent is broken", ["apparmor", "broken"], {}, "n0"],
    ["one agent died with its sidecar", ["apparmor", "silent"], {}, "n0"],
    ["one agent has never started", ["apparmor", "unpullable"], {}, "n0"],
    ["most agents are broken", ["apparmor", "broken", "broken"], {}, "agents-down"],
    ["every agent is broken", ["broken", "broken"], {}, "agents-down"],
    ["it is a DaemonSet's, for an AppArmor node", ["apparmor", "bpf"], onNode("n0"), "n0"],
    ["it is a DaemonSet's, for another", ["apparmor", "bpf"], onNode("n1"), "no-apparmor"],
    ["it is a DaemonSet's, for a broken one", ["apparmor", "broken"], onNode("n1"), "agents-down"],
    ["it is a DaemonSet's, for one of unknown kind", ["apparmor", "joining"], onNode("n1"), "no-apparmor"],
    ["it names a BPF-LSM node", ["apparmor", "bpf"], { nodeName: "n1" }, "no-apparmor"],
    ["it names a broken node", ["apparmor", "broken"], { nodeName: "n1" }, "agents-down"],
    ["it names an unknown node", ["apparmor"], { nodeName: "n9" }, "no-apparmor"],
  ])("%s", (_, nodes, spec, expected) => {
    expect(fate(nodes, spec)).toBe(expected);
  });

  test("a pod that names an AppArmor node gets a profile, and no affinity", () => {
    const { pod } = world(["apparmor", "bpf"]).admit(aPod({ nodeName: "n0" }));
    expect([pod.metadata.annotations[`${APPARMOR}app`], pod.spec.affinity]).toEqual([
      aLocalProfile("shop_web_app"),
      undefined,
    ]);
  });
});

describe("the affinity", () => {
  test("goes into every term but an empty one, which must go on matching nothing", () => {
    const terms = [
      { matchExpressions: [oneOf("kubernetes.io/hostname", "n0")] },
      {},
      { matchFields: [oneOf("metadata.name", "n1")] },
    ];
    const { affinity } = requiring(...terms);
    const preferred = { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1 }] } };
    const { pod } = world(["apparmor", "apparmor"]).admit(aPod({ affinity: { ...affinity, ...preferred } }));
    expect(termsOf(pod)).toEqual([
      { matchExpressions: [oneOf("kubernetes.io/hostname", "n0"), OTHER_KINDS] },
      {},
      { matchExpressions: [OTHER_KINDS], matchFields: [oneOf("metadata.name", "n1")] },
    ]);
    expect(pod.spec.affinity).toMatchObject(preferred);
  });

  test.each<[string, NodeSketch[], object]>([
    ["in good times", ["apparmor"], {}],
    ["while an agent was down", ["apparmor", "broken"], {}],
    ["with a scheduling gate", ["apparmor"], { schedulingGates: [{ name: "queue" }] }],
  ])("of a pod that was created %s is still met when its own node's agent restarts", (_, nodes, spec) => {
    const { pod, outcome } = world(nodes).admit(aPod(spec));
    expect([outcome, selectsNode(pod.spec, world(["broken"]).nodes[0])]).toEqual(["injected", true]);
  });

  test.each(["broken", "unpullable", "agentless", "numberedUnpullable"] as const)(
    "lets a waiting pod onto a node that was %s once it is mended, and keeps it there through the next outage",
    (sort) => {
      const cluster = world(["apparmor", sort]);
      const { pod } = cluster.admit(aPod());
      const [mended, brokenAgain] = [world(["apparmor", "apparmor"]), world(["apparmor", "broken"])];
      expect([cluster, mended, brokenAgain].map(({ nodes }) => selectsNode(pod.spec, nodes[1]))).toEqual([
        false,
        true,
        true,
      ]);
    },
  );

  test("shuns any number of nodes whose agents are being upgraded", () => {
    expect(fate([...many(20, "apparmor"), ...many(30, "broken"), ...many(30, "apparmor")]).split(" ")).toHaveLength(50);
  });

  test.each([
    [{}, "n0"],
    [{ minDomains: 2 }, "agents-down"],
    [{ nodeAffinityPolicy: "Ignore" }, "agents-down"],
  ])("takes a node from a pod that spreads with %o only if its domain then stops counting", (rest, expected) => {
    const spread = { topologyKey: "kubernetes.io/hostname", maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", ...rest };
    expect(fate(["apparmor", "broken"], { topologySpreadConstraints: [spread] })).toBe(expected);
  });
});

describe("steering", () => {
  const windows = { sort: "agentless", labels: { "kubernetes.io/os": "windows" } } as const;
  const term = { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: "kubernetes.io/hostname" }] };
  const [apart, together] = [{ affinity: { podAntiAffinity: term } }, { affinity: { podAffinity: term } }];
  const hostPort = { containers: [{ name: "app", ports: [{ containerPort: 80, hostPort: 80 }] }] };

  test.each<[string, NodeSketch[], object, string | RegExp]>([
    ["keeps a pod off every other kind of node", ["apparmor", "bpf", "none", "agentless"], {}, "n0"],
    ["shuns any number of Windows nodes", ["apparmor", ...many(50, windows)], {}, "n0"],
    [
      "gives up where too many nodes could be shunned only by name",
      ["apparmor", ...many(21, "agentless")],
      {},
      "mixed-nodes",
    ],
    ["never leads to cordoned nodes alone", [{ sort: "apparmor", ...CORDONED }, "bpf"], {}, "no-apparmor"],
    [
      "takes no node from a pod that must keep apart, in a small cluster",
      ["apparmor", "apparmor", "bpf"],
      apart,
      "mixed-nodes",
    ],
    ["nor from one with a host port", ["apparmor", "apparmor", "broken"], hostPort, "agents-down"],
    ["does in a large one", [...many(10, "apparmor"), "bpf"], apart, /^n0 .* n9$/],
    ["leaves a pod that follows other pods", [...many(10, "apparmor"), "bpf"], together, "mixed-nodes"],
    [
      "leaves a gated pod, which may yet be sent elsewhere",
      [...many(10, "apparmor"), "bpf"],
      { schedulingGates: [{ name: "queue" }] },
      "mixed-nodes",
    ],
  ])("%s", (_, nodes, spec, expected) => {
    expect(fate(nodes, spec, "steer")).toMatch(typeof expected === "string" ? RegExp(`^${expected}$`) : expected);
  });
});

describe("a volume", () => {
  const pod = aPod({ volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] });
  const local = (
    node: string,
    rest: object = { claimRef: { namespace: "shop", name: "data" } },
    phase = "Bound",
  ): any => ({
    metadata: { name: node, uid: `volume-${node}` },
    spec: {
      nodeAffinity: {
        required: { nodeSelectorTerms: [{ matchExpressions: [oneOf("kubernetes.io/hostname", node)] }] },
      },
      ...rest,
    },
    status: { phase },
  });
  function outcomeWith(nodes: NodeSketch[], ...volumes: any[]) {
    const cluster = world(nodes);
    for (const volume of volumes) cluster.volumes.set(volume);
    return cluster.admit(pod).outcome;
  }

  test("on a node whose agent is broken lets its pod start there, unconfined", () => {
    expect(outcomeWith(["apparmor", "apparmor", "broken"], local("n2"))).toBe("agents-down");
  });

  test("on an AppArmor node gets its pod confined in a mixed cluster", () => {
    expect(outcomeWith(["apparmor", "bpf"], local("n0"))).toBe("injected");
  });

  test("that is released says nothing of a new claim with the old name", () => {
    expect(outcomeWith(["apparmor", "bpf"], local("n0", undefined, "Released"))).toBe("mixed-nodes");
  });

  test("that a new claim could get may lie on the broken node, unlike one that is made for it", () => {
    expect(outcomeWith(["apparmor", "broken"], local("n1", {}, "Available"))).toBe("agents-down");
    expect(outcomeWith(["apparmor", "broken"])).toBe("injected");
  });
});

test.each([
  ["Windows", { os: { name: "windows" } }, {}, "left-alone"],
  ["Fargate", { schedulerName: "fargate-scheduler" }, {}, "left-alone"],
  ["a virtual node", { tolerations: [{ key: "virtual-kubelet.io/provider", operator: "Exists" }] }, {}, "left-alone"],
  ["gVisor", { runtimeClassName: "gvisor" }, {}, "left-alone"],
  ["a static pod's mirror", { nodeName: "n0" }, { annotations: { "kubernetes.io/config.mirror": "a" } }, "left-alone"],
  ["KubeArmor itself", {}, { labels: { "kubearmor-app": "kubearmor-relay" } }, "left-alone"],
  [
    "a profile field",
    { containers: [{ name: "app", securityContext: { appArmorProfile: { type: "RuntimeDefault" } } }] },
    {},
    "own-profile",
  ],
  ["a profile annotation", {}, { annotations: { [`${APPARMOR}app`]: "unconfined" } }, "own-profile"],
  ["an empty one", {}, { annotations: { [`${APPARMOR}app`]: "" } }, "own-profile"],
  ["a profile for the whole pod", { securityContext: { appArmorProfile: { type: "Unconfined" } } }, {}, "own-profile"],
])("leaves a pod unchanged: %s", (_, spec, metadata, outcome) => {
  expect(world(["apparmor"]).admit(aPod(spec, metadata))).toMatchObject({ outcome, patch: [] });
});

test("RuntimeDefault for the whole pod is no opt-out", () => {
  expect(fate(["apparmor"], { securityContext: { appArmorProfile: { type: "RuntimeDefault" } } })).toBe("n0");
});

describe("asked again", () => {
  const { admit } = world(
    [
      { sort: "apparmor", labels: { pool: "a" } },
      { sort: "bpf", labels: { pool: "b" } },
    ],
    "steer",
  );

  test("after a later webhook added a sidecar, it confines that too, and nothing else changes", () => {
    const { pod } = admit(aPod());
    pod.spec.containers.unshift({ name: "proxy" });
    expect(admit(pod).patch.map(({ path }) => path)).toEqual([
      "/metadata/annotations/container.apparmor.security.beta.kubernetes.io~1proxy",
      "/spec/containers/0/securityContext",
    ]);
  });

  test("after a later webhook sent the pod to other nodes, it takes its answer back", () => {
    const { pod } = admit(aPod());
    const moved = admit({ ...pod, spec: { ...pod.spec, nodeSelector: { pool: "b" } } }).pod;
    expect([moved.metadata.annotations, moved.spec.containers, termsOf(moved)]).toEqual([
      {},
      [{ name: "app", securityContext: {} }],
      undefined,
    ]);
  });

  test("after a later webhook replaced its affinity, it shuns anew, or takes the profile back", () => {
    const { pod } = admit(aPod());
    const sentTo = (...pools: string[]) =>
      admit({ ...pod, spec: { ...pod.spec, ...requiring({ matchExpressions: [oneOf("pool", ...pools)] }) } }).pod;
    expect(termsOf(sentTo("a", "b"))).toEqual([{ matchExpressions: [oneOf("pool", "a", "b"), OTHER_KINDS] }]);
    expect([sentTo("b").metadata.annotations, termsOf(sentTo("b"))]).toEqual([
      {},
      [{ matchExpressions: [oneOf("pool", "b")] }],
    ]);
  });

  test("for a pod restored into another namespace, it names the profile afresh", () => {
    const { pod } = admit(aPod());
    const restored = admit({ ...pod, metadata: { ...pod.metadata, namespace: "copy" } }).pod;
    expect(restored.metadata.annotations).toEqual({ [`${APPARMOR}app`]: aLocalProfile("copy_web_app") });
  });
});

test("a probe is told the outcome, even when it needs nothing", () => {
  const { pod } = world(["bpf"]).admit(aPod({}, { labels: { "pulumi-kubearmor/probe": "true" } }));
  expect(pod.metadata.annotations).toEqual({ "pulumi-kubearmor/probe": "no-apparmor" });
});
