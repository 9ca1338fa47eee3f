import { reach } from "../admission/match.ts";
import type { Request } from "../admission/request.ts";
import { describeUser } from "../admission/users.ts";
import type { Webhook } from "../admission/webhook.ts";
import { type Edit, setField, spare } from "../fixes/edits.ts";
import type { Inventory } from "../inventory.ts";
import { type Settings, type Violation, violationIf } from "../rule.ts";
import { and } from "../truth.ts";
import { backendOf, backendProbes } from "./backend.ts";
import { type Caught, caught, exclusion, webhookRule } from "./caught.ts";
import { type Probe, recoveryProbes, repairProbes } from "./critical-requests.ts";

function failsOn(webhook: Webhook, probes: () => Probe[]): Caught | undefined {
  return webhook.failsClosed === false ? undefined : caught(probes(), (request) => reach(webhook, request));
}

/** The fix that lets `requests` through while the backend is down. It fails open only where that is allowed. */
export function lockoutFix(webhook: Webhook, requests: Request[], settings: Settings): Edit | undefined {
  const fix = spare(webhook, requests);
  const canSpare = fix !== undefined && (fix.automatic || settings.allowWeakening);
  return settings.allowFailOpen && !canSpare ? setField(webhook.field, "failurePolicy", "Ignore", true) : fix;
}

function lockout(
  webhook: Webhook,
  hit: Caught | undefined,
  severity: Violation["severity"],
  settings: Settings,
): Violation[] {
  if (!hit) return [];
  const { example, harm, error, requests, user } = hit;
  const unspared =
    user && hit.truth === true && webhook.conditions.length > 0
      ? `, which ${describeUser(user)} sends and no match condition spares`
      : "";
  const message = error
    ? `It fails closed, and its match condition "${error.condition}" ends in an error (${error.problem}) on ` +
      `${example}. That is refused even while the backend is up, so ${harm}. To fix it, guard the field with has(), ` +
      `or ${exclusion(requests)}.`
    : `It fails closed and catches ${example}${unspared}. While its backend is down, ${harm}. To fix it, ` +
      `${exclusion(requests)}; or set failurePolicy: Ignore.`;
  return violationIf(and(webhook.failsClosed, hit.truth), {
    severity,
    message,
    fix: severity === "block" ? lockoutFix(webhook, hit.certain, settings) : undefined,
  });
}

function ownProbes(webhook: Webhook, inventory: Inventory): Probe[] {
  const backend = backendOf(webhook, inventory);
  return backend ? backendProbes(backend, webhook) : [];
}

/** Where only the Namespace's labels are in doubt, excluding it by name is either needed or changes nothing. */
function fixIfUnlabelled(webhook: Webhook, inventory: Inventory): Edit | undefined {
  const requests = ownProbes(webhook, inventory)
    .filter(({ doubt }) => !doubt)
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
    summary: "A webhook that fails closed must not catch its own backend's pods, their tokens or its EndpointSlices.",
    help: "Once its pods are gone, nothing can admit what new ones need. Exclude its namespace by name, or use Ignore.",
    settings: ["allowFailOpen"],
    repairable: true,
  },
  (webhook, { inventory, settings }) => {
    const hit = failsOn(webhook, () => ownProbes(webhook, inventory));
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
    const hit = failsOn(webhook, () => recoveryProbes(context, webhook));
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
    const recovery = repair && failsOn(webhook, () => recoveryProbes(context, webhook));
    // system-lockout has said it already, unless it was unsure where this rule is sure.
    const said = recovery && (recovery.truth === true || repair.truth !== true);
    return said ? [] : lockout(webhook, repair, "warn", context.settings);
  },
);
