import { afterAll, beforeAll, expect } from "vitest";
import { type Sandbox, startSandbox } from "../../sandbox/index.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { podPolicy } from "../../unit/policies/fixtures.ts";

let sandbox: Sandbox;
beforeAll(async () => void (sandbox = await startSandbox({ nodes: [{ enforcer: "bpf" }] })));
afterAll(() => sandbox?.stop());

const program = (args: object, rest = "") =>
  `import { Agent, SecurityPolicy } from "pulumi-kubearmor"; const agent = new Agent("armor", ${JSON.stringify(args)}); ${rest}`;
const annotationsOf = async (name: string) =>
  (await sandbox.api.get(`/api/v1/namespaces/${name}`)).metadata.annotations ?? {};
const config = () => sandbox.api.get("/api/v1/namespaces/kubearmor/configmaps/kubearmor-config");

const second = { namespacePostures: { pay: { network: "block" } }, defaultPosture: { network: "block" } };
// These agents serve no feed.
const postureRollout = { trial: "0s", bake: "0s", accept: ["*/web"] };

const step = story();
let stack: Stack;
let uid: string;

step("an install sets the postures of a namespace", async () => {
  for (const name of ["shop", "pay"])
    await sandbox.api.post("/api/v1/namespaces", { metadata: { name, annotations: { own: "kept" } } });
  const first = { namespacePostures: { shop: { file: "block", visibility: ["file", "process"] } } };
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(first) });
  const created = await stack.up();
  expect(created.code, created.output).toBe(0);
  expect(await annotationsOf("shop")).toMatchObject({
    "kubearmor-file-posture": "block",
    "kubearmor-visibility": "file,process",
  });
  ({ uid } = (await config()).metadata);
});

step("a change goes by stages, and the later ones are held while it pauses", async () => {
  const list = { network: { matchProtocols: [{ protocol: "tcp" }] }, action: "Allow" };
  for (const name of ["pay", "shop"]) {
    await sandbox.deploy(name, [deployment("web", { replicas: 1 })]);
    await sandbox.apply([podPolicy(list, name)]);
  }
  stack.setProgram(program({ ...second, postureRollout: { ...postureRollout, through: "canary" } }));
  const paused = await stack.up();
  expect([paused.code, paused.output]).toEqual([0, expect.stringContaining("stay in place in stage canary")]);
  expect(await annotationsOf("pay")).toMatchObject({ "kubearmor-network-posture": "block" });
  expect(await annotationsOf("shop")).toEqual({ own: "kept" });
  expect((await config()).data.defaultNetworkPosture).toBe("audit");
});

step("it then goes on, and the agents' ConfigMap changes in place", async () => {
  stack.setProgram(program({ ...second, postureRollout }));
  const changed = await stack.up();
  expect([changed.code, changed.output]).toEqual([0, expect.stringContaining("Stage half: enforcing in shop")]);
  expect(await annotationsOf("pay")).toEqual({
    own: "kept",
    "kubearmor-network-posture": "block",
    "pulumi.com/patchForce": "true",
  });
  expect(await config()).toMatchObject({ metadata: { uid }, data: { defaultNetworkPosture: "block" } });

  const refreshed = await stack.preview("--refresh", "--expect-no-changes");
  expect(refreshed.code, refreshed.output).toBe(0);
});

step("a policy is checked against the agent that the program is about to install, not the cluster's", async () => {
  const spec = { selector: { matchExpressions: [{ key: "label", operator: "In", values: ["a=b"] }] } };
  const policy = JSON.stringify({ metadata: { namespace: "shop" }, spec });
  stack.setProgram(program({ version: "v1.5.6" }, `new SecurityPolicy("p", ${policy}, { dependsOn: agent.crds });`));
  const refused = await stack.preview();
  expect([refused.code === 0, refused.output]).toEqual([
    false,
    expect.stringContaining("v1.5.6 ignores spec.selector.matchExpressions"),
  ]);
});
