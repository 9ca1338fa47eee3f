// The row "halted" of "When `pulumi up` restarts pods", through the real CLI.
import { afterAll, beforeAll, describe, expect } from "vitest";
import { isConfined, isReady, startSandbox, WEBHOOK_CONFIGURATION, workloadOf } from "../../sandbox/index.ts";
import { createStack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { budget, deployment, statefulSet } from "../../support/workloads.ts";
import {
  failing,
  outcomes,
  restartingNothing,
  restartProgram,
  runSuggested,
  stagesFor,
  succeeding,
  watched,
} from "./support.ts";

let sandbox;
const crashing = new Map([
  ["lonely", { crashAfterMs: 200 }],
  ["db", { crashAfterMs: 0 }],
  ["first", { crashAfterMs: 0 }],
  ["second", { crashAfterMs: 0 }],
]);

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 3 });
  await Promise.all([
    sandbox.deploy("shop", [
      deployment("lonely", { replicas: 1 }),
      statefulSet("db", { replicas: 3 }),
      budget("db", { maxUnavailable: 1 }),
      deployment("web"),
    ]),
    sandbox.deploy("bank", [deployment("first"), deployment("second"), deployment("sound")]),
  ]);
  await sandbox.installKubeArmor();
  sandbox.behave((pod) => isConfined(pod) && crashing.get(workloadOf(pod).name));
});
afterAll(() => sandbox?.stop());

const test = story();

const confining = {
  until: { confined: true },
  injector: { kubearmor: { webhook: WEBHOOK_CONFIGURATION } },
  soak: "0s",
};

describe("two workloads that crash once confined", () => {
  const [lonely, ...later] = stagesFor("lonely", "db");
  // The soak ends at the crash, so its length costs nothing.
  const policy = {
    ...confining,
    namespaces: ["shop"],
    statefulSets: "restart",
    stages: [{ ...lonely, soak: "2m" }, ...later],
  };
  let stack, message;
  const up = () => watched(sandbox, "shop", () => stack.up());

  test("the preview shows the plan and changes nothing", async () => {
    stack = await createStack({ kubeconfig: sandbox.kubeconfig, stack: "shop", program: restartProgram(policy) });

    const output = await restartingNothing(sandbox, "shop", () => stack.preview());

    expect(output).toMatch(/Stage 1, lonely[^]*lonely +surge[^]*Stage 2, db[^]*Stage 3, rest[^]*shop\/Deployment\/web/);
    const maps = await sandbox.api.list("/api/v1/configmaps?labelSelector=pulumi-kubearmor/run-record");
    expect(maps).toEqual([]);
  });

  test("a one-replica Deployment that crashes in its soak fails `up`, and keeps its very own pod", async () => {
    const { output, touched } = await up();
    message = output.output;

    expect(output.code, message).not.toBe(0);
    expect(message).toMatch(/error: [^]*halted[^]*shop\/Deployment\/lonely \(rolled back\)\n.*(crash|restart)/i);
    expect(touched).toEqual([]);
    await sandbox.settled("shop");
  });

  test("while the halt holds, every preview and `up` warns and succeeds, after a refresh too", async () => {
    for (const command of [() => stack.preview(), () => stack.up(), () => stack.up("--refresh")]) {
      const output = await restartingNothing(sandbox, "shop", command);
      expect(output).toMatch(/warning: The restart is still halted[^]*shop\/Deployment\/lonely[^]*resume --run/);
    }
    expect((await stack.outputs()).report).toMatchObject({ state: "halted", counts: { failed: 1, planned: 2 } });
  });

  test("after `resume`, a plain `up` goes on; a crashing StatefulSet halts it, and ends with three Ready pods", async () => {
    await runSuggested("resume", message, sandbox.kubeconfig);
    const { output, touched, verdict } = await up();

    expect(output.code, output.output).not.toBe(0);
    expect(output.output).toMatch(/error: [^]*shop\/StatefulSet\/db \(rolled back\)/);
    expect(touched).toEqual(["shop/db"]);
    expect(verdict.minReady["shop/db"]).toBe(2);
    await sandbox.settled("shop");
    expect(sandbox.pods("shop", "db").filter(isReady)).toHaveLength(3);
  });

  test("after another `resume`, `up` does the rest of the fleet, and each preview names the two", async () => {
    await runSuggested("resume", message, sandbox.kubeconfig);
    const { touched } = await watched(sandbox, "shop", () => succeeding(stack.up()));

    expect(touched).toEqual(["shop/web"]);
    expect(sandbox.pods("shop", "web").map(isConfined)).toEqual([true, true]);
    expect((await stack.outputs()).report.state).toBe("complete");
    const preview = await succeeding(stack.preview("--expect-no-changes"));
    for (const name of ["shop/Deployment/lonely", "shop/StatefulSet/db"]) expect(preview).toContain(name);
  });

  test("after `retry`, `up` restarts that workload alone", async () => {
    crashing.delete("lonely");
    stack.setProgram(restartProgram({ ...policy, stages: [lonely, ...later] }));
    await runSuggested("retry", message, sandbox.kubeconfig);
    const { touched } = await watched(sandbox, "shop", () => succeeding(stack.up()));

    expect(touched).toEqual(["shop/lonely"]);
    expect(sandbox.pods("shop", "lonely").map(isConfined)).toEqual([true]);
    expect(outcomes((await stack.outputs()).report)).toMatchObject({ lonely: "restarted", db: "skipped" });
  });
});

describe("another stack, whose first two workloads crash", () => {
  test("a halt is also lifted by an `exclude` that names the failure, or by new `triggers`", async () => {
    const policy = { ...confining, namespaces: ["bank"], stages: stagesFor("first", "second"), triggers: [1] };
    const stack = await createStack({ kubeconfig: sandbox.kubeconfig, stack: "bank", program: restartProgram(policy) });
    const up = (change, expected) => {
      stack.setProgram(restartProgram(Object.assign(policy, change)));
      return watched(sandbox, "bank", () => expected(stack.up()));
    };

    const first = await up({}, failing);
    expect(first.touched).toEqual(["bank/first"]);
    expect(first.output).toContain('add "bank/Deployment/first" to `exclude`');
    await sandbox.settled("bank");
    expect((await up({ exclude: ["bank/unrelated"] }, succeeding)).touched).toEqual([]);
    expect((await up({ exclude: ["bank/Deployment/first"] }, failing)).touched).toEqual(["bank/second"]);
    await sandbox.settled("bank");
    expect((await up({ triggers: [2] }, succeeding)).touched).toEqual(["bank/sound"]);
  });
});
