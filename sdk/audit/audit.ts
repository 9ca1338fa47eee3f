import type { Finding, Severity } from "../model/finding.ts";
import { OBJECT_RULES } from "../rules/check.ts";
import { MalformedError } from "../rules/field.ts";
import { Inventory } from "../rules/inventory.ts";
import { atDefaultLevel } from "../rules/levels.ts";
import { type Rule, type Settings, toFinding, type Violation } from "../rules/rule.ts";
import { MUTATING, STAGED_RESTART, VALIDATING } from "../rules/subject.ts";
import type { Configuration } from "./configuration.ts";
import { locate } from "./files.ts";
import type { Scope } from "./scope.ts";

export interface AuditFinding extends Finding {
  /** Absent in a live cluster. */
  file?: string;
  line?: number;
}

export interface Audit {
  /** The worst first. */
  findings: AuditFinding[];
  rules: readonly Rule[];
  objects: number;
  configurations: number;
}

export interface AuditOptions {
  configuration?: Configuration;
  criticalNamespaces?: readonly string[];
  /** Rules that came after the first release count at their true level. */
  strict?: boolean;
}

const ORDER: Severity[] = ["block", "warn", "note"];

function auditScope({ members, stack, live }: Scope, rules: readonly Rule[], options: AuditOptions): AuditFinding[] {
  const inventory = new Inventory(members.map(({ subject }) => subject));
  const critical = [...(options.criticalNamespaces ?? []), ...(live?.criticalNamespaces ?? [])];
  const seesBackends = live !== undefined && !live.unread.has("Service") && !live.unread.has("EndpointSlice");
  const applicable = rules.filter(({ needs }) => needs !== "cluster" || seesBackends);
  const now = new Date();
  const findings = members.flatMap(({ subject, document }) =>
    applicable
      .filter(({ types }) => types.includes(subject.type))
      .flatMap((rule) => {
        const check = (settings: Settings): Violation[] => {
          const criticalNamespaces = [...(settings.criticalNamespaces ?? []), ...critical];
          return rule.check(subject, { inventory, settings: { ...settings, criticalNamespaces } });
        };
        const violations =
          options.configuration?.apply(rule, { subject, stack, now }, check, options.strict) ??
          check({}).map((violation) => atDefaultLevel(rule, violation, options.strict));
        return violations.map((violation) => ({
          ...toFinding(rule, subject, violation),
          ...(document && { file: document.file, line: document.lineOf([...subject.path, ...(violation.path ?? [])]) }),
        }));
      }),
  );
  const gaps = [...(live?.unread ?? [])].map(([kind, reason]): Finding => {
    const message = `What rests on objects of this kind is unchecked. ${reason}`;
    return { rule: "unchecked", severity: "warn", object: kind, message };
  });
  return [...findings, ...gaps];
}

/** The fault may lie in an object that a rule only consulted. */
function located(error: unknown, { members }: Scope): unknown {
  if (!(error instanceof MalformedError)) return error;
  const owner = members.find(({ subject }) => subject.body === error.field.root);
  return owner?.document ? locate(error, owner.document, owner.subject.path) : error;
}

/** @throws InputError, with the file and the line, for an object that the API server would refuse. */
export async function audit(scopes: readonly Scope[], options: AuditOptions = {}): Promise<Audit> {
  const types = scopes.flatMap(({ members }) => members.map(({ subject }) => subject.type));
  const rules = types.includes(STAGED_RESTART) ? (await import("../rules/all.ts")).RULES : OBJECT_RULES;
  const findings = scopes.flatMap((scope) => {
    try {
      return auditScope(scope, rules, options);
    } catch (error) {
      throw located(error, scope);
    }
  });
  return {
    findings: findings.sort((a, b) => ORDER.indexOf(a.severity) - ORDER.indexOf(b.severity)),
    rules,
    objects: types.length,
    configurations: types.filter((type) => type === MUTATING || type === VALIDATING).length,
  };
}
