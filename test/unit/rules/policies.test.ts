import { Secret } from "@pulumi/policy";
import { unknownCheckingProxy } from "@pulumi/policy/proxy.js";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { UNKNOWN_VALUE } from "../../../sdk/model/unknown.ts";
import { RULES } from "../../../sdk/rules/all.ts";
import { deployment } from "../../support/workloads.ts";
import {
  admissionPolicy,
  BY_URL,
  CONFIG_MAP,
  except,
  LIMITS,
  NAME,
  namespace,
  on,
  podGate,
  term,
  validating,
} from "./objects.ts";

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

test("every rule that can block is a mandatory policy, with an advisory one for what is not certain", () => {
  const mandatory = policies.filter(({ enforcementLevel }) => enforcementLevel === "mandatory");
  const blocking = RULES.filter(({ severity, needs }) => severity === "block" && needs !== "cluster");
  expect(mandatory.map(({ name }) => name)).toEqual(blocking.map(({ id }) => id));
  expect(mandatory.map(({ name }) => name)).toEqual(
    expect.arrayContaining(["mutual-lockout", "policy-blocks-everything"]),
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
  expect(names(deploy([[WEBHOOK, { webhooks: UNKNOWN_VALUE }]]))).toEqual(["unchecked"]);
  expect(
    deploy([
      [WEBHOOK, lockout({ failurePolicy: "fail" })],
      [WEBHOOK, podGate("other")],
    ]),
  ).toEqual([expect.stringMatching(/^unchecked: .*failurePolicy/)]);
});

test("ordinary resources pass in silence, whatever is unknown in them", () => {
  const unknown = deployment("web", { container: { image: UNKNOWN_VALUE, args: UNKNOWN_VALUE } });
  expect(
    deploy([
      ["kubernetes:apps/v1:Deployment", unknown],
      ["kubernetes:apps/v1:Deployment", { metadata: UNKNOWN_VALUE, spec: UNKNOWN_VALUE }],
      [
        "kubernetes:rbac.authorization.k8s.io/v1:ClusterRoleBinding",
        { roleRef: UNKNOWN_VALUE, subjects: UNKNOWN_VALUE },
      ],
      ["aws:s3/bucket:Bucket", lockout()],
    ]),
  ).toEqual([]);
});

test("a ring is judged once the stack is complete, and a policy's parameter may arrive last", () => {
  expect(
    names(
      deploy([
        [WEBHOOK, podGate("a")],
        [WEBHOOK, podGate("b")],
      ]),
    ),
  ).toEqual(["mutual-lockout"]);
  const bound = admissionPolicy("limits", {
    paramKind: CONFIG_MAP,
    matchConstraints: { resourceRules: [on("CREATE", "pods")] },
  });
  const resources = bound.map((object): [string, object] => [`kubernetes:${object.apiVersion}:${object.kind}`, object]);
  expect(names(deploy(resources))).toEqual(["admission-policy-lockout"]);
  expect(deploy([...resources, ["kubernetes:core/v1:ConfigMap", LIMITS]])).toEqual([]);
});

test("a KubeArmor policy is held to its schema, but for the values that a preview lacks", () => {
  const judged = (spec: unknown) =>
    deploy([["kubernetes:security.kubearmor.com/v1:KubeArmorClusterPolicy", { metadata: UNKNOWN_VALUE, spec }]]);
  const process = { matchPaths: [{ path: UNKNOWN_VALUE, fromSource: UNKNOWN_VALUE }] };
  expect([judged(UNKNOWN_VALUE), judged({ process, severity: UNKNOWN_VALUE })]).toEqual([[], []]);
  expect(judged({ process, acton: UNKNOWN_VALUE })).toEqual([expect.stringMatching(/^policy-invalid: .*spec.acton/)]);
});

test("a policy that mutates pod updates is reported once, although its binding arrives first", () => {
  const matchConstraints = { resourceRules: [on("UPDATE", "pods")], namespaceSelector: except("kube-system") };
  const resources = admissionPolicy("labeller", { matchConstraints }, {}, "Mutating")
    .reverse()
    .map((object): [string, object] => [`kubernetes:${object.apiVersion}:${object.kind}`, object]);
  expect(names(deploy(resources))).toEqual(["pod-update-mutation"]);
});

test("a name cannot write escape codes or a new line into Pulumi's log", () => {
  const [said] = deploy([[WEBHOOK, { ...lockout(), metadata: { name: "a\u001b[2J\u202e\nb" } }]]);
  expect(said).toContain("ValidatingWebhookConfiguration/a b, webhook");
});

describe("remediation", () => {
  /** Undefined if no policy changed anything. */
  function remediated(props: object, configuration: Record<string, object> = {}, type = WEBHOOK) {
    let result: any;
    for (const policy of policies) {
      const args = {
        type,
        name: "r",
        urn: `urn:pulumi:prod::shop::${type}::r`,
        getConfig: () => configuration[policy.name] ?? {},
      };
      result = policy.remediateResource?.({ ...args, props: unknownCheckingProxy(result ?? props) }) ?? result;
    }
    return result;
  }
  const selectorOf = (props: any) => props.webhooks[0].namespaceSelector;

  test("leaves unknown values and secrets as they are, and has nothing to do a second time", () => {
    const caBundle = new Secret("private");
    const result = remediated({
      ...lockout({ clientConfig: { url: UNKNOWN_VALUE, caBundle } }),
      status: UNKNOWN_VALUE,
    });
    expect(selectorOf(result)).toEqual(except("kube-system"));
    expect(result).toMatchObject({ status: UNKNOWN_VALUE, webhooks: [{ clientConfig: { url: UNKNOWN_VALUE } }] });
    expect(result.webhooks[0].clientConfig.caBundle).toBe(caBundle);
    expect(remediated(result)).toBeUndefined();
  });

  test("edits within a secret, and a secret name stays one where it is repeated", () => {
    const whole = remediated({ webhooks: new Secret(lockout().webhooks) }).webhooks;
    expect(whole).toBeInstanceOf(Secret);
    expect(whole.value[0].namespaceSelector).toEqual(except("kube-system"));
    const clientConfig = { service: { namespace: new Secret("hidden"), name: "backend" } };
    const { values } = selectorOf(remediated(lockout({ clientConfig, namespaceSelector: except("kube-system") })))
      .matchExpressions[0];
    expect(values).toStrictEqual(["kube-system", new Secret("hidden")]);
  });

  test("touches no patch, nothing uncertain and nothing waived", () => {
    const whole = lockout({ failurePolicy: "Fail", namespaceSelector: {}, objectSelector: {} });
    expect(remediated(whole, {}, `${WEBHOOK}Patch`)).toBeUndefined();
    expect(remediated(lockout({ failurePolicy: UNKNOWN_VALUE }))).toBeUndefined();
    expect(
      remediated(lockout(), { "system-lockout": { waivers: [{ object: "gate", reason: "Known" }] } }),
    ).toBeUndefined();
  });

  test("leaves a webhook that its own Namespace opted in to, which is then blocked", () => {
    const optIn = podGate("hooks", { namespaceSelector: { matchLabels: { guard: "on" } } });
    const opted: [string, object] = ["kubernetes:core/v1:Namespace", namespace("hooks", { guard: "on" })];
    deploy([opted]);
    expect(remediated(optIn)).toBeUndefined();
    expect(deploy([opted, [WEBHOOK, optIn]])).toEqual([expect.stringMatching(/^self-lockout: .*allowWeakening/)]);
    expect(remediated(optIn, { "self-lockout": { allowWeakening: true } })).toBeDefined();
  });

  test("makes the same edit whether or not a Namespace that opts out has arrived", () => {
    const optOut = podGate("hooks", { namespaceSelector: term("skip", "DoesNotExist") });
    const alone = remediated(optOut);
    expect(selectorOf(alone).matchExpressions[1]).toEqual({
      key: NAME,
      operator: "NotIn",
      values: ["hooks", "kube-system"],
    });
    deploy([["kubernetes:core/v1:Namespace", namespace("hooks", { skip: "yes" })]]);
    expect(remediated(optOut)).toEqual(alone);
  });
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
    expect(waived({ object: "gate" }, { failurePolicy: UNKNOWN_VALUE })).toBe(true);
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
    [{ namespaces: ["openshift-dns"] }, ["restart-system-namespaces-warning"]],
    [{ namespaces: ["openshift-*"] }, []],
    [{ namespaces: UNKNOWN_VALUE }, ["restart-system-namespaces-warning"]],
    [{ allowDowntime: ["*/*"] }, ["restart-downtime-everywhere"]],
    [{ stopFirst: ["*/*"] }, ["restart-downtime-everywhere"]],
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
    [{ concurrency: { workloads: 2, rampTo: 6 } }, { maxWorkloads: 5 }, "concurrency.rampTo is 6"],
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
