import type { Finding, PatchOperation, Severity } from "../model/finding.ts";
import { OBJECT_RULES } from "../rules/check.ts";
import { MalformedError } from "../rules/field.ts";
import { type Judge, repair } from "../rules/fixes/repair.ts";
import { Inventory } from "../rules/inventory.ts";
import { MISNAMED_POLICY, POLICY_TYPES } from "../rules/policies/kinds.ts";
import { type Rule, type Settings, toFinding, type Violation } from "../rules/rule.ts";
import { AGENT_UPGRADE, STAGED_RESTART, type Subject } from "../rules/subject.ts";
import { strictly } from "../rules/unchecked.ts";
import type { Configuration } from "./configuration.ts";
import { type Extent, extentOf } from "./extent.ts";
import { locate } from "./files.ts";
import { GAP_RULES, unreadKind } from "./gaps.ts";
import type { Located, Scope } from "./scope.ts";

export interface AuditFinding extends Finding {
  /** Absent in a live cluster. */
  file?: string;
  line?: number;
}

export interface Audit extends Extent {
  /** The worst first. */
  findings: AuditFinding[];
  rules: readonly Rule[];
  /** The manifest that each finding's fix would edit. An exported stack and a cluster have none. */
  sources: ReadonlyMap<AuditFinding, Located>;
}

export interface AuditOptions {
  configuration?: Configuration;
  criticalNamespaces?: readonly string[];
  /** What could not be checked blocks too. */
  strict?: boolean;
}

const ORDER: Severity[] = ["block", "warn", "note"];

/** The rules for these types need zod, which is slow to load, so they are loaded only if such an object is there. */
const WITH_SCHEMAS = new Set([STAGED_RESTART, AGENT_UPGRADE, MISNAMED_POLICY, ...POLICY_TYPES]);

function judgeIn({ stack, live }: Scope, { configuration, criticalNamespaces = [], strict }: AuditOptions): Judge {
  const critical = [...criticalNamespaces, ...(live?.criticalNamespaces ?? [])];
  const now = new Date();
  return (rule, subject, inventory) => {
    const check = (settings: Settings): Violation[] => {
      const criticalNamespaces = [...(settings.criticalNamespaces ?? []), ...critical];
      const violations = rule.check(subject, { inventory, live, settings: { ...settings, criticalNamespaces } });
      return strict ? violations.map((violation) => strictly(rule.id, violation)) : violations;
    };
    return configuration ? configuration.apply(rule, { subject, stack, now }, check) : check({});
  };
}

function auditScope(
  scope: Scope,
  rules: readonly Rule[],
  options: AuditOptions,
  sources: Map<AuditFinding, Located>,
): AuditFinding[] {
  const { members, stack, live } = scope;
  const inventory = new Inventory(members.map(({ subject }) => subject));
  const applicable = [...rules, ...GAP_RULES].filter(({ needs }) => needs !== "cluster" || live);
  const judge = judgeIn(scope, options);
  function report(rule: Rule, member: Located, violation: Violation): AuditFinding {
    const { subject, document } = member;
    const finding = {
      ...toFinding(rule, subject, violation),
      ...(document && { file: document.file, line: document.lineOf([...subject.path, ...(violation.path ?? [])]) }),
    };
    if (finding.fix && document && !stack) sources.set(finding, member);
    return finding;
  }
  const unread = [...(live?.unread.keys() ?? [])].map((kind) => ({ subject: unreadKind(kind) }));
  return [...members, ...unread].flatMap((member) =>
    applicable
      .filter(({ types }) => types.includes(member.subject.type))
      .flatMap((rule) => judge(rule, member.subject, inventory).map((violation) => report(rule, member, violation))),
  );
}

/** Adds the file and the line to a MalformedError. Its object may be one that the rule only consulted. */
function withLocation(error: unknown, { members }: Scope): unknown {
  if (!(error instanceof MalformedError)) return error;
  const owner = members.find(({ subject }) => subject.body === error.field.root);
  return owner?.document ? locate(error, owner.document, owner.subject.path) : error;
}

/** @throws InputError, with the file and the line, for an object that the API server would refuse. */
export async function audit(scopes: readonly Scope[], options: AuditOptions = {}): Promise<Audit> {
  const needsSchemas = scopes.some(({ members }) => members.some(({ subject }) => WITH_SCHEMAS.has(subject.type)));
  const rules = needsSchemas ? (await import("../rules/all.ts")).RULES : OBJECT_RULES;
  const sources = new Map<AuditFinding, Located>();
  const findings = scopes.flatMap((scope) => {
    try {
      return auditScope(scope, rules, options, sources);
    } catch (error) {
      throw withLocation(error, scope);
    }
  });
  findings.sort((a, b) => ORDER.indexOf(a.severity) - ORDER.indexOf(b.severity));
  return { findings, rules, sources, ...extentOf(scopes, rules) };
}

export interface Repair {
  subject: Subject;
  patch: PatchOperation[];
}

/** For each object that has any, one patch that makes all of its automatic fixes. Call it after `audit`. */
export function repairs(scopes: readonly Scope[], options: AuditOptions = {}): Repair[] {
  return scopes.flatMap((scope) => {
    const subjects = scope.members.map(({ subject }) => subject);
    const patches = repair(subjects, OBJECT_RULES, judgeIn(scope, options));
    return subjects
      .map((subject, index) => ({ subject, patch: patches[index] ?? [] }))
      .filter(({ patch }) => patch.length > 0);
  });
}
