/** An update waits until a policy that it has written is enforced. */

import { expect, test } from "vitest";
import { HOUR } from "../../../sdk/model/duration.ts";
import { ApiError } from "../../../sdk/model/errors.ts";
import { confirmInForce } from "../../../sdk/policies/in-force/confirm.ts";
import { SharedReading } from "../../../sdk/policies/in-force/shared-reading.ts";
import { policyObject, type Settings, Simulation } from "../../simulation/index.ts";
import { after, secondsIn } from "../restart/fleets.ts";
import { SHELL } from "./stages.ts";

const NAMESPACES = ["a", "b", "c", "d", "e", "f"];

function cluster(settings: Settings = {}) {
  const sim = new Simulation({ confined: true, ...settings });
  sim.add(...NAMESPACES.map((namespace) => ({ name: "web", namespace, replicas: 3 }))).install();
  const requests: string[] = [];
  sim.intercept = ({ verb, kind }) => void requests.push(`${verb} ${kind}`);
  const confirm = (...policies: any[]) => {
    const client = sim.connect();
    const reading = new SharedReading(client, client.clock);
    return sim.clock.until(Promise.all(policies.map((policy) => confirmInForce(reading, policy))));
  };
  const isBlocked = (namespace: string) => sim.pods(`${namespace}/web`).map((pod) => sim.agents.blocks(pod, SHELL));
  return { sim, requests, confirm, isBlocked, write: (scope = {}) => sim.addObject(policyObject([SHELL], scope)) };
}

const only = (namespace: string) => ({ matchExpressions: [{ key: "namespace", operator: "In", values: [namespace] }] });

test("it returns once the slowest node has the policy", async () => {
  const { sim, write, confirm, isBlocked } = cluster();
  sim.agents.loadMs = (node) => (node === "node-2" ? 30_000 : 50);
  expect(await confirm(write())).toEqual([{ warnings: [] }]);
  expect(NAMESPACES.flatMap(isBlocked)).not.toContain(false);
  expect(secondsIn(sim.clock.now())).toBeLessThan(33);
});

test("it waits for a policy to leave the pods that it no longer selects", async () => {
  const { sim, write, confirm, isBlocked } = cluster();
  write();
  sim.clock.advance(HOUR);
  sim.agents.loadMs = () => 30_000;
  await confirm(sim.edit("KubeArmorClusterPolicy", "guard", { spec: { selector: only("empty") } }));
  expect(NAMESPACES.flatMap(isBlocked)).not.toContain(true);
});

test("it follows a policy that gets another version meanwhile", async () => {
  const { sim, write, confirm } = cluster();
  sim.agents.loadMs = () => 5000;
  after(sim, 1, () => sim.edit("KubeArmorClusterPolicy", "guard", { spec: { selector: only("a") } }));
  expect(await confirm(write())).toEqual([{ warnings: [] }]);
});

test("a policy that a node refuses is a failure, in later updates too", async () => {
  const { sim, write, confirm } = cluster();
  sim.agents.refuses = (_, node) => node === "node-3" && "syntax error";
  const policy = write();
  const refused = [{ refusal: expect.stringContaining("node node-3 refuses the policy guard: syntax error.") }];
  expect(await confirm(policy)).toEqual(refused);
  sim.clock.advance(HOUR);
  expect(await confirm(policy)).toEqual(refused);
});

test.each<[string, (sim: Simulation) => unknown, RegExp, number]>([
  ["a silent node", (sim) => sim.agents.stall("node-2"), /^After 2m, no receipt from node-2 shows/, 125],
  ["a node that is down", (sim) => sim.loseNode("node-2", "unreachable"), /cannot reach node-2, which is down/, 1],
  [
    "a pod with another's rules",
    (sim) => (sim.agents.conflicts = ({ metadata }) => metadata.name === sim.pods("a/web")[0].metadata.name),
    /does not reach pod a\/web-/,
    1,
  ],
])("%s is named, and fails nothing", async (_, trouble, warning, seconds) => {
  const { sim, write, confirm } = cluster();
  trouble(sim);
  expect(await confirm(write())).toEqual([{ warnings: [expect.stringMatching(warning)] }]);
  expect(secondsIn(sim.clock.now())).toBeLessThan(seconds);
});

test("the next update names a silent node again, and does not wait as long for it", async () => {
  const { sim, write, confirm } = cluster();
  sim.agents.stall("node-2");
  const policy = write();
  expect(await confirm(policy)).toEqual(await confirm(policy));
  expect(secondsIn(sim.clock.now())).toBeLessThan(140);
});

test("a node with BPF-LSM is named, and not waited for", async () => {
  const { sim, write, confirm } = cluster();
  sim.edit("Node", "node-2", { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } });
  expect(await confirm(write())).toEqual([{ warnings: [], note: expect.stringMatching(/^On node-2 no receipt/) }]);
});

test("a caller who may not list pods is warned, but only of a new change", async () => {
  const { sim, write, confirm } = cluster();
  sim.intercept = ({ kind }) => {
    if (kind === "Pod") throw new ApiError(403, "pods is forbidden");
  };
  const policy = write();
  expect(await confirm(policy)).toEqual([{ warnings: [expect.stringContaining("pods is forbidden")] }]);
  sim.clock.advance(HOUR);
  expect(await confirm(policy)).toEqual([{}]);
});

test("where no agent writes receipts, any number of policies cost one request", async () => {
  const { write, confirm, requests } = cluster({ receipts: false });
  await confirm(...NAMESPACES.map((namespace) => write({ namespace })));
  expect(requests).toEqual(["watch Pod"]);
});

test("policies share their reading of pods, and those that have not changed need none", async () => {
  const { sim, write, confirm, requests } = cluster();
  const policies = [write(), ...NAMESPACES.map((namespace) => write({ namespace }))];
  const readingsOfPods = () => requests.splice(0).filter((request) => request.endsWith(" Pod")).length;
  await confirm(...policies);
  // One is of the agents.
  expect(readingsOfPods()).toBe(2);
  sim.clock.advance(HOUR);
  await confirm(...policies);
  expect(readingsOfPods()).toBe(1);
});
