// Runs the programs of docs/guides/waves.md as they are printed there.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { isConfined, startSandbox, workloadOf, type Sandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { blocksOf, expectQuoted } from "../../support/manual.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { failing, restartingNothing, runSuggested, succeeding, watched } from "./support.ts";

const [program, exported, referring] = blocksOf("waves", "ts");

describe.runIf(FULL)("KubeArmor on two clusters in one stack", () => {
  let staging: Sandbox, production: Sandbox, stack: Stack;
  let halt: string;

  beforeAll(async () => {
    [staging, production] = await Promise.all([startSandbox({ nodes: 1 }), startSandbox({ nodes: 1 })]);
    await Promise.all([staging, production].map((each) => each.deploy("shop", [deployment("web")])));
    staging.behave((pod) => !halt && isConfined(pod) && workloadOf(pod).name === "web" && { crashAfterMs: 0 });
    const [stagingKubeconfig, productionKubeconfig] = [staging, production].map(({ kubeconfig }) =>
      readFileSync(kubeconfig, "utf8"),
    );
    stack = await createStack({ program, config: { soak: "500ms", stagingKubeconfig, productionKubeconfig } });
  });
  afterAll(() => Promise.all([staging?.stop(), production?.stop()]));

  test("the preview has both plans, and assumes that staging completes", async () => {
    const output = await succeeding(stack.preview());
    expect(output.match(/Stage 1, canary: 1 workload, 2 pods/g), output).toHaveLength(2);
    expect(output).toContain("assumes that it completes");
  });

  test("when staging halts, a retry installs in production and restarts nothing there", async () => {
    const { output, touched } = await watched(production, "shop", () => failing(stack.up()));
    halt = output;
    expect([touched, halt]).toEqual([[], expect.stringContaining("The restart halted")]);

    expectQuoted("waves", "It waits for", await restartingNothing(production, "shop", () => stack.up()));
    expect((await stack.outputs()).states).toEqual({ staging: "halted", production: "paused" });
    await production.deploy("later", [deployment("new", { replicas: 1 })]);
    expect(production.pods("later").map(isConfined)).toEqual([true]);
  });

  test("with whileHalted, the update fails until the halt is lifted, and production then follows", async () => {
    stack.setProgram(program!.replace("{ restart }", '{ restart: { ...restart, whileHalted: "fail" } }'));
    expect(await failing(stack.up())).toContain("still halted");

    for (const verb of ["retry", "resume"]) await runSuggested(verb, halt, staging.kubeconfig);
    expect((await watched(production, "shop", () => succeeding(stack.up()))).touched).toEqual(["shop/web"]);
    expect((await stack.outputs()).states).toEqual({ staging: "complete", production: "complete" });
    expect([staging, production].flatMap((each) => each.pods("shop")).map(isConfined)).toEqual(Array(4).fill(true));
  });
});

test.runIf(FULL)(
  "a stack waits for another's by a StackReference, even while that output is of an earlier change",
  async () => {
    const sandbox = await startSandbox({ nodes: 1 });
    onTestFinished(() => sandbox.stop());
    await Promise.all(["staging", "production"].map((name) => sandbox.deploy(name, [deployment("web")])));
    // A plain restart stands in for each install, so that one cluster can hold both.
    const surroundings = `
    import * as pulumi from "@pulumi/pulumi";
    import { StagedRestart } from "pulumi-kubearmor";
    const own = { namespaces: [pulumi.getStack()], triggers: [process.env.ROTATION], soak: "300ms", preflight: false };
    function KubeArmor(name, { restart }) { return new StagedRestart(name, { ...own, ...restart }); }`;
    const env = { PULUMI_BACKEND_URL: pathToFileURL(temporaryDirectory("backend")).href, ROTATION: "1" };
    const stackOf = (stack: string, body: string) =>
      createStack({ project: "platform", stack, program: surroundings + body, kubeconfig: sandbox.kubeconfig, env });
    const staging = await stackOf("staging", `const armor = new KubeArmor("armor", {}); ${exported}`);
    const production = await stackOf("production", referring!);
    const waiting = () => restartingNothing(sandbox, "production", () => production.up());

    expect(await waiting()).toContain("after[0], which gave no report");
    await succeeding(staging.up());
    expect((await watched(sandbox, "production", () => succeeding(production.up()))).touched).toEqual([
      "production/web",
    ]);

    sandbox.behave(() => ({ crashAfterMs: 0 }));
    staging.env.ROTATION = production.env.ROTATION = "2";
    await failing(staging.up());
    expect.soft(await staging.outputs()).toMatchObject({ wave: { state: "complete" } });
    expect(await waiting()).toContain("after[0], which is complete, but for another change than this one");
    await succeeding(staging.up());
    expect(await waiting()).toContain("after[0], which is halted (workload-failed)");
  },
);
