import { once } from "node:events";
import net from "node:net";
import path from "node:path";
import { pipeline } from "node:stream";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { checkObjects } from "../../../sdk/rules/check.ts";
import type { ContainerContext } from "../../sandbox/containers.ts";
import { isReady, type Sandbox, startSandbox, waitFor } from "../../sandbox/index.ts";
import { serviceRoute } from "../../sandbox/services.ts";
import { createStack } from "../../support/pulumi.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { namespace } from "../../unit/rules/objects.ts";

const CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 2 });
  // The example's own server runs from its ConfigMap, with the certificate that it mounts.
  const ports = new Map<string, number>();
  async function run(context: ContainerContext) {
    const [port] = await context.ports();
    await context.runCommand({ env: { HOST: "127.0.0.1", PORT: String(port) } });
    ports.set(context.pod.metadata.uid, port);
    await context.probe(() => {
      const socket = net.connect(port, "127.0.0.1");
      return once(socket, "connect").then(
        () => (socket.destroy(), true),
        () => false,
      );
    });
  }
  sandbox.kubelets.runners.push((context) => (context.container.name === "injector" ? run(context) : undefined));
  sandbox.routes.unshift(
    serviceRoute(sandbox.api, sandbox.mirrors.pods, async (pod, target) => {
      const port = target === 8443 ? ports.get(pod.metadata.uid) : undefined;
      return port === undefined
        ? undefined
        : (socket) => pipeline(socket, net.connect(port, "127.0.0.1"), socket, () => {});
    }),
  );
});
afterAll(() => sandbox?.stop());

const hasSidecar = (pod: any) => pod.spec.initContainers?.some(({ name }: any) => name === "sidecar") ?? false;
const tryPod = (namespace: string) =>
  sandbox.api.request("POST", `/api/v1/namespaces/${namespace}/pods?dryRun=All`, barePod("new"));

test("the example installs an injector and rolls its sidecar out, and a workload that the sidecar breaks is exempted", async () => {
  await sandbox.deploy("shop", [deployment("web")]);
  await sandbox.deploy("legacy", [deployment("fragile")]);
  await sandbox.apply([
    namespace("tight"),
    {
      apiVersion: "v1",
      kind: "LimitRange",
      metadata: { name: "floor", namespace: "tight" },
      spec: { limits: [{ type: "Pod", max: { cpu: "15m" } }] },
    },
  ]);
  sandbox.behave(
    (pod) =>
      pod.metadata.namespace === "legacy" &&
      pod.metadata.name.startsWith("fragile") &&
      hasSidecar(pod) && { crashAfterMs: 0 },
  );
  const configure = (...namespaces: string[]) => ({ namespaces, soak: "0s" });
  const stack = await createStack({
    kubeconfig: sandbox.kubeconfig,
    directory: path.join(ROOT, "examples", "sidecar-injector"),
    config: configure("shop"),
  });
  const watcher = await sandbox.watch("shop", "legacy");

  const first = await stack.run("up", "--yes");
  expect(first.code, first.output).toBe(0);
  expect(sandbox.pods("shop", "web").filter(isReady).map(hasSidecar)).toEqual([true, true]);
  const registration = await sandbox.api.get(`${CONFIGURATIONS}/injector.injector.svc`);
  expect(registration.webhooks).toMatchObject([
    { failurePolicy: "Ignore", rules: [{ operations: ["CREATE"], resources: ["pods"] }] },
  ]);
  expect(checkObjects([registration])).toEqual([]);
  expect(JSON.stringify(await stack.state())).not.toContain("PRIVATE KEY");
  const control = /== "(\w+)"/.exec(registration.webhooks[0].matchConditions[0].expression)![1];
  const escaping = {
    ...barePod("escaping"),
    metadata: { name: "escaping", labels: { "pulumi-kubearmor/control": control } },
  };
  expect(hasSidecar(await sandbox.api.post("/api/v1/namespaces/shop/pods", escaping))).toBe(true);

  // The probe fits this namespace's limit alone, and not with the sidecar.
  stack.setConfig(configure("shop", "tight"));
  const refused = await stack.up();
  expect(refused.output).toMatch(
    /a pod in tight is admitted without the injector, and refused with it[^]*It is switched off/,
  );
  expect(refused.code).not.toBe(0);
  await waitFor("pods to be left alone", async () => !hasSidecar((await tryPod("shop")).body));

  stack.setConfig(configure("shop", "legacy"));
  const halted = await stack.up();
  expect(halted.code, halted.output).not.toBe(0);
  expect(halted.output).toMatch(/fragile.*rolled/i);
  await sandbox.settled("legacy");
  expect(sandbox.pods("legacy", "fragile").map(hasSidecar)).toEqual([false, false]);
  expect(hasSidecar((await tryPod("legacy")).body)).toBe(true);
  expect(
    (await sandbox.api.get(`${CONFIGURATIONS}/injector.injector.svc`)).metadata.annotations[
      "pulumi-kubearmor/rolled-back"
    ],
  ).toContain("fragile");
  expect(await watcher.verdict()).toMatchObject({ outages: [], brokenBudgets: [] });
});

test("an injector that never answers fails the update with the cause, and stops no pod", async () => {
  await sandbox.apply([namespace("absent"), namespace("plain")]);
  const stack = await createStack({
    kubeconfig: sandbox.kubeconfig,
    program: `import { InjectionWebhook } from "pulumi-kubearmor";
      new InjectionWebhook("absent", {
        service: { namespace: "absent", name: "injector" },
        path: "/inject",
        carries: { label: "injected" },
        injection: { namespaces: ["plain"] },
        readyTimeout: "1s",
      });`,
  });
  const { code, output } = await stack.up();
  expect(output).toContain("a dry-run pod lacks what carries names. Its Service absent/injector does not exist");
  expect(code).not.toBe(0);
  expect((await tryPod("plain")).code).toBe(201);
});
