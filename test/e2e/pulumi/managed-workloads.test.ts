import { afterAll, beforeAll, expect, test } from "vitest";
import { startSandbox } from "../../sandbox/index.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { succeeding, watched } from "./support.ts";

const STAMP = "pulumi-kubearmor/restart";

let sandbox;
beforeAll(async () => void (sandbox = await startSandbox({ nodes: 2 })));
afterAll(() => sandbox?.stop());

const rolling = (maxSurge, maxUnavailable) => ({ type: "RollingUpdate", rollingUpdate: { maxSurge, maxUnavailable } });

/** `tuned` sets every field that a surge borrows, and `plain` none. Pulumi's provider applies on the server's side. */
const program = ({ tuned, plain, restart = "" }) => `
import * as k8s from "@pulumi/kubernetes";
import { StagedRestart } from "pulumi-kubearmor";
const provider = new k8s.Provider("cluster", { context: "sandbox" });
const workloads = ${JSON.stringify(
  Object.entries({ tuned, plain }).map(([name, spec]) =>
    deployment(name, {
      replicas: 1,
      spec,
      metadata: { namespace: "default", annotations: { "pulumi.com/skipAwait": "true" } },
    }),
  ),
)}.map(({ metadata, spec }) => new k8s.apps.v1.Deployment(metadata.name, { metadata, spec }, { provider }));
${restart}`;

const specs = async () =>
  Object.fromEntries(
    (await sandbox.api.list("/apis/apps/v1/namespaces/default/deployments")).map((it) => [it.metadata.name, it.spec]),
  );

test("after a surge, workloads that Pulumi manages differ by the stamp alone, and their next change meets no conflict", async () => {
  const own = { tuned: { minReadySeconds: 1, progressDeadlineSeconds: 60, strategy: rolling(2, 1) }, plain: {} };
  const restart = `new StagedRestart("fleet", { triggers: [1], namespaces: ["default"], soak: "2s", preflight: false,
    stages: [{ name: "all" }] }, { provider, dependsOn: workloads });`;
  const stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(own) });
  await succeeding(stack.up());
  await sandbox.settled("default");
  const before = await specs();

  // With its preview, which has to find the cluster through a provider that leaves most settings out.
  stack.setProgram(program({ ...own, restart }));
  const { output, touched } = await watched(sandbox, "default", () => succeeding(stack.run("up", "--yes")));
  expect(output).toMatch(/2 workloads, 2 pods: 2 by surge/);
  expect(touched.sort()).toEqual(["default/plain", "default/tuned"]);
  for (const spec of Object.values<any>(before)) spec.template.metadata.annotations = { [STAMP]: expect.any(String) };
  expect(await specs()).toEqual(before);

  const next = { minReadySeconds: 3, progressDeadlineSeconds: 90, strategy: rolling(3, 2) };
  stack.setProgram(program({ tuned: next, plain: next, restart }));
  const changed = await watched(sandbox, "default", () => succeeding(stack.up()));
  expect(await specs()).toMatchObject({ tuned: next, plain: next });
  expect(changed.touched).toEqual([]);
});
