import { BUILT_INS, builtInRequest, isBuiltInGroup } from "../admission/builtin.ts";
import { ConditionError } from "../admission/conditions.ts";
import { isCalled, matchesConditions, matchesRules } from "../admission/match.ts";
import type { Request } from "../admission/request.ts";
import { NO_LABELS } from "../admission/selector.ts";
import type { Webhook } from "../admission/webhook.ts";
import { type Edit, narrowRules } from "../fixes/edits.ts";
import { violationIf } from "../rule.ts";
import { and, isKnown, not, some, type Truth, Unknown } from "../truth.ts";
import { caught, exclusion, webhookRule } from "./caught.ts";
import { nodeLeaseProbes, podProbes } from "./critical-requests.ts";

const ANYWHERE = { name: new Unknown("any namespace"), labels: NO_LABELS };
const ORDINARY = { name: "an-application", labels: NO_LABELS };

/** Whether it is called for some request of this kind. Selectors are left out: they choose which objects, not whether. */
export function isEverCalled(webhook: Webhook, request: Request): Truth {
  const ruled = matchesRules(webhook, request);
  return ruled !== false && and(ruled, everMeetsConditions(webhook, request));
}

export function everMeetsConditions(webhook: Parameters<typeof matchesConditions>[0], request: Request): Truth {
  return some(request.namespace ? [ANYWHERE, ORDINARY] : [undefined], (namespace) => {
    const outcome = matchesConditions(webhook, { ...request, namespace });
    return outcome instanceof ConditionError ? false : outcome;
  });
}

export function anyPodRequest(operation: Request["operation"], target = "pods"): Request {
  return builtInRequest(operation, target, ANYWHERE);
}

const BUILT_IN_DELETES = BUILT_INS.filter(({ kind }) => !kind.endsWith("Review")).map(({ resource }) =>
  builtInRequest("DELETE", resource, ANYWHERE),
);

/** A deletion of each custom resource that the rules name, once as namespaced and once as cluster-scoped. */
function customDeletes({ rules }: Webhook): Request[] {
  return rules.flatMap(({ apiGroups, apiVersions, resources }) => {
    const group = apiGroups.filter(isKnown).find((group) => !isBuiltInGroup(group));
    const version = apiVersions.find(isKnown);
    if (group === undefined || version === undefined) return [];
    return resources
      .filter(isKnown)
      .map((entry) => entry.replace(/\/.*/, ""))
      .filter((resource) => group !== "*" || !BUILT_INS.some((builtIn) => builtIn.resource === resource))
      .map((resource): Request => ({ operation: "DELETE", group, version, resource }))
      .flatMap((request) => [{ ...request, namespace: ANYWHERE }, request]);
  });
}

/** Takes DELETE out of those of the webhook's rules that catch one of `requests`. */
function withoutDelete(webhook: Webhook, requests: Request[]): Edit {
  const patch = narrowRules(webhook, "operations", (operations, index) => {
    const alone = { ...webhook, rules: webhook.rules.slice(index, index + 1) };
    if (!requests.some((request) => matchesRules(alone, request) === true)) return operations;
    return operations.includes("*") ? ["CREATE", "UPDATE", "CONNECT"] : operations.filter((name) => name !== "DELETE");
  });
  const cost = "its backend may rely on seeing deletions, as one does that removes finalizers";
  return { description: "take DELETE out of operations", patch, automatic: false, cost };
}

export const mutatingDelete = webhookRule(
  {
    id: "mutating-delete",
    severity: "block",
    needs: "object",
    summary: "A mutating webhook must not catch DELETE.",
    help:
      "A deletion has no object to patch, so any patch refuses it: objects cannot be deleted. Take DELETE out, " +
      "and check deletions in a validator.",
    repairable: true,
  },
  (webhook) => {
    const mayDelete = webhook.rules.some(({ operations }) =>
      some(operations, (name) => name === "DELETE" || name === "*"),
    );
    if (!webhook.mutating || !mayDelete) return [];
    const deletes = (requests: Request[]): ReturnType<typeof caught> =>
      caught(
        requests.map((request) => ({ request, harm: "the object cannot be deleted" })),
        (request) => isEverCalled(webhook, request),
      );
    const builtIn = deletes(BUILT_IN_DELETES);
    const hit = builtIn ?? deletes(customDeletes(webhook));
    if (!hit) return [];
    const message =
      `It mutates and catches ${hit.example}. A deletion has no object to patch, so if the backend returns any patch, ` +
      `${hit.harm}, even under failurePolicy: Ignore. To fix it, take DELETE out of operations (write out "*" without ` +
      "it), and check deletions in a validating webhook.";
    return violationIf(hit.truth, {
      severity: builtIn ? "block" : "warn",
      message,
      fix: builtIn && withoutDelete(webhook, builtIn.certain),
    });
  },
);

export const systemMutation = webhookRule(
  {
    id: "system-mutation",
    severity: "warn",
    needs: "stack",
    summary: "A mutating webhook should stay away from system pods and node leases, even when it fails open.",
    help: "Ignore forgives a failed call, but not a denial or a bad patch. Exclude those namespaces.",
    settings: ["criticalNamespaces"],
  },
  (webhook, context) => {
    if (!webhook.mutating || webhook.failsClosed === true) return [];
    const probes = [...podProbes(context, webhook), ...nodeLeaseProbes(context)];
    const hit = caught(probes, (request) => isCalled(webhook, request));
    if (!hit) return [];
    const message =
      `It mutates and catches ${hit.example}. failurePolicy: Ignore forgives a failed call, but not a denial or a bad ` +
      `patch, and after one of those ${hit.harm}. To fix it, ${exclusion(hit.requests)}.`;
    return violationIf(and(not(webhook.failsClosed), hit.truth), { severity: "warn", message });
  },
);

export const bindingObjectSelector = webhookRule(
  {
    id: "binding-object-selector",
    severity: "warn",
    needs: "object",
    summary: "An objectSelector cannot choose among pod bindings.",
    help:
      "A Binding has none of its pod's labels, so pods that opted out are caught all the same. Select by " +
      "namespace, or by a match condition.",
  },
  (webhook) => {
    const selective = some(webhook.objectSelector, () => true);
    return violationIf(and(selective, isEverCalled(webhook, anyPodRequest("CREATE", "pods/binding"))), {
      severity: "warn",
      message:
        "It has an objectSelector, and its rules cover CREATE pods/binding. A Binding carries none of its pod's " +
        "labels, so an opt-out exempts no pod from it and an opt-in selects none. To fix it, choose by " +
        "namespaceSelector or by a match condition on request.name, or take pods/binding out of its rules.",
    });
  },
);
