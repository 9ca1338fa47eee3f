import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { type Sandbox, startSandbox, waitFor } from "../../sandbox/index.ts";
import { createStack, ENFORCE_PACK } from "../../support/pulumi.ts";
import { lacksSharedManifests, sharedManifest } from "../../support/shared.ts";
import { barePod } from "../../support/workloads.ts";
import { fileOf, folderOf } from "../../unit/rules/command.ts";
import { BY_URL, except, mutating, on, podGate, validating } from "../../unit/rules/objects.ts";

let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0 });
});
afterAll(() => sandbox?.stop());

const REMEDIATE = `--policy-pack=${path.join(ROOT, "policy-packs", "remediate")}`;
const json = JSON.stringify;
const stackOf = (body: string) =>
  createStack({
    kubeconfig: sandbox.kubeconfig,
    program: `import * as k8s from "@pulumi/kubernetes";
      import * as pulumi from "@pulumi/pulumi";
      const admission = k8s.admissionregistration.v1;
      ${body}`,
  });
const pathOf = (kind: string, name: string) =>
  `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations/${name}`;
const applied = async (kind: string, name: string) => (await sandbox.api.get(pathOf(kind, name))).webhooks[0];

/** Nothing in these tests makes a Secret, so these can be applied with no backend. */
const onSecrets = { rules: [on("CREATE", "secrets")] };
const chartOf = (object: object) =>
  json(folderOf({ "Chart.yaml": "apiVersion: v2\nname: gate\nversion: 1.0.0\n", "templates/gate.yaml": object }));

test("a chart's webhook is repaired once, with secrets and unknown values left whole", async () => {
  const stack = await stackOf(`
    new k8s.helm.v4.Chart("chart", { chart: ${chartOf(mutating("charted", onSecrets))} });
    const typed = ${json(validating("typed", { ...onSecrets, failurePolicy: "Ignore", timeoutSeconds: 30 }))};
    typed.webhooks[0].clientConfig.caBundle = pulumi.secret(btoa("a private bundle"));
    new admission.ValidatingWebhookConfiguration("typed", typed);
    const late = ${json(validating("late", onSecrets))};
    late.webhooks[0].clientConfig.service.path = new k8s.core.v1.ConfigMap("later", {}).id.apply((id) => "/" + id);
    new admission.ValidatingWebhookConfiguration("late", late);`);
  const preview = await stack.preview(REMEDIATE, "--diff");
  expect(preview.code, preview.output).toBe(0);
  expect(preview.output).toMatch(/\[remediate\] +long-timeout/);
  expect(preview.output).toMatch(/path *: (?:\[unknown\]|output<string>)/);
  const up = await stack.up(REMEDIATE);
  expect(up.code, up.output).toBe(0);
  expect(await applied("mutating", "charted")).toMatchObject({
    failurePolicy: "Fail",
    namespaceSelector: except("kube-system"),
  });
  expect(await applied("validating", "typed")).toMatchObject({
    timeoutSeconds: 15,
    clientConfig: { caBundle: btoa("a private bundle") },
  });
  expect(await applied("validating", "late")).toMatchObject({
    namespaceSelector: except("kube-system"),
    clientConfig: { service: { path: expect.stringContaining("/default/later") } },
  });
  expect(preview.output + up.output + json(await stack.state())).not.toContain(btoa("a private bundle"));
  const again = await stack.preview(REMEDIATE, "--expect-no-changes");
  expect(again.code, again.output).toBe(0);
});

test("what it cannot repair it blocks, as enforce does", async () => {
  const declare = (objects: any[]) =>
    objects.map((object) => `new admission.${object.kind}("${object.metadata.name}", ${json(object)});`).join("\n");
  const ring = await stackOf(declare([podGate("a"), podGate("b")]));
  const nodes = await stackOf(declare([validating("nodes", { clientConfig: BY_URL, rules: [on("CREATE", "nodes")] })]));
  const [remediated, enforced, named] = [
    await ring.preview(REMEDIATE),
    await ring.preview(`--policy-pack=${ENFORCE_PACK}`),
    await nodes.up(REMEDIATE),
  ];
  expect(remediated.output).toMatch(/\[mandatory\] +mutual-lockout/);
  expect(enforced.output).toMatch(/\[mandatory\] +mutual-lockout/);
  expect(named.output).toMatch(/\[mandatory\] +system-lockout/);
  expect([remediated, enforced, named].map(({ code }) => code === 0)).toEqual([false, false, false]);
  expect(await sandbox.api.find(pathOf("validating", "nodes"))).toBeUndefined();
});

test("the transform makes the same edits with no pack, in a chart and where a fix rests on an output, and says what it left", async () => {
  const stack = await stackOf(`
    import { safeWebhooks } from "pulumi-kubearmor";
    const transforms = [safeWebhooks({ criticalNamespaces: ["cni"] })];
    new k8s.helm.v4.Chart("chart", { chart: ${chartOf(mutating("transformed", { rules: [on("*", "secrets")] }))} }, { transforms });
    const own = ${json(validating("own", { rules: [on("CREATE", "pods/binding")] }))};
    own.webhooks[0].clientConfig.service.namespace = new k8s.core.v1.Namespace("own", { metadata: { name: "own" } }).id;
    own.webhooks[0].clientConfig.caBundle = pulumi.secret(btoa("a private bundle"));
    new admission.ValidatingWebhookConfiguration("own", own, { transforms });`);
  const { code, output } = await stack.run("up", "--yes");
  expect(code, output).toBe(0);
  expect(await applied("mutating", "transformed")).toMatchObject({
    namespaceSelector: except("kube-system"),
    rules: [{ operations: ["*"] }],
  });
  expect(output).toContain("safeWebhooks left mutating-delete in MutatingWebhookConfiguration/");
  expect(await applied("validating", "own")).toMatchObject({
    failurePolicy: "Fail",
    namespaceSelector: except("own", "kube-system", "cni"),
  });
  expect(json(await stack.state())).not.toContain(btoa("a private bundle"));
});

test.skipIf(lacksSharedManifests)(
  "k-rail loses DELETE only with consent, and then with its backend down lets pods be deleted and system pods created",
  async () => {
    await sandbox.apply([barePod("old")], "shop");
    await sandbox.apply([barePod("earlier")], "kube-system");
    const create = (namespace: string) =>
      sandbox.api.request("POST", `/api/v1/namespaces/${namespace}/pods?dryRun=All`, barePod("new"));
    const stack = await stackOf(
      `new k8s.yaml.v2.ConfigFile("k-rail", { file: ${json(sharedManifest("webhooks/k-rail.yaml"))} });`,
    );
    const refused = await stack.preview(REMEDIATE);
    expect(refused.output).toMatch(/\[mandatory\] +mutating-delete.*unless allowWeakening is set/s);
    expect(refused.code).not.toBe(0);

    const consent = fileOf(
      { "mutating-delete": { enforcementLevel: "remediate", allowWeakening: true } },
      "config.json",
    );
    const { code, output } = await stack.up(REMEDIATE, `--policy-pack-config=${consent}`);
    expect(code, output).toBe(0);
    expect((await applied("mutating", "k-rail")).failurePolicy).toBe("Fail");

    await waitFor("it to fail closed on an application's pod", async () =>
      (await create("shop")).body.message?.includes("failed calling webhook"),
    );
    expect((await create("kube-system")).code).toBe(201);
    expect((await sandbox.api.request("DELETE", "/api/v1/namespaces/shop/pods/old")).code).toBe(200);
  },
);
