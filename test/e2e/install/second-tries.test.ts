import { afterAll, beforeAll, expect } from "vitest";
import { startSandbox, waitFor } from "../../sandbox/index.ts";
import { createStack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { fails, podUids, SCRIPTS, succeeds, WEBHOOK } from "./support.ts";

// One stack whose updates fail and are tried again.

let sandbox, stack;
const HOME = "/api/v1/namespaces/kubearmor";
const ENFORCE = "pod-security.kubernetes.io/enforce";
const program = (name: string, options = {}) =>
  `import { KubeArmor } from "pulumi-kubearmor"; new KubeArmor("${name}", {}, ${JSON.stringify(options)});`;

beforeAll(async () => {
  // Other files update and destroy an install on the newest Kubernetes.
  sandbox = await startSandbox({ nodes: 1, version: process.env.KUBERNETES_VERSION || "1.34" });
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program("armor") });
});
afterAll(() => sandbox?.stop());

const test = story();

test("a namespace that somebody makes after a failed update is refused for its Pod Security label, by name", async () => {
  const common = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name: "no-namespaces" } };
  const resourceRules = [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["namespaces"] }];
  const validations = [{ expression: 'request.userInfo.username != "admin" && object.metadata.name != "canary"' }];
  await sandbox.apply([
    { ...common, kind: "ValidatingAdmissionPolicy", spec: { matchConstraints: { resourceRules }, validations } },
    {
      ...common,
      kind: "ValidatingAdmissionPolicyBinding",
      spec: { policyName: common.metadata.name, validationActions: ["Deny"] },
    },
  ]);
  const canary = () => sandbox.api.request("POST", "/api/v1/namespaces?dryRun=All", { metadata: { name: "canary" } });
  await waitFor("the policy", async () => (await canary()).code === 422);
  expect(await fails(stack.up())).toContain("no-namespaces");

  await sandbox.api.delete("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/no-namespaces");
  await waitFor("the policy to end", async () => (await canary()).code === 201);
  await sandbox.api.post("/api/v1/namespaces", {
    metadata: { name: "kubearmor", labels: { [ENFORCE]: "baseline" } },
  });
  await sandbox.deploy("kubearmor", deployment("theirs"));
  expect(await fails(stack.up())).toMatch(
    new RegExp(`${ENFORCE}=baseline.*kubectl label namespace kubearmor ${ENFORCE}-`),
  );

  await sandbox.api.patch(HOME, { metadata: { labels: { [ENFORCE]: null } } });
  await succeeds(stack.up());
});

test("a rename that was refused for want of an alias works once it has one", async () => {
  const objects = async () => [(await sandbox.api.get(WEBHOOK)).metadata.uid, await podUids(sandbox, "kubearmor")];
  const before = await objects();
  stack.setProgram(program("security"));
  expect(await fails(stack.up())).toContain("give it an alias");

  stack.setProgram(program("security", { aliases: [{ name: "armor" }] }));
  await succeeds(stack.up());
  expect(await objects()).toEqual(before);
  expect((await stack.state()).resources.filter(({ urn }) => urn.includes("::armor"))).toEqual([]);
});

test("destroy keeps that namespace, and what runs in it, but not the agents' scripts", async () => {
  expect(await sandbox.api.list(SCRIPTS)).toHaveLength(1);
  await succeeds(stack.destroy());
  expect(await sandbox.api.list(SCRIPTS)).toEqual([]);
  expect((await sandbox.api.get(HOME)).status.phase).toBe("Active");
  expect(sandbox.pods("kubearmor", "theirs")).toHaveLength(2);
});
