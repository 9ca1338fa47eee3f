import { afterAll, beforeAll, expect } from "vitest";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { awaitInjection } from "../../../sdk/kubearmor/install/injection.ts";
import { isConfined, startSandbox, waitFor } from "../../sandbox/index.ts";
import { story } from "../../support/story.ts";
import { barePod } from "../../support/workloads.ts";
import { applyInstall, dryRunProfile, enforcerLabels } from "./support.ts";

// The install's proof of injection, on this package's own objects, applied without Pulumi.

let sandbox, reissue;
const ADMISSION = "/apis/admissionregistration.k8s.io/v1";

function prove(timeout = "90s", { namespace = "shop", warn = expect.unreachable as any } = {}) {
  const namespaceSelector = { matchLabels: { "kubernetes.io/metadata.name": namespace } };
  const reach = { enabled: true, namespaceSelector, exempt: [] };
  const progress: any = { log: { status() {}, warn }, signal: new AbortController().signal };
  return withCluster({ kubeconfig: sandbox.kubeconfig }, (cluster) =>
    awaitInjection(cluster, reach, timeout, progress),
  );
}

const tryPod = () => sandbox.api.request("POST", "/api/v1/namespaces/shop/pods?dryRun=All", barePod("any"));

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: [{ name: "bpf", enforcer: "bpf" }] });
  await sandbox.deploy("shop", barePod("old"));
  reissue = await applyInstall(sandbox);
});
afterAll(() => sandbox?.stop());

const test = story();

test("with only BPF-LSM nodes, it passes while the webhook answers, and fails while it cannot be reached", async ({
  afterStep,
}) => {
  await prove();
  sandbox.webhook.setMode("down");
  afterStep(() => sandbox.webhook.setMode("up"));
  await expect(prove("1s")).rejects.toThrow(/does not answer.*may wait for it\. The API server must reach/);
});

test("a webhook whose profiles the cluster refuses is switched off, and on again once it is proved", async () => {
  await sandbox.api.patch("/api/v1/nodes/bpf", { spec: { unschedulable: true } });
  await sandbox.nodes.add({ name: "apparmor" });
  await waitFor("its label", async () => (await enforcerLabels(sandbox)).apparmor === "apparmor");
  await waitFor("injection", () => dryRunProfile(sandbox, "shop", "apparmor"));
  const common = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name: "no-local-profiles" } };
  const expression = `object.spec.containers.all(c, c.?securityContext.?appArmorProfile.?type.orValue("") != "Localhost")`;
  const resourceRules = [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] }];
  await sandbox.apply([
    {
      ...common,
      kind: "ValidatingAdmissionPolicy",
      spec: { matchConstraints: { resourceRules }, validations: [{ expression }] },
    },
    {
      ...common,
      kind: "ValidatingAdmissionPolicyBinding",
      spec: { policyName: common.metadata.name, validationActions: ["Deny"] },
    },
  ]);
  await waitFor("pods to be refused", async () => (await tryPod()).code === 422);

  await expect(prove()).rejects.toThrow(/kept pods from running.*no-local-profiles[^]*switched off/);
  await waitFor("pods to be admitted", async () => (await tryPod()).code === 201);
  await expect(prove()).rejects.toThrow("kept pods from running");

  const warnings = [];
  await prove("1s", { namespace: "no-such-namespace", warn: (message) => warnings.push(message) });
  expect(warnings).toEqual([expect.stringContaining("stays switched off")]);

  await sandbox.api.delete(`${ADMISSION}/validatingadmissionpolicybindings/no-local-profiles`);
  await waitFor("the proof to pass", () =>
    prove().then(
      () => true,
      () => false,
    ),
  );
  await waitFor("pods to be confined", async () => isConfined((await tryPod()).body));
  expect(sandbox.pods("shop").map(({ metadata }) => metadata.name)).toEqual(["old"]);
});

test("an expired certificate is blamed, and not the firewall", async () => {
  await reissue(new Date(Date.now() - 2000));
  // The API server checks a certificate only as it connects.
  await sandbox.api.delete("/api/v1/namespaces/kubearmor/pods?labelSelector=kubearmor-app=kubearmor-controller");
  await sandbox.settled("kubearmor");
  await waitFor("the webhook to fail open", async () => !(await dryRunProfile(sandbox, "shop", "apparmor")));
  const { message } = await prove("1s").catch((error) => error);
  expect(message).toMatch(/certificate, in the Secret kubearmor\/tls, expired at/);
  expect(message).not.toContain("firewall");
});
