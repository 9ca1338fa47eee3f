import { afterAll, beforeAll, expect, test } from "vitest";
import { type Sandbox, startSandbox } from "../../sandbox/index.ts";
import { createStack } from "../../support/pulumi.ts";

let sandbox: Sandbox;
beforeAll(async () => void (sandbox = await startSandbox({ nodes: [{ enforcer: "bpf" }] })));
afterAll(() => sandbox?.stop());

const program = (args: object, rest = "") =>
  `import { Agent, SecurityPolicy } from "pulumi-kubearmor"; const agent = new Agent("armor", ${JSON.stringify(args)}); ${rest}`;
const annotationsOf = async (name: string) =>
  (await sandbox.api.get(`/api/v1/namespaces/${name}`)).metadata.annotations ?? {};
const config = () => sandbox.api.get("/api/v1/namespaces/kubearmor/configmaps/kubearmor-config");

test("postures move from one namespace to the next, and the agents' ConfigMap changes in place", async () => {
  for (const name of ["shop", "pay"])
    await sandbox.api.post("/api/v1/namespaces", { metadata: { name, annotations: { own: "kept" } } });
  const first = { namespacePostures: { shop: { file: "block", visibility: ["file", "process"] } } };
  const stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(first) });
  const created = await stack.up();
  expect(created.code, created.output).toBe(0);
  expect(await annotationsOf("shop")).toMatchObject({
    "kubearmor-file-posture": "block",
    "kubearmor-visibility": "file,process",
  });
  const { uid } = (await config()).metadata;

  stack.setProgram(
    program({ namespacePostures: { pay: { network: "block" } }, defaultPosture: { capabilities: "block" } }),
  );
  const changed = await stack.up();
  expect(changed.code, changed.output).toBe(0);
  expect(await annotationsOf("shop")).toEqual({ own: "kept" });
  expect(await annotationsOf("pay")).toMatchObject({ own: "kept", "kubearmor-network-posture": "block" });
  expect(await config()).toMatchObject({ metadata: { uid }, data: { defaultCapabilitiesPosture: "block" } });

  const refreshed = await stack.preview("--refresh", "--expect-no-changes");
  expect(refreshed.code, refreshed.output).toBe(0);

  // The cluster has a new agent; the program is about to install an old one.
  const spec = { selector: { matchExpressions: [{ key: "label", operator: "In", values: ["a=b"] }] } };
  const policy = JSON.stringify({ metadata: { namespace: "shop" }, spec });
  stack.setProgram(program({ version: "v1.5.6" }, `new SecurityPolicy("p", ${policy}, { dependsOn: agent.crds });`));
  const refused = await stack.preview();
  expect([refused.code === 0, refused.output]).toEqual([
    false,
    expect.stringContaining("v1.5.6 ignores spec.selector.matchExpressions"),
  ]);
});
