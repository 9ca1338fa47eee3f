// Fire drills for the lock-outs that take several objects. Each causes the outage that a finding foretells, sends the
// finding's own patch to the API server, and sees the outage end.

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Finding } from "../../../sdk/model/finding.ts";
import { checkWebhooks } from "../../../sdk/rules/webhooks/index.ts";
import { isReady, type Sandbox, startSandbox, waitFor } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { command } from "../../unit/rules/command.ts";
import {
  admissionPolicy,
  CONFIG_MAP,
  LIMITS,
  mutating,
  NAME,
  namespace,
  on,
  podGate,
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

const pathOf = (object: string) => {
  const [kind, name] = object.split("/");
  return `/apis/admissionregistration.k8s.io/v1/${kind!.toLowerCase().replace(/y$/, "ie")}s/${name}`;
};
const remove = (objects: any[]) =>
  Promise.all(objects.map(({ kind, metadata }) => sandbox.api.delete(pathOf(`${kind}/${metadata.name}`))));

function blocksOf(rule: string, objects: object[], criticalNamespaces?: string[]) {
  const findings = checkWebhooks(objects, { criticalNamespaces }).filter((finding) => finding.rule === rule);
  expect(verdictOf(findings)).toBe(`block:${rule}`);
  return findings;
}

/** Gives the object as the server then has it. */
async function makeFix({ object, fix }: Finding) {
  const { code, body } = await sandbox.api.request("PATCH", pathOf(object), fix!.patch, {
    "content-type": "application/json-patch+json",
  });
  expect(code, body.message).toBe(200);
  return body;
}

const tryPod = (namespace: string, query = "") =>
  sandbox.api.request("POST", `/api/v1/namespaces/${namespace}/pods?dryRun=All${query}`, barePod("probe"));
const answers = (code: number, send: () => Promise<{ code: number }>) =>
  waitFor(`a ${code}`, async () => (await send()).code === code);

async function auditCluster() {
  const { stdout, stderr } = await command(["audit", "--json", "--kubeconfig", sandbox.kubeconfig]);
  expect(stderr).toBe("");
  return JSON.parse(stdout) as Finding[];
}

test("mutual-lockout: three backends that are down together stay down, until one edit opens the ring", async () => {
  const names = ["ring-a", "ring-b", "ring-c"];
  const isUp = (name: string) => sandbox.pods(name, "backend").some(isReady);
  const scale = (replicas: number) =>
    Promise.all(
      names.map((name) =>
        sandbox.api.patch(`/apis/apps/v1/namespaces/${name}/deployments/backend`, { spec: { replicas } }),
      ),
    );
  await Promise.all(names.map((name) => sandbox.deploy(name, deployment("backend", { replicas: 1 }))));
  const gates = names.map((name, index) =>
    podGate(name, { namespaceSelector: term(NAME, "In", "default", names[(index + 1) % 3]!) }),
  );
  const findings = blocksOf("mutual-lockout", gates);
  expect(findings).toHaveLength(1);
  // The test's server answers for each Service, just while that has a Ready pod.
  for (const gate of gates) {
    const clientConfig = backend.serve(
      () => {},
      () => isUp(gate.metadata.name),
    );
    await backend.register({ ...gate, webhooks: [{ ...gate.webhooks[0], clientConfig }] });
  }
  expect((await tryPod("default")).code).toBe(201);

  await scale(0);
  await waitFor("the backends to be gone", () => names.every((name) => sandbox.pods(name, "backend").length === 0));
  await scale(1);
  for (const name of names) {
    await waitFor(`${name} to be locked out`, async () => {
      const events = await sandbox.api.list(`/api/v1/namespaces/${name}/events?fieldSelector=reason=FailedCreate`);
      return events.some(({ message }) => message.includes("failed calling webhook"));
    });
  }
  expect(names.filter(isUp)).toEqual([]);
  expect((await tryPod("default")).code).toBe(500);

  await makeFix(findings[0]!);
  await waitFor("every backend to come back", () => names.every(isUp));
  expect((await tryPod("default")).code).toBe(201);
  await remove(gates);
});

// These wait out real timeouts, for over a minute.
describe.runIf(FULL)("with backends that hang", { concurrent: true }, () => {
  /** Mutators that fail open on the pods of a critical namespace of their own. */
  async function hanging(name: string, ...timeouts: (number | undefined)[]) {
    await sandbox.apply([namespace(name)]);
    await answers(201, () => tryPod(name));
    const configurations = timeouts.map((timeoutSeconds, index) =>
      mutating(`${name}-${index}`, {
        failurePolicy: "Ignore",
        timeoutSeconds,
        clientConfig: backend.serve(() => new Promise(() => {})),
        rules: [on("CREATE", "pods")],
        namespaceSelector: term(NAME, "In", name),
      }),
    );
    for (const configuration of configurations) await backend.register(configuration);
    return configurations;
  }
  async function fixAll(findings: Finding[], name: string) {
    const fixed = await Promise.all(findings.map(makeFix));
    await backend.inForce("MutatingWebhookConfiguration");
    expect(verdictOf(checkWebhooks(fixed, { criticalNamespaces: [name] }))).toBe("warn:system-mutation");
    return fixed;
  }

  test("timeout-sum: four that each fail open fail a pod together, and with the edits it is admitted", async () => {
    const findings = blocksOf("timeout-sum", await hanging("sum", undefined, undefined, undefined, undefined), ["sum"]);
    expect(await outcomeOf(tryPod("sum"))).toBe("timed out");
    const fixed = await fixAll(findings, "sum");
    expect((await tryPod("sum")).code).toBe(201);
    await remove(fixed);
  });

  test("long-timeout: a pod comes up late, a client that waits 25 s gets an error, and with the edit it does not", async () => {
    const findings = blocksOf("long-timeout", await hanging("long", 30), ["long"]);
    expect(findings[0]!.message).toMatch(
      /holds CREATE pods in long for 30 s.* then goes through, so recovery is slowed.* gets an error/,
    );
    const { metadata } = await sandbox.api.post(
      "/apis/apps/v1/namespaces/long/deployments",
      deployment("network", { replicas: 1 }),
    );
    expect(await outcomeOf(tryPod("long", "&timeout=25s"))).toBe("timed out");
    const pod = await waitFor("the pod", () => sandbox.pods("long", "network").find(isReady));
    // Both are the server's own stamps, to the second.
    const scheduled = pod.status.conditions.find(({ type }: any) => type === "PodScheduled").lastTransitionTime;
    expect(Date.parse(scheduled) - Date.parse(metadata.creationTimestamp)).toBeGreaterThanOrEqual(29_000);

    const fixed = await fixAll(findings, "long");
    expect((await tryPod("long", "&timeout=25s")).code).toBe(201);
    await remove(fixed);
  });
});

describe("admission-policy-lockout", () => {
  const resourceRules = [on("CREATE", "pods nodes"), on("CREATE", "leases", "coordination.k8s.io")];
  const requests = [
    () => tryPod("kube-system"),
    () => sandbox.api.request("POST", "/api/v1/nodes?dryRun=All", { metadata: { name: "joining" } }),
    () =>
      sandbox.api.request("POST", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases?dryRun=All", {
        metadata: { name: "joining" },
      }),
  ];
  const allAre = (admitted: boolean) =>
    waitFor(`pods, Nodes and Leases to be ${admitted ? "admitted" : "refused"}`, async () =>
      (await Promise.all(requests.map((send) => send()))).every(({ code }) => (code === 201) === admitted),
    );
  const create = async (objects: any[]) => {
    for (const object of objects) await sandbox.api.post(pathOf(`${object.kind}/`).slice(0, -1), object);
  };
  const live = async () => (await auditCluster()).filter(({ rule }) => rule === "admission-policy-lockout");

  test.for(["Validating", "Mutating"])(
    "a %s policy whose parameter is missing refuses pods, Nodes and Leases",
    async (kind, { skip }) => {
      const served = await sandbox.api.find(pathOf(`${kind}AdmissionPolicy/`).slice(0, -1));
      if (!served) skip(`Kubernetes ${sandbox.version} does not serve it`);
      // Even where the binding only warns.
      const binding = kind === "Validating" ? { validationActions: ["Warn"] } : {};
      const objects = admissionPolicy(
        "limits",
        { paramKind: CONFIG_MAP, matchConstraints: { resourceRules } },
        binding,
        kind,
      );
      blocksOf("admission-policy-lockout", objects);
      await sandbox.apply([namespace("hooks")]);
      await create(objects);
      await allAre(false);
      expect((await tryPod("kube-system")).body.message).toContain("no params found");
      const [finding] = await live();
      expect(finding).toMatchObject({
        severity: "block",
        message: expect.stringContaining("hooks/limits, does not exist"),
      });

      await sandbox.apply([LIMITS]);
      await allAre(true);
      expect(await live()).toEqual([]);
      await sandbox.api.delete("/api/v1/namespaces/hooks/configmaps/limits");
      await allAre(false);

      await makeFix(finding!);
      await allAre(true);
      expect(await live()).toEqual([]);
      await remove(objects);
    },
  );

  test("so does a parameter of a kind that is not served, whatever the binding excludes", async () => {
    const spec = { paramKind: { apiVersion: "example.test/v1", kind: "Limit" }, matchConstraints: { resourceRules } };
    const [policy, binding] = admissionPolicy("orphan", spec, {
      matchResources: { excludeResourceRules: resourceRules },
    });
    await create([policy, binding]);
    await allAre(false);
    expect(await live()).toMatchObject([
      { severity: "block", message: expect.stringContaining("or delete this binding") },
    ]);
    await remove([binding]);
    await allAre(true);
    await remove([policy]);
  });

  test("so does an expression that is false for them or an error, and the edit spares only them", async () => {
    const validations = [{ expression: "request.namespace == 'shop'" }];
    const objects = admissionPolicy("strict", { validations, matchConstraints: { resourceRules } });
    await create(objects);
    await allAre(false);
    await makeFix((await live())[0]!);
    await allAre(true);
    expect((await tryPod("default")).code).not.toBe(201);
    expect(await live()).toEqual([]);
    await remove(objects);
    await answers(201, () => tryPod("default"));
  });
});

test("pod-update-mutation: a policy that mutates updates keeps an older pod's finalizer on it", async ({ skip }) => {
  if (!(await sandbox.api.find(pathOf("MutatingAdmissionPolicy/").slice(0, -1))))
    skip(`Kubernetes ${sandbox.version} does not serve it`);
  await sandbox.apply([barePod("old", { metadata: { finalizers: ["example.test/hold"] } })], "older");
  const release = () =>
    sandbox.api.request(
      "PATCH",
      "/api/v1/namespaces/older/pods/old?dryRun=All",
      { metadata: { finalizers: null } },
      { "content-type": "application/merge-patch+json" },
    );
  const expression = "Object{spec: Object.spec{enableServiceLinks: false}}";
  const mutations = [{ patchType: "ApplyConfiguration", applyConfiguration: { expression } }];
  const matchConstraints = {
    resourceRules: [on("CREATE UPDATE", "pods")],
    namespaceSelector: term(NAME, "In", "older"),
  };
  const objects = admissionPolicy("links", { matchConstraints, mutations }, {}, "Mutating");
  const live = async () => (await auditCluster()).filter(({ rule }) => rule === "pod-update-mutation");
  await sandbox.apply(objects);
  await answers(422, release);
  expect(await live()).toMatchObject([{ object: "MutatingAdmissionPolicyBinding/links" }]);

  const matchResources = { resourceRules: [on("CREATE", "pods")] };
  await sandbox.api.patch(pathOf("MutatingAdmissionPolicyBinding/links"), { spec: { matchResources } });
  await answers(200, release);
  expect(await live()).toEqual([]);
  await remove(objects);
});

test("system-lockout: the condition that spares Nodes from a wildcard is one that the server takes", async () => {
  const gate = validating("wildcard", {
    clientConfig: backend.serve(),
    rules: [on("CREATE", "*", "", { scope: "Cluster" })],
  });
  const tryCreate = (resource: string) =>
    sandbox.api.request("POST", `/api/v1/${resource}?dryRun=All`, { metadata: { name: "new" } });
  await backend.register(gate);
  expect((await tryCreate("nodes")).code).toBe(500);
  await makeFix(blocksOf("system-lockout", [gate])[0]!);
  await answers(201, () => tryCreate("nodes"));
  expect((await tryCreate("namespaces")).code).toBe(500);
  await backend.unregister(gate);
});

test("kubearmor-binding: a live audit knows whether the server schedules a pod whose Binding gains a profile", async () => {
  const annotate = (object: any) => {
    if (object.kind === "Binding")
      object.metadata.annotations = { "container.apparmor.security.beta.kubernetes.io/app": "runtime/default" };
  };
  const registration = mutating("upstream", {
    name: "annotation.kubearmor.com",
    failurePolicy: "Ignore",
    clientConfig: backend.serve(annotate),
    rules: [on("CREATE", "pods pods/binding")],
    namespaceSelector: term(NAME, "In", "armored"),
  });
  const live = async () => (await auditCluster()).filter(({ rule }) => rule === "kubearmor-binding");
  await backend.register(registration);
  const [foretold] = await live();
  await sandbox.apply([deployment("web", { replicas: 1 })], "armored");
  const outcome = await waitFor("the scheduler's try", () => {
    const [pod] = sandbox.pods("armored", "web");
    return pod?.spec.nodeName
      ? "scheduled"
      : JSON.stringify(pod?.status ?? {}).includes("may not add AppArmor") && "refused";
  });
  expect(foretold!.severity).toBe(outcome === "refused" ? "block" : "warn");
  if (outcome === "refused") expect((await live())[0]!.message).toContain("has refused that for the pod armored/web-");

  await makeFix(foretold!);
  await waitFor("the pod to run", () => sandbox.pods("armored", "web").some(isReady));
  expect(await live()).toEqual([]);
  await remove([registration]);
});
