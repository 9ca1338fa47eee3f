import { expect, test } from "vitest";
import { withoutCredentials } from "../../../../sdk/model/gate.ts";
import { ownerSays } from "../../../../sdk/restart/plan/candidate.ts";
import { Fleet } from "../../../../sdk/fleet/fleet.ts";
import { holdRival } from "../../../../sdk/fleet/hold.ts";
import { outgrowsQuota } from "../../../../sdk/restart/plan/quota.ts";

test.each([
  [1, "argocd-controller"],
  ["25%", undefined],
])("Argo CD's client-side apply of maxUnavailable %j makes the rival %s", (maxUnavailable, manager) => {
  const fieldsV1 = { "f:spec": { "f:strategy": { "f:rollingUpdate": { "f:maxUnavailable": {} } } } };
  const controller = {
    metadata: { managedFields: [{ manager: "argocd-controller", operation: "Update", fieldsV1 }] },
    spec: { strategy: { rollingUpdate: { maxUnavailable } } },
  };
  expect(holdRival({ controller, replicas: 4 }, 30_000)?.manager).toBe(manager);
});

test("a Rollout's own annotations are read from its active ReplicaSet", () => {
  const replicaSet = (replicas, skip) => ({ metadata: { annotations: { skip } }, spec: { replicas } });
  const rollout = { replicaSets: [replicaSet(0, "false"), replicaSet(2, "true")], pods: [] };
  expect(ownerSays(new Fleet(), rollout, "skip")).toBe(true);
});

test.each([
  ["500m", false],
  ["600m", true],
])("in a full quota, a pod of 500m that is injected to %s outgrows it: %s", (injected, outgrows) => {
  const spec = { containers: [{ name: "app", resources: { requests: { cpu: "500m" } } }] };
  const refusal = `exceeded quota: q, requested: pods=1,requests.cpu=${injected}, used: pods=2,requests.cpu=1, limited: pods=2,requests.cpu=1 (HTTP 403)`;
  expect(outgrowsQuota({ template: { spec }, pods: [{ spec }] }, refusal)).toBe(outgrows);
});

test("what a gate expects of a Secret is not recorded", () => {
  const resource = { apiVersion: "v1", kind: "Secret", name: "go", field: "data.key", equals: "aHVudGVyMg==" };
  expect(JSON.stringify(withoutCredentials({ resource }))).not.toContain(resource.equals);
});
