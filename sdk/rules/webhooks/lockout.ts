import type { Fix } from "../../model/finding.ts";
import { NAME_LABEL } from "../../model/selector.ts";
import { builtInRequest } from "../admission/builtin.ts";
import { reach } from "../admission/match.ts";
import type { Request } from "../admission/request.ts";
import { NO_LABELS, type SeenLabels } from "../admission/selector.ts";
import type { Webhook } from "../admission/webhook.ts";
import { setField, spare } from "../fixes/edits.ts";
import { type Inventory, podLabels, type ServiceRef } from "../inventory.ts";
import { type Settings, type Violation, violationIf } from "../rule.ts";
import { and, isKnown } from "../truth.ts";
import { type Caught, caught, exclusion, webhookRule } from "./caught.ts";
import { type Probe, recoveryProbes, repairProbes } from "./critical-requests.ts";

function failsOn(webhook: Webhook, probes: () => Probe[]): Caught | undefined {
  return webhook.failsClosed === false ? undefined : caught(probes(), (request) => reach(webhook, request));
}

/** The fix that lets `requests` through while the backend is down. It fails open only where that is allowed. */
export function unlock(webhook: Webhook, requests: Request[], { allowFailOpen }: Settings): Fix | undefined {
  const fix = spare(webhook, requests);
  return allowFailOpen && !fix?.automatic ? setField(webhook.field, "failurePolicy", "Ignore", true) : fix;
}

function lockout(
  webhook: Webhook,
  hit: Caught | undefined,
  severity: Violation["severity"],
  settings: Settings,
): Violation[] {
  if (!hit) return [];
  const { example, harm, error, requests } = hit;
  const message = error
    ? `It fails closed, and its match condition "${error.condition}" ends in an error (${error.problem}) on ` +
      `${example}. That is refused even while the backend is up, so ${harm}. To fix it, guard the field with has(), ` +
      `or ${exclusion(requests)}.`
    : `It fails closed and catches ${example}. While its backend is down, ${harm}. To fix it, ${exclusion(requests)}; ` +
      "or set failurePolicy: Ignore.";
  return violationIf(and(webhook.failsClosed, hit.truth), {
    severity,
    message,
    fix: severity === "block" ? unlock(webhook, hit.certain, settings) : undefined,
  });
}

export function knownService({ service }: Webhook): ServiceRef | undefined {
  if (!service) return undefined;
  const { namespace, name } = service;
  return isKnown(namespace) && isKnown(name) ? { namespace, name } : undefined;
}

function backendLabels(service: ServiceRef | undefined, inventory: Inventory): SeenLabels[] {
  const backends = service ? inventory.backends(service) : [];
  if (backends.length > 0) return backends.map(podLabels);
  return [{ known: service ? inventory.selectorOf(service) : new Map(), hidden: "its backend's pods" }];
}

export function ownPodProbes(webhook: Webhook, inventory: Inventory): Probe[] {
  const service = knownService(webhook);
  if (!webhook.service || (service && inventory.isExternal(service))) return [];
  const name = webhook.service.namespace;
  const labels = isKnown(name)
    ? inventory.namespaceLabels(name)
    : { known: new Map([[NAME_LABEL, name]]), hidden: "its backend's Namespace" };
  const namespace = { name, labels };
  const harm = "its own pods cannot start, so it stays down until somebody deletes this configuration";
  return backendLabels(service, inventory)
    .flatMap((pod) => [
      { ...builtInRequest("CREATE", "pods", namespace), labels: { object: pod } },
      { ...builtInRequest("CREATE", "pods/binding", namespace), labels: { object: NO_LABELS } },
      { ...builtInRequest("UPDATE", "pods/status", namespace), labels: { object: pod, oldObject: pod } },
    ])
    .map((request) => ({ request, harm }));
}

/** Where only the Namespace's labels are in doubt, excluding it by name is either needed or changes nothing. */
function fixIfUnlabelled(webhook: Webhook, inventory: Inventory): Fix | undefined {
  const requests = ownPodProbes(webhook, inventory)
    .map(({ request: { namespace, ...request } }) => ({
      ...request,
      namespace: namespace && { ...namespace, labels: { known: namespace.labels.known } },
    }))
    .filter((request) => reach(webhook, request) === true);
  return webhook.failsClosed === true ? spare(webhook, requests) : undefined;
}

export const selfLockout = webhookRule(
  {
    id: "self-lockout",
    severity: "block",
    needs: "stack",
    summary: "A webhook that fails closed must not catch its own backend's pods.",
    help: "Once its pods are gone, nothing can admit new ones. Exclude its namespace by name, or use Ignore.",
    settings: ["allowFailOpen"],
    repairable: true,
  },
  (webhook, { inventory, settings }) => {
    const hit = failsOn(webhook, () => ownPodProbes(webhook, inventory));
    return lockout(webhook, hit, "block", settings).map((violation) =>
      violation.severity === "block" ? violation : { ...violation, fix: fixIfUnlabelled(webhook, inventory) },
    );
  },
);

export const systemLockout = webhookRule(
  {
    id: "system-lockout",
    severity: "block",
    needs: "stack",
    summary: "A webhook that fails closed must not catch the requests by which a cluster recovers.",
    help:
      "While the backend is down, nodes and network pods cannot come back, and the backend needs those. Exclude " +
      "the system namespaces by name and leave cluster-scoped resources out, or use Ignore.",
    settings: ["criticalNamespaces", "allowFailOpen"],
    repairable: true,
  },
  (webhook, context) => {
    const hit = failsOn(webhook, () => recoveryProbes(context));
    return lockout(webhook, hit, "block", context.settings);
  },
);

export const systemDependency = webhookRule(
  {
    id: "system-dependency",
    severity: "warn",
    needs: "stack",
    summary: "A webhook that fails closed should not catch the requests by which a cluster is upgraded and repaired.",
    help:
      "While the backend is down, add-ons and the control plane cannot be upgraded. Exclude the system " +
      "namespaces by name and leave cluster-scoped resources out, or use Ignore.",
  },
  (webhook, context) => {
    const repair = failsOn(webhook, () => repairProbes(context));
    const recovery = repair && failsOn(webhook, () => recoveryProbes(context));
    // system-lockout has said it already, unless it was unsure where this rule is sure.
    const said = recovery && (recovery.truth === true || repair.truth !== true);
    return said ? [] : lockout(webhook, repair, "warn", context.settings);
  },
);
