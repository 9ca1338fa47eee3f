// The built command, with a team's rights as the manual gives them. The sidecar is real, and its kernel simulated.
import { writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { type Identity, waitFor } from "../../sandbox/index.ts";
import { ISOLATED, MAIN } from "../../support/command.ts";
import { rolesFor } from "../../support/manual.ts";
import { startProcess, temporaryDirectory } from "../../support/processes.ts";
import { deployment } from "../../support/workloads.ts";
import { NO_APT, podPolicy } from "../../unit/policies/fixtures.ts";
import { GROUP, keepDoing, leftovers, on, type Scene, startScene } from "./scene.ts";

const RBAC = "rbac.authorization.k8s.io";
const roles = rolesFor("trial");

let scene: Scene;
let team: Identity;
const folder = temporaryDirectory("trial");

beforeAll(async () => {
  scene = await startScene({ sidecar: true });
  const { sandbox } = scene;
  await sandbox.deploy("shop", [
    deployment("web", { replicas: 1, ...on("aa") }),
    deployment("api", { replicas: 1, ...on("bpf") }),
  ]);
  team = await sandbox.serviceAccount("shop", "team");
  const rules = [{ apiGroups: ["security.kubearmor.com"], resources: ["kubearmorpolicies"], verbs: ["*"] }];
  const author = { apiVersion: `${RBAC}/v1`, kind: "Role", metadata: { name: "author", namespace: "shop" }, rules };
  const bind = ({ kind, metadata: { name, namespace } }: any) => ({
    ...{ apiVersion: `${RBAC}/v1`, kind: namespace ? "RoleBinding" : "ClusterRoleBinding" },
    ...{ metadata: { name, namespace }, roleRef: { apiGroup: RBAC, kind, name } },
    subjects: [{ kind: "User", name: team.username }],
  });
  const view = { kind: "ClusterRole", metadata: { name: "view", namespace: "shop" } };
  await sandbox.apply([...roles, author, ...[...roles, author, view].map(bind)]);
  const paths = [
    "/api/v1/nodes",
    "/api/v1/namespaces/kubearmor/pods",
    "/api/v1/namespaces/shop/pods",
    `${GROUP}/namespaces/shop/kubearmorpolicies`,
  ];
  for (const each of paths) await waitFor(each, async () => (await team.api.request("GET", each)).code === 200);
});
afterAll(() => scene?.stop());

function trial(spec: object, kubeconfig: string, ...flags: string[]) {
  const file = path.join(folder, "policy.yaml");
  writeFileSync(file, stringify(podPolicy({ selector: {}, ...spec }, "elsewhere")));
  const args = [MAIN, "trial", file, "--namespace", "shop", "--kubeconfig", kubeconfig, ...flags];
  const running = startProcess(process.execPath, args, { env: ISOLATED });
  onTestFinished(() => void running.kill());
  return {
    ...running,
    hears: () => waitFor(running.output, () => running.output().includes("The trial hears 2 workloads")),
  };
}

test("a team hears what its policy would block, by the kernel and by the agent, and nothing is denied", async () => {
  // Only the kernel's feed can tell of this node.
  scene.monitor.silent.add("aa");
  onTestFinished(() => scene.monitor.silent.clear());
  const act = { run: "/usr/bin/apt", args: "--token hunter2" };
  const stops = ["web", "api"].map((name) => keepDoing(scene, scene.sandbox.pods("shop", name)[0], act));
  const { code, stdout, output } = await trial(NO_APT, team.kubeconfig, "--for", "3s", "--json").exited;
  expect(new Set((await Promise.all(stops.map((stop) => stop()))).flat())).toEqual(new Set([true]));
  expect(code, output).toBe(1);
  const { hits, unheard } = JSON.parse(stdout);
  expect(hits.map(({ workload, resource }: any) => `${workload} ${resource}`).sort()).toEqual([
    "shop/Deployment/api /usr/bin/apt",
    "shop/Deployment/web /usr/bin/apt",
  ]);
  expect(unheard.filter(({ reason }: any) => reason !== "no-start")).toMatchObject([
    { workload: "shop/Deployment/api", reason: "unproved" },
  ]);
  expect(output).not.toContain("hunter2");
  expect(await leftovers(scene)).toEqual([]);
});

test("the next trial removes what a killed one left, and Ctrl-C leaves nothing", async () => {
  const spec = { file: { matchPaths: [{ path: "/etc/secret" }] } };
  const killed = trial(spec, scene.sandbox.kubeconfig, "--for", "20s");
  await killed.hears();
  await killed.kill();
  expect(await leftovers(scene)).toContain("shop");

  const { child, hears, exited } = trial(spec, scene.sandbox.kubeconfig, "--for", "1m");
  await hears();
  child.kill("SIGINT");
  expect(await exited).toMatchObject({ code: 3, stdout: expect.stringMatching(/^The trial is unfinished/) });
  expect(await leftovers(scene)).toEqual([]);
});
