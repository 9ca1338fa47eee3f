import { afterAll, beforeAll, describe, expect } from "vitest";
import { agentOn } from "../../sandbox/agent-containers.ts";
import { Api } from "../../sandbox/api.ts";
import { isConfined, isReady, podPath, startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack, ENFORCE_PACK, type Stack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { barePod, daemonSet, deployment, statefulSet } from "../../support/workloads.ts";
import { aLocalProfile } from "../../support/profile-name.ts";
import { blockApt, hasGap, mayRun } from "./blocking.ts";
import {
  CRDS,
  dryRunProfile,
  enforcerLabels,
  podUids,
  policiesIn,
  PROFILE,
  program,
  succeeds,
  WEBHOOK,
} from "./support.ts";

// One install from its first preview to its removal and return.

const WEBHOOK_SECRETS =
  "/api/v1/namespaces/kubearmor/secrets?fieldSelector=type=kubernetes.io/tls,metadata.name!=kubearmor-log-authority";
const onAppArmor = { nodeSelector: { "kubernetes.io/hostname": "apparmor" } };
const STARTUP = { key: "example.com/kubearmor", effect: "NoSchedule" };
const BASE = {
  excludeNamespaces: ["legacy"],
  injection: { exempt: ["shop/api"] },
  version: "v1.7.3",
  agent: { startupTaint: STARTUP.key },
};
const UPGRADED = { ...BASE, version: "v1.7.4", certificate: { validity: "90d" }, defaultPosture: { file: "block" } };
const RESTART = { namespaces: ["shop"], statefulSets: "restart", allowDowntime: ["shop/db"], soak: "200ms" };

const POLICY = `new SecurityPolicy("no-apt", {
  metadata: { name: "no-apt", namespace: "shop" },
  spec: { selector: { matchLabels: { app: "web" } }, process: { matchPaths: [{ path: "/usr/bin/apt" }] }, action: "Block" },
  rollout: false,
}, { dependsOn: armor.crds });
new k8s.core.v1.Secret("pull", { metadata: { name: "pull", namespace: armor.namespace } });`;

let sandbox: Sandbox;
let stack: Stack;
let fleet: string[];

const agents = () => sandbox.pods("kubearmor").filter((pod) => pod.metadata.labels["kubearmor-app"] === "kubearmor");
const labelled = (node: string, value: string) =>
  waitFor(`${node} to be labelled ${value}`, async () => (await enforcerLabels(sandbox))[node] === value);
const confinedIn = (namespace: string) =>
  [
    ...new Set(
      sandbox
        .pods(namespace)
        .filter(isConfined)
        .map((pod) => pod.metadata.labels.app),
    ),
  ].sort();

beforeAll(async () => {
  const taints = [{ key: "dedicated", value: "gpu", effect: "NoSchedule" }, STARTUP];
  const nodes = [
    { name: "apparmor" },
    { name: "bpf", enforcer: "bpf" },
    { name: "none", enforcer: "none", taints },
  ] as const;
  sandbox = await startSandbox({ nodes: [...nodes], audit: true });
  await Promise.all([
    sandbox.deploy("shop", [
      deployment("web", { pod: onAppArmor }),
      deployment("api", { pod: onAppArmor }),
      deployment("on-bpf", { pod: { nodeSelector: { "kubernetes.io/hostname": "bpf" } } }),
      statefulSet("db", { replicas: 1, pod: onAppArmor }),
    ]),
    sandbox.deploy("legacy", [daemonSet("old-cni", { container: { securityContext: { privileged: true } } })]),
    sandbox.deploy("storage", [daemonSet("csi", { container: { securityContext: { privileged: true } } })]),
  ]);
  fleet = await podUids(sandbox, "shop");
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(BASE, POLICY) });
});
afterAll(() => sandbox?.stop());

const test = story();
/** When the file is repeated on an older Kubernetes, it installs once and tries the webhook, the rights and the guards. */
const isWhole = FULL || !process.env.REPEAT;

describe("the first install", () => {
  test.runIf(isWhole)(
    "its preview passes the pack, changes nothing, and warns of what confinement may break",
    async () => {
      const output = await succeeds(stack.preview("--policy-pack", ENFORCE_PACK));
      expect(output).not.toMatch(/\[(advisory|mandatory)\]/);
      expect(output).toMatch(/privileged node agents.*: storage\/DaemonSet\/csi\. /);
      expect(output).not.toContain("Upstream's");
      expect(output).toMatch(/\d workloads are unprotected/);
      expect(await sandbox.api.find("/api/v1/namespaces/kubearmor")).toBeUndefined();
      expect(await sandbox.api.list(CRDS)).toEqual([]);
    },
  );

  test("one update installs it, with a policy, and no pod changes", async () => {
    const output = await succeeds(stack.up("--policy-pack", ENFORCE_PACK));
    expect(await dryRunProfile(sandbox, "shop", "apparmor")).toEqual(aLocalProfile("shop_probe_app"));
    expect(await podUids(sandbox, "shop")).toEqual(fleet);
    expect(output).toMatch(/workloads are unprotected: .*shop\/web/);
    expect(output).not.toMatch(/unprotected: .*shop\/on-bpf/);
    expect(output).toContain(`The startup taint ${STARTUP.key} keeps workloads off none. The agent has no enforcer`);
    expect(await sandbox.api.get(`${policiesIn("shop")}/no-apt`)).toMatchObject({ spec: { action: "Block" } });
  });

  test("a Secret in the output namespace waits for the namespace, and not for the agents that may need it", async () => {
    const { dependencies } = (await stack.state()).resources.find(({ urn }) => urn.endsWith("::pull"));
    expect(dependencies).toEqual([expect.stringContaining("NamespacePatch")]);
  });

  test("every node is labelled, a tainted one too, and the outputs say how", async () => {
    const expected = { apparmor: "apparmor", bpf: "bpf", none: "none" };
    const { enforcers, report } = await stack.outputs();
    expect(await enforcerLabels(sandbox)).toEqual(expected);
    expect(enforcers).toEqual(expected);
    const outcomeOf = (name) => report.workloads.find((workload) => workload.name === name)?.outcome;
    expect([outcomeOf("web"), outcomeOf("on-bpf")]).toEqual(["planned", "current"]);
  });

  test("new pods are confined, but not in an excluded namespace, nor when exempt", async () => {
    await sandbox.deploy("legacy", [barePod("new", { pod: onAppArmor })]);
    await sandbox.deploy("shop", [deployment("api-gateway", { replicas: 1, pod: onAppArmor })]);
    await sandbox.api.delete(podPath(sandbox.pods("shop", "api")[0]));
    await sandbox.settled("shop");
    expect(confinedIn("shop")).toEqual(["api-gateway"]);
    expect(confinedIn("legacy")).toEqual([]);
    expect((await sandbox.api.get(WEBHOOK)).webhooks[0].objectSelector).toEqual({});
    fleet = await podUids(sandbox, "shop");
  });

  test("older pods can be updated, and pods that upstream's webhook would get refused are admitted", async () => {
    const updated = await sandbox.api.patch(podPath(sandbox.pods("shop", "web")[0]), {
      metadata: { labels: { a: "b" } },
    });
    expect(isConfined(updated)).toBe(false);
    const pod = { nodeName: "apparmor" };
    for (const options of [
      { pod, container: { securityContext: { appArmorProfile: { type: "RuntimeDefault" } } } },
      { pod, annotations: { [PROFILE]: "" } },
      { pod, annotations: { "kubernetes.io/config.mirror": "1" } },
    ]) {
      const admitted = await sandbox.api.post("/api/v1/namespaces/shop/pods?dryRun=All", barePod("special", options));
      expect(admitted.metadata.annotations?.[PROFILE] ?? "").not.toContain("kubearmor");
    }
  });

  test("its accounts may read what they need, and may restart nothing", async () => {
    const allowed = async (part: string, verb: string, target: string) => {
      const [group, resource, subresource] = target.split("/");
      const user = `system:serviceaccount:kubearmor:kubearmor-${part}`;
      const attributes = target.startsWith("/apis")
        ? { nonResourceAttributes: { verb, path: target } }
        : { resourceAttributes: { verb, group, resource, subresource, namespace: "shop" } };
      const reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
      return (await sandbox.api.post(reviews, { spec: { user, ...attributes } })).status.allowed;
    };
    const workloads = [
      "apps/deployments",
      "apps/replicasets",
      "apps/daemonsets",
      "apps/statefulsets",
      "batch/jobs",
      "batch/cronjobs",
    ];
    const policies = ["", "host", "cluster", "network"].map(
      (kind) => `security.kubearmor.com/kubearmor${kind}policies`,
    );
    const reads = {
      agent: ["/pods", "/nodes", "/namespaces", "/configmaps", ...workloads, ...policies],
      controller: ["/pods", "/nodes", ...policies.slice(0, 2)],
    };
    const wrong = [];
    for (const [part, targets] of Object.entries(reads)) {
      for (const target of targets) {
        for (const verb of ["get", "list", "watch"])
          if (!(await allowed(part, verb, target))) wrong.push([part, verb, target]);
      }
      for (const target of ["/pods", "/pods/eviction", "apps/deployments/scale", ...workloads]) {
        for (const verb of ["create", "update", "patch", "delete", "deletecollection"]) {
          if (await allowed(part, verb, target)) wrong.push([part, verb, target]);
        }
      }
    }
    // A guard narrows this one to a single annotation; see labeller.test.ts.
    expect(wrong).toEqual([["agent", "patch", "/pods"]]);
    expect(await allowed("agent", "get", "/apis/apps")).toBe(true);
  });

  test("the certificate's keys are secrets in the state", async () => {
    const [secret] = await sandbox.api.list(WEBHOOK_SECRETS);
    const state = JSON.stringify(await stack.state());
    expect(state).toContain("BEGIN CERTIFICATE");
    expect(state).not.toContain("PRIVATE KEY");
    expect(state).not.toContain(secret.data["tls.key"]);
  });

  test.runIf(isWhole)("after a refresh, a second update would change nothing", async () => {
    await succeeds(stack.preview("--refresh", "--expect-no-changes"));
  });
});

describe("node labels, with no further update", () => {
  test("a pod that waits for a node with the startup taint starts there confined", async () => {
    await sandbox.nodes.add({ name: "fresh" });
    await labelled("fresh", "apparmor");
    const agent = agentOn(sandbox.nodes.get("fresh"));
    agent.stop();
    await labelled("fresh", "apparmor-pending");
    await sandbox.api.patch("/api/v1/nodes/fresh", { spec: { taints: [STARTUP] } });
    const pod = { nodeSelector: { "kubernetes.io/hostname": "fresh" } };
    await sandbox.apply(deployment("waiting", { replicas: 1, pod }), "batch");
    await waitFor("the pod to wait", () => sandbox.pods("batch").length > 0);
    await agent.start();
    await sandbox.settled("batch");
    expect(confinedIn("batch")).toEqual(["waiting"]);
    await sandbox.api.delete("/apis/apps/v1/namespaces/batch/deployments/waiting");
    await sandbox.nodes.remove("fresh");
  });

  test("follow a node that joins, an agent that dies, and a change of enforcer", async () => {
    await sandbox.nodes.add({ name: "late", taints: [{ key: "new", effect: "NoSchedule" }] });
    await labelled("late", "apparmor");
    await waitFor("injection on the new node", () => dryRunProfile(sandbox, "shop", "late"));

    const node = sandbox.nodes.get("late");
    agentOn(node).stop();
    await labelled("late", "apparmor-pending");
    await waitFor("injection to end", async () => !(await dryRunProfile(sandbox, "shop", "late")));

    node.enforcer = "bpf";
    await agentOn(node).start();
    await labelled("late", "bpf");
    await sandbox.nodes.remove("late");
    await sandbox.settled("kubearmor");
  });

  test("an agent's token can change only kubearmor.io labels, on its own node", async () => {
    const { name, uid } = agents().find((pod) => pod.spec.nodeName === "bpf").metadata;
    const { status } = await sandbox.api.post("/api/v1/namespaces/kubearmor/serviceaccounts/kubearmor-agent/token", {
      spec: { boundObjectRef: { apiVersion: "v1", kind: "Pod", name, uid } },
    });
    const bound = new Api({ ...sandbox.endpoint, token: status.token });
    const unbound = (await sandbox.serviceAccount("kubearmor", "kubearmor-agent")).api;
    const patch = (node: string, change: object, api = bound) => api.patch(`/api/v1/nodes/${node}?dryRun=All`, change);
    const own = { metadata: { labels: { "kubearmor.io/enforcer": "none" } } };

    expect((await patch("bpf", own)).metadata.labels).toMatchObject(own.metadata.labels);
    await expect(patch("apparmor", own)).rejects.toThrow("only its own node");
    await expect(patch("bpf", own, unbound)).rejects.toThrow("only its own node");
    for (const change of [
      { metadata: { labels: { team: "a" } } },
      { metadata: { labels: { "kubernetes.io/arch": null } } },
      { metadata: { labels: { "kubernetes.io/arch": "arm64" } } },
      { metadata: { annotations: { team: "a" } } },
      { metadata: { finalizers: ["example.com/hold"] } },
      { spec: { unschedulable: true } },
    ]) {
      await expect(patch("bpf", change), JSON.stringify(change)).rejects.toThrow("only kubearmor.io/* labels");
    }
    bound.close();
  });
});

describe.runIf(isWhole)("later updates", () => {
  test("an upgrade with a new certificate rolls the agents one by one, and keeps pods, policies and rules", async () => {
    const read = async () => ({
      policy: (await sandbox.api.get(`${policiesIn("shop")}/no-apt`)).metadata.uid,
      schema: (await sandbox.api.get(`${CRDS}/kubearmorpolicies.security.kubearmor.com`)).spec.versions[0].schema,
      caBundle: (await sandbox.api.get(WEBHOOK)).webhooks[0].clientConfig.caBundle,
      certificates: (await sandbox.api.list(WEBHOOK_SECRETS)).map(({ data }) => data["tls.crt"]),
    });
    const before = await read();
    let fewestReady = Infinity;
    const unsubscribe = sandbox.mirrors.pods.subscribe(
      () => (fewestReady = Math.min(fewestReady, agents().filter(isReady).length)),
    );
    const [confined] = sandbox.pods("shop", "api-gateway");
    await blockApt(sandbox, confined);
    stack.setProgram(program(UPGRADED, POLICY));
    expect(await hasGap(sandbox, confined, () => succeeds(stack.up()))).toBe(false);
    unsubscribe();

    const after = await read();
    expect(fewestReady).toBe(2);
    expect(agents().map((pod) => pod.spec.containers[0].image)).toEqual(
      Array(3).fill("docker.io/kubearmor/kubearmor:v1.7.4"),
    );
    expect(await podUids(sandbox, "shop")).toEqual(fleet);
    expect(after).toMatchObject({
      policy: before.policy,
      caBundle: before.caBundle,
      certificates: [expect.any(String)],
    });
    expect(after.certificates).not.toEqual(before.certificates);
    expect(after.schema).not.toEqual(before.schema);
    expect(await dryRunProfile(sandbox, "shop", "apparmor")).toBeDefined();
    const config = await sandbox.api.get("/api/v1/namespaces/kubearmor/configmaps/kubearmor-config");
    expect(config.data.defaultFilePosture).toBe("block");
  });

  test("a restart evicts each unconfined pod once, and only on AppArmor nodes", async () => {
    const watcher = await sandbox.watch("shop");
    const untouched = () =>
      ["on-bpf", "api"].flatMap((name) => sandbox.pods("shop", name).map((pod) => pod.metadata.uid));
    const before = untouched();
    stack.setProgram(program({ ...UPGRADED, restart: RESTART }, POLICY));
    await succeeds(stack.up());

    expect(await watcher.verdict()).toMatchObject({ brokenBudgets: [], replacedTwice: [] });
    expect(confinedIn("shop")).toEqual(["api-gateway", "db", "web"]);
    expect(untouched()).toEqual(before);
    const writes = sandbox
      .auditLog()
      .filter(({ write, name, resource }) => write && name === "db-0" && resource !== "events");
    expect(writes.map(({ resource }) => resource)).toEqual(["pods/eviction"]);
  });

  test("with injection off, a restart unconfines the fleet", async () => {
    const injection = { ...UPGRADED.injection, enabled: false };
    await sandbox.deploy("staging", [barePod("left", { pod: onAppArmor })]);
    const watcher = await sandbox.watch("shop");
    // The policy stays behind, as one that another stack or tool made would.
    await succeeds(
      stack.run(
        "state",
        "delete",
        "--yes",
        "--target-dependents",
        "urn:pulumi:test::test::kubearmor:index:SecurityPolicy::no-apt",
      ),
    );
    stack.setProgram(program({ ...UPGRADED, injection, restart: RESTART }));
    expect(await succeeds(stack.preview())).toContain("no policy applies to an unconfined pod");
    await succeeds(stack.up());
    expect(await watcher.verdict()).toMatchObject({ brokenBudgets: [], replacedTwice: [] });
    expect(confinedIn("shop")).toEqual([]);
  });
});

describe.runIf(isWhole)("removal", () => {
  let policy: string;

  test("destroy removes the webhook first, stops the agents gracefully, lifts every rule, and restarts nothing", async () => {
    policy = (await sandbox.api.get(`${policiesIn("shop")}/no-apt`)).metadata.uid;
    fleet = await podUids(sandbox, "shop");
    const [left] = sandbox.pods("staging");
    await blockApt(sandbox, left);
    const seen = sandbox.auditLog().length;
    const graces = new Set();
    const unsubscribe = sandbox.mirrors.pods.subscribe(({ metadata }) => {
      if (metadata.labels?.["kubearmor-app"] === "kubearmor") graces.add(metadata.deletionGracePeriodSeconds);
    });
    await succeeds(stack.destroy());
    unsubscribe();

    const deleted = sandbox
      .auditLog()
      .slice(seen)
      .filter(({ verb, name }) => verb === "delete" && /^kubearmor/.test(name));
    expect(deleted[0].resource).toBe("mutatingwebhookconfigurations");
    expect(graces).toContain(60);
    expect(mayRun(sandbox, left)).toBe(true);
    expect(await podUids(sandbox, "shop")).toEqual(fleet);
  });

  test("it leaves the CRDs and the policies, and no label, startup taint, record or namespace", async () => {
    expect((await sandbox.api.get("/api/v1/nodes/none")).spec.taints).toMatchObject([{ key: "dedicated" }]);
    expect(await sandbox.api.list(CRDS)).toHaveLength(4);
    expect(Object.values(await enforcerLabels(sandbox))).toEqual([undefined, undefined, undefined]);
    expect(await sandbox.api.list("/api/v1/configmaps?labelSelector=pulumi-kubearmor/run-record")).toEqual([]);
    expect(await sandbox.api.find("/api/v1/namespaces/kubearmor")).toBeUndefined();
  });

  test("new pods carry no annotation, and those still confined can be listed", async () => {
    const { planRestart } = await import("../../../sdk/index.ts");
    await sandbox.deploy("staging", [barePod("new", { pod: onAppArmor })]);
    expect(confinedIn("staging")).toEqual(["left"]);
    const { workloads } = await planRestart({ kubeconfig: sandbox.kubeconfig, until: { confined: false } });
    expect(workloads.filter(({ outcome }) => outcome !== "current").map(({ name }) => name)).toEqual(["left"]);
  });

  test.runIf(FULL)("installing again works, and finds the policies as they were", async () => {
    stack.setProgram(program({}));
    await succeeds(stack.up());
    expect(await dryRunProfile(sandbox, "shop", "apparmor")).toBeDefined();
    expect((await sandbox.api.get(`${policiesIn("shop")}/no-apt`)).metadata.uid).toBe(policy);
  });
});
