import { unknownCheckingProxy } from "@pulumi/policy/proxy.js";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { UNRESOLVED } from "../../../sdk/rules/field.ts";
import { deployment } from "../../support/workloads.ts";
import { BY_URL, namespace, on, term, validating } from "./objects.ts";

let policies: any[];
// The policies remember the resources of one deployment.
beforeEach(async () => {
  vi.resetModules();
  ({ policies } = await import("../../../policy-packs/index.ts"));
});

const WEBHOOK = "kubernetes:admissionregistration.k8s.io/v1:ValidatingWebhookConfiguration";

/** Calls every policy as the engine does, and gives each violation as "policy: message". */
function deploy(resources: [type: string, props: object][], configuration: Record<string, object> = {}) {
  const said: string[] = [];
  const all = resources.map(([type, props], index) => ({
    type,
    name: `r${index}`,
    urn: `urn:pulumi:prod::shop::${type}::r${index}`,
    props: unknownCheckingProxy(props),
  }));
  const call = (method: string, args: object) => {
    for (const policy of policies) {
      const getConfig = () => configuration[policy.name] ?? {};
      policy[method]?.({ ...args, getConfig }, (message: string) => said.push(`${policy.name}: ${message}`));
    }
  };
  for (const resource of all) call("validateResource", resource);
  call("validateStack", { resources: all });
  return said;
}

const names = (said: string[]) => said.map((line) => line.split(":")[0]);
const lockout = (more = {}) => validating("gate", { clientConfig: BY_URL, rules: [on("CREATE", "pods")], ...more });

test("the mandatory policies are those of the first release, each with a twin for its warnings", () => {
  const mandatory = policies.filter(({ enforcementLevel }) => enforcementLevel === "mandatory");
  expect(mandatory.map(({ name }) => name).join(" ")).toBe(
    "mutating-delete self-lockout system-lockout lease-timeout long-timeout kubearmor-controller-restarts " +
      "kubearmor-agent-patches restart-system-namespaces restart-downtime-everywhere restart-pace",
  );
  for (const { name, validateResource } of mandatory) {
    expect(validateResource, name).toBeDefined();
    expect(policies).toContainEqual(expect.objectContaining({ name: `${name}-warning`, enforcementLevel: "advisory" }));
  }
  for (const { configSchema } of policies)
    expect(configSchema.properties.waivers.items.required).toEqual(["object", "reason"]);
});

test("a block is reported once, although both the resource and the stack are judged", () => {
  expect(names(deploy([[WEBHOOK, lockout()]]))).toEqual(["system-lockout"]);
});

test("a label that arrives after the webhook is too late, and the way out is said", () => {
  const said = deploy([
    [WEBHOOK, lockout({ namespaceSelector: term("skip", "DoesNotExist") })],
    ["kubernetes:core/v1:NamespacePatch", namespace("kube-system", { skip: "yes" })],
  ]);
  expect(said).toEqual([expect.stringMatching(/^system-lockout: /), expect.stringContaining("dependsOn")]);
});

test("what a patch omits is unknown, and not the default", () => {
  const patch = (webhook: object) =>
    names(deploy([[`${WEBHOOK}Patch`, { webhooks: [{ name: "a.b.test", ...webhook }] }]]));
  expect(patch({ clientConfig: { caBundle: "" } })).toEqual([]);
  expect(patch({ rules: [on("CREATE", "nodes")], timeoutSeconds: 5 })).toEqual(["system-lockout-warning"]);
  const whole = { rules: [on("CREATE", "nodes")], timeoutSeconds: 5, failurePolicy: "Fail", objectSelector: {} };
  expect(patch(whole)).toEqual(["system-lockout"]);
});

test("a patch that turns on restarts is judged without its image", () => {
  const containers = [{ name: "manager", args: ["--annotateExisting=true"] }];
  const patch = { metadata: { name: "kubearmor-controller" }, spec: { template: { spec: { containers } } } };
  expect(names(deploy([["kubernetes:apps/v1:DeploymentPatch", patch]]))).toEqual(["kubearmor-controller-restarts"]);
});

test("what is unresolved or malformed is said once to be unchecked", () => {
  expect(names(deploy([[WEBHOOK, { webhooks: UNRESOLVED }]]))).toEqual(["unchecked"]);
  expect(deploy([[WEBHOOK, lockout({ failurePolicy: "fail" })]])).toEqual([
    expect.stringMatching(/^unchecked: .*failurePolicy/),
  ]);
});

test("ordinary resources pass in silence, whatever is unknown in them", () => {
  const unknown = deployment("web", { container: { image: UNRESOLVED, args: UNRESOLVED } });
  expect(
    deploy([
      ["kubernetes:apps/v1:Deployment", unknown],
      ["kubernetes:apps/v1:Deployment", { metadata: UNRESOLVED, spec: UNRESOLVED }],
      ["kubernetes:rbac.authorization.k8s.io/v1:ClusterRoleBinding", { roleRef: UNRESOLVED, subjects: UNRESOLVED }],
      ["aws:s3/bucket:Bucket", lockout()],
    ]),
  ).toEqual([]);
});

describe("waivers", () => {
  const waived = (waiver: object, webhook = {}) =>
    deploy([[WEBHOOK, lockout(webhook)]], { "system-lockout": { waivers: [{ reason: "Known", ...waiver }] } })
      .length === 0;

  test.for([
    [{ object: "ValidatingWebhookConfiguration/gate" }, true],
    [{ object: "ga*", webhook: "hook0.*", stack: "shop/prod" }, true],
    [{ object: "gate", stack: "prod", expires: new Date(Date.now() + 3_600_000).toISOString().slice(0, 10) }, true],
    [{ object: "gat" }, false],
    [{ object: "gate", webhook: "hook1.*" }, false],
    [{ object: "gate", stack: "staging" }, false],
    [{ object: "gate", expires: "2020-01-01" }, false],
  ] as const)("%j", ([waiver, expected]) => {
    expect(waived(waiver)).toBe(expected);
  });

  test("one on a rule covers its warnings too", () => {
    expect(waived({ object: "gate" }, { failurePolicy: UNRESOLVED })).toBe(true);
  });

  test("a blank reason, a false date and a misspelt key are refused", () => {
    expect(() => waived({ object: "gate", reason: " " })).toThrow("waivers[0].reason: say why");
    expect(() => waived({ object: "gate", expires: "2030-02-30" })).toThrow("waivers[0].expires: expected a date");
    expect(() => deploy([[WEBHOOK, lockout()]], { "system-lockout": { waiver: [] } })).toThrow("waiver: no such field");
  });
});

describe.for(["pulumi-nodejs:dynamic/kubearmor:Restart", "kubearmor:lifecycle:Restart"])("%s", (type) => {
  const restart = (policy: unknown, limits = {}) => deploy([[type, { policy }]], { "restart-pace": limits });

  test.for([
    [{}, []],
    [{ namespaces: ["*", "kube-*"] }, []],
    [{ namespaces: ["kube-system"] }, ["restart-system-namespaces"]],
    [{ namespaces: ["kube-system"], excludeNamespaces: ["kube-*"] }, []],
    [{ namespaces: UNRESOLVED }, ["restart-system-namespaces-warning"]],
    [{ allowDowntime: ["*/*"] }, ["restart-downtime-everywhere"]],
    [{ allowDowntime: ["*/StatefulSet/*"], selector: {} }, ["restart-downtime-everywhere"]],
    [{ allowDowntime: ["*/*"], namespaces: ["staging"] }, []],
    [{ allowDowntime: ["staging/*", "*/cache"] }, []],
    [{ soak: "0ms", preflight: false }, ["restart-unguarded", "restart-unguarded"]],
    [{ stages: [{ name: "all", soak: "0s" }] }, ["restart-unguarded"]],
    [{ concurrency: { workloads: 500, pods: "100%" } }, []],
  ] as const)("%j", ([policy, expected]) => {
    expect(names(restart(policy))).toEqual(expected);
  });

  test.for([
    [{ concurrency: { workloads: 6 } }, { maxWorkloads: 5 }, "concurrency.workloads is 6"],
    [{ concurrency: { workloads: "1%" } }, { maxWorkloads: 5 }, "concurrency.workloads is 1%"],
    [{}, { maxPods: 50 }, "concurrency.pods is 10% by default"],
    [
      { stages: [{ name: "all", concurrency: { pods: "50%" } }] },
      { maxPercent: 10 },
      "stages[0].concurrency.pods is 50%",
    ],
    [{}, { minSoak: "1m" }, "soak is 30s by default"],
    [{ delay: "1s" }, { minDelay: "5s" }, "delay is 1s"],
    [{ maxFailures: 2 }, { maxFailures: 1 }, "maxFailures is 2"],
  ] as const)("%j is past %j", ([policy, limits, message]) => {
    expect(restart(policy, limits)).toEqual([
      expect.stringContaining(`restart-pace: StagedRestart/r0: Its ${message}`),
    ]);
  });

  test("a pace at its limits passes", () => {
    expect(restart({ soak: "60s" }, { maxWorkloads: 5, maxPercent: 10, minSoak: "1m", maxFailures: 0 })).toEqual([]);
  });
});
