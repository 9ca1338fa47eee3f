// Webhook configurations and their neighbours, for the tests of the rules.

export const NAME = "kubernetes.io/metadata.name";

/** `on("CREATE UPDATE", "pods pods/binding")`, in the core group unless `groups` says otherwise. */
export const on = (operations: string, resources: string, groups = "", more = {}) => ({
  operations: operations.split(" "),
  apiGroups: groups.split(" "),
  apiVersions: ["*"],
  resources: resources.split(" "),
  ...more,
});

export const term = (key: string, operator: string, ...values: string[]) => ({
  matchExpressions: [{ key, operator, ...(values.length > 0 && { values }) }],
});

export const except = (...namespaces: string[]) => term(NAME, "NotIn", ...namespaces);

export const conditions = (...expressions: string[]) =>
  expressions.map((expression, index) => ({ name: `c${index}`, expression }));

/** Nothing ever dials it. */
export const BY_URL = { url: "https://127.0.0.1:1/" };

const configuration =
  (kind: string) =>
  (name: string, ...webhooks: object[]): any => ({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind,
    metadata: { name },
    webhooks: webhooks.map((webhook, index) => ({
      name: `hook${index}.${name}.test`,
      clientConfig: { service: { namespace: "hooks", name: "backend" } },
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
      ...webhook,
    })),
  });

/** By default a webhook is backed by the Service `backend` in the namespace `hooks`. */
export const mutating = configuration("MutatingWebhookConfiguration");
export const validating = configuration("ValidatingWebhookConfiguration");

export const namespace = (name: string, labels?: object) => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name, labels },
});

export const service = (name = "backend", spec: object = { selector: { app: name } }) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name, namespace: "hooks" },
  spec: { ports: [{ port: 443 }], ...spec },
});

/** Such as "block:system-lockout warn:self-lockout": each once, in order. */
export const verdictOf = (findings: { severity: string; rule: string }[]) =>
  [...new Set(findings.map(({ severity, rule }) => `${severity}:${rule}`))].sort().join(" ");

/** A policy and its binding, both named `name`. With `paramKind`, the binding wants the ConfigMap `hooks/limits`. */
export function admissionPolicy(name: string, spec: object, binding: object = {}, kind = "Validating"): [any, any] {
  const head = (suffix: string) => ({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: `${kind}AdmissionPolicy${suffix}`,
    metadata: { name },
  });
  const paramRef = { namespace: "hooks", name: "limits", parameterNotFoundAction: "Deny" };
  const validates = kind === "Validating";
  const label = "Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}";
  const mutations = [{ patchType: "ApplyConfiguration", applyConfiguration: { expression: label } }];
  const effect = validates ? { validations: [{ expression: "true" }] } : { mutations, reinvocationPolicy: "Never" };
  const actions = validates && { validationActions: ["Deny"] };
  return [
    { ...head(""), spec: { ...effect, ...spec } },
    {
      ...head("Binding"),
      spec: { policyName: name, ...actions, ...("paramKind" in spec && { paramRef }), ...binding },
    },
  ];
}

export const CONFIG_MAP = { apiVersion: "v1", kind: "ConfigMap" };
export const LIMITS = { ...CONFIG_MAP, metadata: { namespace: "hooks", name: "limits" } };

/** Fails closed on pods, and spares kube-system and the namespace `name`, where its backend is. */
export const podGate = (name: string, more = {}) =>
  validating(name, {
    clientConfig: { service: { namespace: name, name: "backend" } },
    rules: [on("CREATE", "pods")],
    namespaceSelector: except("kube-system", name),
    ...more,
  });
