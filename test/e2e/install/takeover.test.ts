import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { policyDefinition } from "../../../components/objects/crds.ts";
import { installation } from "../../../components/lifecycle/install/installation.ts";
import { runRestart } from "../../../sdk/index.ts";
import { refusesAnnotatedBindings } from "../../../sdk/model/binding-support.ts";
import {
  isConfined,
  readManifests,
  startSandbox,
  waitFor,
  WEBHOOK_CONFIGURATION,
  type Sandbox,
} from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { lacksSharedManifests, sharedManifest } from "../../support/shared.ts";
import { story } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { refuseAdoption } from "./adoption.ts";
import {
  CRDS,
  dryRunProfile,
  enforcerLabels,
  fails,
  listCustom,
  podUids,
  policiesIn,
  PROFILE,
  program,
  succeeds,
} from "./support.ts";

const WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const IN_NAMESPACE = "namespaces/kubearmor";
const SECRETS = `/api/v1/${IN_NAMESPACE}/secrets`;
const RELEASE = { "meta.helm.sh/release-name": "ka", "meta.helm.sh/release-namespace": "kubearmor" };

const POLICY = {
  apiVersion: "security.kubearmor.com/v1",
  kind: "KubeArmorPolicy",
  metadata: { name: "no-apt" },
  spec: {
    selector: { matchLabels: { app: "web" } },
    process: { matchPaths: [{ path: "/usr/bin/apt" }] },
    action: "Block",
  },
};

/** Helm's record of a release, in Helm's own encoding. */
const helmRecord = (chart: string) => ({
  apiVersion: "v1",
  kind: "Secret",
  type: "helm.sh/release.v1",
  metadata: { name: "sh.helm.release.v1.ka.v1", labels: { owner: "helm", name: "ka" } },
  stringData: { release: gzipSync(JSON.stringify({ chart: { metadata: { name: chart } } })).toString("base64") },
});

/** A CRD as another installer left it: with a schema that is not ours. */
const foreignDefinition = ([kind, scope]: string[]) => {
  const plural = kind!.toLowerCase().replace(/y$/, "ies");
  const spec = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  const schema = { openAPIV3Schema: { type: "object", properties: { spec } } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.security.kubearmor.com` },
    spec: {
      group: "security.kubearmor.com",
      scope,
      names: { kind, plural },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  };
};

const KINDS = [
  ["KubeArmorPolicy", "Namespaced"],
  ["KubeArmorClusterPolicy", "Cluster"],
  ["KubeArmorHostPolicy", "Cluster"],
  ["KubeArmorNetworkPolicy", "Cluster"],
];

const OLD_INSTALLS = [
  { name: "minimal CRDs", skip: false, crds: () => KINDS.map(foreignDefinition) },
  {
    name: "upstream's CRDs",
    skip: !FULL || lacksSharedManifests,
    crds: () => readManifests(sharedManifest("kubearmor/crds.yaml")),
  },
];

describe.for(OLD_INSTALLS.filter(({ skip }) => !skip))("taking over, with $name", ({ crds }) => {
  let sandbox: Sandbox;
  let stack: Stack;
  let kept: object;

  const names = async (path: string) => (await sandbox.api.list(path)).map(({ metadata }) => metadata.name);
  const survivors = async () => ({
    pods: await podUids(sandbox, "shop"),
    policies: (await listCustom(sandbox, policiesIn("shop"))).map(({ metadata, spec }) => [metadata.uid, spec]),
  });

  const context: any = { log: { info() {} }, signal: new AbortController().signal };
  const inputs = () => ({
    connection: { kubeconfig: sandbox.kubeconfig },
    namespace: "kubearmor",
    createNamespace: true,
    manageCrds: true,
    strictCrds: true,
    takeOver: true,
    stated: [],
    readyTimeout: "3m",
    daemonSets: [],
  });
  /** The first step of an update, without Pulumi. */
  const claim = (changes = {}) => installation.create({ ...inputs(), ...changes }, context);

  beforeAll(async () => {
    sandbox = await startSandbox({ nodes: 1, audit: true });
  });
  afterAll(() => sandbox?.stop());

  const test = story();

  test("what is said to be managed elsewhere has to be there", async () => {
    await expect(claim({ createNamespace: false })).rejects.toThrow("there is no namespace kubearmor");
    await expect(claim({ manageCrds: false })).rejects.toThrow(
      "the cluster lacks kubearmorpolicies.security.kubearmor.com",
    );
  });

  test("CRDs that would hide a field of a stored policy are refused", async () => {
    const path = `${policiesIn("default")}/no-apt`;
    const [{ metadata }] = await sandbox.apply(policyDefinition("KubeArmorPolicy", "v1.8.0"));
    await waitFor("the CRD to be served", () => sandbox.api.collectionOf(POLICY));
    await sandbox.apply({ ...POLICY, spec: { process: { matchPaths: [{ path: "/bin/sh", newer: true }] } } });
    await expect(claim()).rejects.toThrow("KubeArmorPolicy default/no-apt (process.matchPaths.0.newer)");
    await expect(claim({ strictCrds: false })).resolves.toMatchObject({ ownsNamespace: true });
    await sandbox.api.delete(path);
    await sandbox.api.delete(`${CRDS}/${metadata.name}`);
    await waitFor("the CRD to go", async () => (await names(CRDS)).length === 0);
  });

  test("from the operator: it is stopped first, then its webhook goes, then the rest, and the CRDs are let go", async () => {
    await sandbox.apply(await crds());
    await sandbox.deploy("older", deployment("web"));
    await sandbox.installKubeArmor({ likeHelm: true });
    // A current API server would refuse the Binding by which upstream's controller adds the profile.
    const annotations = { [PROFILE]: "localhost/kubearmor-shop-web-app" };
    await sandbox.deploy("shop", [deployment("web", { annotations }), POLICY]);
    kept = await survivors();
    const labels = { "kubearmor-app": "kubearmor-operator" };
    const [operator] = await sandbox.deploy("kubearmor", [
      deployment("kubearmor-operator", {
        replicas: 1,
        labels,
        annotations: { [PROFILE]: "unconfined" },
        metadata: { annotations: RELEASE },
      }),
      helmRecord("kubearmor-operator"),
    ]);
    const ownerReferences = [
      { apiVersion: "apps/v1", kind: "Deployment", name: "kubearmor-operator", uid: operator.metadata.uid },
    ];
    for (const path of [
      `/apis/apps/v1/${IN_NAMESPACE}/daemonsets/kubearmor`,
      ...(await names(CRDS)).map((name) => `${CRDS}/${name}`),
    ]) {
      await sandbox.api.patch(path, { metadata: { ownerReferences } });
    }
    await sandbox.apply({ apiVersion: "v1", kind: "Secret", metadata: { name: "kubearmor-pull" } }, "kubearmor");

    const role = (name, annotations?) => ({
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRole",
      metadata: { name, annotations },
    });
    await sandbox.apply([
      role("kubearmor-controller-clusterrole"),
      role("kubearmor-operator-manage-relay-clusterrole", RELEASE),
      role("kubearmor-viewers"),
    ]);

    await expect(claim({ takeOver: false })).rejects.toThrow("Deployment kubearmor/kubearmor-operator");
    expect(sandbox.auditLog().filter(({ write }) => write)).toEqual([]);
    expect(await claim()).toMatchObject({ ownsNamespace: false });

    const steps = sandbox
      .auditLog()
      .filter(({ write, resource }) => write && /^(deployments|daemonsets|mutating)/.test(resource));
    expect(steps.slice(0, 2)).toMatchObject([
      { name: "kubearmor-operator", body: { spec: { replicas: 0 } } },
      { name: WEBHOOK_CONFIGURATION },
    ]);
    // Until the end, an interrupted takeover can be found again.
    const deletions = sandbox.auditLog().filter(({ verb }) => verb === "delete");
    expect(deletions.slice(-2).map(({ resource, name }) => `${resource}/${name}`)).toEqual([
      "daemonsets/kubearmor",
      "deployments/kubearmor-operator",
    ]);
    expect(await names(`/api/v1/${IN_NAMESPACE}/pods`)).toEqual([]);
    expect(await names(SECRETS)).toEqual(["kubearmor-pull"]);
    const roles = await names("/apis/rbac.authorization.k8s.io/v1/clusterroles");
    expect(roles.filter((name) => /^kubearmor-(controller|operator|viewers)/.test(name))).toEqual([
      "kubearmor-viewers",
    ]);
    expect(await enforcerLabels(sandbox)).toEqual({ "node-1": undefined });
    expect((await sandbox.api.list(CRDS)).map(({ metadata }) => metadata.ownerReferences)).toEqual(
      Array(4).fill(undefined),
    );
    expect(await survivors()).toEqual(kept);
  });

  test("from a release that holds more than KubeArmor is refused", async () => {
    await sandbox.installKubeArmor({ likeHelm: true });
    for (const name of await names(CRDS))
      await sandbox.api.patch(`${CRDS}/${name}`, { metadata: { annotations: RELEASE } });
    await sandbox.apply(helmRecord("platform"), "kubearmor");
    await expect(claim()).rejects.toThrow("part of the Helm release kubearmor/ka");
    expect(await names(WEBHOOKS)).toEqual([WEBHOOK_CONFIGURATION]);
  });

  test("no restart begins under upstream's controller where its Bindings are refused, or are not registered", async () => {
    const before = await podUids(sandbox, "older");
    const restart = () =>
      runRestart({
        kubeconfig: sandbox.kubeconfig,
        namespaces: ["older"],
        until: { confined: true },
        injector: { kubearmor: { webhook: WEBHOOK_CONFIGURATION } },
        podTimeout: "5s",
      });
    if (refusesAnnotatedBindings((await sandbox.api.get("/version")).gitVersion)) {
      await expect(restart()).rejects.toThrow(/cannot be bound.*may not add AppArmor.*takeOver/);
    }
    const path = `${WEBHOOKS}/${WEBHOOK_CONFIGURATION}`;
    const { webhooks } = await sandbox.api.get(path);
    webhooks[0].rules[0].resources = ["pods"];
    await sandbox.api.patch(path, { webhooks });
    await expect(restart()).rejects.toThrow(/not registered for Bindings.*takeOver/);
    expect(await podUids(sandbox, "older")).toEqual(before);
  });

  test("is refused while another tool manages it, a node is down, or the stack was made for another cluster", async () => {
    const agents = `/apis/apps/v1/${IN_NAMESPACE}/daemonsets/kubearmor`;
    await sandbox.apply(helmRecord("kubearmor"), "kubearmor");
    await sandbox.api.patch(`${agents}?fieldManager=pulumi-kubernetes-1a2b3c4d`, {
      metadata: { labels: { stack: "old" } },
    });
    await expect(claim()).rejects.toThrow(
      /Pulumi manages it.*annotate -n kubearmor daemonset kubearmor pulumi-kubearmor\/released=true/,
    );
    await sandbox.api.patch(agents, { metadata: { annotations: { "pulumi-kubearmor/released": "true" } } });

    await sandbox.nodes.lose(await sandbox.nodes.add({ name: "dead" }));
    await expect(claim()).rejects.toThrow("With dead not Ready");
    await sandbox.nodes.remove("dead");

    const elsewhere = { ...inputs(), clusterUid: "another", ownsNamespace: true };
    await expect(installation.update(elsewhere, inputs(), context)).rejects.toThrow("now leads to another cluster");
    expect(await names(WEBHOOKS)).toEqual([WEBHOOK_CONFIGURATION]);
  });

  test("from the chart: refused in the preview; with takeOver, no policy and no workload pod changes", async () => {
    const config = {
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: { name: "kubearmor-config" },
      data: { defaultFilePosture: "block" },
    };
    await sandbox.apply([helmRecord("kubearmor"), config], "kubearmor");
    stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program({}) });
    expect(await fails(stack.preview())).toMatch(/already installed: Helm release kubearmor\/ka.*Set takeOver: true/s);

    await expect(claim()).rejects.toThrow('To keep them, set defaultPosture.file: "block"');
    expect(await names(WEBHOOKS)).toEqual([WEBHOOK_CONFIGURATION]);

    // Whoever installed it chose a name that is one of ours.
    await sandbox.apply({
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRole",
      metadata: { name: "kubearmor-agent" },
    });
    await refuseAdoption(sandbox);
    stack.setProgram(program({ takeOver: true, defaultPosture: { file: "block" } }));
    expect(await succeeds(stack.up())).toContain("defaultFilePosture=block");
    expect(await survivors()).toEqual(kept);
    expect(sandbox.pods("shop").every(isConfined)).toBe(true);
    expect(await names(WEBHOOKS)).toEqual(["kubearmor"]);
    expect(await names(`${SECRETS}?labelSelector=owner=helm`)).toEqual([]);
    expect(await dryRunProfile(sandbox, "shop", "node-1")).toBeDefined();
    await expect(claim()).rejects.toThrow("Another stack or component of this package made it");
  });

  test.runIf(FULL)("destroy then keeps the namespace, which was there before", async () => {
    await succeeds(stack.destroy());
    await waitFor("the install's pods to go", () => sandbox.pods("kubearmor").length === 0);
    expect(await names(SECRETS)).toEqual(["kubearmor-pull"]);
    expect(await survivors()).toEqual(kept);
  });
});
