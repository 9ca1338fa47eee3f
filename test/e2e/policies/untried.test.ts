// What happens between a rollout's end and Pulumi's write must not let untried rules through.
import { writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { runCommand } from "../../support/command.ts";
import { FULL } from "../../support/long.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { fails, succeeds } from "../install/support.ts";
import { keepDoing, on, type Scene, startScene } from "./scene.ts";

const [APT, CURL, TAR] = ["apt", "curl", "tar"].map((name) => ({ run: `/usr/bin/${name}` }));

const blocking = (namespace: string, name: string, ...acts: { run: string }[]) => ({
  apiVersion: "security.kubearmor.com/v1",
  kind: "KubeArmorPolicy",
  metadata: { name, namespace },
  spec: {
    selector: { matchLabels: { app: "web" } },
    process: { matchPaths: acts.map(({ run }) => ({ path: run })) },
    action: "Block",
  },
});

describe.runIf(FULL)("a rollout that has passed", () => {
  let scene: Scene;
  beforeAll(async () => void (scene = await startScene()));
  afterAll(() => scene?.stop());

  async function deployWeb(namespace: string) {
    await scene.sandbox.deploy(namespace, [deployment("web", { replicas: 1, ...on("bpf") })]);
    return scene.sandbox.pods(namespace)[0];
  }

  test("runs again if its policy was never written, since workloads may have come", async () => {
    const args = { ...blocking("late", "no-apt", APT), rollout: { trial: "1s", bake: "100ms" } };
    const program = `import { SecurityPolicy } from "pulumi-kubearmor";
      new SecurityPolicy("no-apt", ${JSON.stringify(args)}, { customTimeouts: { create: "5s" } });`;
    const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program });
    expect(await fails(stack.up())).toContain('"late" not found');
    const stop = keepDoing(scene, await deployWeb("late"), APT);
    expect(await fails(stack.up())).toMatch(/late\/Deployment\/web +\/main +\/usr\/bin\/apt/);
    expect(await stop()).not.toContain(false);
  });

  test("vouches for nothing of a policy that was resumed while it ran", async () => {
    const web = await deployWeb("shop");
    const command = (verb: string) => runCommand(verb, "shop/guard", `--kubeconfig=${scene.sandbox.kubeconfig}`);
    let resumed: Promise<unknown> | undefined;
    const onOutput = (text: string) =>
      void (text.includes("The trial hears") && (resumed ??= succeeds(command("resume"))));
    const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: "", onOutput });
    const declare = (rollout: unknown, ...policies: object[]) => {
      writeFileSync(
        path.join(stack.directory, "set.yaml"),
        policies.map((each) => JSON.stringify(each)).join("\n---\n"),
      );
      stack.setProgram(`import { PolicySet } from "pulumi-kubearmor";
        new PolicySet("set", ${JSON.stringify({ files: ["set.yaml"], rollout })});`);
    };
    declare(false, blocking("shop", "guard", APT));
    await succeeds(stack.up());
    await succeeds(command("suspend"));
    declare({ trial: "10s", bake: "100ms" }, blocking("shop", "guard", APT, CURL), blocking("shop", "no-tar", TAR));
    await succeeds(stack.up());
    await resumed;
    const permits = () => Promise.all([APT, CURL, TAR].map((act) => scene.monitor.act(web, act)));
    expect(await permits()).toEqual([false, true, false]);
    await succeeds(stack.up());
    expect(await permits()).toEqual([false, false, false]);
    await succeeds(stack.preview("--expect-no-changes"));
  });
});
