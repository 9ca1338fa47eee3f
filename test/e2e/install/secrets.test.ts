// The default suite has a secret registry in composition.test.ts.
import path from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { isConfined, startSandbox, type Sandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { fails, podUids, succeeds } from "./support.ts";

/** Every secret holds this word. */
const WORD = "hush";
/** Less what is encrypted, whose Base64 now and then spells the word by chance. */
const readable = (state: object) => JSON.stringify(state, (key, value) => (key === "ciphertext" ? undefined : value));

/** `mark` is what each value goes through. */
const program = (mark: string, more = "") => `
  import * as pulumi from "@pulumi/pulumi";
  import { KubeArmor, SecurityPolicy } from "pulumi-kubearmor";
  const mark = ${mark};
  const armor = new KubeArmor("armor", {
    registry: mark("hush.example/kubearmor"),
    images: { node: mark("hush.example/node:24") },
    clusterName: mark("hush-cluster"),
    namespace: mark("security"),
    agent: mark({ podLabels: { team: "hush-team" } }),
    relay: { enabled: true, priorityClassName: mark(undefined) },
    restart: { soak: mark("100ms"), stages: [{ name: mark("hush-stage") }], gates: mark(undefined), through: mark(undefined) },
    ${more}
  });
  const spec = { selector: { matchLabels: { app: "web" } }, process: { matchPaths: [{ path: mark("/bin/hush") }] } };
  new SecurityPolicy("p", { metadata: { name: "p", namespace: "shop" }, spec, rollout: false }, { dependsOn: armor.crds });
  export const { report, enforcers } = armor;`;

describe.runIf(FULL)("an install whose arguments are secrets", () => {
  let sandbox: Sandbox;
  let stack: Stack;

  beforeAll(async () => {
    sandbox = await startSandbox({ nodes: 1 });
    await sandbox.deploy("shop", deployment("web"));
    stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: "" });
  });
  afterAll(() => sandbox?.stop());

  const test = story();

  test("is refused for a wrong one, once and by name, before anything is made", async () => {
    stack.setProgram(program("pulumi.secret", 'controller: { priorityClassName: mark("HUSH!") },'));
    const output = await fails(stack.up());
    expect(output).toMatch(/error: KubeArmor "armor" is not valid:[^]*controller\.priorityClassName: expected/);
    expect(output).not.toMatch(/HUSH|unhandled|serializing|Controller "armor"/);
    expect(await sandbox.api.find("/api/v1/namespaces/security")).toBeUndefined();
  });

  test("says which image cannot be pulled, without the secret", async () => {
    const undo = sandbox.behave((pod) => pod.spec.containers[0].image.endsWith("node:24") && { imagePullMs: 600_000 });
    stack.setProgram(program("pulumi.secret", 'readyTimeout: "20s",'));
    const output = await fails(stack.up()).finally(undo);
    expect(output).toContain("image cannot be pulled ([secret]: ");
    expect(output).not.toContain(WORD);
  });

  test("confines the fleet, with the values in the cluster and in no output or state", async () => {
    for (const pod of sandbox.pods("security", "kubearmor-controller")) sandbox.kubelets.change(pod, { startMs: 0 });
    stack.setProgram(program("pulumi.secret"));
    const output = (await succeeds(stack.preview("--diff"))) + (await succeeds(stack.up("--diff")));
    expect(sandbox.pods("shop").map(isConfined)).toEqual([true, true]);
    expect(sandbox.pods("security", "kubearmor")[0].spec.containers[0].image).toMatch(/^hush\.example\/kubearmor\//);
    expect((await stack.outputs()).report).toMatchObject({ state: "complete", stages: ["[secret]"] });
    expect(output.split("\n").filter((line) => line.includes(WORD))).toEqual([]);
    const { resources } = await stack.state();
    expect(resources.filter((each) => readable(each).includes(WORD)).map(({ urn }) => urn)).toEqual([]);
  });

  test("has no drift", async () => {
    await succeeds(stack.refresh());
    expect(await succeeds(stack.preview("--expect-no-changes", "--diff"))).not.toContain(WORD);
  });

  test("replaces no pod when they stop being secrets", async () => {
    const pods = () => Promise.all(["shop", "security"].map((namespace) => podUids(sandbox, namespace)));
    const before = await pods();
    stack.setProgram(program("(value) => value"));
    expect(await succeeds(stack.up())).not.toMatch(/replace/);
    expect(await pods()).toEqual(before);
  });
});

test.runIf(FULL)(
  "through the plugin, a secret may stand inside restart, and a wrong argument is listed once",
  async () => {
    const home = temporaryDirectory("plugin");
    const config = { "kubernetes:renderYamlToDirectory": path.join(home, "rendered") };
    // The provider refuses to render while it has a kubeconfig.
    const stack = await createStack({ program: "", config, env: { KUBECONFIG: undefined, HOME: home } });
    stack.usePlugin();
    // What a generated SDK does.
    const remote = (args: string) => `import * as pulumi from "@pulumi/pulumi";
    new pulumi.ComponentResource("kubearmor:index:KubeArmor", "armor", ${args}, {}, true);`;

    stack.setProgram(remote("{ agent: { logPort: 0 } }"));
    const refusal = await fails(stack.preview());
    expect(refusal.match(/agent\.logPort/g), refusal).toHaveLength(1);

    stack.setProgram(
      remote(
        '{ registry: pulumi.secret("hush.example"), images: { node: "mirror.example/node:24" }, restart: { exclude: [pulumi.secret("hush/*")] } }',
      ),
    );
    expect(await succeeds(stack.up("--diff"))).not.toContain(WORD);
    expect(readable(await stack.state())).not.toContain(WORD);
  },
);
