import * as fc from "fast-check";
import { NAME } from "../../unit/rules/objects.ts";

const some = (...values: string[]) => fc.uniqueArray(fc.constantFrom(...values), { minLength: 1, maxLength: 3 });
/** The API server wants a wildcard to stand alone. */
const wildOr = (weight: number, ...values: string[]) =>
  fc.oneof({ weight, arbitrary: fc.constant(["*"]) }, { weight: 2, arbitrary: some(...values) });
const often = <T>(arbitrary: fc.Arbitrary<T>) => fc.oneof(fc.constant(undefined), arbitrary);
const sometimes = <T>(arbitrary: fc.Arbitrary<T>) => fc.oneof(fc.constant(undefined), often(arbitrary), arbitrary);

const rule = fc.record({
  operations: wildOr(3, "CREATE", "UPDATE", "DELETE", "CONNECT"),
  apiGroups: wildOr(3, "", "", "apps", "autoscaling", "events.k8s.io", "example.test", "coordination.k8s.io", "policy"),
  apiVersions: wildOr(2, "v1", "v2", "v1beta1"),
  resources: fc.oneof(
    fc.constantFrom(["*"], ["*/*"], ["*/*"], ["pods/*"], ["*/status"], ["*", "*/scale"], ["namespaces/*", "nodes/*"]),
    some("pods", "pods/binding", "pods/status", "pods/exec", "pods/eviction", "namespaces", "nodes", "leases"),
    some("horizontalpodautoscalers", "events", "widgets", "deployments/scale", "serviceaccounts/token", "tokenreviews"),
  ),
  scope: sometimes(fc.constantFrom("*", "Namespaced", "Cluster")),
});

function selector(keys: string[], values: string[]) {
  const key = fc.constantFrom(...keys);
  const term = fc.oneof(
    fc.record({ key, operator: fc.constantFrom("In", "NotIn", "NotIn"), values: some(...values) }),
    fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
  );
  return fc.oneof(
    fc.record({ matchExpressions: fc.array(term, { maxLength: 2 }) }),
    fc.record({ matchExpressions: fc.array(term, { minLength: 1, maxLength: 1 }) }),
    fc.record({ matchLabels: fc.dictionary(key, fc.constantFrom(...values), { maxKeys: 1 }) }),
  );
}

const atom = fc.constantFrom(
  "request.namespace != 'plain'",
  "request.namespace in ['red', 'fresh']",
  "has(request.namespace)",
  "request.operation == 'CREATE'",
  "request.resource.resource != 'leases'",
  "request.resource.group == ''",
  "request.resource.version == 'v1'",
  "request.requestResource.version == 'v1'",
  "request.kind.kind == 'Pod'",
  "request.kind.version == 'v1'",
  "request.requestKind.group == ''",
  "request.subResource == 'status'",
  "has(request.subResource)",
  "request.?subResource.orValue('') != 'binding'",
  "request.name.startsWith('old')",
  "request.name.matches('^[a-n]+$')",
  "object == null",
  "oldObject != null",
  "object.kind == 'Binding'",
  "object.apiVersion == 'v1'",
  "has(object.metadata.labels)",
  "'team' in object.metadata.labels",
  "object.metadata.labels['team'] == 'red'",
  "object.metadata.?labels.team.orValue('') == 'blue'",
  "oldObject.metadata.labels.exists(key, key == 'team')",
  "object.metadata.namespace == 'red'",
  "has(object.metadata.annotations)",
  "object.metadata.annotations['team'] == 'blue'",
  "'system:masters' in request.userInfo.groups",
  "request.userInfo.username.endsWith('prober')",
  // What the matcher cannot know, and must not guess.
  "has(object.spec)",
  "authorizer.group('').resource('pods').check('get').allowed()",
);

const { expression } = fc.letrec<{ expression: string }>((tie) => ({
  expression: fc.oneof(
    { maxDepth: 2 },
    atom,
    atom.map((inner) => `!(${inner})`),
    fc.tuple(tie("expression"), fc.constantFrom("&&", "||"), tie("expression")).map((parts) => `(${parts.join(" ")})`),
  ),
}));

const matchConditions = fc
  .array(expression, { minLength: 1, maxLength: 2 })
  .map((expressions) => expressions.map((expression, index) => ({ name: `c${index}`, expression })));

export const openWebhook = fc.record({
  failurePolicy: fc.constant("Ignore"),
  rules: fc.array(rule, { minLength: 1, maxLength: 3 }),
  matchPolicy: often(fc.constantFrom("Exact", "Equivalent")),
  namespaceSelector: sometimes(selector([NAME, "team", "absent"], ["red", "blue", "plain", "fresh"])),
  objectSelector: sometimes(selector(["team", "absent"], ["red", "blue"])),
  matchConditions: sometimes(matchConditions),
});

/** One that fails closed by default, so that an error in a condition refuses the request. It spares the marker. */
export const closedWebhook = fc.record({
  rules: fc.constant([{ operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"] }]),
  namespaceSelector: fc.constant({ matchExpressions: [{ key: NAME, operator: "NotIn", values: ["kube-public"] }] }),
  matchConditions,
});
