import { generateKeyPairSync } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startSandbox, type Sandbox } from "../../sandbox/index.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { fails, succeeds } from "./support.ts";

const AGENTS = "/apis/apps/v1/namespaces/kubearmor/daemonsets/kubearmor";

const program = (args: object) => `
  import { Agent } from "pulumi-kubearmor";
  export const { enforcers } = new Agent("armor", ${JSON.stringify(args)});
`;

let sandbox: Sandbox;
let stack: Stack;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: [{ name: "real" }, { name: "kind", tunables: false }] });
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program({}) });
});
afterAll(() => sandbox?.stop());

test("a node that could load no profile is not labelled apparmor, and a warning says why", async () => {
  expect(await succeeds(stack.up())).toMatch(/No pod is confined on kind\. .*lacks tunables\/global/);
  expect((await stack.outputs()).enforcers).toEqual({ real: "apparmor", kind: "none" });
});

test("a tlsSecret whose key the agent cannot read is refused before any agent rolls", async () => {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const key = privateKey.export({ type: "pkcs8", format: "pem" }).toString();
  const stringData = { "tls.crt": "", "tls.key": key };
  await sandbox.apply({ apiVersion: "v1", kind: "Secret", metadata: { name: "ca" }, stringData }, "kubearmor");
  const { metadata } = await sandbox.api.get(AGENTS);

  stack.setProgram(program({ tlsSecret: "ca", readyTimeout: "1s" }));
  const output = await fails(stack.up());
  expect(output).toMatch(/tlsSecret: the Secret kubearmor\/ca .*PKCS#1.*No agent was changed/);
  expect(output).not.toContain(key.split("\n")[1]);
  expect((await sandbox.api.get(AGENTS)).metadata).toMatchObject({
    uid: metadata.uid,
    generation: metadata.generation,
  });
});
