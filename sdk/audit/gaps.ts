/** What only an audit finds to be unchecked. It is reported under that rule, so its level, waivers and `strict` apply. */
import { UNKNOWN_VALUE } from "../model/unknown.ts";
import { API_SERVICE, type Backend, BACKEND_HOLDERS, backendsOf } from "../rules/backends/backend.ts";
import { isProbed } from "../rules/backends/down.ts";
import { Field } from "../rules/field.ts";
import { POLICY_TYPES } from "../rules/policies/kinds.ts";
import type { Context, Rule, Violation } from "../rules/rule.ts";
import type { Subject } from "../rules/subject.ts";
import { unchecked } from "../rules/unchecked.ts";

const UNREAD_KIND = "(unread kind)";

/** Stands for all the objects of a kind that could not be read. */
export function unreadKind(kind: string): Subject {
  const body = new Field(kind, {});
  return { id: kind, name: kind, type: UNREAD_KIND, apiVersion: "", body, partial: false, path: [] };
}

function unread({ name }: Subject, { live }: Context): Violation[] {
  return [{ severity: "warn", message: `What rests on objects of this kind is unchecked. ${live?.unread.get(name)}` }];
}

function whyUnseen(holder: Subject, { inventory }: Context, { service, webhook }: Backend): string | undefined {
  if (holder.type === API_SERVICE) return isProbed(holder) ? undefined : "the API server has not been able to probe it";
  if (service) return inventory.isExternal(service) ? "an audit calls no ExternalName Service" : undefined;
  // The rule itself notes an admission webhook's URL.
  return webhook === undefined ? "an audit calls no URL" : undefined;
}

function unseenBackends(holder: Subject, context: Context): Violation[] {
  return (context.live ? backendsOf(holder) : []).flatMap((backend): Violation[] => {
    const cause = backend.required && whyUnseen(holder, context, backend);
    if (!cause) return [];
    const message = `Whether its backend is up is unchecked: ${cause}. While it is down, ${backend.harm}.`;
    return [{ severity: "note", webhook: backend.webhook, message }];
  });
}

function encryptedPolicy({ body }: Subject): Violation[] {
  if (!holdsUnresolved(body.at("spec").raw)) return [];
  const message = "What is secret in its spec is unchecked. Export the stack with --show-secrets.";
  return [{ severity: "warn", path: ["spec"], message }];
}

const holdsUnresolved = (value: unknown): boolean => JSON.stringify(value ?? null).includes(UNKNOWN_VALUE);

export const GAP_RULES: readonly Rule[] = [
  { ...unchecked, types: [UNREAD_KIND], check: unread },
  { ...unchecked, types: BACKEND_HOLDERS, check: unseenBackends },
  { ...unchecked, types: POLICY_TYPES, check: encryptedPolicy },
];
