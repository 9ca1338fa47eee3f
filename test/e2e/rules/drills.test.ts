// Each drill causes the outage that a finding foretells, makes the edit that its message gives, and sees it end.

import path from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { KUBERNETES } from "../../../scripts/toolchain/tools.js";
import { checkWebhooks } from "../../../sdk/rules/webhooks/index.ts";
import { isReady, podPath, type Sandbox, startSandbox, waitFor, WEBHOOK_CONFIGURATION } from "../../sandbox/index.ts";
import { startProcess } from "../../support/processes.ts";
import { barePod, daemonSet, deployment } from "../../support/workloads.ts";
import { command } from "../../unit/rules/command.ts";
import {
  conditions,
  except,
  mutating,
  NAME,
  namespace,
  on,
  service,
  term,
  validating,
  verdictOf,
} from "../../unit/rules/objects.ts";
import { type Backend, outcomeOf, startBackend } from "./backend.ts";

let sandbox: Sandbox;
let backend: Backend;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 1, audit: true });
  backend = await startBackend(sandbox);
});
afterAll(() => (backend?.stop(), sandbox?.stop()));

function adviceOn(rule: string, ...objects: object[]): string {
  const finding = checkWebhooks(objects).find((finding) => finding.rule === rule);
  expect(finding?.severity).toBe("block");
  return finding!.message;
}

function addExclusion(configuration: any, advice: string) {
  const term = JSON.parse(/add (\{.*\}) to namespaceSelector.matchExpressions/.exec(advice)![1]!);
  const [webhook] = configuration.webhooks;
  webhook.namespaceSelector = { matchExpressions: [...(webhook.namespaceSelector?.matchExpressions ?? []), term] };
}

/** Deletes a workload's pods, and waits until its controller reports that the webhook stops their replacements. */
async function loseForGood(namespace: string, workload: string) {
  await Promise.all(sandbox.pods(namespace, workload).map((pod) => sandbox.api.delete(podPath(pod))));
  await waitFor(`${workload} to be locked out`, async () => {
    const events = await sandbox.api.list(`/api/v1/namespaces/${namespace}/events?fieldSelector=reason=FailedCreate`);
    return events.some(({ message }) => message.includes("failed calling webhook"));
  });
}

const comesBack = (namespace: string, workload: string) =>
  waitFor(`${workload} to come back`, () => sandbox.pods(namespace, workload).some(isReady));

const hang = () => new Promise(() => {});

test.for(["Fail", "Ignore"])("mutating-delete: under %s, a patch makes a pod undeletable", async (failurePolicy) => {
  const name = failurePolicy.toLowerCase();
  await sandbox.deploy(name, barePod("stuck"));
  const configuration = mutating("labeller", {
    failurePolicy,
    clientConfig: backend.serve((pod) => (pod.metadata.labels.seen = "yes")),
    rules: [on("CREATE DELETE", "pods")],
    namespaceSelector: term(NAME, "In", name),
  });
  const remove = () => sandbox.api.request("DELETE", `/api/v1/namespaces/${name}/pods/stuck`);
  expect(adviceOn("mutating-delete", configuration)).toContain("take DELETE out of operations");
  await backend.register(configuration);
  expect((await remove()).body.message).toContain("attempted to modify the object, which is not supported");

  configuration.webhooks[0].rules[0].operations = ["CREATE"];
  await backend.register(configuration);
  expect((await remove()).code).toBe(200);
  expect(checkWebhooks([configuration])).toEqual([]);
  await backend.unregister(configuration);
});

test("system-lockout: with the backend down, the network's pods and new nodes stay away", async () => {
  await sandbox.deploy("kube-system", daemonSet("network"));
  const configuration = validating("gate", { clientConfig: backend.serve(), rules: [on("CREATE", "pods nodes")] });
  const join = () => sandbox.api.request("POST", "/api/v1/nodes?dryRun=All", { metadata: { name: "joining" } });
  const advice = adviceOn("system-lockout", configuration);
  await backend.register(configuration);
  await loseForGood("kube-system", "network");
  expect(sandbox.pods("kube-system", "network").filter(isReady)).toEqual([]);
  expect((await join()).code).toBe(500);

  addExclusion(configuration, advice);
  await backend.register(configuration);
  await comesBack("kube-system", "network");
  // Half of the advice is not enough, and the rule knows it.
  expect((await join()).code).toBe(500);
  expect(adviceOn("system-lockout", configuration)).toContain("take nodes out of its rules or set scope: Namespaced");

  configuration.webhooks[0].rules[0].scope = "Namespaced";
  await backend.register(configuration);
  expect((await join()).code).toBe(201);
  expect(checkWebhooks([configuration])).toEqual([]);
  await backend.unregister(configuration);
});

test("system-lockout: a condition on request.namespace refuses nodes while the backend is healthy", async () => {
  const configuration = validating("careless", {
    clientConfig: backend.serve(() => {}),
    rules: [on("CREATE", "pods nodes")],
    matchConditions: conditions("request.namespace != 'kube-system'"),
  });
  const join = () => sandbox.api.request("POST", "/api/v1/nodes?dryRun=All", { metadata: { name: "joining" } });
  expect(adviceOn("system-lockout", configuration)).toContain("guard the field with has()");
  await backend.register(configuration);
  expect((await join()).body.message).toContain("no such key: namespace");

  configuration.webhooks[0].matchConditions = conditions(
    "has(request.namespace) && request.namespace != 'kube-system'",
  );
  await backend.register(configuration);
  expect((await join()).code).toBe(201);
  expect(checkWebhooks([configuration])).toEqual([]);
  await backend.unregister(configuration);
});

test.for([
  ["nodes", "!('system:nodes' in request.userInfo.groups)"],
  ["annotated", "!has(object.metadata.annotations) || !('skip' in object.metadata.annotations)"],
] as const)(
  "system-lockout: a condition that skips %s leaves the network's pods locked out",
  async ([name, expression]) => {
    await sandbox.deploy(name, daemonSet("network"));
    const configuration = validating(name, {
      clientConfig: backend.serve(),
      rules: [on("CREATE", "pods")],
      namespaceSelector: term(NAME, "In", name),
      matchConditions: conditions(expression),
    });
    const judge = () => checkWebhooks([configuration], { criticalNamespaces: [name] });
    expect(verdictOf(judge())).toBe("block:system-lockout");
    await backend.register(configuration);
    await loseForGood(name, "network");
    expect(sandbox.pods(name, "network").filter(isReady)).toEqual([]);

    addExclusion(configuration, judge()[0]!.message);
    await backend.register(configuration);
    await comesBack(name, "network");
    expect(judge()).toEqual([]);
    await backend.unregister(configuration);
  },
);

test("self-lockout: a Service whose EndpointSlices its own webhook guards never learns of its new pod", async () => {
  let endpoints: any[] = [];
  // As through kube-proxy, the test's server answers just while a slice lists a pod that is running.
  const isUp = () =>
    sandbox
      .pods("sliced")
      .some(({ metadata }) => endpoints.some((it) => it.conditions.ready && it.targetRef.uid === metadata.uid));
  async function isReachable() {
    const slices = await sandbox.api.list("/apis/discovery.k8s.io/v1/namespaces/sliced/endpointslices");
    endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
    return isUp();
  }
  const configuration = validating("sliced", {
    clientConfig: { service: { namespace: "sliced", name: "backend" } },
    rules: [on("CREATE UPDATE", "endpointslices", "discovery.k8s.io")],
    namespaceSelector: term(NAME, "In", "sliced", "shop"),
  });
  const clientConfig = backend.serve(() => {}, isUp);
  const register = () =>
    backend.register({ ...configuration, webhooks: [{ ...configuration.webhooks[0], clientConfig }] });
  const advice = adviceOn("self-lockout", configuration);
  await sandbox.deploy("sliced", [
    deployment("backend", { replicas: 1 }),
    { ...service(), metadata: { name: "backend" } },
  ]);
  await waitFor("the backend to be reachable", isReachable);
  await register();

  const [lost] = sandbox.pods("sliced");
  await sandbox.api.delete(podPath(lost));
  await waitFor("a new pod", () =>
    sandbox.pods("sliced").some((pod) => isReady(pod) && pod.metadata.uid !== lost.metadata.uid),
  );
  await waitFor("the controller to be refused", async () => {
    const events = await sandbox.api.list(
      "/api/v1/namespaces/sliced/events?fieldSelector=reason=FailedToUpdateEndpointSlices",
    );
    return events.some(({ message }) => message.includes("failed calling webhook"));
  });
  expect(await isReachable()).toBe(false);

  addExclusion(configuration, advice);
  await register();
  await waitFor("the backend to be reachable again", isReachable);
  expect(checkWebhooks([configuration])).toEqual([]);
  await backend.unregister(configuration);
});

test("self-lockout: while a webhook on tokens is down, its own pod gets none", async () => {
  await sandbox.deploy("tokens", barePod("backend"));
  const [{ metadata }] = sandbox.pods("tokens");
  // What a kubelet sends before it starts a pod. The simulated ones start it without.
  const askForToken = () =>
    sandbox.api.request("POST", "/api/v1/namespaces/tokens/serviceaccounts/default/token", {
      spec: { boundObjectRef: { apiVersion: "v1", kind: "Pod", name: metadata.name, uid: metadata.uid } },
    });
  const configuration = validating("tokens", {
    clientConfig: { service: { namespace: "tokens", name: "backend" } },
    rules: [on("CREATE", "serviceaccounts/token")],
    namespaceSelector: term(NAME, "In", "tokens", "shop"),
    // Its pod has this label, but a TokenRequest does not.
    objectSelector: term("app", "NotIn", "backend"),
  });
  const advice = adviceOn("self-lockout", configuration);
  await backend.register(configuration);
  expect((await askForToken()).body.message).toContain("failed calling webhook");

  addExclusion(configuration, advice);
  await backend.register(configuration);
  expect((await askForToken()).code).toBe(201);
  expect(checkWebhooks([configuration])).toEqual([]);
  await backend.unregister(configuration);
});

test("lease-timeout: a hanging webhook that fails open unseats a real controller manager", async () => {
  const binary = path.join(await ensureTool(`kubernetes-${KUBERNETES}`), "kube-controller-manager");
  const lease = (name: string) =>
    sandbox.api.find(`/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${name}`);
  const lead = (name: string) =>
    startProcess(binary, [
      `--kubeconfig=${sandbox.kubeconfig}`,
      "--secure-port=0",
      "--controllers=ttl-after-finished",
      `--leader-elect-resource-name=${name}`,
    ]);
  let hung = 0;
  const configuration = validating("slow", {
    failurePolicy: "Ignore",
    clientConfig: backend.serve(() => (hung++, hang())),
    rules: [on("UPDATE", "leases", "coordination.k8s.io")],
  });
  const advice = adviceOn("lease-timeout", configuration);

  const unseated = lead("before");
  await waitFor("a leader", () => lease("before"));
  await backend.register(configuration);
  expect((await unseated.exited).output).toContain("leaderelection lost");
  expect(hung).toBeGreaterThan(0);

  configuration.webhooks[0].timeoutSeconds = Number(/set timeoutSeconds: (\d+)/.exec(advice)![1]);
  await backend.register(configuration);
  const lasting = lead("after");
  const { spec } = await waitFor("a new leader", () => lease("after"));
  // Past the 10 s within which the first one had to renew.
  await waitFor("renewals", async () => {
    expect(lasting.child.exitCode, lasting.output()).toBeNull();
    return Date.parse((await lease("after")).spec.renewTime) - Date.parse(spec.renewTime) > 10_000;
  });
  await lasting.kill();
  expect(checkWebhooks([configuration])).toEqual([]);
  await backend.unregister(configuration);
});

test("lease-timeout: two waits of 3 s outlast a renewal, and 1 s with 3 s do not", async () => {
  await sandbox.apply(
    { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata: { name: "renewed" } },
    "kube-system",
  );
  const renew = () =>
    sandbox.api.request(
      "PATCH",
      "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/renewed?timeout=5s",
      { spec: { holderIdentity: "leader" } },
      { "content-type": "application/merge-patch+json" },
    );
  const pair = [mutating, validating].map((make) =>
    make("pair", {
      failurePolicy: "Ignore",
      timeoutSeconds: 3,
      clientConfig: backend.serve(hang),
      rules: [on("UPDATE", "leases", "coordination.k8s.io")],
      namespaceSelector: except("kube-node-lease"),
    }),
  );
  expect(adviceOn("lease-timeout", ...pair)).toContain("until the sum is 4 or less");
  for (const configuration of pair) await backend.register(configuration);
  expect(await outcomeOf(renew())).toBe("timed out");

  pair[0].webhooks[0].timeoutSeconds = 1;
  await backend.register(pair[0]);
  await waitFor("a renewal", async () => (await outcomeOf(renew())) === 200);
  expect(checkWebhooks(pair)).toEqual([]);
  for (const configuration of pair) await backend.unregister(configuration);
});

test("self-lockout: a backend that loses its pods cannot get new ones", async () => {
  await sandbox.installKubeArmor({ webhook: { failurePolicy: "Fail", namespaceSelector: except("kube-system") } });
  const configuration = await sandbox.api.get(
    `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/${WEBHOOK_CONFIGURATION}`,
  );
  const admit = async () =>
    (await sandbox.api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", barePod("app"))).code;
  const advice = adviceOn("self-lockout", configuration);
  await waitFor("the webhook to admit pods", async () => (await admit()) === 201);

  // Through zero, so that no replacement slips in while an old pod still answers.
  const scale = (replicas: number) =>
    sandbox.api.patch("/apis/apps/v1/namespaces/kubearmor/deployments/kubearmor-controller", { spec: { replicas } });
  await scale(0);
  await waitFor("the backend to be gone", async () => (await admit()) === 500);
  await sandbox.settled("kubearmor");
  await scale(2);
  await loseForGood("kubearmor", "kubearmor-controller");
  expect(sandbox.pods("kubearmor", "kubearmor-controller")).toEqual([]);

  addExclusion(configuration, advice);
  await backend.register(configuration);
  await comesBack("kubearmor", "kubearmor-controller");
  await waitFor("pods to be admitted again", async () => (await admit()) === 201);
  expect(checkWebhooks([configuration])).toEqual([]);
  await backend.unregister(configuration);
});

describe("an audit of the live cluster", () => {
  const ingresses = [on("CREATE UPDATE", "ingresses", "networking.k8s.io")];
  const at = (name: string) => ({ service: { namespace: "hooks", name } });
  const audit = async (kubeconfig: string) => {
    const { code, stdout, stderr } = await command(["audit", "--json", "--kubeconfig", kubeconfig]);
    const findings: any[] = code === 2 ? [] : JSON.parse(stdout);
    const about = (name: string) => findings.filter(({ object }) => object.endsWith(`/${name}`));
    return { code, stderr, findings, about };
  };

  let configurations: object[] = [];
  afterAll(() => Promise.all(configurations.map(backend.unregister)));
  beforeAll(async () => {
    await sandbox.apply([namespace("hooks", { exempt: "yes" }), namespace("cni")]);
    await sandbox.deploy("hooks", [deployment("backend"), service(), service("empty")]);
    await sandbox.deploy("cni", daemonSet("cni", { pod: { priorityClassName: "system-node-critical" } }));
    await waitFor("endpoints", async () => {
      const slices = await sandbox.api.list("/apis/discovery.k8s.io/v1/namespaces/hooks/endpointslices");
      return slices.some(({ endpoints }) => endpoints?.some(({ conditions }: any) => conditions.ready));
    });
    const exempt = {
      matchExpressions: [...term("exempt", "DoesNotExist").matchExpressions, ...except("kube-system").matchExpressions],
    };
    configurations = await sandbox.apply([
      validating("orphaned", { rules: ingresses, clientConfig: at("gone") }),
      validating("idle", { rules: ingresses, clientConfig: at("empty"), failurePolicy: "Ignore" }),
      validating("healthy", { rules: ingresses }),
      validating("labelled", { rules: [on("CREATE", "pods")], namespaceSelector: exempt }),
    ]);
  });

  test("it knows missing backends, real labels and node-critical namespaces, and only reads", async () => {
    const auditor = await sandbox.user("auditor");
    const { code, about } = await audit(auditor.kubeconfig);
    expect(code).toBe(1);
    expect(about("orphaned")).toMatchObject([
      { rule: "backend-down", severity: "block", message: expect.stringContaining("hooks/gone does not exist") },
    ]);
    expect(about("idle")).toMatchObject([
      { rule: "backend-down", severity: "warn", message: expect.stringContaining("has no ready endpoint") },
    ]);
    expect(about("healthy")).toEqual([]);
    expect(about("labelled")).toMatchObject([
      { rule: "system-lockout", severity: "block", message: expect.stringContaining("CREATE pods in cni") },
    ]);
    const verbs = sandbox
      .auditLog()
      .flatMap((entry: any) => (JSON.stringify(entry).includes(auditor.username) ? entry.verb : []));
    expect(new Set(verbs)).toEqual(new Set(["get", "list"]));
  });

  test("what it may not read is said to be unchecked, and never taken to be missing", async () => {
    const rule = { apiGroups: ["admissionregistration.k8s.io"], resources: ["*"], verbs: ["list"] };
    const { code, findings, about } = await audit((await sandbox.user("narrow", [rule])).kubeconfig);
    expect(code).toBe(0);
    expect(about("orphaned")).toEqual([]);
    expect(verdictOf(about("labelled"))).toBe("warn:self-lockout");
    expect(findings).toContainEqual(expect.objectContaining({ rule: "unchecked", object: "Service" }));

    const blind = await audit((await sandbox.user("blind", [])).kubeconfig);
    expect(blind).toMatchObject({ code: 2, stderr: expect.stringContaining("webhookconfigurations") });
  });
});
