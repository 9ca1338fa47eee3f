/** The exemptions' CEL, as the real API server compiles, charges and evaluates it. */
import { createHash } from "node:crypto";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { connect } from "../../../sdk/cluster/index.ts";
import { exemptionConditions } from "../../../sdk/restart/injectors/exemption-cel.ts";
import { webhookExemption } from "../../../sdk/restart/injectors/exemption.ts";
import { startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { CASES, EXEMPT, manyWithLongNames, ofDeployment, TWINS } from "../../support/exemption-cases.ts";

const PODS = "/api/v1/namespaces/shop/pods";
const CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 1 });
  await sandbox.apply({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "any" } }, "shop");
});
afterAll(() => sandbox?.stop());

/** It fails closed, so a condition that errs or costs too much shows as a refusal and not as an exemption. */
async function register(matchConditions?: object[]) {
  let calls = 0;
  const rules = [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods", "pods/binding"], operations: ["CREATE"] }];
  const webhook = { rules, matchConditions, failurePolicy: "Fail" };
  const { name, remove } = await sandbox.addWebhook({ namespaces: ["shop"], mutate: () => void calls++, webhook });
  onTestFinished(remove);
  const passedOver = async (path: string, body: object, code: number) => {
    const before = calls;
    expect(await sandbox.api.request("POST", `${path}?dryRun=All`, body)).toMatchObject({ code });
    return calls === before;
  };
  return {
    name,
    skipsPod: (metadata) => passedOver(PODS, { metadata, spec: { containers: [{ name: "app", image: "app" }] } }, 201),
    // Admission comes before the pod is looked for.
    skipsBinding: (pod: string) =>
      passedOver(`${PODS}/${pod}/binding`, { metadata: { name: pod }, target: { name: "node-1" } }, 404),
  };
}

test("exactly the named workloads are exempt, among 2,000 others with long names", async () => {
  const many = manyWithLongNames(2000);
  const { skipsPod, skipsBinding } = await register(exemptionConditions("a.b/exempt", [...many, ...EXEMPT]));
  for (const [what, metadata, exempt] of CASES) expect([what, await skipsPod(metadata)]).toEqual([what, exempt]);
  expect(await skipsPod(ofDeployment(many[1000]!.name))).toBe(true);
  expect(await skipsBinding("api-5d9c7b6f4-x2k4p")).toBe(true);
  expect(await skipsBinding("api-gateway-5d9c7b6f4-x2k4p")).toBe(false);
  expect(await skipsBinding("x".repeat(253))).toBe(false);
});

test("2,600 rollbacks at once are all exempt, with the longest names, and no pod's name can overrun the cost limit", async () => {
  const { name, skipsPod, skipsBinding } = await register();
  const cluster = await connect({ kubeconfig: sandbox.kubeconfig });
  onTestFinished(() => cluster.close());
  const random = (seed: string) => createHash("sha256").update(seed).digest("hex");
  const workloads = Array.from({ length: 2600 }, (_, index) => ({
    namespace: index === 0 ? "shop" : random(`namespace ${index % 100}`).slice(1),
    kind: "Deployment",
    name: random(`name ${index}`).slice(0, 60),
  }));

  const exemption: any = webhookExemption(cluster, name);
  await Promise.all(workloads.map((workload) => exemption.set(workload, true)));

  expect(await exemption.list()).toHaveLength(2600);
  await waitFor("the exemption", () => skipsPod(ofDeployment(workloads[0]!.name)));
  expect(await skipsBinding(`${workloads[0]!.name.slice(0, 58)}x2k4p`)).toBe(true);
  expect(await skipsPod(ofDeployment("api"))).toBe(false);
  for (const length of [71, 253]) expect(await skipsBinding("x".repeat(length))).toBe(false);
});

test("a rollback keeps the exemptions that the first release stored, and lifting the last leaves nothing", async () => {
  const { name, skipsPod } = await register();
  const cluster = await connect({ kubeconfig: sandbox.kubeconfig });
  onTestFinished(() => cluster.close());
  const type = { apiVersion: "admissionregistration.k8s.io/v1", kind: "MutatingWebhookConfiguration" };
  const key = "pulumi-kubearmor/rolled-back";
  const expression = '!(request.namespace + "/" + object.metadata.generateName).matches("^shop/api-")';
  const stored = {
    metadata: { name, annotations: { [key]: "shop/Deployment/api" } },
    webhooks: [{ name: "mutate.sandbox.test", matchConditions: [{ name: key, expression }] }],
  };
  await cluster.patch({ ...type, plural: "mutatingwebhookconfigurations" }, { name }, stored, { type: "apply" });

  const exemption: any = webhookExemption(cluster, name);
  const deployment = (each: string) => ({ namespace: "shop", kind: "Deployment", name: each });
  await exemption.set(deployment(TWINS[0]!), true);
  await waitFor("the exemption", () => skipsPod(ofDeployment(TWINS[0]!)));
  expect([await skipsPod(ofDeployment("api")), await skipsPod(ofDeployment(TWINS[1]!))]).toEqual([true, false]);
  expect(await exemption.list()).toEqual(["shop/Deployment/api", `shop/Deployment/${TWINS[0]}`]);

  for (const each of ["api", TWINS[0]!]) await exemption.set(deployment(each), false);
  const { metadata, webhooks } = await sandbox.api.get(`${CONFIGURATIONS}/${name}`);
  expect([metadata.annotations, webhooks[0].matchConditions]).toEqual([undefined, undefined]);
});
