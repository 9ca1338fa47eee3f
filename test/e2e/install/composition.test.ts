import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { checkObjects } from "../../../sdk/rules/check.ts";
import { isConfined, readManifests, startSandbox, type Sandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { simulateCertManager } from "./cert-manager.ts";
import { CRDS, dryRunProfile, fails, listCustom, podUids, program, QUICK, succeeds, WEBHOOK } from "./support.ts";

const IMPORTS = `
  import * as k8s from "@pulumi/kubernetes";
  import * as pulumi from "@pulumi/pulumi";
  import { Agent, Controller, KubeArmor, SecurityPolicy, Webhook } from "pulumi-kubearmor";
`;

/** A dynamic provider as source text, since serialising one takes longer than the rest of a preview. */
const ECHO_PROVIDER = `exports.handler = () => ({
  create: async ({ given }) => ({ id: "cluster", outs: { kubeconfig: given } }),
  update: async (_id, _olds, { given }) => ({ outs: { kubeconfig: given } }),
});`;

async function ownSandbox(options = {}): Promise<Sandbox> {
  const sandbox = await startSandbox({ nodes: 1, ...options });
  onTestFinished(() => sandbox.stop());
  return sandbox;
}

test("with renderYamlToDirectory, the parts used apart write a whole install, and need no cluster", async () => {
  const home = temporaryDirectory("home");
  const directory = path.join(home, "rendered");
  const opts = `const opts = { provider: new k8s.Provider("yaml", { renderYamlToDirectory: ${JSON.stringify(directory)} }) };`;
  const parts = `${IMPORTS} ${opts}
      const agent = new Agent("parts", { environment: "k3s" }, opts);
      const controller = new Controller("parts", { agent: agent.ref, certificate: { certManager: true } }, opts);
      new Webhook("parts", { controller: controller.ref }, opts);
      new SecurityPolicy("all", { kind: "KubeArmorClusterPolicy", metadata: { name: "all" }, spec: { action: "Audit", process: { matchPaths: [{ path: "/usr/bin/apt" }] } } }, opts);`;
  const stack = await createStack({
    env: { KUBECONFIG: undefined, HOME: home }, // The provider refuses to render while it has a kubeconfig.
    program: `${IMPORTS} ${opts} new KubeArmor("armor", { certificate: { certManager: true } }, opts);`,
  });
  expect(await fails(stack.up())).toMatch(/logTls: .* would render the log feeds' private keys .* agent.tlsSecret/);
  expect(globSync(path.join(directory, "**/*.yaml"))).toEqual([]);

  stack.setProgram(parts);
  expect(await succeeds(stack.up())).toMatch(
    /warning: The Secrets kubearmor-log-.* are rendered with their private keys/,
  );

  const objects = (await Promise.all(globSync(path.join(directory, "**/*.yaml")).map(readManifests))).flat();
  const count = (kind) => objects.filter((object) => object.kind === kind).length;
  const kinds = [
    "CustomResourceDefinition",
    "Namespace",
    "DaemonSet",
    "Deployment",
    "Certificate",
    "Secret",
    "PriorityClass",
    "MutatingWebhookConfiguration",
    "KubeArmorClusterPolicy",
  ];
  expect(kinds.map(count)).toEqual([4, 1, 1, 1, 2, 2, 2, 1, 1]);
  // Nobody would delete the pods of an OnDelete DaemonSet.
  expect(objects.find(({ kind }) => kind === "DaemonSet").spec.updateStrategy.type).toBe("RollingUpdate");
  expect(checkObjects(objects)).toEqual([]);
});

describe("a cluster that the same stack makes, with two kinds of node", () => {
  let sandbox: Sandbox;
  let stack: Stack;

  const GROUP = "eks.amazonaws.com/nodegroup";
  const RESTART = { soak: "100ms" };
  const daemonSets = async () =>
    (await sandbox.api.list("/apis/apps/v1/daemonsets")).map(({ metadata, status }) => [
      metadata.name,
      status.numberReady,
    ]);

  /** The kubeconfig is the output of a resource, and so is unknown until that has been made. */
  const withCluster = (args: object, kubeconfig = sandbox.kubeconfig, more = "") => `${IMPORTS}
    const __provider = ${JSON.stringify(ECHO_PROVIDER)};
    const given = ${JSON.stringify(readFileSync(kubeconfig, "utf8"))};
    const cluster = new pulumi.CustomResource("pulumi-nodejs:dynamic:Resource", "cluster", { __provider, given, kubeconfig: undefined });
    const provider = new k8s.Provider("cluster", { kubeconfig: cluster.kubeconfig });
    const mirror = { registry: pulumi.secret("hush.example/kubearmor"), images: { node: "mirror.example/node:24" } };
    const armor = new KubeArmor("armor", { clusterName: cluster.id, ...mirror, ...${JSON.stringify(args)} }, { provider });
    export const { report, enforcers } = armor;
    ${more}`;

  beforeAll(async () => {
    const rocket = {
      name: "rocket",
      enforcer: "bpf",
      labels: { [GROUP]: "rocket" },
      nodeInfo: { osImage: "Bottlerocket OS 1.26.1" },
    } as const;
    sandbox = await startSandbox({ nodes: [{ name: "plain", labels: { [GROUP]: "plain" } }, rocket] });
    await sandbox.deploy("shop", [deployment("web", { pod: { nodeSelector: { [GROUP]: "plain" } } })]);
    stack = await createStack({ program: "" });
  });
  afterAll(() => sandbox?.stop());

  const test = story();

  test("a misspelt field fails the first preview, though the arguments beside it are unknown", async () => {
    const policy = `new SecurityPolicy("p", { metadata: { name: cluster.id }, spec: { file: { matchPath: [] } } }, { provider });`;
    stack.setProgram(withCluster({}, undefined, policy));
    expect(await fails(stack.preview())).toMatch(
      /SecurityPolicy "p" is not valid:\s+spec.file.matchPath: no such field/,
    );
  });

  test("the first preview shows the install, and says why it has no plan", async () => {
    stack.setProgram(withCluster({ restart: RESTART }));
    const output = await succeeds(stack.preview());
    expect(output).toMatch(/DaemonSet armor-agent create/);
    expect(output).toMatch(/PriorityClass armor-agent create/);
    expect(output).toMatch(/Secret armor-log-certificates create/);
    expect(output).toMatch(/MutatingWebhookConfiguration armor create/);
    expect(output).toContain("the kubeconfig is not known until the update");
  });

  test("if an agent never becomes ready, the update fails with no webhook registered and nothing restarted", async ({
    afterStep,
  }) => {
    const before = await podUids(sandbox, "shop");
    const undo = sandbox.behave(
      (pod) => pod.metadata.namespace === "kubearmor" && pod.spec.nodeName === "rocket" && { neverReady: true },
    );
    afterStep(undo);
    stack.setProgram(withCluster({ restart: RESTART, readyTimeout: "3s" }));
    expect(await fails(stack.up())).toMatch(
      /kubearmor-auto-bottlerocket has 0 of 1 agent ready\. Its pod \S+ on node rocket is not Ready/,
    );
    expect(await sandbox.api.find(WEBHOOK)).toBeUndefined();
    expect(await podUids(sandbox, "shop")).toEqual(before);
  });

  test("once it is ready, the next update finishes, with an agent of its own for the nodes that differ", async () => {
    for (const pod of sandbox.pods("kubearmor", "kubearmor-auto-bottlerocket"))
      sandbox.kubelets.change(pod, { startMs: 0 });
    stack.setProgram(withCluster({ restart: RESTART }));
    await succeeds(stack.up());
    expect(await daemonSets()).toEqual([
      ["kubearmor", 1],
      ["kubearmor-auto-bottlerocket", 1],
    ]);
    expect(sandbox.pods("shop").map(isConfined)).toEqual([true, true]);
    expect((await stack.outputs()).enforcers).toEqual({ plain: "apparmor", rocket: "bpf" });
  });

  test("its secret registry reaches the pods, and is encrypted in the state", async () => {
    expect(sandbox.pods("kubearmor", "kubearmor")[0].spec.containers[0].image).toMatch(/^hush\.example\/kubearmor\//);
    expect(JSON.stringify(await stack.state())).not.toContain("hush.example");
  });

  test.runIf(FULL)("new credentials, a new version and a pool that goes start no run", async () => {
    sandbox.webhook.setMode("inert");
    await sandbox.deploy("shop", [deployment("slipped", { pod: { nodeSelector: { [GROUP]: "plain" } } })]);
    sandbox.webhook.setMode("up");
    const before = await podUids(sandbox, "shop");
    const { kubeconfig } = await sandbox.user("deployer");
    stack.setProgram(
      withCluster({ restart: RESTART, version: "v1.7.3", environment: "eks", agent: { rollout: QUICK } }, kubeconfig),
    );
    await succeeds(stack.up());
    expect(await daemonSets()).toEqual([["kubearmor", 2]]);
    expect(await podUids(sandbox, "shop")).toEqual(before);

    stack.setProgram(withCluster({ restart: RESTART, namespace: "elsewhere" }, kubeconfig));
    expect(await fails(stack.preview())).toContain("an install cannot move");
  });
});

describe.runIf(FULL)("the long forms", { timeout: 900_000 }, () => {
  test("the platform example installs two clusters, previews no change, and leaves only the CRDs", async () => {
    const [production, edge] = await Promise.all([ownSandbox(), ownSandbox()]);
    for (const sandbox of [production, edge]) await sandbox.deploy("shop", [deployment("web")]);
    const kubeconfigs = { productionKubeconfig: production.kubeconfig, edgeKubeconfig: edge.kubeconfig };
    const stack = await createStack({
      directory: path.join(ROOT, "examples/platform"),
      config: { ...kubeconfigs, soak: "100ms", trial: "0s", bake: "0s" },
    });
    await edge.api.patch("/api/v1/namespaces/shop", { metadata: { labels: { confined: "true" } } });
    await succeeds(stack.up());

    expect([production, edge].map((sandbox) => sandbox.pods("shop").map(isConfined))).toEqual([
      [true, true],
      [false, false],
    ]);
    expect(production.pods("kubearmor", "kubearmor-relay")).toHaveLength(1);
    expect(await dryRunProfile(edge, "shop", "node-1")).toBeDefined();
    expect(await dryRunProfile(edge, "default", "node-1")).toBeUndefined();
    for (const sandbox of [production, edge]) {
      expect(await listCustom(sandbox, "/apis/security.kubearmor.com/v1/kubearmorclusterpolicies")).toHaveLength(1);
    }
    await succeeds(stack.preview("--expect-no-changes"));
    await succeeds(stack.destroy());
    for (const { api } of [production, edge]) {
      expect([await api.find(WEBHOOK), (await api.list(CRDS)).length]).toEqual([undefined, 4]);
    }
  });

  test("a restart whose kubeconfig leads to another cluster than the install is refused", async () => {
    const [installed, other] = await Promise.all([ownSandbox({ nodes: [{ enforcer: "none" }] }), ownSandbox()]);
    await other.deploy("shop", [deployment("web")]);
    await other.installKubeArmor();
    const before = await podUids(other, "shop");
    const stack = await createStack({
      kubeconfig: installed.kubeconfig,
      program: program({ kubeconfig: other.kubeconfig, restart: {} }),
    });
    const output = await fails(stack.up());
    expect(output).toContain("does not hold the webhook that this stack registered");
    expect(output).toContain("No node has an enforcer");
    expect(await podUids(other, "shop")).toEqual(before);
  });

  test("with cert-manager, the webhook works, its key stays out of the state, and the injected CA is no drift", async () => {
    const sandbox = await ownSandbox();
    onTestFinished(await simulateCertManager(sandbox));
    const stack = await createStack({
      kubeconfig: sandbox.kubeconfig,
      program: program({ certificate: { certManager: true } }),
    });
    await succeeds(stack.up());
    expect(await dryRunProfile(sandbox, "default", "node-1")).toBeDefined();
    const urns = (await stack.state()).resources.map(({ urn }) => urn);
    expect(urns.join()).not.toMatch(/Secret::armor-certificate|kubearmor:Certificate/);
    await succeeds(stack.preview("--refresh", "--expect-no-changes"));
  });
});
