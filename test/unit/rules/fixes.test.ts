import * as pulumi from "@pulumi/pulumi";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { safeWebhooks } from "../../../components/safe-webhooks.ts";
import { BUILT_INS, builtInRequest } from "../../../sdk/rules/admission/builtin.ts";
import { isCalled } from "../../../sdk/rules/admission/match.ts";
import { describeRequest, type Request } from "../../../sdk/rules/admission/request.ts";
import { webhooksOf } from "../../../sdk/rules/admission/webhook.ts";
import { subjectsOf } from "../../../sdk/rules/subject.ts";
import { checkWebhooks, repairWebhooks } from "../../../sdk/rules/webhooks/index.ts";
import { openWebhook } from "../../e2e/rules/random-webhooks.ts";
import { deployment } from "../../support/workloads.ts";
import {
  BY_URL,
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
} from "./objects.ts";

const blocks = (objects: object[]) => checkWebhooks(objects).filter(({ severity }) => severity === "block");
const repaired = (configuration: any, options = {}) => repairWebhooks([configuration], options)[0].webhooks[0];
const byUrl = (webhook: object) => validating("hook", { clientConfig: BY_URL, ...webhook });
const open = { failurePolicy: "Ignore", namespaceSelector: except("kube-system", "kube-node-lease") };

test("with consent, DELETE leaves only the rules for Kubernetes' own resources, and a rule that it emptied goes", () => {
  const custom = on("DELETE", "widgets", "example.test");
  const rules = [on("DELETE", "secrets"), on("*", "pods"), custom, on("DELETE", "services")];
  expect(repaired(mutating("hook", { ...open, rules }), { allowWeakening: true }).rules).toEqual([
    on("CREATE UPDATE CONNECT", "pods"),
    custom,
  ]);
});

test("a webhook that an exclusion spares keeps its timeout", () => {
  const webhook = repaired(validating("hook", { rules: [on("CREATE", "pods")], timeoutSeconds: 30 }));
  expect(webhook).toMatchObject({ timeoutSeconds: 30, namespaceSelector: except("hooks", "kube-system") });
});

test("a wildcard is kept from Nodes by a condition, and still fails closed on cluster roles", () => {
  const [fixed] = repairWebhooks([byUrl({ rules: [on("*", "*", "*")] })]);
  const [webhook] = webhooksOf(subjectsOf(fixed)[0]!);
  const calls = (operation: Request["operation"], target: string) =>
    isCalled(webhook!, builtInRequest(operation, target));
  expect([calls("UPDATE", "nodes"), calls("DELETE", "nodes"), calls("CREATE", "clusterroles")]).toEqual([
    false,
    true,
    true,
  ]);
  expect(webhook!.failsClosed).toBe(true);
});

describe.for([
  ["names Nodes", byUrl({ rules: [on("CREATE", "pods nodes")] }), "block:system-lockout"],
  [
    "is only for kube-system",
    byUrl({ rules: [on("CREATE", "pods")], namespaceSelector: { matchLabels: { [NAME]: "kube-system" } } }),
    "block:system-lockout",
  ],
  [
    "takes only the namespaces that it lists, kube-system among them",
    byUrl({ rules: [on("CREATE", "pods")], namespaceSelector: term(NAME, "In", "shop", "kube-system") }),
    "block:system-lockout",
  ],
  [
    "picks kube-system by a condition",
    byUrl({ rules: [on("CREATE", "pods")], matchConditions: conditions("request.namespace == 'kube-system'") }),
    "block:system-lockout",
  ],
  [
    "names the group of certificate requests",
    byUrl({ rules: [on("CREATE", "*", "certificates.k8s.io")] }),
    "block:system-lockout",
  ],
  [
    "acts on the deletions that it validates",
    byUrl({ rules: [on("DELETE", "pods")], sideEffects: "NoneOnDryRun" }),
    "block:system-lockout",
  ],
  [
    "picks Nodes out of a wildcard by their resource",
    byUrl({ rules: [on("UPDATE", "*")], matchConditions: conditions("request.resource.resource == 'nodes'") }),
    "block:system-lockout",
  ],
  [
    "picks Nodes out of a wildcard by their kind",
    byUrl({ rules: [on("UPDATE", "*")], matchConditions: conditions("request.kind.kind == 'Node'") }),
    "block:system-lockout",
  ],
  [
    "guards only what kubelets write",
    byUrl({ rules: [on("UPDATE", "*")], matchConditions: conditions("'system:nodes' in request.userInfo.groups") }),
    "block:system-lockout",
  ],
  [
    "sees deletions beside its mutations, and may remove finalizers then",
    mutating("hook", { ...open, rules: [on("CREATE DELETE", "persistentvolumeclaims")] }),
    "block:mutating-delete",
  ],
  [
    "mutates on every operation",
    mutating("hook", { ...open, rules: [on("*", "persistentvolumeclaims")] }),
    "block:mutating-delete",
  ],
  [
    "mutates nothing but deletions",
    mutating("hook", { ...open, rules: [on("DELETE", "pods")] }),
    "block:mutating-delete",
  ],
] as const)("a webhook that %s", ([, configuration, verdict]) => {
  test("is left for a person, and stays blocked", () => {
    expect(repairWebhooks([configuration])[0]).toBe(configuration);
    expect(verdictOf(blocks([configuration]))).toBe(verdict);
    expect(blocks([configuration])[0]!.fix).toMatchObject({ automatic: false });
    expect(blocks([configuration])[0]!.message).toContain("unless allowWeakening is set, as ");
  });

  test("is repaired where weakening is allowed, and keeps its failure policy", () => {
    const [fixed] = repairWebhooks([configuration], { allowWeakening: true });
    expect(blocks([fixed])).toEqual([]);
    expect(fixed.webhooks[0].failurePolicy).toBe(configuration.webhooks[0].failurePolicy);
  });
});

test.for([
  ["its Namespace", { namespaceSelector: { matchLabels: { guard: "on" } } }, [namespace("hooks", { guard: "on" })]],
  [
    "its pods",
    { namespaceSelector: except("kube-system"), objectSelector: term("app", "Exists") },
    [service(), deployment("backend")],
  ],
] as const)("a backend that opted in by a label of %s is not excluded without consent", ([, selectors, others]) => {
  const objects = [validating("hook", { rules: [on("CREATE", "pods")], ...selectors }), ...others];
  expect(repairWebhooks(objects)).toEqual(objects);
  expect(blocks(objects)).toMatchObject([
    { rule: "self-lockout", message: expect.stringMatching(/no longer guard what opted in to it.* in hooks\.$/) },
  ]);
  expect(blocks(repairWebhooks(objects, { allowWeakening: true }))).toEqual([]);
});

test("a webhook that namespaces opt in to still guards them once Nodes are spared", () => {
  const namespaceSelector = term("guard", "Exists");
  const [fixed] = repairWebhooks([byUrl({ rules: [on("CREATE", "*")], namespaceSelector })]);
  const guarded = { name: "shop", labels: { known: new Map([["guard", "on"]]) } };
  expect(blocks([fixed])).toEqual([]);
  expect(isCalled(webhooksOf(subjectsOf(fixed)[0]!)[0]!, builtInRequest("CREATE", "pods", guarded))).toBe(true);
});

test.for([
  "request.resource.resource != 'events'",
  "request.userInfo.username != 'system:serviceaccount:shop:deployer'",
  "request.namespace != 'shop'",
])("a wildcard whose condition only leaves something out is repaired without consent: %s", (expression) => {
  const configuration = byUrl({ rules: [on("UPDATE", "*")], matchConditions: conditions(expression) });
  expect(verdictOf(blocks([configuration]))).toBe("block:system-lockout");
  expect(blocks(repairWebhooks([configuration]))).toEqual([]);
});

test("failing open, where it is allowed, is still the last resort", () => {
  expect(repaired(byUrl({ rules: [on("CREATE", "nodes")] }), { allowFailOpen: true }).failurePolicy).toBe("Ignore");
  expect(repaired(byUrl({ rules: [on("CREATE", "pods")] }), { allowFailOpen: true })).not.toHaveProperty(
    "failurePolicy",
  );
});

test("an exclusion that has consent comes before failing open", () => {
  const optIn = validating("hook", { rules: [on("CREATE", "pods")], namespaceSelector: term("guard", "Exists") });
  const objects = [optIn, namespace("hooks", { guard: "on" })];
  const fixed = repairWebhooks(objects, { allowFailOpen: true, allowWeakening: true });
  expect(blocks(fixed)).toEqual([]);
  expect(fixed[0]).not.toHaveProperty("webhooks.0.failurePolicy");
});

test("a repaired cluster has no block, and each webhook still gets every request that no edit names", async () => {
  const SYSTEM = ["kube-system", "kube-node-lease"];
  const BACKENDS = ["red", "blue", "hooks"];
  const CRITICAL = /^(?:CREATE|UPDATE) (?:nodes|certificatesigningrequests|tokenreviews|subjectaccessreviews)\b/;
  const targets = [
    ...BUILT_INS.map(({ resource }) => resource),
    "pods/binding",
    "pods/exec",
    "nodes/status",
    "nodes/proxy",
  ];
  const requests = ["plain", ...SYSTEM, ...BACKENDS].flatMap((name) =>
    (["CREATE", "UPDATE", "DELETE", "CONNECT"] as const).flatMap((operation) =>
      targets
        .map((target) => builtInRequest(operation, target, { name, labels: { known: new Map([[NAME, name]]) } }))
        .filter(({ namespace }) => namespace || name === "plain"),
    ),
  );
  const entry = fc.record({
    base: openWebhook,
    make: fc.constantFrom(mutating, validating),
    failurePolicy: fc.constantFrom("Fail", "Fail", "Ignore"),
    timeoutSeconds: fc.constantFrom(undefined, 2, 3, 15, 30),
    namespace: fc.constantFrom(...BACKENDS),
  });
  const seen = { edited: 0, left: 0 };
  const property = fc.property(
    fc.array(entry, { minLength: 1, maxLength: 4 }),
    fc.boolean(),
    (entries, allowWeakening) => {
      const objects = entries.map(({ base, make, namespace, ...more }, index) =>
        JSON.parse(
          JSON.stringify(
            make(`c${index}`, { ...base, ...more, clientConfig: { service: { namespace, name: "backend" } } }),
          ),
        ),
      );
      const untouched = structuredClone(objects);
      const fixed = repairWebhooks(objects, { allowWeakening });
      expect(objects).toEqual(untouched);
      expect(repairWebhooks(fixed, { allowWeakening })).toEqual(fixed);
      const left = blocks(fixed);
      // A webhook without a fix of its own is a term of a sum that another's fix would end.
      expect(allowWeakening ? left : left.filter(({ fix }) => fix?.automatic)).toEqual([]);
      seen.left += left.length;

      for (const [index, after] of fixed.entries()) {
        if (after === objects[index]) continue;
        seen.edited++;
        const [was, is] = [objects[index], after].map((object) => webhooksOf(subjectsOf(object)[0]!)[0]!);
        expect(is!.failsClosed).toBe(was!.failsClosed);
        const excluded = (after.webhooks[0].namespaceSelector?.matchExpressions ?? [])
          .flatMap(({ key, operator, values }: any) => (key === NAME && operator === "NotIn" ? values : []))
          .filter((name: string) => SYSTEM.includes(name) || entries.some(({ namespace }) => namespace === name));
        const mayLose = (request: Request) =>
          excluded.includes(request.namespace?.name) ||
          CRITICAL.test(describeRequest(request)) ||
          (allowWeakening && is!.mutating && request.operation === "DELETE");
        const changed = requests.filter((request) => {
          const [before, now] = [was!, is!]
            .map((webhook) => isCalled(webhook, request))
            .map((truth) => (typeof truth === "boolean" ? truth : "unknown"));
          return before !== now && !(now !== true && before !== false && mayLose(request));
        });
        expect(changed.map(describeRequest)).toEqual([]);
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: process.env.FULL ? 2000 : 80 });
  expect(seen.edited).toBeGreaterThan(30);
  expect(seen.left).toBeGreaterThan(0);
}, 900_000);

describe("the transform", () => {
  const TYPE = "kubernetes:admissionregistration.k8s.io/v1:ValidatingWebhookConfiguration";
  const transform = (props: object, type = TYPE): any =>
    safeWebhooks()({ custom: true, type, name: "hook", props, opts: {} });
  const valueOf = (input: unknown) => new Promise((resolve) => pulumi.output(input).apply(resolve));
  const onPods = { rules: [on("CREATE", "pods")] };

  test("makes the same edits, and passes a secret CA bundle on as it is", () => {
    const caBundle = pulumi.secret("private");
    const [webhook] = transform(byUrl({ ...onPods, clientConfig: { ...BY_URL, caBundle } })).props.webhooks;
    expect(webhook.namespaceSelector).toEqual(except("kube-system"));
    expect(webhook.clientConfig.caBundle).toBe(caBundle);
  });

  test("waits for an output that a fix rests on", async () => {
    const clientConfig = {
      service: { namespace: pulumi.output("later"), name: "backend" },
      caBundle: pulumi.secret("private"),
    };
    const [webhook] = transform(validating("hook", { ...onPods, clientConfig })).props.webhooks;
    expect(await valueOf(webhook.namespaceSelector)).toEqual(except("later", "kube-system"));
    expect(await pulumi.isSecret(webhook.namespaceSelector)).toBe(false);
    const { webhooks } = transform({ webhooks: pulumi.secret(byUrl(onPods).webhooks) }).props;
    expect(await valueOf(webhooks)).toMatchObject([{ namespaceSelector: except("kube-system") }]);
    expect(await pulumi.isSecret(webhooks)).toBe(true);
  });

  test("leaves patches, other kinds and malformed webhooks alone, and refuses a misspelt option", () => {
    expect(transform(byUrl(onPods), `${TYPE}Patch`)).toBeUndefined();
    expect(transform(byUrl(onPods), "kubernetes:core/v1:ConfigMap")).toBeUndefined();
    const malformed = byUrl({ ...onPods, namespaceSelector: term("a", "Like") });
    expect(transform(malformed).props).toEqual(malformed);
    expect(() => safeWebhooks({ allowFailOpn: true } as object)).toThrow("allowFailOpn: no such field");
  });
});
