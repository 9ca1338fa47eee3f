// What a backend needs, besides its pods, in order to come back.

import { expect, test } from "vitest";
import { checkWebhooks, repairWebhooks } from "../../../sdk/rules/webhooks/index.ts";
import { deployment } from "../../support/workloads.ts";
import { conditions, except, on, podGate, service, term, validating, verdictOf } from "./objects.ts";

const BLOCK = "block:self-lockout";
const slices = on("CREATE UPDATE", "endpointslices", "discovery.k8s.io");
const tokens = on("CREATE", "serviceaccounts/token");

const verdict = (...objects: object[]) => verdictOf(checkWebhooks(objects));
const gate = (rule: object, more = {}) =>
  validating("gate", { rules: [rule], namespaceSelector: except("kube-system"), ...more });

test.for([
  [slices, "UPDATE endpointslices in hooks"],
  [on("CREATE", "*", "discovery.k8s.io"), "CREATE endpointslices in hooks"],
  [tokens, "CREATE serviceaccounts/token in hooks"],
  [on("*", "*/token"), "CREATE serviceaccounts/token in hooks"],
] as const)("a webhook that fails closed on %j locks itself out, until its namespace is spared", ([rule, request]) => {
  expect(checkWebhooks([gate(rule)])).toMatchObject([
    { rule: "self-lockout", severity: "block", message: expect.stringContaining(request) },
  ]);
  expect(verdict(...repairWebhooks([gate(rule)]))).toBe("");
  expect(verdict(gate(rule, { failurePolicy: "Ignore" }))).toBe("");
});

test("an EndpointSlice has its Service's labels and name, and not its pods' labels", () => {
  const optOut = gate(slices, { objectSelector: term("app", "NotIn", "backend") });
  const labelled = { ...service(), metadata: { ...service().metadata, labels: { app: "backend" } } };
  expect(verdict(optOut)).toBe("warn:self-lockout");
  expect(verdict(optOut, service(), deployment("backend"))).toBe(BLOCK);
  expect(verdict(optOut, labelled)).toBe("");
  expect(verdict(gate(slices, { objectSelector: term("kubernetes.io/service-name", "NotIn", "backend") }))).toBe("");
});

test("a token has no labels, is asked for by a kubelet, and is not needed by a pod that mounts none", () => {
  const behind = (pod: object) => [service(), deployment("backend", { pod })];
  const projected = [{ name: "token", projected: { sources: [{ serviceAccountToken: { path: "token" } }] } }];
  expect(verdict(gate(tokens, { objectSelector: term("app", "NotIn", "backend") }), ...behind({}))).toBe(BLOCK);
  expect(verdict(gate(tokens, { matchConditions: conditions("!('system:nodes' in request.userInfo.groups)") }))).toBe(
    "",
  );
  expect(verdict(gate(tokens), ...behind({ automountServiceAccountToken: false }))).toBe("");
  expect(verdict(gate(tokens), ...behind({ automountServiceAccountToken: false, volumes: projected }))).toBe(BLOCK);
});

test.for([slices, tokens])("a ring may run through %j", (rule) => {
  expect(verdict(podGate("a"), podGate("b", { rules: [rule] }))).toBe("block:mutual-lockout");
});

test("the EndpointSlices of kube-system are needed for repairs", () => {
  expect(verdict(gate(slices, { namespaceSelector: except("hooks") }))).toBe("warn:system-dependency");
});

test("its Endpoints lock it out only on some API servers, so they give a warning and no repair", () => {
  const objects = [gate(on("UPDATE", "endpoints"), { namespaceSelector: except("kube-system", "default") })];
  expect(checkWebhooks(objects)).toMatchObject([
    { rule: "self-lockout", severity: "warn", message: expect.stringContaining("--enable-aggregator-routing") },
  ]);
  expect(repairWebhooks(objects)).toEqual(objects);
});
