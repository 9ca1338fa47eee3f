import { once } from "node:events";
import { readFileSync } from "node:fs";
import net from "node:net";
import path from "node:path";
import { pipeline } from "node:stream";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { planRestart } from "../../../sdk/index.ts";
import { proveInjector, skipsControl } from "../../../sdk/restart/injectors/generic-proof.ts";
import { checkObjects } from "../../../sdk/rules/check.ts";
import type { ContainerContext } from "../../sandbox/containers.ts";
import { isReady, type Sandbox, startSandbox, waitFor } from "../../sandbox/index.ts";
import { serviceRoute } from "../../sandbox/services.ts";
import { FULL } from "../../support/long.ts";
import { createStack } from "../../support/pulumi.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { namespace, on } from "../../unit/rules/objects.ts";
import { startBackend } from "../rules/backend.ts";

const EXAMPLE = path.join(ROOT, "examples", "sidecar-injector");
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
    directory: EXAMPLE,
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

  const policy = {
    namespaces: ["legacy"],
    until: { container: "sidecar" },
    injector: { webhook: "injector.injector.svc" },
  };
  const another = await planRestart({ kubeconfig: sandbox.kubeconfig, name: "another", ...policy });
  expect(another.workloads).toMatchObject([{ name: "fragile", outcome: "skipped", reason: "rolled-back" }]);
});

test.runIf(FULL)(
  "a proof waits for its namespace, and neither a renewal nor a new name disturbs the injector",
  async () => {
    const example = readFileSync(path.join(EXAMPLE, "index.ts"), "utf8")
      .replace('new URL("injector.ts", import.meta.url)', JSON.stringify(path.join(EXAMPLE, "injector.ts")))
      .replace('name: "injector" } }).metadata', 'name: "second" } }).metadata')
      .replace(/const rollout[^]*/, "");
    const withArgs = (args: string) => example.replace('path: "/inject",', `$& readyTimeout: "1m", ${args}`);
    const stack = await createStack({
      kubeconfig: sandbox.kubeconfig,
      program: withArgs(""),
      config: { namespaces: ["late"] },
    });
    async function up(...flags: string[]) {
      const { code, output } = await stack.run("up", "--yes", ...flags);
      expect(code, output).toBe(0);
      return output;
    }
    const standing = () =>
      Promise.all(
        ["/apis/apps/v1/namespaces/second/deployments/injector", "/api/v1/namespaces/second/secrets/injector-tls"].map(
          (object) => sandbox.api.get(object),
        ),
      );

    expect(await up()).toContain("no namespace is injected yet");
    await up("--expect-no-changes");
    await sandbox.apply([namespace("late")]);
    expect(await up()).toMatch(/1 updated/);
    await up("--expect-no-changes");

    const before = await standing();
    stack.setProgram(withArgs('certificate: { validity: "100d" },'));
    await up();
    const renewed = await standing();
    expect(renewed.map(({ metadata }) => metadata.uid)).toEqual(before.map(({ metadata }) => metadata.uid));
    expect(renewed[1].data["tls.crt"]).not.toBe(before[1].data["tls.crt"]);
    await up("--refresh");
    expect((await standing())[1].data).toEqual(renewed[1].data);
    expect(JSON.stringify(await stack.state())).not.toContain(renewed[1].data["tls.key"]);

    stack.setProgram(withArgs('certificate: { validity: "100d" }, name: "renamed",'));
    const annotations = { "pulumi-kubearmor/rolled-back": "late/Deployment/fragile" };
    await sandbox.api.patch(`${CONFIGURATIONS}/injector.second.svc`, { metadata: { annotations } });
    expect((await stack.up()).output).toMatch(
      /injected again: late\/Deployment\/fragile. List them in injection.exempt/,
    );
    await sandbox.api.patch(`${CONFIGURATIONS}/injector.second.svc`, {
      metadata: { annotations: { "pulumi-kubearmor/rolled-back": null } },
    });
    await up();
    expect(await sandbox.api.find(`${CONFIGURATIONS}/injector.second.svc`)).toBeUndefined();
    expect((await tryPod("late")).body.spec.initContainers).toHaveLength(1);
    expect((await stack.destroy()).code).toBe(0);
  },
);

describe("the proof", () => {
  let backend;
  beforeAll(async () => {
    backend = await startBackend(sandbox);
    const restricted = { name: "proved", labels: { "pod-security.kubernetes.io/enforce": "restricted" } };
    await sandbox.apply([{ ...namespace("proved"), metadata: restricted }]);
    await waitFor("its service account", () => sandbox.api.find("/api/v1/namespaces/proved/serviceaccounts/default"));
  });
  afterAll(() => backend?.stop());

  async function verdictOn(inject) {
    const webhook = {
      name: "vendor.example.test",
      clientConfig: backend.serve(inject),
      rules: [on("CREATE", "pods")],
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "proved" } },
      matchConditions: [{ name: "control", expression: skipsControl("1") }],
      failurePolicy: "Ignore",
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
    };
    await backend.register({ kind: "MutatingWebhookConfiguration", metadata: { name: "vendor" }, webhooks: [webhook] });
    const trial = {
      revision: "1",
      carries: { container: "agent" },
      probe: { labels: {}, annotations: {}, image: "app" },
    };
    const proof = await withCluster({ kubeconfig: sandbox.kubeconfig }, (cluster) =>
      proveInjector(cluster, ["proved"], undefined, trial),
    );
    return proof.verdict;
  }
  const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } };
  const addAgent = (pod) => pod.spec.containers.push({ name: "agent", image: "agent", securityContext });
  const fail = () => {
    throw new Error("out of order");
  };

  test("passes a sidecar that needs the pod's token, and inherits its security context", async () => {
    const hasToken = (pod) => pod.spec.volumes?.some(({ name }) => name.startsWith("kube-api-access"));
    expect(await verdictOn((pod) => (hasToken(pod) ? addAgent(pod) : fail()))).toBe("injects");
  });

  test.each([
    ["denies with a 500", fail],
    ["answers with a patch that cannot be applied", (pod) => (pod.spec.containers = "none")],
  ])("sees that pods are blocked by one that %s", async (_, inject) => {
    expect(await verdictOn(inject)).toBe("blocks");
  });

  test("does not take a single refusal for that", async () => {
    let calls = 0;
    expect(await verdictOn((pod) => (calls++ === 0 ? fail() : addAgent(pod)))).toBe("injects");
  });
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
