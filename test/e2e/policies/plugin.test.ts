// Policies through the plugin, where the Pulumi CLI tells a component less about its stack than it tells a program.
import { writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createStack, remoteComponent } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { succeeds } from "../install/support.ts";
import { GROUP, on, type Scene, startScene } from "./scene.ts";

const rules = (action: string, program: string) => ({
  selector: { matchLabels: { app: "web" } },
  process: { matchPaths: [{ path: program }] },
  action,
});
const allow = (name: string) => ({
  apiVersion: "security.kubearmor.com/v1",
  kind: "KubeArmorPolicy",
  metadata: { name, namespace: "shop" },
  spec: rules("Allow", `/${name}`),
});

let scene: Scene;
beforeAll(async () => {
  scene = await startScene();
  await scene.sandbox.deploy("shop", [deployment("web", { replicas: 1, ...on("bpf") })]);
  await scene.sandbox.api.patch("/api/v1/namespaces/shop", {
    metadata: { annotations: { "kubearmor-file-posture": "block" } },
  });
});
afterAll(() => scene?.stop());

test("a set holds a deletion that narrows an Allow list, and a policy keeps the name that Pulumi derived", async () => {
  const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: "" });
  stack.usePlugin();
  const update = async (allowed: string[], rollout: object | false) => {
    const documents = allowed.map((name) => JSON.stringify(allow(name)));
    writeFileSync(path.join(stack.directory, "policies.yaml"), documents.join("\n---\n"));
    stack.setProgram(
      remoteComponent("PolicySet", "web", { files: ["policies.yaml"], rollout }) +
        remoteComponent("SecurityPolicy", "watch", { metadata: { namespace: "shop" }, spec: rules("Audit", "/apt") }),
    );
    await succeeds(stack.up());
    return (await scene.sandbox.api.list(`${GROUP}/kubearmorpolicies`)).map(({ metadata }) => metadata.name);
  };

  const first = await update(["main", "tools"], false);
  expect(first).toEqual(["main", "tools", expect.stringMatching(/^watch-[0-9a-f]+$/)]);
  expect(await update(["main"], { after: [{ state: "paused", changes: {}, stack: "another/stack" }] })).toEqual(first);
});
