import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { resumePolicy, suspendPolicy } from "../../../sdk/index.ts";
import { type Identity, waitFor } from "../../sandbox/index.ts";
import { runCommand } from "../../support/command.ts";
import { FULL } from "../../support/long.ts";
import { rolesFor } from "../../support/manual.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { succeeds } from "../install/support.ts";
import { GROUP, leftovers, on, type Scene, startScene } from "./scene.ts";

const [APT, CURL, SHELL] = ["/usr/bin/apt", "/usr/bin/curl", "/bin/sh"];
const [clusterRole, role] = rolesFor("suspend");

let scene: Scene;
let operator: Identity;

beforeAll(async () => {
  scene = await startScene({ sidecar: true });
  const { sandbox } = scene;
  await Promise.all(
    ["shop", "lists", "pay"].map((namespace) =>
      sandbox.deploy(namespace, [deployment("web", { replicas: 1, ...on("aa") })]),
    ),
  );
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: role.metadata.name };
  const subjects = [{ kind: "ServiceAccount", name: "operator", namespace: "default" }];
  await sandbox.apply([role, { ...role, kind: "RoleBinding", rules: undefined, roleRef, subjects }]);
  operator = await sandbox.user("operator", clusterRole.rules);
});
afterAll(() => scene?.stop());

const pathOf = (namespace: string, name: string) => `${GROUP}/namespaces/${namespace}/kubearmorpolicies/${name}`;
const running = (...paths: string[]) => ({ selector: {}, process: { matchPaths: paths.map((path) => ({ path })) } });
const mayRun = (namespace: string, ...paths: string[]) =>
  paths.map((run) => scene.sandbox.nodes.get("aa")!.kernel.permits(scene.sandbox.pods(namespace)[0], { run }));

/** A server-side apply that is not forced, as Pulumi's and Flux's are. */
async function apply(path: string, spec: object, kind = "KubeArmorPolicy") {
  const object = { apiVersion: "security.kubearmor.com/v1", kind, metadata: { name: path.split("/").at(-1) }, spec };
  const headers = { "content-type": "application/apply-patch+yaml" };
  const { code, body } = await scene.sandbox.api.request("PATCH", `${path}?fieldManager=gitops`, object, headers);
  expect(code, body.message).toBeLessThan(300);
  return body.spec;
}

const command = (...words: string[]) => runCommand(...words, "--kubeconfig", operator.kubeconfig);

test("one of two Allow lists is lifted in the kernel and comes back, and its owner's next apply meets no conflict", async () => {
  const { api } = scene.sandbox;
  const options = { kubeconfig: operator.kubeconfig };
  await api.patch("/api/v1/namespaces/lists", { metadata: { annotations: { "kubearmor-file-posture": "block" } } });
  const one = { ...running(APT), action: "Allow", capabilities: { matchCapabilities: [{ capability: "chown" }] } };
  await apply(pathOf("lists", "one"), one);
  await apply(pathOf("lists", "two"), { ...one, ...running(CURL) });
  await waitFor("the lists", () => `${mayRun("lists", APT, CURL, SHELL)}` === "true,true,false");

  const { by, unconfirmed, notes } = await suspendPolicy("lists/one", options);
  expect([by, unconfirmed, mayRun("lists", APT, CURL, SHELL)]).toEqual([operator.username, [], [true, true, true]]);
  expect(notes).toEqual([expect.stringContaining("lists/two"), expect.stringContaining("written by gitops")]);
  expect((await resumePolicy("lists/one", options)).state).toBe("restored");
  expect([mayRun("lists", APT, CURL, SHELL), (await api.get(pathOf("lists", "one"))).spec]).toEqual([
    [true, true, false],
    one,
  ]);

  // Nothing of the suspended form outlives an apply either.
  await suspendPolicy("lists/one", options);
  expect(await apply(pathOf("lists", "one"), running(SHELL))).toEqual(running(SHELL));
  expect((await resumePolicy("lists/one", options)).state).toBe("lifted");
});

test("the command names a node that has not taken it, and where an agent stands in", async () => {
  const { sandbox } = scene;
  const spec = {
    nodeSelector: { matchLabels: { "kubernetes.io/hostname": "bpf" } },
    egress: [{ ports: [{ port: "25" }] }],
  };
  await apply(`${GROUP}/kubearmornetworkpolicies/no-mail`, spec, "KubeArmorNetworkPolicy");
  expect(await succeeds(command("suspend", "no-mail"))).toMatch(
    /suspended by system:serviceaccount:default:operator at 20.*On bpf a Ready agent stands in/s,
  );

  await apply(pathOf("pay", "no-apt"), running(APT));
  await suspendPolicy("pay/no-apt", { kubeconfig: operator.kubeconfig });
  const { child } = sandbox.nodes.get("aa")!.sidecar!;
  child.kill("SIGSTOP");
  onTestFinished(() => void child.kill("SIGCONT"));
  const { code, stderr } = await command("resume", "pay/no-apt", "--timeout", "1s");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/has not been seen on: aa\n/)]);
});

const QUICK = { trial: "1s", bake: "100ms" };

function program(paths: string[], rollout: unknown = QUICK, metadata: object = { name: "guard" }): string {
  const args = { metadata: { namespace: "shop", ...metadata }, spec: running(...paths), rollout };
  return `import { SecurityPolicy } from "pulumi-kubearmor"; export const { name } = new SecurityPolicy("guard", ${JSON.stringify(args)});`;
}

test("a policy that is deleted and suspended comes back auditing, and after resume the next update tries it", async () => {
  const { sandbox } = scene;
  const stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program([APT], false) });
  onTestFinished(async () => void (await sandbox.api.request("DELETE", pathOf("shop", "guard"))));
  await succeeds(stack.up());
  await sandbox.api.delete(pathOf("shop", "guard"));
  const refusal = await command("suspend", "shop/guard");
  expect([refusal.code, refusal.stderr]).toEqual([2, expect.stringContaining("suspend shop/guard --deleted")]);
  await succeeds(command("suspend", "shop/guard", "--deleted"));

  stack.setProgram(program([APT, CURL]));
  expect(await succeeds(stack.run("up", "--yes", "--refresh"))).toContain(
    `shop/guard was suspended by ${operator.username}`,
  );
  expect([mayRun("shop", APT, CURL), (await sandbox.api.get(pathOf("shop", "guard"))).spec.action]).toEqual([
    [true, true],
    "Audit",
  ]);
  expect(await succeeds(runCommand("status", "--kubeconfig", sandbox.kubeconfig))).toContain(
    "shop/guard was suspended by",
  );

  expect(await succeeds(command("resume", "shop/guard"))).toContain("`pulumi up --refresh` tries");
  expect(mayRun("shop", APT, CURL)).toEqual([true, true]);
  expect(await succeeds(stack.up())).toContain("The trial hears");
  expect(mayRun("shop", APT, CURL)).toEqual([false, false]);
});

test.runIf(FULL)("it holds through updates and refreshes, a stage that is under way, and destroy", async () => {
  const { sandbox } = scene;
  const stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program([APT], false, {}) });
  await succeeds(stack.up());
  const policy = `shop/${(await stack.outputs()).name}`;
  await succeeds(command("suspend", policy));
  await succeeds(stack.up());
  await succeeds(stack.up("--refresh", "--expect-no-changes"));
  expect(mayRun("shop", APT)).toEqual([true]);
  expect(await succeeds(command("resume", policy))).toContain("has its rules back");
  expect(await succeeds(stack.up())).not.toContain("The trial hears");
  expect(mayRun("shop", APT)).toEqual([false]);

  stack.setProgram(program([APT, CURL], { trial: "0s", bake: "1h" }, {}));
  const updating = stack.up();
  await waitFor("the stage", () => !mayRun("shop", CURL)[0], 120_000);
  await succeeds(command("suspend", policy));
  expect(mayRun("shop", APT, CURL)).toEqual([true, true]);
  await succeeds(updating);
  expect(mayRun("shop", APT, CURL)).toEqual([true, true]);

  await succeeds(stack.destroy());
  expect(await leftovers(scene)).toEqual([]);
  // The name that Pulumi derived went with the state.
  stack.setProgram(program([APT], false, {}));
  await succeeds(stack.up());
  await succeeds(stack.up("--expect-no-changes"));
  expect([`shop/${(await stack.outputs()).name}`, mayRun("shop", APT)]).toEqual([policy, [true]]);
  await succeeds(stack.destroy());
  await succeeds(command("resume", policy));
});
