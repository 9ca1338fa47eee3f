import type {
  PolicyConfigSchema,
  ReportViolation,
  ResourceValidationArgs,
  ResourceValidationPolicy,
  StackValidationArgs,
  StackValidationPolicy,
} from "@pulumi/policy";
import { z } from "zod";
import { parseInput } from "../sdk/model/errors.ts";
import { printable } from "../sdk/model/wording.ts";
import {
  applyWaivers,
  configurationFields,
  inherit,
  type RuleConfiguration,
  warningPolicyOf,
} from "../sdk/rules/configuration.ts";
import { MalformedError } from "../sdk/rules/field.ts";
import type { Judge } from "../sdk/rules/fixes/repair.ts";
import { Inventory } from "../sdk/rules/inventory.ts";
import { stackOf, subjectTypeOf } from "../sdk/rules/resource.ts";
import type { Rule, Violation } from "../sdk/rules/rule.ts";
import type { Subject } from "../sdk/rules/subject.ts";
import { unchecked } from "../sdk/rules/unchecked.ts";
import { remediate } from "./remediation.ts";
import type { Member, StackMemory } from "./stack-memory.ts";

export type Policy = ResourceValidationPolicy | StackValidationPolicy;

const NOTHING_ELSE = new Inventory([]);
const TOO_EARLY =
  "It was blocked before the stack's labels were known, and those make it safe only once they are applied. Make it " +
  "depend on the resources that set them (dependsOn).";

function judge(rule: Rule, { urn, subject, inventory }: Member, configuration: RuleConfiguration): Violation[] {
  const { waivers = [], ...settings } = configuration;
  const occasion = { subject, stack: stackOf(urn), now: new Date() };
  return checked(rule, subject, () => rule.check(subject, { inventory, settings }))
    .map((violation) => applyWaivers(violation, waivers, occasion))
    .filter(({ waived }) => !waived);
}

/** The API server will refuse a malformed object. To throw here would fail even a pack that only advises. */
function checked(rule: Rule, subject: Subject, check: () => Violation[]): Violation[] {
  try {
    return check();
  } catch (error) {
    if (!(error instanceof MalformedError)) throw error;
    const saidOnce = rule !== unchecked && unchecked.types.includes(subject.type) && error.field.path[0] === "webhooks";
    if (saidOnce && error.field.root === subject.body) return [];
    return [{ severity: "warn", message: `It is unchecked, because of ${error.message}.` }];
  }
}

function describe({ subject }: Member, { severity, webhook, message }: Violation): string {
  return printable(
    `${severity === "note" ? "Note on " : ""}${subject.id}${webhook ? `, webhook ${webhook}` : ""}: ${message}`,
  );
}

function without(violations: Violation[], others: Violation[]): Violation[] {
  return violations.filter(({ webhook }) => !others.some((other) => other.webhook === webhook));
}

/** The policies of one rule: one for its blocks, if it has any, and one for the rest. */
export function policiesOf(rule: Rule, memory: StackMemory): Policy[] {
  const schema = z.strictObject(configurationFields(rule));
  const { properties } = z.toJSONSchema(schema, { target: "draft-7", io: "input" });
  const common = { description: rule.summary, configSchema: { properties } as PolicyConfigSchema };
  // Pulumi checks the schema too, but lets a misspelt key through.
  const configurationOf = (args: { getConfig(): object }, name: string): RuleConfiguration =>
    parseInput(schema, args.getConfig(), `The configuration of the rule ${name}`);
  const isJudged = (type: string | undefined): boolean => type === "List" || rule.types.includes(type ?? "");

  function membersOf(args: ResourceValidationArgs): Member[] {
    // The rules that need the stack keep its memory; the others look only at what they judge.
    if (rule.needs === "object" && !isJudged(subjectTypeOf(args.type))) return [];
    const declared = memory.remember(args);
    const subjects = declared?.subjects.filter(({ type }) => isJudged(type)) ?? [];
    if (!declared || subjects.length === 0) return [];
    const inventory = rule.needs === "object" ? NOTHING_ELSE : memory.inventoryBefore(declared.provider);
    return subjects.map((subject) => ({ urn: args.urn, subject, inventory }));
  }
  const stackMembersOf = ({ resources }: StackValidationArgs): Member[] =>
    memory.members(resources).filter(({ subject }) => isJudged(subject.type));

  let ofBlocks: RuleConfiguration = {};
  /** What was blocked before it could be applied, so that the stack's turn adds only what is new. */
  const blockedEarly = new Map<string, Violation[]>();
  const keyOf = ({ urn, subject }: Member): string => `${urn} ${subject.id}`;

  function blocksOf(member: Member, args: { getConfig(): object }): Violation[] {
    ofBlocks = configurationOf(args, rule.id);
    return judge(rule, member, ofBlocks).filter(({ severity }) => severity === "block");
  }

  function validateResource(args: ResourceValidationArgs, report: ReportViolation): void {
    for (const member of membersOf(args)) {
      const blocks = blocksOf(member, args);
      if (rule.needs === "stack") blockedEarly.set(keyOf(member), blocks);
      for (const violation of blocks) report(describe(member, violation));
    }
  }

  function validateStack(args: StackValidationArgs, report: ReportViolation): void {
    for (const member of stackMembersOf(args)) {
      const blocks = blocksOf(member, args);
      const early = blockedEarly.get(keyOf(member)) ?? [];
      const lifted = without(early, blocks).map((violation) => ({ ...violation, message: TOO_EARLY }));
      for (const violation of [...without(blocks, early), ...lifted]) report(describe(member, violation), member.urn);
    }
  }

  function remediateResource(args: ResourceValidationArgs): Record<string, unknown> | undefined {
    if (!isJudged(subjectTypeOf(args.type))) return undefined;
    const configuration = configurationOf(args, rule.id);
    const judgeOne: Judge = (_, subject, inventory) =>
      judge(rule, { urn: args.urn, subject, inventory }, configuration);
    return remediate(args, rule, judgeOne, memory.before(args.provider?.urn));
  }

  const name = warningPolicyOf(rule);
  const waitsForStack = ({ subject }: Member): boolean =>
    rule.needs === "stack" || (rule.needsStackFor?.includes(subject.type) ?? false);
  function warn(members: Member[], args: { getConfig(): object }, report: ReportViolation): void {
    for (const member of members) {
      const violations = judge(rule, member, inherit(ofBlocks, configurationOf(args, name)));
      for (const violation of violations.filter(({ severity }) => severity !== "block")) {
        report(describe(member, violation), waitsForStack(member) ? member.urn : undefined);
      }
    }
  }

  const warnings: Policy = {
    ...common,
    name,
    enforcementLevel: "advisory",
    ...((rule.needs === "stack" || rule.needsStackFor) && {
      validateStack: (args, report) => warn(stackMembersOf(args).filter(waitsForStack), args, report),
    }),
    ...(rule.needs === "object" && {
      validateResource: (args, report) =>
        warn(
          membersOf(args).filter((member) => !waitsForStack(member)),
          args,
          report,
        ),
    }),
  };
  if (rule.severity !== "block") return [warnings];
  return [
    {
      ...common,
      name: rule.id,
      validateResource,
      ...(rule.needs === "stack" && { validateStack }),
      ...(rule.repairable && { remediateResource }),
    },
    warnings,
  ];
}
