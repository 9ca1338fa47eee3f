import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { UNKNOWN_VALUE } from "../../../sdk/model/unknown.ts";
import { checkWebhooks } from "../../../sdk/rules/webhooks/index.ts";
import { closedWebhook, openWebhook } from "../../e2e/rules/random-webhooks.ts";
import { daemonSet, deployment } from "../../support/workloads.ts";
import { CASES } from "./cases.ts";
import {
  BY_URL,
  conditions,
  except,
  mutating,
  namespace,
  on,
  service,
  term,
  validating,
  verdictOf,
} from "./objects.ts";

const verdict = (...objects: object[]) => verdictOf(checkWebhooks(objects));
const messageOn = (...objects: object[]) => checkWebhooks(objects)[0]!.message;
const onPods = { rules: [on("CREATE", "pods")] };
const byUrl = (webhook: object) => validating("hook", { clientConfig: BY_URL, ...webhook });
const both = (...selectors: any[]) => ({ matchExpressions: selectors.flatMap((it) => it.matchExpressions) });
const open = { failurePolicy: "Ignore" };

test.for(CASES)("judges $id as $verdict", ({ objects, verdict: expected }) => {
  expect(verdict(...objects)).toBe(expected);
});

test("a finding names its object, its webhook, a request, the harm and the edit", () => {
  expect(checkWebhooks([byUrl(onPods)])).toEqual([
    {
      rule: "system-lockout",
      severity: "block",
      object: "ValidatingWebhookConfiguration/hook",
      webhook: "hook0.hook.test",
      message: expect.stringMatching(
        /CREATE pods in kube-system.*cannot come back.*"NotIn","values":\["kube-system"\]/,
      ),
      fix: {
        description: "exclude kube-system by name",
        automatic: true,
        patch: [
          { op: "test", path: "/webhooks/0/name", value: "hook0.hook.test" },
          { op: "add", path: "/webhooks/0/namespaceSelector", value: except("kube-system") },
        ],
      },
    },
  ]);
});

test("v1beta1 has its own defaults", () => {
  expect(verdict({ ...byUrl(onPods), apiVersion: "admissionregistration.k8s.io/v1beta1" })).toBe("block:long-timeout");
});

test("lists are opened, and other values are left alone", () => {
  const { apiVersion, kind, ...item } = byUrl(onPods);
  expect(verdict({ apiVersion, kind: `${kind}List`, items: [item] })).toBe("block:system-lockout");
  expect(verdict({ kind: "List", items: [byUrl(onPods)] })).toBe("block:system-lockout");
  expect(checkWebhooks([null, 1, "text", {}, { ...byUrl(onPods), apiVersion: "example.test/v1" }])).toEqual([]);
});

describe("system requests", () => {
  test.for([
    ["pods/*, which covers pods", { rules: [on("DELETE", "pods/*")] }, "block:system-lockout"],
    ["a version that is not served", { rules: [on("CREATE", "pods", "", { apiVersions: ["v1beta1"] })] }, ""],
    ["pods in the cluster scope", { rules: [on("CREATE", "pods", "", { scope: "Cluster" })] }, ""],
    ["exec", { rules: [on("CONNECT", "pods/exec")] }, ""],
    ["an opt-in namespace", { ...onPods, namespaceSelector: term("inject", "Exists") }, ""],
    [
      "nodes, despite an opt-in namespace",
      { rules: [on("UPDATE", "nodes")], namespaceSelector: term("inject", "Exists") },
      "block:system-lockout",
    ],
    ["null selectors", { ...onPods, namespaceSelector: null, objectSelector: null }, "block:system-lockout"],
    [
      "node leases",
      { rules: [on("UPDATE", "leases", "*")], namespaceSelector: except("kube-system") },
      "block:system-lockout",
    ],
    ["new Services", { rules: [on("CREATE", "services")], namespaceSelector: except("kube-system") }, ""],
    [
      "the kubernetes Service",
      { rules: [on("UPDATE", "services")], namespaceSelector: except("kube-system") },
      "warn:system-dependency",
    ],
    ["30 s on custom resources", { rules: [on("*", "*/*", "example.test")], timeoutSeconds: 30 }, ""],
    ["15 s", { ...open, ...onPods, timeoutSeconds: 15 }, ""],
    ["16 s", { ...open, ...onPods, timeoutSeconds: 16 }, "block:long-timeout"],
  ] as const)("%s", ([, webhook, expected]) => {
    expect(verdict(byUrl(webhook))).toBe(expected);
  });

  test("real labels exempt kube-system, and opt it in", () => {
    const optOut = byUrl({ ...onPods, namespaceSelector: term("skip", "DoesNotExist") });
    expect(verdict(optOut)).toBe("block:system-lockout");
    expect(verdict(optOut, namespace("kube-system", { skip: "" }))).toBe("");
    const optIn = byUrl({ ...onPods, namespaceSelector: { matchLabels: { inject: "on" } } });
    expect(verdict(optIn, namespace("kube-system", { inject: "on" }))).toBe("block:system-lockout");
    const network = daemonSet("network", { metadata: { namespace: "kube-system" } });
    expect(verdict(byUrl({ ...onPods, objectSelector: term("app", "Exists") }), network)).toBe("block:system-lockout");
  });

  test("critical namespaces count as kube-system does", () => {
    const objects = [byUrl({ ...onPods, namespaceSelector: except("kube-system") })];
    expect(checkWebhooks(objects)).toEqual([]);
    expect(checkWebhooks(objects, { criticalNamespaces: ["cni"] })).toMatchObject([
      { severity: "block", message: expect.stringContaining("CREATE pods in cni") },
    ]);
  });
});

describe("self-lockout", () => {
  const byLabel = validating("hook", {
    ...onPods,
    namespaceSelector: both(except("kube-system"), term("skip", "NotIn", "yes")),
  });
  const byPod = (resources: string) =>
    validating("hook", {
      rules: [on("CREATE", resources)],
      namespaceSelector: except("kube-system"),
      objectSelector: term("app", "NotIn", "backend"),
    });

  test("an opt-out by a label of its Namespace is unknown until that is seen", () => {
    expect(verdict(byLabel)).toBe("warn:self-lockout");
    expect(messageOn(byLabel)).toContain("the label skip of the Namespace hooks cannot be seen");
    expect(verdict(byLabel, namespace("hooks", { skip: "yes" }))).toBe("");
    expect(verdict(byLabel, namespace("hooks"))).toBe("block:self-lockout");
  });

  test("an opt-out by a label of its pods is read from the Service and the workload behind it", () => {
    expect(verdict(byPod("pods"))).toBe("warn:self-lockout");
    expect(verdict(byPod("pods"), service())).toBe("");
    expect(verdict(byPod("pods"), service("backend", { selector: { app: "other" } }), deployment("other"))).toBe(
      "block:self-lockout",
    );
  });

  test("a pod's label does not exempt its Binding", () => {
    expect(verdict(byPod("pods pods/binding"), service(), deployment("backend"))).toBe(
      "block:self-lockout warn:binding-object-selector",
    );
  });

  test("a Service that is only an alias has no pods to lock out", () => {
    expect(verdict(byLabel, namespace("hooks"), service("backend", { type: "ExternalName" }))).toBe("");
  });
});

describe("mutating-delete", () => {
  const deleting = (rule: object, more = {}) =>
    verdict(
      mutating("hook", { ...open, timeoutSeconds: 1, rules: [rule], namespaceSelector: term("in", "Exists"), ...more }),
    );

  test.for([
    [on("*", "configmaps"), "block:mutating-delete"],
    [on("DELETE", "*", "networking.k8s.io"), "block:mutating-delete"],
    [on("DELETE", "widgets", "*"), "warn:mutating-delete"],
    [on("*", "*", "gateway.networking.k8s.io"), "warn:mutating-delete"],
    [on("DELETE", "services", "serving.example.test"), "warn:mutating-delete"],
    [on("*", "deployments/scale", "apps"), ""],
    [on("*", "*", "admissionregistration.k8s.io"), ""],
  ] as const)("%j", ([rule, expected]) => {
    expect(deleting(rule)).toBe(expected);
  });

  test.for([
    ["request.operation != 'DELETE'", ""],
    ["request.namespace != 'kube-system'", "block:mutating-delete"],
    ["request.namespace == 'shop'", "warn:mutating-delete warn:unchecked"],
  ])("under %s", ([expression, expected]) => {
    expect(deleting(on("*", "configmaps"), { matchConditions: conditions(expression!) })).toBe(expected);
  });
});

describe("lease-timeout by the total", () => {
  const waiting = (make: typeof mutating, name: string, timeoutSeconds: number, more = {}) =>
    make(name, {
      ...open,
      timeoutSeconds,
      rules: [on("UPDATE", "leases", "*")],
      namespaceSelector: except("kube-node-lease"),
      ...more,
    });
  const blamed = (...objects: object[]) => checkWebhooks(objects).map(({ object }) => object.split("/")[1]);

  test("mutators add up, and validators do not", () => {
    expect(blamed(waiting(mutating, "a", 2), waiting(mutating, "b", 3))).toEqual(["a", "b"]);
    expect(blamed(waiting(validating, "a", 3), waiting(validating, "b", 3), waiting(mutating, "c", 1))).toEqual([]);
    expect(blamed(waiting(mutating, "a", 2), waiting(validating, "b", 3), waiting(validating, "c", 1))).toEqual([
      "a",
      "b",
    ]);
  });

  test("one that is too slow alone gets no other blamed, nor does a copy count twice", () => {
    expect(blamed(waiting(mutating, "slow", 10), waiting(validating, "quick", 1))).toEqual(["slow"]);
    expect(blamed(waiting(mutating, "copy", 3), waiting(mutating, "copy", 3))).toEqual([]);
  });

  test("a part that may not be called makes it a warning", () => {
    const unsure = waiting(validating, "b", 3, { matchConditions: conditions("request.name != 'spared'") });
    expect(verdict(waiting(mutating, "a", 3), unsure)).toBe("warn:lease-timeout warn:unchecked");
  });
});

describe("match conditions", () => {
  const UNCHECKED = "warn:system-lockout warn:unchecked";
  const under = (...expressions: string[]) => byUrl({ ...onPods, matchConditions: conditions(...expressions) });

  test.for([
    ["!(request.namespace in ['kube-system'])", ""],
    ["object.metadata.namespace.startsWith('team-')", ""],
    ["request.resource.resource != 'leases'", "block:system-lockout"],
    ["object.spec.hostNetwork && request.namespace == 'shop'", ""],
    ["object.spec.hostNetwork || request.namespace == 'kube-system'", "block:system-lockout"],
    ["!has(object.spec.priorityClassName)", UNCHECKED],
    ["oldObject.metadata.name == 'absent on CREATE, and so an error'", "block:system-lockout"],
    ["!authorizer.path('/healthz').check('get').allowed()", UNCHECKED],
    ["quantity('1Gi').isInteger()", UNCHECKED],
    ["request.namespace.matches('^[[:alpha:]]+-system$')", UNCHECKED],
    ["request.namespace.matches('(?i)KUBE')", UNCHECKED],
    ["not CEL at all (", UNCHECKED],
  ])("%s", ([expression, expected]) => {
    expect(verdict(under(expression!))).toBe(expected);
  });

  test("one false condition decides, and an unknown one is named", () => {
    expect(verdict(under("has(object.spec.x)", "false"))).toBe("");
    expect(messageOn(under("true", "has(object.spec.x)"))).toContain('"c1" depends on object.spec');
  });

  test("objects that are known only in part are not taken to be equal", () => {
    const changes = byUrl({ rules: [on("UPDATE", "pods")], matchConditions: conditions("object != oldObject") });
    expect(verdict(changes)).toBe(UNCHECKED);
  });

  test("an expression that would never end is unknown", () => {
    const endless = `'${"a".repeat(60)}!'.matches('^(a|a)+$')`;
    expect(messageOn(under(endless))).toContain("cannot be evaluated");
  });
});

describe("unresolved values", () => {
  test.for([
    ["failurePolicy", { failurePolicy: UNKNOWN_VALUE }],
    ["namespaceSelector", { namespaceSelector: UNKNOWN_VALUE }],
    ["values[1]", { namespaceSelector: except("shop", UNKNOWN_VALUE) }],
    ["resources[0]", { rules: [on("CREATE", UNKNOWN_VALUE)] }],
    ["expression", { matchConditions: conditions(UNKNOWN_VALUE) }],
  ] as const)("%s turns the block into a warning that names it", ([field, webhook]) => {
    const findings = checkWebhooks([byUrl({ ...onPods, timeoutSeconds: 3, ...webhook })]);
    expect(findings).toMatchObject([
      { rule: "system-lockout", severity: "warn", message: expect.stringContaining(field) },
    ]);
  });

  test("one that does not matter changes nothing", () => {
    expect(verdict(byUrl({ ...onPods, namespaceSelector: except("kube-system", UNKNOWN_VALUE) }))).toBe("");
  });

  test("hiding any one value never adds a block, and never turns a block into silence", async () => {
    const leaves = (value: any, at: string[] = []): string[][] =>
      typeof value === "object" ? [at, ...Object.keys(value).flatMap((key) => leaves(value[key], [...at, key]))] : [at];
    const rules = (findings: any[], ...severities: string[]) =>
      findings.filter(({ severity }) => severities.includes(severity)).map(({ rule }) => rule);
    const property = fc.property(fc.oneof(openWebhook, closedWebhook), fc.boolean(), fc.nat(), (entry, fails, pick) => {
      const known = JSON.parse(
        JSON.stringify(mutating("hook", { ...entry, failurePolicy: fails ? "Fail" : "Ignore" })),
      );
      const hidden = structuredClone(known);
      const paths = leaves(hidden.webhooks[0]).filter((path) => path.length > 0);
      const path = paths[pick % paths.length]!;
      path.slice(0, -1).reduce((value, key) => value[key], hidden.webhooks[0])[path.at(-1)!] = UNKNOWN_VALUE;
      const [before, after] = [checkWebhooks([known]), checkWebhooks([hidden])];
      expect(rules(before, "block")).toEqual(expect.arrayContaining(rules(after, "block")));
      expect(rules(after, "block", "warn")).toEqual(expect.arrayContaining(rules(before, "block")));
    });
    await fc.assert(property, { seed: 1, numRuns: process.env.FULL ? 500 : 100 });
  }, 600_000);
});

test.for([
  [{ failurePolicy: "fail" }, "webhooks[0].failurePolicy: expected one of Fail, Ignore"],
  [{ timeoutSeconds: "5s" }, "webhooks[0].timeoutSeconds: expected a whole number"],
  [{ rules: {} }, "webhooks[0].rules: expected a list"],
  [{ rules: [{ operations: ["CREATE"] }] }, "webhooks[0].rules[0].apiGroups: expected a list of at least one entry"],
  [{ rules: [on("create", "pods")] }, "operations[0]: expected one of CREATE"],
  [{ namespaceSelector: term("key", "Like") }, "matchExpressions[0].operator: expected one of In"],
] as const)("%j is refused, not passed", ([webhook, message]) => {
  expect(() => checkWebhooks([byUrl(webhook)])).toThrow(message);
});
