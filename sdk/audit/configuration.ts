import { InputError } from "../model/errors.ts";
import { applyWaivers, inherit, type Occasion, warningPolicyOf } from "../rules/configuration.ts";
import { type Entry, parsePackConfiguration } from "../rules/pack-configuration.ts";
import type { Rule, Settings, Violation } from "../rules/rule.ts";
import { readDocuments } from "./documents.ts";

export interface Configuration {
  /** Runs `check` with the rule's settings, and applies its levels and waivers to what that finds. */
  apply(rule: Rule, occasion: Occasion, check: (settings: Settings) => Violation[]): Violation[];
}

export async function readConfiguration(file: string): Promise<Configuration> {
  const [document, another] = await readDocuments(file);
  if (another) throw new InputError(`${file}:${another.lineOf([])}: expected one document`);
  const entries = parsePackConfiguration(document?.value ?? {}, file);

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
      const entry = entries[rule.id] ?? {};
      // A rule that can block has a second entry in a policy pack, for its warnings. Any other has one, even under `strict`.
      if (rule.severity !== "block") return under(rule.id, check(entry), entry, occasion);
      const ofWarnings = inherit(entry, entries[warningPolicyOf(rule)] ?? {});
      const blocks = check(entry).filter(({ severity }) => severity === "block");
      const warnings = check(ofWarnings).filter(({ severity }) => severity !== "block");
      return [
        ...under(rule.id, blocks, entry, occasion),
        ...under(warningPolicyOf(rule), warnings, ofWarnings, occasion),
      ];
    },
  };
}
