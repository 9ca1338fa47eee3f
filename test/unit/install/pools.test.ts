import * as fc from "fast-check";
import { expect, test } from "vitest";
import { daemonSet, installedPools } from "../../../components/objects/agent.ts";
import { isIn, planPools } from "../../../components/objects/pools.ts";
import { agentArgs } from "../../../components/settings/agent.ts";
import { detectBtf, detectEnvironment } from "../../../components/settings/environments.ts";
import { misdeclaredWarning } from "../../../components/support/agent-warnings.ts";

const node = (name, nodeInfo = {}, labels = {}): any => ({
  metadata: { name, labels: { "kubernetes.io/os": "linux", "kubernetes.io/hostname": name, ...labels } },
  status: { nodeInfo: { containerRuntimeVersion: "containerd://1.7.27", kernelVersion: "6.1.0", ...nodeInfo } },
});
const plan = (args, nodes) => planPools(agentArgs.parse(args), nodes);
const poolOf = (pools, node) =>
  pools
    .filter(({ terms }) => isIn(terms, node))
    .map(({ name }) => name)
    .join();

const BOTTLEROCKET = { osImage: "Bottlerocket OS 1.26.1 (aws-k8s-1.31)", kubeletVersion: "v1.31.1-eks-1b3e656" };
const GROUP = "eks.amazonaws.com/nodegroup";

test.each([
  ["generic", {}, {}],
  ["gke", { kubeletVersion: "v1.31.5-gke.1068000" }, {}],
  ["eks", { kubeletVersion: "v1.31.1-eks-1b3e656" }, {}],
  ["bottlerocket", BOTTLEROCKET, {}],
  ["talos", { osImage: "Talos (v1.9.1)" }, {}],
  ["aks", {}, { "kubernetes.azure.com/cluster": "a" }],
  ["k3s", { kubeletVersion: "v1.31.4+k3s1" }, {}],
  ["rke2", { kubeletVersion: "v1.31.4+rke2r1" }, {}],
  ["k0s", { kubeletVersion: "v1.31.3+k0s" }, {}],
  ["microk8s", {}, { "microk8s.io/cluster": "true" }],
  ["minikube", { containerRuntimeVersion: "docker://27.4.0" }, { "minikube.k8s.io/name": "minikube" }],
  ["generic", {}, { "minikube.k8s.io/name": "with-containerd" }],
  ["docker", { containerRuntimeVersion: "docker://27.4.0", kubeletVersion: "v1.31.4+k3s1" }, {}],
  ["cri-o", { containerRuntimeVersion: "cri-o://1.31.2" }, {}],
])("%s is detected from %j %j", (environment, nodeInfo, labels) => {
  expect(detectEnvironment(node("a", nodeInfo, labels))).toBe(environment);
});

test.each([
  ["6.8.0-1021-aws", true],
  ["5.10.230-223.885.amzn2.x86_64", true],
  ["4.18.0-553.el8_10.x86_64", true],
  ["", true],
  ["5.4.0-1103-gke", false],
  ["4.14.355-271.569.amzn2.x86_64", false],
])("the kernel %j has BTF: %s", (kernelVersion, btf) => {
  expect(detectBtf(node("a", { kernelVersion }))).toBe(btf);
});

test("nodes that need the same agent share a pool, whatever their environment's name", () => {
  expect(plan({}, [node("a"), node("b", { kubeletVersion: "v1.31.1-eks-1" })]).map(({ name }) => name)).toEqual([
    "default",
  ]);
});

test("a node group that differs gets a pool, which takes its later nodes too", () => {
  const pools = plan({}, [node("a", {}, { [GROUP]: "plain" }), node("b", BOTTLEROCKET, { [GROUP]: "rocket" })]);
  expect(pools.map(({ name, host }) => [name, host.appArmor])).toEqual([
    ["auto-bottlerocket", false],
    ["default", true],
  ]);
  expect(poolOf(pools, node("later", BOTTLEROCKET, { [GROUP]: "rocket" }))).toBe("auto-bottlerocket");
  expect(poolOf(pools, node("later", {}, { [GROUP]: "new" }))).toBe("default");
});

test("nodes keep their pool while nodes of another kind come and go", () => {
  const rocket = node("r", BOTTLEROCKET, { [GROUP]: "rocket" });
  const plain = ["a", "b"].map((name) => node(name, {}, { [GROUP]: "plain" }));
  const settings = agentArgs.parse({});
  let installed;
  const update = (...nodes) => {
    const pools = planPools(settings, nodes, installed);
    installed = installedPools(pools.map((pool) => daemonSet(settings, pool)) as any);
    return nodes.map((each) => poolOf(pools, each));
  };
  expect(update(rocket)).toEqual(["default"]);
  expect(update(rocket, ...plain)).toEqual(["default", "auto-generic", "auto-generic"]);
  expect(update(...plain)).toEqual(["auto-generic", "auto-generic"]);
  expect(update()).toEqual([]);
  expect(installed.get("default").appArmor).toBe(false);
});

test.each([
  [16, 1, 600],
  [17, 1, 2400],
  [200, 1, 9600],
  [200, "10%", 600],
  [0, "10%", 600],
])("a rollout over %i nodes, %s at a time, gets %i seconds", (size, maxUnavailable, seconds) => {
  const settings = agentArgs.parse({ maxUnavailable, rollout: false });
  const { metadata }: any = daemonSet(settings, { ...plan({}, [])[0], size });
  expect(metadata.annotations["pulumi.com/timeoutSeconds"]).toBe(String(seconds));
});

test("what is set wins over what is detected, and a pool's own setting over the install's", () => {
  const nodePools = [
    { name: "edge", nodeSelector: { edge: "yes" }, environment: "k3s" },
    { name: "old", nodeSelector: { old: "yes" }, btf: false },
  ];
  const pools = plan({ environment: "generic", socket: "/srv/cri/cri.sock", nodePools }, [node("a", BOTTLEROCKET)]);
  expect(pools.map(({ host }) => host)).toEqual([
    { socket: "/run/k3s/containerd/containerd.sock", appArmor: true },
    { socket: "/srv/cri/cri.sock", appArmor: true, headers: "/usr/src" },
    { socket: "/srv/cri/cri.sock", appArmor: true },
  ]);
});

test("a given pool whose nodes differ is refused, naming two of them", () => {
  const nodes = [node("a", {}, { p: "1" }), node("b", BOTTLEROCKET, { p: "1" })];
  expect(() => plan({ nodePools: [{ name: "p", nodeSelector: { p: "1" } }] }, nodes)).toThrow(
    "nodePools[0]: the nodes a (generic) and b (bottlerocket) need different agents",
  );
});

test("nodes that get no agent have no say", () => {
  const k3s = { kubeletVersion: "v1.31.4+k3s1" };
  const fargate = node("f", {}, { "eks.amazonaws.com/compute-type": "fargate", agent: "yes" });
  const nodes = [
    node("a", k3s, { agent: "yes" }),
    node("b"),
    node("w", {}, { "kubernetes.io/os": "windows", agent: "yes" }),
    fargate,
  ];
  const pools = plan({ nodeSelector: { agent: "yes" } }, nodes);
  expect(pools.map(({ host }) => host.socket)).toEqual(["/run/k3s/containerd/containerd.sock"]);
  expect(poolOf(pools, fargate)).toBe("");
});

test("every node, present or future, is in exactly one pool; each present one has the agent that it alone would get", () => {
  const labels = fc.dictionary(fc.constantFrom("a", "b", GROUP), fc.constantFrom("1", "2"));
  const infos = fc.constantFrom({}, BOTTLEROCKET, { kernelVersion: "4.19.0" }, { kubeletVersion: "v1.31.4+k3s1" });
  const selectors = fc.array(
    labels.filter((it) => Object.keys(it).length > 0),
    { maxLength: 3 },
  );
  const property = fc.property(fc.array(fc.tuple(infos, labels)), selectors, labels, (specs, given, future) => {
    const nodes = specs.map(([info, own], index) => node(`n${index}`, info, own));
    const nodePools = given.map((nodeSelector, index) => ({
      name: `p${index}`,
      nodeSelector,
      environment: "k0s",
      btf: true,
    }));
    const pools = plan({ nodePools }, nodes);
    expect(plan({ nodePools }, nodes.toReversed())).toEqual(pools);
    expect(pools.filter(({ terms }) => isIn(terms, node("future", {}, future)))).toHaveLength(1);
    for (const each of nodes) {
      const own = pools.filter(({ terms }) => isIn(terms, each));
      expect(own.map(({ host }) => host)).toEqual([
        plan({ nodePools }, [each]).find(({ terms }) => isIn(terms, each)).host,
      ]);
    }
  });
  return fc.assert(property, { seed: 5, numRuns: 200 });
});

test("a pool's enforcer is its agents' preference, is held against its nodes, and must suit its environment", () => {
  const pool = { name: "batch", nodeSelector: { pool: "batch" }, enforcer: "apparmor" };
  const settings = agentArgs.parse({ nodePools: [pool] });
  const orders = planPools(settings, []).map(
    (each) => /-lsm=[a-z,]+/.exec(JSON.stringify(daemonSet(settings, each)))?.[0],
  );
  expect(orders).toEqual(["-lsm=apparmor,bpf", "-lsm=bpf,apparmor"]);

  const using = (enforcer: string, name = "batch") =>
    node(enforcer, {}, { pool: name, "kubearmor.io/enforcer": enforcer });
  expect(misdeclaredWarning(settings, [using("apparmor"), using("pending"), using("bpf", "web")])).toBeUndefined();
  expect(misdeclaredWarning(settings, [using("bpf")])).toContain("The agents on bpf do not use");
  expect(() => plan({ nodePools: [{ ...pool, environment: "bottlerocket" }] }, [])).toThrow("nodePools[0].enforcer");
});
