import type { Labels } from "../../model/kubernetes.ts";
import { SYSTEM_NAMESPACES } from "../../model/names.ts";
import { providerOf } from "../../model/provider-namespaces.ts";
import { NAME_LABEL } from "../../model/selector.ts";
import { builtInRequest } from "../admission/builtin.ts";
import { isCalled } from "../admission/match.ts";
import { type Webhook, webhooksOf } from "../admission/webhook.ts";
import type { Inventory } from "../inventory.ts";
import { listed, type Rule, type Violation, violationIf } from "../rule.ts";
import { HELM_RELEASE, MUTATING, type Subject } from "../subject.ts";
import { isKnown } from "../truth.ts";
import { knownService } from "../webhooks/backend.ts";
import { chartOf } from "./parts.ts";

export function isInjector(webhook: Webhook): boolean {
  return webhook.name.endsWith(".kubearmor.com") || (knownService(webhook)?.name.includes("kubearmor") ?? false);
}

const injectorsOf = (configuration: Subject): Webhook[] => webhooksOf(configuration).filter(isInjector);

const warnings = (...messages: (string | false)[]): Violation[] =>
  messages.filter((message) => message !== false).map((message) => ({ severity: "warn", message }));

const FAILS_CLOSED =
  "KubeArmor's webhook fails closed, so no pod can be created or scheduled while its controller is down. To fix it, " +
  "set failurePolicy: Ignore.";

function notCreateOnly(operations: string[]): string {
  return (
    `KubeArmor's webhook catches ${listed(operations)} on pods. It adds an AppArmor annotation to pods older than ` +
    "the install, which the API server refuses, so they can no longer be updated."
  );
}

function lacksExclusions(namespaces: string): string {
  return (
    `KubeArmor's webhook catches pods in ${namespaces}. The profile that it attaches can break network and storage ` +
    "agents, and can leave its own agent waiting for a profile that only it could load."
  );
}

/** The cluster provider's namespaces among the objects. None if the webhook selects its namespaces by name. */
function providerNamespaces({ namespaceSelector }: Webhook, inventory: Inventory): string[] {
  if (namespaceSelector.some((term) => isKnown(term) && term.key === NAME_LABEL && term.operator === "In")) return [];
  const labelsOf = (name: string): Labels =>
    Object.fromEntries(
      [...inventory.namespaceLabels(name).known].filter((label): label is [string, string] => isKnown(label[1])),
    );
  return inventory.once(["provider namespaces"], () =>
    inventory
      .of("Namespace")
      .map(({ name }) => name)
      .filter((name) => providerOf({ name, labels: labelsOf(name) })),
  );
}

function checkInjector(webhook: Webhook, inventory: Inventory): Violation[] {
  const operations = webhook.rules.flatMap((rule) => rule.operations).filter(isKnown);
  const others = operations.filter((operation) => operation !== "CREATE");
  const own = knownService(webhook)?.namespace;
  const spared = [...SYSTEM_NAMESPACES, ...(own ? [own] : []), ...providerNamespaces(webhook, inventory)];
  const reached = [...new Set(spared)].filter((name) => {
    const namespace = { name, labels: inventory.namespaceLabels(name) };
    const calls = (target: string): boolean => isCalled(webhook, builtInRequest("CREATE", target, namespace)) === true;
    return calls("pods") || calls("pods/binding");
  });
  const term = JSON.stringify({ key: NAME_LABEL, operator: "NotIn", values: reached });
  return warnings(
    webhook.failsClosed === true && FAILS_CLOSED,
    others.length > 0 && `${notCreateOnly(others)} To fix it, set operations: [CREATE].`,
    reached.length > 0 &&
      `${lacksExclusions(listed(reached))} To fix it, add ${term} to namespaceSelector.matchExpressions.`,
  ).map((violation) => ({ ...violation, webhook: webhook.name, path: webhook.field.path }));
}

function releaseFailsClosed({ body }: Subject): boolean {
  return body.at("values", "kubearmorController", "mutation", "failurePolicy").raw === "Fail";
}

function checkRelease(release: Subject): Violation[] {
  if (chartOf(release) !== "kubearmor") return [];
  const fix = "No value changes that: install with the KubeArmor component, or with helm.sh/v4:Chart and a transform.";
  return warnings(
    releaseFailsClosed(release) && FAILS_CLOSED,
    `${notCreateOnly(["UPDATE"])} ${lacksExclusions("every namespace")} ${fix}`,
  );
}

export const unsafeWebhook: Rule = {
  id: "kubearmor-webhook",
  severity: "warn",
  needs: "stack",
  summary: "KubeArmor's webhook should fail open, catch only CREATE, and skip the system namespaces and its own.",
  help:
    "Otherwise pods cannot be created or updated, or system pods get a profile that breaks them. Make the edit" +
    " that the finding gives, or install with the KubeArmor component.",
  types: [MUTATING, HELM_RELEASE],
  check: (subject, { inventory }) =>
    subject.type === HELM_RELEASE
      ? checkRelease(subject)
      : injectorsOf(subject).flatMap((webhook) => checkInjector(webhook, inventory)),
};

function singleReplicaWarning(backend: string): Violation {
  return {
    severity: "warn",
    message:
      `KubeArmor's webhook fails closed, and ${backend} has a single replica. No pod can be created or scheduled ` +
      "whenever that one is moved or restarted. To fix it, run two replicas, or set failurePolicy: Ignore.",
  };
}

export const singleReplica: Rule = {
  id: "kubearmor-single-replica",
  severity: "warn",
  needs: "stack",
  summary: "A KubeArmor webhook that fails closed should have more than one replica behind it.",
  help: "No pod starts while that replica moves. Run two, or use Ignore.",
  types: [MUTATING, HELM_RELEASE],
  check(subject, { inventory }) {
    if (subject.type === HELM_RELEASE) {
      if (chartOf(subject) !== "kubearmor" || !releaseFailsClosed(subject)) return [];
      const replicas = subject.body.at("values", "kubearmorController", "replicas").text() ?? "1";
      return violationIf(replicas === "1", singleReplicaWarning("its controller"));
    }
    return injectorsOf(subject).flatMap((webhook) => {
      const service = knownService(webhook);
      if (!service || webhook.failsClosed !== true) return [];
      const [only, another] = inventory.once(["deployments behind", service.namespace, service.name], () =>
        inventory.backends(service).filter(({ type, partial }) => type === "Deployment.apps" && !partial),
      );
      if (!only || another || (only.body.at("spec", "replicas").integer() ?? 1) !== 1) return [];
      return [{ ...singleReplicaWarning(only.id), webhook: webhook.name, path: webhook.field.path }];
    });
  },
};
