/** Host and network policies. */
import { describe, expect, test } from "vitest";
import { type HostAct, Hosts } from "../../../simulation/hosts.ts";
import { CURL, LS, policy, running, scene } from "./scene.ts";

const NODES = ["node-1", "node-2", "node-3", "node-4"];
const nodeSelector = { matchLabels: { "kubearmor.io/enforcer": "apparmor" } };

const HOST = {
  kind: "KubeArmorHostPolicy",
  metadata: { name: "no-curl" },
  spec: { nodeSelector, action: "Block", process: { matchPaths: [{ path: CURL }] } },
};
const network = (rules: object, action = "Block") => ({
  kind: "KubeArmorNetworkPolicy",
  metadata: { name: "firewall" },
  spec: { nodeSelector, action, ...rules },
});
const onPort = (port: string) => [{ ports: [{ port }] }];
const NO_MAIL = network({ egress: onPort("25") });

function cluster({ args = ["-enableKubeArmorHostPolicy=true", "-hostVisibility=process"], version = "v1.7.4" } = {}) {
  const made = scene([{ ...running("a", LS), replicas: 4 }], { nodes: 4 });
  const { sim } = made;
  const [container] = sim.get("DaemonSet", "kubearmor/kubearmor").spec.template.spec.containers;
  const containers = [{ ...container, args, image: `kubearmor:${version}` }];
  sim.edit("DaemonSet", "kubearmor/kubearmor", { spec: { template: { spec: { containers } } } });
  const server = { endpoints: [{ addresses: ["10.0.0.1"] }], ports: [{ port: 6443 }] };
  sim.addObject({ kind: "EndpointSlice", metadata: { namespace: "default", name: "kubernetes" }, ...server });
  const hosts = new Hosts(sim.store, sim.agents.feeds);
  hosts.takesLists = version === "v1.7.4";
  const repeat = (node: string, act: HostAct) => made.at(10, () => (hosts.attempt(node, act), repeat(node, act)));
  return { ...made, hosts, repeat, under: (act: HostAct) => NODES.filter((node) => hosts.blocks(node, act)) };
}

describe.each<[string, any, HostAct, string]>([
  ["a host policy", HOST, { run: CURL }, CURL],
  ["a network policy", NO_MAIL, { egress: 25 }, "egress tcp/25 10.2.0.2"],
])("%s", (_, wantedPolicy, act, resource) => {
  const wanted = { policies: [wantedPolicy] };

  test.each(["v1.7.4", "v1.7.0"])("reaches one node at a time, across a pause, with agents of %s", async (version) => {
    const { sim, up, hosts, under, preview } = cluster({ version });
    const reachedAt = new Map<string, number>();
    hosts.onLoad = (node) => hosts.blocks(node, act) && !reachedAt.has(node) && reachedAt.set(node, sim.clock.now());
    expect((await preview(wanted)).summary).toMatch(/restricts 4 nodes.*canary \(node-1;/);
    expect([(await up(wanted, { through: "canary" })).outcome, under(act)]).toEqual(["through", ["node-1"]]);
    const ending = sim.clock.now();
    expect([(await up(wanted)).outcome, under(act)]).toEqual(["complete", NODES]);
    const times = [...reachedAt.values()].filter((time) => time > ending);
    expect([...times.slice(1), sim.clock.now()].map((time, at) => time - times[at] >= 29_000)).toEqual([
      true,
      true,
      true,
    ]);
    expect(sim.store.all(wantedPolicy.kind).map(({ spec }) => spec)).toEqual([wantedPolicy.spec]);
  });

  test("is stopped by what a node does, until that is accepted", async () => {
    const { sim, up, at, hosts } = cluster();
    at(20, () => hosts.attempt("node-3", act));
    const { message } = await up(wanted);
    expect(message).toContain(`Node node-3 would be denied ${resource}`);
    expect((await up(wanted)).message).toBe(message);
    expect([sim.store.all(wantedPolicy.kind), JSON.stringify(sim.store.all("ConfigMap")).includes("hunter2")]).toEqual([
      [],
      false,
    ]);
    expect((await up(wanted, { accept: [{ workload: "cluster/Node/*", resource }] })).outcome).toBe("complete");
  });

  test("is reverted everywhere when a node is denied something", async () => {
    const { up, repeat, under } = cluster();
    repeat("node-2", act);
    expect((await up(wanted, { trial: "0s" })).message).toMatch(
      /Node node-2 was denied[^]*taken off node-1 and node-2/,
    );
    expect(under(act)).toEqual([]);
  });

  test("is reverted when a node's pods fall sick", async () => {
    const { sim, up, hosts, under } = cluster();
    sim.ailments.add({
      cause: "change",
      symptom: "crashes",
      affects: ({ metadata, spec }) => metadata.namespace === "a" && hosts.blocks(spec.nodeName, act),
    });
    hosts.onLoad = () => sim.ailments.review();
    expect((await up(wanted)).message).toMatch(/failed in stage canary\. Pod web-.* crashed/);
    expect(under(act)).toEqual([]);
  });

  test("takes down one node and no more, and says that the revert has not reached it", async () => {
    const { sim, up, hosts, under } = cluster();
    hosts.onLoad = (node) =>
      hosts.blocks(node, act) && sim.clock.after(20_000, () => sim.loseNode(node, "unreachable"));
    expect((await up(wanted)).message).toMatch(
      /node-1 stopped answering[^]*node-1 does not answer\. Reboot or replace it/,
    );
    expect([under(act), sim.store.all(wantedPolicy.kind)]).toEqual([["node-1"], []]);
  });
});

test("a node that was down before, or that is taken away, is not put down to the policy", async () => {
  const { sim, up, at } = cluster();
  sim.install().loseNode("node-4", "unreachable");
  at(100, () => sim.loseNode("node-1"));
  expect((await up({ policies: [NO_MAIL] })).outcome).toBe("complete");
});

test("a rule that only audited makes way on each node, where it would let the traffic through", async () => {
  const { sim, up, write, hosts, under, repeat } = cluster();
  const auditing = network({ egress: onPort("25") }, "Audit");
  write(auditing);
  repeat("node-2", { egress: 25 });
  const seen: string[] = [];
  hosts.onLoad = () => seen.push(under({ egress: 25 }).join());
  expect((await up({ policies: [NO_MAIL] }, { trial: "0s" })).outcome).toBe("failed");
  expect([...new Set(seen)].filter((nodes) => nodes.includes("node-1"))).toEqual(["node-1", "node-1,node-2"]);
  expect(sim.store.all(NO_MAIL.kind).map(({ spec }) => spec)).toEqual([auditing.spec]);
});

describe("a network policy is read for the API server's connections, which no trial would hear", () => {
  const to = (cidr: string) => ({ to: [{ ipBlock: { cidr } }] });

  test.each<[string, object]>([
    ["its port", { egress: onPort("6443") }],
    ["a range of ports", { egress: [{ ports: [{ port: "6000", endPort: 7000 }] }] }],
    ["its address", { egress: [to("10.0.0.0/8")] }],
    ["addresses of the other family only, which the agent reads as all", { egress: [to("fd00::/8")] }],
    ["the kubelet's port", { ingress: onPort("10250") }],
    ["a quota", { egress: [{ limit: "1GB", duration: "1h" }] }],
  ])("and refused if it blocks %s", async (_, rules) => {
    const { sim, up, preview } = cluster();
    const wanted = { policies: [network(rules)] };
    const { message } = await up(wanted, { trial: "0s", accept: ["*/*"] });
    expect([message, sim.witness.writes]).toEqual([
      expect.stringContaining("cut node node-1 off from the API server"),
      [],
    ]);
    expect((await preview(wanted)).refusal).toBe(message);
  });

  test.each<[string, object, any[]]>([
    ["other addresses", { egress: [to("192.168.0.0/16")] }, []],
    ["all but the server", { egress: [{ ...to("10.0.0.1/32"), action: "Allow" }, {}] }, []],
    [
      "what is accepted by name",
      { egress: onPort("6443") },
      [{ workload: "cluster/Node/*", resource: "egress tcp/6443 *" }],
    ],
  ])("and let through if it blocks %s", async (_, rules, accept) => {
    expect(await cluster().preview({ policies: [network(rules)] }, { accept })).toMatchObject({ isStaged: true });
  });
});

test("the trial counts only the time in which every node was heard, over several updates", async () => {
  const { sim, up, under } = cluster();
  const wanted = { policies: [NO_MAIL] };
  expect((await up(wanted, { trial: "5m", maxDuration: "3m" })).message).toMatch(
    /heard the nodes for (2m ?\d+s|3m) of 5m/,
  );
  const mend = sim.agents.feeds.cut("node-2");
  expect(await up(wanted, { trial: "5m" })).toMatchObject({
    outcome: "unheard",
    message: expect.stringContaining("node-2"),
  });
  mend();
  const { outcome, minutes } = await up(wanted, { trial: "5m", through: "trial" });
  expect([outcome, Math.round(minutes), under({ egress: 25 })]).toEqual(["through", 2, []]);
});

test("a host policy that the agents cannot audit goes to its stages, and says so", async () => {
  const { up } = cluster({ args: ["-enableKubeArmorHostPolicy=true"] });
  expect(await up({ policies: [HOST] })).toMatchObject({
    outcome: "complete",
    said: expect.stringContaining("hostVisibility lacks process"),
  });
});

test("a host policy that the agents ignore costs no time", async () => {
  const { outcome, minutes } = await cluster({ args: [] }).up({ policies: [HOST] });
  expect([outcome, minutes < 0.1]).toEqual(["complete", true]);
});

test("policies for pods and for nodes share one trial, and harm to a node reverts both", async () => {
  const { sim, up, repeat, under, blockedIn } = cluster();
  const wanted = { policies: [NO_MAIL, policy("guard", "Block", [CURL])] };
  const { minutes } = await up(wanted, { trial: "2m", through: "canary" });
  expect([minutes < 4, under({ egress: 25 }), blockedIn(CURL)]).toEqual([true, ["node-1"], ["a"]]);
  repeat("node-2", { egress: 25 });
  expect((await up(wanted, { trial: "2m" })).message).toContain("node-2 was denied");
  expect([under({ egress: 25 }), blockedIn(CURL), sim.store.all("KubeArmorClusterPolicy").length]).toEqual([[], [], 1]);
});
