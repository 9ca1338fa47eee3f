import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { podPath, waitFor } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack, ENFORCE_PACK } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { GROUP, on, type Scene, startScene } from "./scene.ts";

let scene: Scene;
beforeAll(async () => {
  scene = await startScene({ audit: true });
  await scene.sandbox.deploy("shop", [deployment("web", on("aa")), deployment("api", on("bpf"))]);
});
afterAll(() => scene?.stop());

const programFor = (dir: string, rollout?: false) => `
  import { SecurityPolicy } from "pulumi-kubearmor";
  const file = { matchDirectories: [{ dir: "${dir}", recursive: true, fromSource: null }] };
  new SecurityPolicy("all", { kind: "KubeArmorClusterPolicy", spec: { file, severity: null } });
  for (const app of ["web", "api", "typo"]) {
    const spec = { selector: { matchLabels: { app } }, file: { matchPatterns: [{ pattern: "/etc/*" }] } };
    new SecurityPolicy(app, { metadata: { namespace: "shop" }, spec, rollout: ${rollout} });
  }`;

test("a preview gives each policy's impact from one read of the cluster", async () => {
  const { kubeconfig, username } = await scene.sandbox.user("previewer");
  const stack = await createStack({ kubeconfig, program: programFor("/srv/") });
  const { code, output } = await stack.preview("--policy-pack", ENFORCE_PACK);
  expect(code, output).toBe(0);
  expect(output).toMatch(/It selects 4 workloads in 2 namespaces .* of which 2 are protected/);
  expect(output).toContain("matchPatterns is ignored on the BPF-LSM node bpf");
  expect(output).toContain("its selector matches no pod in shop");
  const reads = scene.sandbox
    .auditLog()
    .filter(({ user, resource }) => user === username && resource === "statefulsets");
  expect(reads).toHaveLength(1);
});

test("with no cluster to read, a preview only loses the notes", async () => {
  const { kubeconfig } = await scene.sandbox.user("stranger", []);
  const { code, output } = await (await createStack({ kubeconfig, program: programFor("/srv/") })).preview();
  expect(code, output).toBe(0);
  expect(output).toContain("The impact of policies cannot be shown");
});

test("a policy that blocks everything fails the preview, and an update that has no preview and no pack", async () => {
  const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: programFor("/", false) });
  const runs = [await stack.preview("--policy-pack", ENFORCE_PACK), await stack.up()];
  for (const { code, output } of runs) {
    expect(output).toMatch(/blocks every file.*\(policy-blocks-everything\)/);
    expect(code).not.toBe(0);
  }
  expect(runs[0]!.output).toMatch(/mandatory.*policy-blocks-everything/);
  expect(await scene.sandbox.api.list("/apis/security.kubearmor.com/v1/kubearmorclusterpolicies")).toEqual([]);
});

test("a selector that would split one profile's pods is refused, but not where that policy is in force", async () => {
  const { sandbox } = scene;
  await sandbox.deploy("split", deployment("web", on("aa")));
  onTestFinished(async () => {
    await sandbox.api.delete("/apis/apps/v1/namespaces/split/deployments/web");
    await waitFor("its pods to go", () => sandbox.pods("split").length === 0);
  });
  const [odd, other] = sandbox.pods("split");
  const labels = { track: "canary" };
  await sandbox.api.patch(podPath(odd), { metadata: { labels } });
  const spec = { selector: { matchLabels: labels }, process: { matchPaths: [{ path: "/usr/bin/apt" }] } };
  const policy = { metadata: { name: "no-apt", namespace: "split" }, spec };
  const program = `import { SecurityPolicy } from "pulumi-kubearmor";
    new SecurityPolicy("no-apt", ${JSON.stringify(policy)});`;
  const stack = await createStack({ kubeconfig: sandbox.kubeconfig, program });
  for (const { code, output } of [...(FULL ? [await stack.preview()] : []), await stack.up()]) {
    expect(output).toContain(
      `selects split/${odd.metadata.name} but not split/${other.metadata.name}: they differ in the label track=canary`,
    );
    expect(code).not.toBe(0);
  }
  expect(await sandbox.api.list(`${GROUP}/namespaces/split/kubearmorpolicies`)).toEqual([]);
  if (!FULL) return;

  const baseline = { action: "Block", excludePods: ["track=canary"], rollout: { trial: "0s", bake: "1h" } };
  stack.setProgram(`import { HardeningBaseline } from "pulumi-kubearmor";
    new HardeningBaseline("base", ${JSON.stringify(baseline)});`);
  expect((await stack.up()).output).toContain("Its selector would split");
  expect(await sandbox.api.list(`${GROUP}/kubearmorclusterpolicies`)).toEqual([]);

  stack.setProgram(program);
  await sandbox.apply({ apiVersion: "security.kubearmor.com/v1", kind: "KubeArmorPolicy", ...policy }, "split");
  const { code, output } = await stack.preview();
  expect([code, output]).toEqual([0, expect.stringContaining("Its selector already splits")]);
});
