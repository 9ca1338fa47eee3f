import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { inspectRestart, pause, resume, retry, status } from "../../../sdk/index.ts";
import { startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { startProcess } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { failing, restartingNothing, succeeding, watched } from "./support.ts";

let staging: Sandbox, production: Sandbox;
beforeAll(async () => {
  [staging, production] = await Promise.all([startSandbox({ nodes: 1 }), startSandbox({ nodes: 1 })]);
  await Promise.all([staging, production].map((each) => each.deploy("shop", [deployment("web", { replicas: 1 })])));
});
afterAll(() => Promise.all([staging?.stop(), production?.stop()]));

/** Somebody with no rights but to the ConfigMaps of the record's namespace. */
async function onCall() {
  const { username, kubeconfig } = await staging.user("on-call", []);
  const [apiVersion, metadata] = ["rbac.authorization.k8s.io/v1", { name: "on-call", namespace: "kube-system" }];
  await staging.apply([
    {
      apiVersion,
      kind: "Role",
      metadata,
      rules: [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get", "list", "patch"] }],
    },
    {
      apiVersion,
      kind: "RoleBinding",
      metadata,
      roleRef: { kind: "Role", name: "on-call" },
      subjects: [{ kind: "User", name: username }],
    },
  ]);
  return kubeconfig;
}

test("production waits through a retry of the pipeline while staging is halted, and follows once it is complete", async () => {
  let broken = true;
  staging.behave((pod) => broken && pod.metadata.labels?.app === "web" && { crashAfterMs: 0 });
  const config = {
    rotation: "1",
    soak: "300ms",
    stagingKubeconfig: staging.kubeconfig,
    productionKubeconfig: production.kubeconfig,
  };
  const stack = await createStack({ directory: path.join(ROOT, "examples", "waves"), config });
  expect(await failing(stack.up())).toContain("The restart halted");

  const retried = await restartingNothing(production, "shop", () => stack.up());
  expect(retried).toContain("It waits for after[0], which is halted (workload-failed)");
  expect((await stack.outputs()).states).toEqual({ staging: "halted", production: "paused" });

  broken = false;
  const run = { name: "waves/test/staging", kubeconfig: await onCall() };
  const report = await waitFor("the role to apply", () => status(run).catch(() => undefined));
  expect(report).toMatchObject({
    state: "halted",
    counts: { failed: 1 },
    notes: [expect.stringContaining("may not read")],
  });
  const command = (...words) =>
    startProcess(process.execPath, [
      path.join(ROOT, "dist/sdk/cli/main.js"),
      ...words,
      `--kubeconfig=${run.kubeconfig}`,
    ]).exited;
  expect(await failing(command("status"))).toContain("add --record-namespace");
  expect(await command("status", "--record-namespace=kube-system")).toMatchObject({
    code: 1,
    output: expect.stringContaining("halted"),
  });
  for (const words of [["resume"], ["retry", "shop/web"]]) {
    await succeeding(command(...words, "--record-namespace=kube-system"));
  }
  const next = { ...run, kubeconfig: staging.kubeconfig, triggers: ["1"] };
  await pause(run);
  expect(await inspectRestart(next)).toMatchObject({ due: false });
  expect(await retry(run, "shop/*")).toEqual(["shop/Deployment/web"]);
  await resume(run);
  expect(await inspectRestart(next)).toMatchObject({ due: true });
  await succeeding(command("pause", "--record-namespace=kube-system"));
  expect(await inspectRestart(next)).toMatchObject({ due: false });
  await resume(run);

  expect((await watched(production, "shop", () => succeeding(stack.up()))).touched).toEqual(["shop/web"]);
  expect((await stack.outputs()).states).toEqual({ staging: "complete", production: "complete" });
});
