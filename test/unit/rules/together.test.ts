// Lock-outs that take several objects, and what is said to be unchecked.

import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { checkWebhooks, repairWebhooks } from "../../../sdk/rules/webhooks/index.ts";
import { deployment } from "../../support/workloads.ts";
import {
  admissionPolicy,
  BY_URL,
  conditions,
  CONFIG_MAP,
  except,
  LIMITS,
  mutating,
  NAME,
  namespace,
  on,
  podGate,
  service,
  term,
  validating,
  verdictOf,
} from "./objects.ts";

const findings = (...objects: object[]) => checkWebhooks(objects);
const verdict = (...objects: object[]) => verdictOf(findings(...objects));
const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

describe("mutual-lockout", () => {
  const RING = "block:mutual-lockout";
  const catching = (name: string, ...others: string[]) =>
    podGate(name, { namespaceSelector: term(NAME, "In", "shop", ...others) });
  const ring = (length: number) => times(length, (index) => catching(`n${index}`, `n${(index + 1) % length}`));

  test("two webhooks that each spare only themselves: the ring is shown once, with one edit", () => {
    expect(findings(podGate("b"), podGate("a"))).toMatchObject([
      {
        rule: "mutual-lockout",
        severity: "block",
        object: "ValidatingWebhookConfiguration/b",
        message: expect.stringContaining(
          "hook0.b.test of b catches CREATE pods in a; hook0.a.test of a catches CREATE pods in b",
        ),
        fix: { description: "exclude a by name", automatic: true },
      },
    ]);
  });

  test.for([3, 9, 2000])("a ring of %i is found, and a chain of as many is not", (length) => {
    expect(findings(...ring(length))).toMatchObject([
      { severity: "block", message: expect.stringContaining(`ring of ${length} `) },
    ]);
    expect(verdict(...ring(length).slice(1))).toBe("");
  });

  test.for([
    ["fails open", { failurePolicy: "Ignore" }, ""],
    ["is outside the cluster", { clientConfig: BY_URL }, ""],
    ["catches only updates", { rules: [on("UPDATE", "pods")] }, ""],
    ["catches Bindings", { rules: [on("CREATE", "pods/binding")] }, RING],
    ["spares the other by a condition", { matchConditions: conditions("request.namespace != 'a'") }, ""],
    ["may spare the other by a label", { objectSelector: term("skip", "DoesNotExist") }, "warn:mutual-lockout"],
  ] as const)("where one of two %s", ([, more, expected]) => {
    expect(verdict(podGate("a"), podGate("b", more))).toBe(expected);
  });

  test("an opt-in by a label of the other's Namespace or pods closes the ring", () => {
    const byNamespace = podGate("b", { namespaceSelector: { matchLabels: { mesh: "on" } } });
    expect(verdict(podGate("hooks"), byNamespace)).toBe("");
    expect(verdict(podGate("hooks"), byNamespace, namespace("hooks", { mesh: "on" }))).toBe(RING);
    const byPod = podGate("b", { objectSelector: term("app", "Exists") });
    expect(verdict(podGate("hooks"), byPod, service(), deployment("backend"))).toBe(RING);
  });

  test("a search that is cut short says so", () => {
    const never = times(200, (index) => podGate(`n${index}`, { objectSelector: term("skip", "DoesNotExist") }));
    expect(findings(...never).filter(({ rule }) => rule === "unchecked")).toMatchObject([
      { message: expect.stringContaining("too many pairs") },
    ]);
  });

  test("in any graph, it fires just when some backend can never start, and its edits free them all", async () => {
    const names = times(6, (index) => `n${index}`);
    const stuck = (configurations: any[]) => {
      const catches = (from: any, to: any) =>
        from.webhooks[0].namespaceSelector.matchExpressions.every(
          ({ operator, values }: any) => values.includes(to.metadata.name) === (operator === "In"),
        );
      let down = configurations;
      for (let round = 0; round < names.length; round++)
        down = down.filter((to) => down.some((from) => catches(from, to)));
      return down.length > 0;
    };
    const gate = fc.tuple(fc.subarray(names, { maxLength: 2 }), fc.boolean());
    const property = fc.property(fc.array(gate, { minLength: 6, maxLength: 6 }), (gates) => {
      const objects = gates.map(([targets, optIn], index) => {
        const others = targets.filter((name) => name !== names[index]);
        const spared = except("kube-system", ...names.filter((name) => !others.includes(name)));
        return optIn ? catching(names[index]!, ...others) : podGate(names[index]!, { namespaceSelector: spared });
      });
      expect(verdict(...objects)).toBe(stuck(objects) ? RING : "");
      expect(stuck(repairWebhooks(objects, { allowWeakening: true }))).toBe(false);
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

describe("timeout-sum", () => {
  const waiting = (make: typeof mutating, name: string, timeoutSeconds?: number, more = {}) =>
    make(name, { failurePolicy: "Ignore", timeoutSeconds, rules: [on("CREATE", "pods")], ...more });
  const mutators = (...seconds: (number | undefined)[]) =>
    seconds.map((each, index) => waiting(mutating, `m${index}`, each));
  const sums = (...objects: object[]) => findings(...objects).filter(({ rule }) => rule === "timeout-sum");

  test("four mutators at the default: each finding shows the sum, and the timeout that would fit", () => {
    const said = {
      severity: "block",
      message: expect.stringMatching(
        /CREATE pods in kube-system for 40 s in all: 10 s for hook0.m0.test of m0, .*of m3\./,
      ),
      fix: { description: "set timeoutSeconds: 8" },
    };
    expect(sums(...mutators(undefined, undefined, undefined, undefined))).toMatchObject(times(4, () => said));
  });

  test("33 s pass and 34 do not; of the validators only the slowest counts", () => {
    expect(sums(...mutators(15, 15, 3))).toEqual([]);
    expect(sums(...mutators(15, 15, 4)).map(({ fix }) => fix?.description)).toEqual([
      "set timeoutSeconds: 14",
      "set timeoutSeconds: 14",
      undefined,
    ]);
    expect(sums(...mutators(15), ...times(5, (index) => waiting(validating, `v${index}`, 15)))).toEqual([]);
    const blamed = sums(...mutators(10, 10), waiting(validating, "slow", 15), waiting(validating, "quick", 5));
    expect(blamed.map(({ object }) => object.split("/")[1])).toEqual(["m0", "m1", "slow"]);
  });

  test("waits add up only on one request, which may be any by which a cluster recovers", () => {
    const onNodes = (name: string) => waiting(mutating, name, 12, { rules: [on("UPDATE", "nodes/status")] });
    expect(sums(...mutators(12), onNodes("a"), onNodes("b"))).toEqual([]);
    expect(sums(onNodes("a"), onNodes("b"), onNodes("c"))[0]!.message).toContain("UPDATE nodes/status for 36 s");
  });

  test("a term that may not be called makes it a warning, with no fix", () => {
    const unsure = waiting(mutating, "unsure", 10, { matchConditions: conditions("has(object.spec.x)") });
    const [first] = sums(...mutators(15, 15), unsure);
    expect(first).toMatchObject({ severity: "warn", message: expect.stringContaining("depends on object.spec") });
    expect(first).not.toHaveProperty("fix");
  });

  test("where a second each is too much, the fix is to exclude, and the sum is abridged", () => {
    expect(sums(...mutators(...times(40, () => 1)))[0]).toMatchObject({
      message: expect.stringContaining("and 32 s for 32 more mutators"),
      fix: { description: "exclude kube-system by name" },
    });
  });
});

describe("admission-policy-lockout", () => {
  const BLOCK = "block:admission-policy-lockout";
  const UNCHECKED = "note:unchecked";
  const resourceRules = [on("CREATE UPDATE", "pods nodes"), on("UPDATE", "leases", "coordination.k8s.io")];
  const wanting = (spec = {}, binding = {}, kind?: string) =>
    admissionPolicy("limits", { paramKind: CONFIG_MAP, matchConstraints: { resourceRules }, ...spec }, binding, kind);
  const paramRef = (more: object) => ({ paramRef: { namespace: "hooks", parameterNotFoundAction: "Deny", ...more } });

  test("a missing parameter refuses pods, Nodes and Leases, and to allow that is for a person to decide", () => {
    expect(findings(...wanting())).toMatchObject([
      {
        object: "ValidatingAdmissionPolicyBinding/limits",
        severity: "block",
        message: expect.stringMatching(
          /CREATE pods in kube-system, and also leases and nodes, because its parameter, ConfigMap hooks\/limits/,
        ),
        fix: { description: "set parameterNotFoundAction: Allow", automatic: false },
      },
    ]);
  });

  test.for([
    ["the parameter", [...wanting(), LIMITS], ""],
    ["one in another namespace", [...wanting(), { ...LIMITS, metadata: { namespace: "shop", name: "limits" } }], BLOCK],
    ["one that a selector finds", [...wanting({}, paramRef({ selector: {} })), LIMITS], ""],
    ["none that a selector finds", [...wanting({}, paramRef({ selector: term("a", "Exists") })), LIMITS], BLOCK],
    ["Allow", wanting({}, paramRef({ name: "limits", parameterNotFoundAction: "Allow" })), ""],
    [
      "Allow, and no namespace to look in for a Node",
      wanting({}, { paramRef: { name: "limits", parameterNotFoundAction: "Allow" } }),
      BLOCK,
    ],
    ["Ignore", wanting({ failurePolicy: "Ignore" }), ""],
    ["actions that only warn", wanting({}, { validationActions: ["Warn"] }), BLOCK],
    ["a false condition, which comes too late", wanting({ matchConditions: conditions("false") }), BLOCK],
    ["a mutating policy", wanting({}, {}, "Mutating"), `${BLOCK} warn:pod-update-mutation`],
    [
      "a binding for other requests",
      wanting(
        {},
        { matchResources: { resourceRules: [on("CREATE", "pods")], namespaceSelector: except("kube-system") } },
      ),
      "",
    ],
    ["excluded rules", wanting({}, { matchResources: { excludeResourceRules: resourceRules } }), ""],
    ["only reviews", wanting({ matchConstraints: { resourceRules: [on("CREATE", "tokenreviews", "*")] } }), ""],
    [
      "a rule for certain names",
      wanting({ matchConstraints: { resourceRules: [on("UPDATE", "nodes", "", { resourceNames: ["a"] })] } }),
      "warn:admission-policy-lockout",
    ],
    ["no binding", [wanting()[0]], UNCHECKED],
    ["no policy", [wanting()[1]], "warn:unchecked"],
  ] as const)("with %s", ([, objects, expected]) => {
    expect(verdict(...objects)).toBe(expected);
  });

  test.for([
    ["request.namespace != 'kube-system'", {}, BLOCK],
    ["request.namespace != 'shop'", {}, BLOCK],
    ["!has(request.namespace) || request.namespace != 'shop'", {}, ""],
    ["false", { validationActions: ["Audit"] }, ""],
    ["has(object.spec.priority)", {}, UNCHECKED],
    ["request.namespace == 'shop' || variables.spared", {}, UNCHECKED],
  ] as const)("the validation %s, bound with %j", ([expression, binding, expected]) => {
    const spec = { matchConstraints: { resourceRules }, validations: [{ expression }] };
    expect(verdict(...admissionPolicy("check", spec, binding))).toBe(expected);
  });
});

test.for([
  ["shop", ""],
  ["kube-system", "warn:admission-policy-lockout warn:unchecked"],
])("a policy that refuses one service account in %s", ([home, expected]) => {
  const matchConditions = conditions(`request.userInfo.username == "system:serviceaccount:${home}:agent"`);
  const spec = { matchConstraints: { resourceRules: [on("UPDATE", "nodes")] }, validations: [{ expression: "false" }] };
  expect(verdict(...admissionPolicy("guard", { ...spec, matchConditions }))).toBe(expected);
});

describe("a mutating admission policy on pod updates", () => {
  const WARN = "warn:pod-update-mutation";
  const labeller = (rule: object, spec = {}, binding = {}, kind = "Mutating") => {
    const matchConstraints = { resourceRules: [rule], namespaceSelector: except("kube-system") };
    return admissionPolicy("labeller", { matchConstraints, ...spec }, binding, kind);
  };
  const both = on("CREATE UPDATE", "pods");

  test("is reported on its binding", () => {
    expect(findings(...labeller(both))).toMatchObject([
      {
        rule: "pod-update-mutation",
        object: "MutatingAdmissionPolicyBinding/labeller",
        message: expect.stringContaining("for CREATE only"),
      },
    ]);
  });

  test.for([
    ["wildcards", labeller(on("*", "pods/*", "*")), WARN],
    ["Ignore", labeller(both, { failurePolicy: "Ignore" }), WARN],
    [
      "a binding that pods opt in to",
      labeller(both, {}, { matchResources: { objectSelector: term("a", "Exists") } }),
      WARN,
    ],
    ["CREATE alone", labeller(on("CREATE", "pods")), ""],
    ["other resources", labeller(on("UPDATE", "deployments", "apps")), ""],
    [
      "a binding for CREATE alone",
      labeller(both, {}, { matchResources: { resourceRules: [on("CREATE", "pods")] } }),
      "",
    ],
    ["updates excluded", labeller(both, {}, { matchResources: { excludeResourceRules: [on("UPDATE", "pods")] } }), ""],
    ["a condition for CREATE", labeller(both, { matchConditions: conditions("request.operation == 'CREATE'") }), ""],
    ["validations in place of mutations", labeller(both, {}, {}, "Validating"), ""],
  ] as const)("with %s", ([, objects, expected]) => {
    expect(verdict(...objects)).toBe(expected);
  });
});

describe("what is not judged is said", () => {
  const role = (apiGroups: string[], resources: string[], verbs: string[]) => ({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "ClusterRole",
    metadata: { name: "manager" },
    rules: [{ apiGroups, resources, verbs }],
  });
  const GROUP = ["admissionregistration.k8s.io"];

  test("a chart with no webhook, whose role may create them, needs an audit of the cluster", () => {
    expect(findings(role(GROUP, ["validatingwebhookconfigurations"], ["get", "create"]))).toMatchObject([
      { rule: "unchecked", severity: "warn", message: expect.stringContaining("audit` against the cluster") },
    ]);
    expect(verdict(role(GROUP, ["*"], ["*"]))).toBe("warn:unchecked");
    expect(verdict(role(GROUP, ["mutatingwebhookconfigurations"], ["get", "patch"]))).toBe("");
    expect(verdict(role(["*"], ["*"], ["*"]))).toBe("note:unchecked");
    expect(verdict(role(["*"], ["*"], ["get", "list"]))).toBe("");
  });

  test.for([
    ["cluster-admin", "ServiceAccount", "warn:unchecked"],
    ["cluster-admin", "Group", ""],
    ["view", "ServiceAccount", ""],
  ])("a chart with no role of its own, which gives %s to a %s, is judged %j", ([name, kind, expected]) => {
    const binding = {
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRoleBinding",
      metadata: { name: "manager" },
      roleRef: { kind: "ClusterRole", name },
      subjects: [{ kind, name: "manager" }],
    };
    expect(verdict(binding)).toBe(expected);
  });

  test("so does an object that has a controller install others", () => {
    expect(verdict({ apiVersion: "helm.toolkit.fluxcd.io/v2", kind: "HelmRelease", metadata: { name: "mesh" } })).toBe(
      "note:unchecked",
    );
  });
});
