// A preview meets the webhook as it is, while `up` restarts through the webhook that the same update has changed.
import { afterAll, beforeAll, expect, test } from "vitest";
import { isConfined, startSandbox, type Sandbox } from "../../sandbox/index.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment, statefulSet } from "../../support/workloads.ts";
import { restartingNothing, succeeding, watched } from "./support.ts";

const program = (args: object) => `
import { KubeArmor } from "pulumi-kubearmor";
const restart = { soak: "100ms", bake: "0s", preflight: false, exclude: ["staging/wbe"] };
export const { report } = new KubeArmor("armor", { ...${JSON.stringify(args)}, verify: "off", restart });
`;

let sandbox: Sandbox;
beforeAll(async () => {
  // Other files confine and release a fleet on the newest Kubernetes.
  sandbox = await startSandbox({ nodes: 2, version: process.env.KUBERNETES_VERSION || "1.34" });
  await sandbox.deploy("staging", [deployment("web"), statefulSet("db")]);
  await sandbox.deploy("prod", [deployment("api")]);
});
afterAll(() => sandbox?.stop());

test("the preview lists what up restarts, when a namespace is let in and when injection is switched off", async () => {
  const stack = await createStack({
    kubeconfig: sandbox.kubeconfig,
    program: program({ excludeNamespaces: ["prod"] }),
  });
  const first = await succeeding(stack.up());
  expect(first).toContain('set restart.statefulSets: "restart"');
  expect(first).toMatch(/`restart.exclude`.* "staging\/wbe" \(did you mean "staging\/web"\?\)/);

  const updates: [object, string[]][] = [
    [{}, ["prod/api"]],
    [{ injection: { enabled: false } }, ["prod/api", "staging/web"]],
  ];
  for (const [args, expected] of updates) {
    await stack.setProgram(program(args));
    const preview = await restartingNothing(sandbox, "prod", () => stack.preview());
    const listed = [...preview.matchAll(/(\w+)\/Deployment\/(\w+) +evict/g)].map(
      ([, namespace, name]) => `${namespace}/${name}`,
    );
    const { touched } = await watched(sandbox, ["prod", "staging"], () => succeeding(stack.up()));
    expect([listed.sort(), touched.sort()], preview).toEqual([expected, expected]);
  }
  expect(sandbox.pods("prod").some(isConfined)).toBe(false);
});
