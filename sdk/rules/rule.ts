import type { z } from "zod";
import type { Finding, Severity } from "../model/finding.ts";
import { listSome } from "../model/wording.ts";
import type { SETTINGS } from "./configuration.ts";
import type { Path } from "./field.ts";
import type { Edit } from "./fixes/edits.ts";
import { Inventory } from "./inventory.ts";
import { type Subject, subjectsOf } from "./subject.ts";
import { isKnown, type Truth, Unevaluated } from "./truth.ts";

export interface Violation {
  severity: Severity;
  message: string;
  webhook?: string;
  /** The part of the object that is at fault. */
  path?: Path;
  fix?: Edit;
  /** Set on what would be a block but for a match condition that could not be evaluated: why it could not. */
  unevaluated?: string;
}

/** What an organisation can set. Each rule reads only the settings that it lists. */
export type Settings = { [Key in keyof typeof SETTINGS]?: Readonly<z.output<(typeof SETTINGS)[Key]>> };

/** What only a live cluster shows. */
export interface Live {
  /** Kinds that could not be read, each with the server's reason. */
  unread: ReadonlyMap<string, string>;
  /** The API server's clock, in milliseconds. Absent where a proxy hides it. */
  now?: number;
  /** The types of policies' parameters that the server does not have. */
  unserved: ReadonlySet<string>;
  /** What tells whether it refuses a Binding that adds an AppArmor annotation. Read only where that matters. */
  bindings?: { version: string; refusedPod?: string };
}

export interface Context {
  inventory: Inventory;
  settings: Settings;
  live?: Live;
}

export interface Rule {
  id: string;
  /** The worst that it reports. */
  severity: Severity;
  summary: string;
  /** The outage that it prevents, and the way out. */
  help: string;
  /** What a full verdict takes: the object alone, the other objects too, or a live cluster. */
  needs: "object" | "stack" | "cluster";
  /** The types of subject that it judges. */
  types: readonly string[];
  /** Those of `types` that take the other objects too, in a rule that otherwise needs the object alone. */
  needsStackFor?: readonly string[];
  settings?: readonly (keyof Settings)[];
  /** Some of its findings have a fix that can be made automatically. */
  repairable?: true;
  /** @throws MalformedError */
  check(subject: Subject, context: Context): Violation[];
}

/** Nothing when `truth` is false. When it is unknown, a block becomes a warning that names the missing fact and has no fix. */
export function violationIf(truth: Truth, violation: Violation): Violation[] {
  if (isKnown(truth)) return truth ? [violation] : [];
  const message = `Not certain, as ${truth.fact}. ${violation.message}`;
  const unevaluated = truth instanceof Unevaluated && violation.severity === "block" ? truth.fact : undefined;
  return [{ ...violation, severity: "warn", fix: undefined, message, unevaluated }];
}

export function toFinding(rule: Rule, subject: Subject, violation: Violation): Finding {
  const { severity, webhook, message, fix } = violation;
  return {
    rule: rule.id,
    severity,
    object: subject.id,
    ...(webhook !== undefined && { webhook }),
    message,
    ...(fix && { fix }),
  };
}

/** Judges plain Kubernetes objects that are bound for one cluster. */
export function applyRules(rules: readonly Rule[], objects: readonly unknown[], settings: Settings): Finding[] {
  const subjects = subjectsOf(objects);
  const context = { inventory: new Inventory(subjects), settings };
  return subjects.flatMap((subject) =>
    rules
      .filter(({ needs, types }) => needs !== "cluster" && types.includes(subject.type))
      .flatMap((rule) => rule.check(subject, context).map((violation) => toFinding(rule, subject, violation))),
  );
}

/** Each once, and all of them, since each is something to edit. */
export function listed(items: Iterable<string>): string {
  return listSome([...new Set(items)], Infinity);
}
