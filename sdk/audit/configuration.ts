import { z } from "zod";
import { InputError, parseInput } from "../model/errors.ts";
import { RULES } from "../rules/all.ts";
import {
  applyWaivers,
  configurationFields,
  inherit,
  type Occasion,
  type RuleConfiguration,
  warningPolicyOf,
} from "../rules/configuration.ts";
import type { Rule, Settings, Violation } from "../rules/rule.ts";
import { readDocuments } from "./documents.ts";

const level = z.enum(["mandatory", "remediate", "advisory", "disabled"]);
type Entry = RuleConfiguration & { enforcementLevel?: z.output<typeof level> };

function entry(fields: Record<string, z.ZodType>): z.ZodType<Entry | undefined> {
  const object = z.strictObject({ enforcementLevel: level.optional(), ...fields });
  return z.preprocess((value) => (typeof value === "string" ? { enforcementLevel: value } : value), object).optional();
}

/** The file of `--policy-pack-config`, so that one file serves the packs and the audit. */
const packConfiguration = z.strictObject({
  all: entry({}),
  ...Object.fromEntries(
    RULES.flatMap((rule) => [rule.id, warningPolicyOf(rule)].map((name) => [name, entry(configurationFields(rule))])),
  ),
});

export interface Configuration {
  /** Runs `check` with the rule's settings, and applies its levels and waivers to what that finds. */
  apply(rule: Rule, occasion: Occasion, check: (settings: Settings) => Violation[]): Violation[];
}

export async function readConfiguration(file: string): Promise<Configuration> {
  const [document, another] = await readDocuments(file);
  if (another) throw new InputError(`${file}:${another.lineOf([])}: expected one document`);
  const entries: Record<string, Entry | undefined> = parseInput(packConfiguration, document?.value ?? {}, file);

  function under(name: string, violations: Violation[], { waivers = [] }: Entry, occasion: Occasion): Violation[] {
    const level = entries[name]?.enforcementLevel ?? entries.all?.enforcementLevel;
    if (level === "disabled") return [];
    return violations
      .map((violation): Violation => {
        if (level === undefined || (level === "advisory" && violation.severity === "note")) return violation;
        return { ...violation, severity: level === "advisory" ? "warn" : "block" };
      })
      .map((violation) => applyWaivers(violation, waivers, occasion));
  }

  return {
    apply(rule, occasion, check) {
      const ofBlocks = rule.severity === "block" ? (entries[rule.id] ?? {}) : {};
      const ofWarnings = inherit(ofBlocks, entries[warningPolicyOf(rule)] ?? {});
      const blocks = check(ofBlocks).filter(({ severity }) => severity === "block");
      const warnings = check(ofWarnings).filter(({ severity }) => severity !== "block");
      return [
        ...under(rule.id, blocks, ofBlocks, occasion),
        ...under(warningPolicyOf(rule), warnings, ofWarnings, occasion),
      ];
    },
  };
}
