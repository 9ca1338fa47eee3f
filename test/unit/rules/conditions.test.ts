// Match conditions on who sends a request, and on what its pod carries.

import { describe, expect, test } from "vitest";
import { checkWebhooks } from "../../../sdk/rules/webhooks/index.ts";
import { daemonSet, deployment, statefulSet } from "../../support/workloads.ts";
import { BY_URL, conditions, except, on, podGate, service, term, validating, verdictOf } from "./objects.ts";

const BLOCK = "block:system-lockout";
const UNCHECKED = "warn:system-lockout warn:unchecked";
const NOT_NODES = "!('system:nodes' in request.userInfo.groups)";
const NOT_SKIPPED = "!has(object.metadata.annotations) || !('skip' in object.metadata.annotations)";
const INJECTED = "object.metadata.?annotations.inject.orValue('') == 'yes'";

const verdict = (...objects: object[]) => verdictOf(checkWebhooks(objects));
const gate = (expression: string, rule = on("CREATE", "pods"), more = {}) =>
  validating("gate", {
    clientConfig: BY_URL,
    rules: [rule],
    timeoutSeconds: 3,
    matchConditions: conditions(expression),
    ...more,
  });
const inSystem = { metadata: { namespace: "kube-system" } };

describe("a condition on the user", () => {
  test("that skips nodes leaves the controllers caught, and the finding names one", () => {
    expect(checkWebhooks([gate(NOT_NODES)])).toMatchObject([
      {
        rule: "system-lockout",
        severity: "block",
        message: expect.stringContaining("which system:serviceaccount:kube-system:replicaset-controller sends"),
      },
    ]);
  });

  test.for([
    ["!request.userInfo.username.startsWith('system:node:')", BLOCK],
    ["request.userInfo.username != 'system:serviceaccount:kube-system:daemon-set-controller'", BLOCK],
    ["!request.userInfo.username.endsWith(':replicaset-controller')", BLOCK],
    ["request.userInfo.groups.all(group, group != 'system:masters')", BLOCK],
    ["!('system:serviceaccounts:kube-system' in request.userInfo.groups)", ""],
    ["!request.userInfo.username.startsWith('system:')", ""],
    ["request.userInfo.username == 'system:serviceaccount:shop:deployer'", ""],
    ["request.userInfo.uid != ''", UNCHECKED],
    ["!has(request.userInfo.extra)", UNCHECKED],
  ])("%s, on new pods", ([expression, expected]) => {
    expect(verdict(gate(expression!))).toBe(expected);
  });

  test.for([
    ["pods' status", on("UPDATE", "pods/status"), {}, ""],
    ["node leases", on("UPDATE", "leases", "*"), { namespaceSelector: except("kube-system") }, ""],
    ["new Nodes", on("CREATE", "nodes"), {}, ""],
    ["leaders' leases", on("UPDATE", "leases", "*"), {}, BLOCK],
    ["Nodes, whose taints a controller lifts", on("UPDATE", "nodes"), {}, BLOCK],
    ["Bindings", on("CREATE", "pods/binding"), {}, BLOCK],
    ["a joining node's certificate", on("CREATE", "certificatesigningrequests", "*"), {}, BLOCK],
  ] as const)("that skips nodes, on %s", ([, rule, more, expected]) => {
    expect(verdict(gate(NOT_NODES, rule, more))).toBe(expected);
  });

  test.for([
    "request.userInfo.username == 'system:node:worker-1'",
    "request.userInfo.username.endsWith('.internal')",
    "request.userInfo.username.indexOf('gpu') >= 0",
    "request.userInfo.username.lastIndexOf('-') > 0",
    "size(request.userInfo.username) > 20",
    "request.userInfo.username == 'system:node:' + 'worker-1'",
  ])("that tells nodes apart is unchecked: %s", (expression) => {
    expect(verdict(gate(expression, on("CREATE", "nodes")))).toBe(UNCHECKED);
  });

  test("meets the controller of each workload in sight", () => {
    const stateful = gate("request.userInfo.username.endsWith(':statefulset-controller')");
    expect(verdict(stateful)).toBe("");
    expect(verdict(stateful, statefulSet("store", inSystem))).toBe(BLOCK);
  });
});

describe("a condition on a pod's metadata", () => {
  test.for([
    [NOT_SKIPPED, BLOCK],
    ["has(object.metadata.annotations) && !('skip' in object.metadata.annotations)", BLOCK],
    ["has(object.metadata.labels) && !('skip' in object.metadata.labels)", BLOCK],
    ["object.metadata.?annotations[?'example.test/skip'].orValue('') != 'true'", BLOCK],
    [INJECTED, ""],
  ])("%s", ([expression, expected]) => {
    expect(verdict(gate(expression!))).toBe(expected);
  });

  test("that reads an absent annotation refuses the pod, however healthy the backend", () => {
    expect(checkWebhooks([gate("object.metadata.annotations['inject'] == 'yes'")])).toMatchObject([
      { severity: "block", message: expect.stringContaining("no such key: annotations") },
    ]);
  });

  test("catches a system workload that opts in", () => {
    expect(verdict(gate(INJECTED), daemonSet("network", { ...inSystem, annotations: { inject: "no" } }))).toBe("");
    expect(verdict(gate(INJECTED), daemonSet("network", { ...inSystem, annotations: { inject: "yes" } }))).toBe(BLOCK);
  });

  test("is tried on the backend's own pods, and is unchecked until they are seen", () => {
    const own = podGate("hooks", {
      namespaceSelector: except("kube-system"),
      matchConditions: conditions(NOT_SKIPPED),
    });
    expect(verdict(own)).toBe("warn:self-lockout warn:unchecked");
    expect(verdict(own, service(), deployment("backend"))).toBe("block:self-lockout");
    expect(verdict(own, service(), deployment("backend", { annotations: { skip: "" } }))).toBe("");
  });
});

describe("a condition that cannot be evaluated", () => {
  const BREAK_GLASS = "!authorizer.path('/break-glass').check('get').allowed()";
  const matchConditions = conditions(BREAK_GLASS);

  test("is said once for a webhook, with the rules that it leaves open, and fails a strict check", () => {
    const objects = [validating("gate", { rules: [on("CREATE", "pods")], matchConditions })];
    expect(checkWebhooks(objects, { strict: true }).filter(({ severity }) => severity === "block")).toMatchObject([
      {
        rule: "unchecked",
        webhook: "hook0.gate.test",
        message: expect.stringContaining('for self-lockout and system-lockout, as the match condition "c0" cannot be'),
      },
    ]);
  });

  test("is not hidden by another doubt", () => {
    const doubtful = podGate("a", {
      namespaceSelector: except("kube-system"),
      objectSelector: term("skip", "DoesNotExist"),
    });
    expect(verdict(doubtful)).toBe("warn:self-lockout");
    expect(verdict({ ...doubtful, webhooks: [{ ...doubtful.webhooks[0], matchConditions }] })).toContain("unchecked");
  });

  test.for(["a", "b"])("leaves a ring unchecked, when %s has it", (holder) => {
    const ring = ["a", "b"].map((name) => podGate(name, name === holder ? { matchConditions } : {}));
    expect(verdict(...ring)).toBe("warn:mutual-lockout warn:unchecked");
  });

  test("is no finding where no block could rest on it", () => {
    expect(verdict(podGate("a", { matchConditions }))).toBe("");
    expect(verdict(gate(BREAK_GLASS, undefined, { failurePolicy: "Ignore" }))).toBe("");
  });
});
