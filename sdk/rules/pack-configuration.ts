import { z } from "zod";
import { parseInput } from "../model/errors.ts";
import { RULES } from "./all.ts";
import { configurationFields, type RuleConfiguration, warningPolicyOf } from "./configuration.ts";

const level = z.enum(["mandatory", "remediate", "advisory", "disabled"]);
export type Entry = RuleConfiguration & { enforcementLevel?: z.output<typeof level> };

function entry(fields: Record<string, z.ZodType>): z.ZodType<Entry | undefined> {
  const object = z.strictObject({ enforcementLevel: level.optional(), ...fields });
  return z.preprocess((value) => (typeof value === "string" ? { enforcementLevel: value } : value), object).optional();
}

const packConfiguration = z.strictObject({
  all: entry({}),
  ...Object.fromEntries(
    RULES.flatMap((rule) => [rule.id, warningPolicyOf(rule)].map((name) => [name, entry(configurationFields(rule))])),
  ),
});

/** Validates what `--policy-pack-config` takes, so that one file serves the packs and the audit. */
export function parsePackConfiguration(value: unknown, file: string): Record<string, Entry | undefined> {
  return parseInput(packConfiguration, value, file);
}
