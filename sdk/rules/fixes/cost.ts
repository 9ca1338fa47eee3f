import { NAME_LABEL } from "../../model/selector.ts";
import { matchesConditions, reach } from "../admission/match.ts";
import type { Request } from "../admission/request.ts";
import { ORDINARY_USER } from "../admission/users.ts";
import type { Webhook } from "../admission/webhook.ts";
import { UNRELATED } from "../pods/pod.ts";
import { listed } from "../rule.ts";
import { isKnown } from "../truth.ts";

const ORDINARY = { name: "an-application", labels: { known: new Map([[NAME_LABEL, "an-application"]]) } };

/** Whether it catches the request by choice: it would not catch the same in a namespace that did nothing to opt in. */
function isOptedIn(webhook: Webhook, request: Request): boolean {
  const labels = { object: UNRELATED, oldObject: UNRELATED };
  return reach(webhook, { ...request, namespace: ORDINARY, labels, annotations: UNRELATED }) === false;
}

/** Whether a rule asks for the resource by its own name, or by that of a group which holds little else. */
function isNamedByRule({ rules }: Webhook, { group, resource }: Request): boolean {
  return rules.some(
    ({ apiGroups, resources }) =>
      resources.filter(isKnown).some((entry) => entry.split("/")[0] === resource) ||
      (group !== "" && apiGroups.includes(group)),
  );
}

/** Whether a match condition picks the request out: it would skip an ordinary user's on another resource. */
function isPickedByCondition(webhook: Webhook, request: Request): boolean {
  const group = request.group && "example.invalid";
  const kind = { group, version: request.version, kind: "Unrelated" };
  return matchesConditions(webhook, { ...request, group, resource: "unrelated", kind, user: ORDINARY_USER }) === false;
}

/**
 * What is given up, as a clause, if the webhook no longer sees `requests`. Undefined where it catches them only
 * because it catches everything, so that it goes on guarding what it was meant to.
 */
export function costOfSparing(webhook: Webhook, requests: Request[]): string | undefined {
  const chosen = requests.flatMap((request) =>
    request.namespace && isOptedIn(webhook, request) ? [request.namespace.name] : [],
  );
  if (chosen.length > 0) {
    const names = listed(chosen.map((name) => (isKnown(name) ? name : "its namespace")));
    return `the webhook would no longer guard what opted in to it, or what it picks out, in ${names}`;
  }
  const named = requests.filter((request) => !request.namespace && isNamedByRule(webhook, request));
  if (named.length > 0) return `its rules ask for ${listed(named.map(({ resource }) => resource))}`;
  const picked = requests.filter((request) => !request.namespace && isPickedByCondition(webhook, request));
  if (picked.length > 0) return `its match conditions pick out ${listed(picked.map(({ resource }) => resource))}`;
  const seesDeletions = webhook.rules.some(
    ({ operations }) => operations.includes("DELETE") || operations.includes("*"),
  );
  return webhook.hasSideEffects && seesDeletions && requests.some(({ namespace }) => namespace)
    ? "it declares side effects, and its backend may rely on seeing the deletions there"
    : undefined;
}
