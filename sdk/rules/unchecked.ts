import { admissionPolicyLockout, undecidedRequest } from "./admission-policy-lockout.ts";
import { bind, policyOf } from "./admission/policy.ts";
import { describeRequest } from "./admission/request.ts";
import { webhooksOf } from "./admission/webhook.ts";
import type { Field } from "./field.ts";
import { kubearmorBinding } from "./kubearmor/binding.ts";
import { chartOf } from "./kubearmor/parts.ts";
import { allows } from "./kubearmor/rbac.ts";
import { type Context, listed, type Rule, type Violation } from "./rule.ts";
import { ADMISSION_POLICY_OF, HELM_RELEASE, MUTATING, POLICY_BINDINGS, type Subject, VALIDATING } from "./subject.ts";
import { selfLockout, systemLockout } from "./webhooks/lockout.ts";
import { mutatingDelete } from "./webhooks/mutation.ts";
import { mutualLockout, ringsAround } from "./webhooks/mutual-lockout.ts";
import { leaseTimeout, longTimeout, timeoutSum } from "./webhooks/timeouts.ts";

type Check = (subject: Subject, context: Context) => Violation[];

const AUDIT = "run `pulumi-kubearmor audit` against the cluster";
const BEHAVIOUR_FIELDS = ["failurePolicy", "timeoutSeconds", "namespaceSelector", "objectSelector", "matchConditions"];

const note = (message: string): Violation[] => [{ severity: "note", message }];

const checkRelease: Check = (release) => {
  const what = chartOf(release) ? "Only its values were judged: the objects of" : "The objects of";
  return note(
    `${what} this Helm release are unchecked, because Pulumi does not show them. Install it with helm.sh/v4:Chart, ` +
      `pipe \`helm template\` into \`pulumi-kubearmor audit -\`, or ${AUDIT}.`,
  );
};

/** The rules whose blocks can rest on a webhook's own match conditions. */
const CONDITIONAL = [
  mutatingDelete,
  selfLockout,
  systemLockout,
  leaseTimeout,
  longTimeout,
  timeoutSum,
  kubearmorBinding,
];

/** One finding for each webhook on which any of `rules` would block, but for a condition that was not evaluated. */
function unevaluatedConditions(rules: Rule[], subject: Subject, context: Context): Violation[] {
  const doubts = rules.flatMap((rule) =>
    rule
      .check(subject, context)
      .flatMap(({ unevaluated, webhook, path }) => (unevaluated ? [{ id: rule.id, unevaluated, webhook, path }] : [])),
  );
  return [...Map.groupBy(doubts, ({ path }) => String(path)).values()].map((ofOne) => ({
    severity: "warn",
    webhook: ofOne[0]?.webhook,
    path: ofOne[0]?.path,
    message:
      `It is unchecked for ${listed(ofOne.map(({ id }) => id))}, as ${listed(ofOne.map(({ unevaluated }) => unevaluated))}. ` +
      "Spare the system's requests and the backend's by a namespaceSelector, which can be checked.",
  }));
}

const checkConfiguration: Check = (configuration, context) => {
  const { inventory, live } = context;
  const entries = configuration.body.at("webhooks").items();
  const unresolved = entries.flatMap(({ unknown, path }): Violation[] => {
    const message = `A webhook is unchecked, as ${unknown?.fact}. An update checks it once it is known.`;
    return unknown ? [{ severity: "warn", message, path }] : [];
  });
  const gaps = webhooksOf(configuration).flatMap((webhook): Violation[] => {
    const { name, field, rules, service } = webhook;
    const gap = (severity: Violation["severity"], message: string): Violation[] => [
      { severity, message, webhook: name, path: field.path },
    ];
    if (configuration.partial && rules.length === 0 && BEHAVIOUR_FIELDS.some((key) => field.at(key).given)) {
      return gap(
        "warn",
        `This patch is unchecked: it changes how a webhook behaves, but does not show its rules. Afterwards, ${AUDIT}.`,
      );
    }
    if (ringsAround(configuration, inventory).unfinished === webhook) {
      return gap(
        "warn",
        "Rings among the webhooks that fail closed are partly unchecked, as there are too many pairs to try. Audit fewer at a time.",
      );
    }
    const unseen = live && !service && rules.length > 0 && webhook.failsClosed === true;
    return unseen
      ? gap("note", "It fails closed, and whether its backend is up is unchecked: an audit calls no URL.")
      : [];
  });
  // A ring is reported on one webhook, and may rest on a condition of any other.
  const conditional = webhooksOf(configuration).some(({ conditions }) => conditions.length > 0);
  const rules = [...(conditional ? CONDITIONAL : []), mutualLockout];
  return [...unresolved, ...gaps, ...unevaluatedConditions(rules, configuration, context)];
};

/** Whether it names the group or the resource, which shows that its holder means to register something. */
function registersAdmission(rule: Field): boolean {
  const [groups, resources] = [rule.at("apiGroups").texts(), rule.at("resources").texts()];
  const named = resources.some(
    (name) => typeof name === "string" && /(?:webhookconfigurations|admissionpolicybindings)$/.test(name),
  );
  const covered = groups.includes("admissionregistration.k8s.io")
    ? named || resources.includes("*")
    : named && groups.includes("*");
  return covered && allows(rule, "verbs", "create");
}

const createsAnything = (rule: Field): boolean =>
  allows(rule, "apiGroups", "*") && allows(rule, "resources", "*") && allows(rule, "verbs", "create");

const REGISTERS =
  "create webhook configurations or policy bindings. What a controller registers at run time is in no manifest, and " +
  `is unchecked. Once it is installed, ${AUDIT}.`;

const checkRole: Check = ({ body }, { live }) => {
  const rules = live ? [] : body.at("rules").items();
  const named = rules.find(registersAdmission);
  const rule = named ?? rules.find(createsAnything);
  return rule
    ? [{ severity: named ? "warn" : "note", message: `It lets its holder ${REGISTERS}`, path: rule.path }]
    : [];
};

/**
 * A chart that binds its service account to cluster-admin has no role for checkRole to see. Users and groups are left
 * out, since they register no webhook unattended.
 */
const checkRoleBinding: Check = ({ body }, { live }) => {
  if (live || body.at("roleRef", "name").raw !== "cluster-admin") return [];
  const toAccount = body
    .at("subjects")
    .items()
    .some((subject) => subject.at("kind").raw === "ServiceAccount");
  const message = `It makes a service account cluster-admin, which may ${REGISTERS}`;
  return toAccount ? [{ severity: "warn", message, path: ["roleRef"] }] : [];
};

const checkBinding: Check = (binding, context) => {
  const policy = policyOf(binding, context.inventory);
  if (!policy) {
    const message = `It is unchecked, as the policy that it binds, or the binding itself, is not seen whole. Add that, or ${AUDIT}.`;
    return context.live ? [] : [{ severity: "warn", message }];
  }
  const request = undecidedRequest(bind(policy, binding), context);
  if (!request) return unevaluatedConditions([admissionPolicyLockout], binding, context);
  return note(
    `It applies the policy ${policy.name} to ${describeRequest(request)}. Whether that lets the request through is ` +
      "unchecked, as its expressions need the object itself. Try it with `kubectl create --dry-run=server`.",
  );
};

const checkPolicy: Check = (policy, { inventory, live }) => {
  const bound = inventory.once(
    ["bound policies"],
    () => new Set(inventory.of(...POLICY_BINDINGS).map((binding) => policyOf(binding, inventory))),
  );
  if (live || bound.has(policy)) return [];
  return note(
    `It is unchecked, as no binding of it is seen, and without one it does nothing. If it is bound elsewhere, ${AUDIT}.`,
  );
};

const checkInstaller: Check = () =>
  note(`What a controller installs from this object is unchecked. Audit the rendered manifests, or ${AUDIT}.`);

/** Objects that stand for others, which a controller in the cluster fetches and applies. */
const INSTALLERS = [
  "HelmRelease.helm.toolkit.fluxcd.io",
  "Kustomization.kustomize.toolkit.fluxcd.io",
  "Application.argoproj.io",
  "ApplicationSet.argoproj.io",
  "HelmChart.helm.cattle.io",
  "Subscription.operators.coreos.com",
  "ClusterServiceVersion.operators.coreos.com",
];

const CHECKS = new Map<string, Check>([
  [MUTATING, checkConfiguration],
  [VALIDATING, checkConfiguration],
  [HELM_RELEASE, checkRelease],
  ["ClusterRole.rbac.authorization.k8s.io", checkRole],
  ["ClusterRoleBinding.rbac.authorization.k8s.io", checkRoleBinding],
  ...POLICY_BINDINGS.map((type) => [type, checkBinding] as const),
  ...Object.values(ADMISSION_POLICY_OF).map((type) => [type, checkPolicy] as const),
  ...INSTALLERS.map((type) => [type, checkInstaller] as const),
]);

export const unchecked: Rule = {
  id: "unchecked",
  severity: "warn",
  needs: "stack",
  summary: "What could not be checked is said, and never passed in silence.",
  help:
    "The rules could not see or work out something that can lock a cluster. Audit the rendered manifests, or " +
    "the cluster once everything is installed.",
  types: [...CHECKS.keys()],
  settings: ["criticalNamespaces"],
  check: (subject, context) => CHECKS.get(subject.type)?.(subject, context) ?? [],
};

/** The finding as `strict` counts it: what could not be checked blocks. */
export function strictly<T extends Pick<Violation, "severity">>(ruleId: string, finding: T): T {
  return ruleId === unchecked.id ? { ...finding, severity: "block" } : finding;
}
