import { z } from "zod";
import { duration } from "../model/duration.ts";
import { matchesGlob } from "../model/glob.ts";
import { namespaceName } from "../model/selection-schemas.ts";
import type { StackName } from "./resource.ts";
import type { Rule, Settings, Violation } from "./rule.ts";
import type { Subject } from "./subject.ts";

const waiver = z.strictObject({
  object: z.string().min(1).describe("The object as a finding names it, or its name alone. A glob."),
  webhook: z.string().min(1).optional().describe("Only this webhook of the configuration. A glob."),
  stack: z.string().min(1).optional().describe("Only this stack, or project/stack. A glob."),
  reason: z
    .string("say why this is acceptable")
    .regex(/\S/, "say why this is acceptable")
    .describe("Why it is acceptable."),
  expires: z.iso.date('expected a date such as "2030-01-31"').optional().describe("Its last day, in UTC."),
});

export const SETTINGS = {
  criticalNamespaces: z.array(namespaceName).describe("Namespaces besides kube-system whose pods nodes depend on."),
  allowFailOpen: z.boolean().describe("Where no exclusion can be made automatically, set failurePolicy: Ignore."),
  allowWeakening: z.boolean().describe("Also make the fixes that give up something that the webhook names."),
  maxWorkloads: z.int().min(1).describe("The most workloads in flight at once."),
  maxPods: z.int().min(1).describe("The most pods in flight at once."),
  maxPercent: z.int().min(1).max(100).describe("The most, where either is given as a percentage."),
  maxFailures: z.int().min(0).describe("The most failed workloads that a run may tolerate."),
  minSoak: duration.describe("The shortest soak."),
  minDelay: duration.describe("The shortest delay between the starts of two workloads."),
};

export type Waiver = z.output<typeof waiver>;
export type RuleConfiguration = Settings & { waivers?: Waiver[] };

/** The fields that configure one rule, all optional. */
export function configurationFields(rule: Rule): Record<string, z.ZodOptional> {
  return {
    waivers: z.array(waiver).describe("Findings that are accepted.").optional(),
    ...Object.fromEntries((rule.settings ?? []).map((key) => [key, SETTINGS[key].optional()])),
  };
}

/** A rule's warnings take the settings and waivers of its blocks, and may add their own. */
export function inherit(blocks: RuleConfiguration, warnings: RuleConfiguration): RuleConfiguration {
  return { ...blocks, ...warnings, waivers: [...(blocks.waivers ?? []), ...(warnings.waivers ?? [])] };
}

/**
 * Pulumi gives a policy one enforcement level, so a rule that can block has a second policy, of this name, for its
 * warnings.
 */
export function warningPolicyOf(rule: Rule): string {
  return rule.severity === "block" ? `${rule.id}-warning` : rule.id;
}

export interface Occasion {
  subject: Subject;
  /** Without one, a waiver for a stack does not apply. */
  stack?: StackName;
  now: Date;
}

function covers({ object, webhook, stack }: Waiver, violation: Violation, occasion: Occasion): boolean {
  const fits = (glob: string | undefined, ...names: (string | undefined)[]): boolean =>
    glob === undefined || names.some((name) => name !== undefined && matchesGlob(glob, name));
  const stacks = occasion.stack ? [occasion.stack.stack, `${occasion.stack.project}/${occasion.stack.stack}`] : [];
  return (
    fits(object, occasion.subject.id, occasion.subject.name) &&
    fits(webhook, violation.webhook) &&
    fits(stack, ...stacks)
  );
}

/** A waived violation becomes a note. One whose waiver has run out stands, and says so. */
export function applyWaivers(
  violation: Violation,
  waivers: readonly Waiver[],
  occasion: Occasion,
): Violation & { waived?: true } {
  const today = occasion.now.toISOString().slice(0, 10);
  const covering = waivers.filter((waiver) => covers(waiver, violation, occasion));
  const valid = covering.find(({ expires = today }) => expires >= today);
  if (valid) {
    const message = `Waived${valid.expires ? ` until ${valid.expires}` : ""} (${valid.reason}). ${violation.message}`;
    return { ...violation, severity: "note", message, fix: undefined, waived: true };
  }
  const [expired] = covering;
  return expired
    ? { ...violation, message: `${violation.message} Its waiver expired on ${expired.expires}.` }
    : violation;
}
