import type { Field } from "../field.ts";
import type { Inventory } from "../inventory.ts";
import { listed, type Rule, type Violation, violationIf } from "../rule.ts";
import { HELM_RELEASE, podTemplateOf, type Subject, WORKLOADS } from "../subject.ts";
import { chartOf, flagIsOn, partsOf } from "./parts.ts";

const rbac = (kind: string): string => `${kind}.rbac.authorization.k8s.io`;
const ROLES = [rbac("ClusterRole"), rbac("Role")];
const BINDINGS = [rbac("ClusterRoleBinding"), rbac("RoleBinding")];

const UPSTREAM_ACCOUNTS = ["kubearmor", "kubearmor-controller"];
const UPSTREAM_ROLES = ["kubearmor-clusterrole", "kubearmor-controller-clusterrole"];
const WRITING_ROLES = ["cluster-admin", "admin", "edit"];

const RESTARTING = [
  { group: "", resources: ["pods"], verbs: ["delete", "deletecollection"] },
  { group: "", resources: ["pods/eviction"], verbs: ["create"] },
  {
    group: "apps",
    resources: ["deployments", "statefulsets", "daemonsets", "replicasets"],
    verbs: ["patch", "update"],
  },
  { group: "batch", resources: ["cronjobs"], verbs: ["patch", "update"] },
];

/** Whether a list of an RBAC rule has `wanted`, or the wildcard. */
export function allows(rule: Field, list: "apiGroups" | "resources" | "verbs", wanted: string): boolean {
  const entries = rule.at(list).texts();
  return entries.includes("*") || entries.includes(wanted);
}

function restartingGrants(rule: Field): string[] {
  return RESTARTING.filter(({ group }) => allows(rule, "apiGroups", group)).flatMap((grant) => {
    const verb = grant.verbs.find((verb) => allows(rule, "verbs", verb));
    return verb
      ? grant.resources.filter((name) => allows(rule, "resources", name)).map((name) => `${verb} ${name}`)
      : [];
  });
}

/** Service accounts are matched by name alone, since manifests often leave namespaces to whoever applies them. */
function findBindings(inventory: Inventory): Subject[] {
  const running = inventory
    .of(...WORKLOADS)
    .filter((workload) => partsOf(workload).some(({ role }) => role === "agent" || role === "controller"))
    .flatMap((workload) => podTemplateOf(workload).at("spec", "serviceAccountName").knownText() ?? []);
  const accounts = new Set<unknown>([...UPSTREAM_ACCOUNTS, ...running.filter((name) => name !== "default")]);
  const isKubeArmorAccount = (subject: Field): boolean =>
    subject.at("kind").raw === "ServiceAccount" && accounts.has(subject.at("name").raw);
  return inventory.of(...BINDINGS).filter(({ body }) => body.at("subjects").items().some(isKubeArmorAccount));
}

/** The role bindings of the agent's and the controller's service accounts. */
const bindingsIn = (inventory: Inventory): Subject[] =>
  inventory.once(["role bindings"], () => findBindings(inventory));

function refersTo({ body, namespace }: Subject, role: Subject): boolean {
  if (body.at("roleRef", "name").raw !== role.name) return false;
  return (
    rbac(body.at("roleRef", "kind").knownText() ?? "") === role.type && (role.namespace ?? namespace) === namespace
  );
}

function warning(cause: string, fix: string): Violation {
  const harm = "One flag or one upgrade then restarts the whole fleet at once, and neither needs it to enforce policy";
  return { severity: "warn", message: `${cause}. ${harm}. To fix it, ${fix}.` };
}

function checkRole(role: Subject, inventory: Inventory): Violation[] {
  const isKubeArmorRole =
    UPSTREAM_ROLES.includes(role.name) || bindingsIn(inventory).some((binding) => refersTo(binding, role));
  const grants = isKubeArmorRole ? role.body.at("rules").items().flatMap(restartingGrants) : [];
  const cause = `It lets KubeArmor's agent or controller ${listed(grants)}`;
  return violationIf(grants.length > 0, warning(cause, "leave only get, list and watch on those resources"));
}

function checkBinding(binding: Subject, inventory: Inventory): Violation[] {
  if (!bindingsIn(inventory).includes(binding)) return [];
  const name = binding.body.at("roleRef", "name").knownText() ?? "";
  // If the role is among the objects, checkRole reports it instead.
  const unseen = WRITING_ROLES.includes(name) && !inventory.of(...ROLES).some((role) => refersTo(binding, role));
  const cause = `It gives KubeArmor's agent or controller the role ${name}, which can delete pods and change workloads`;
  return violationIf(unseen, warning(cause, "bind a role that only reads"));
}

function checkRelease(release: Subject): Violation[] {
  const fix = "install with the KubeArmor component, or with helm.sh/v4:Chart and a transform that drops those verbs";
  if (chartOf(release) === "kubearmor") {
    return [warning("This chart lets KubeArmor's controller delete pods and update workloads", fix)];
  }
  const granted = partsOf(release).some((part) => flagIsOn(part, "annotateResource") === true);
  return violationIf(granted, warning("annotateResource lets KubeArmor's agent patch workloads", "set it to false"));
}

export const restartPermissions: Rule = {
  id: "kubearmor-rbac",
  severity: "warn",
  needs: "stack",
  summary: "KubeArmor's agent and controller should have no permission to delete pods or change workloads.",
  help: "With such a role, one flag or one upgrade restarts the whole fleet at once. Grant only get, list and watch.",
  types: [...ROLES, ...BINDINGS, HELM_RELEASE],
  check(subject, { inventory }) {
    if (subject.type === HELM_RELEASE) return checkRelease(subject);
    return ROLES.includes(subject.type) ? checkRole(subject, inventory) : checkBinding(subject, inventory);
  },
};
