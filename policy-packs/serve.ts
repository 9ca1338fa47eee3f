import { readFileSync } from "node:fs";
import { type EnforcementLevel, PolicyPack, type PolicyPackConfig } from "@pulumi/policy";
import { InputError, messageOf } from "../sdk/model/errors.ts";
import { RULES } from "../sdk/rules/all.ts";
import { parsePackConfiguration } from "../sdk/rules/pack-configuration.ts";
import { policies } from "./index.ts";
import { shareProperties } from "./internals.ts";
import type { Policy } from "./rule-policies.ts";

export interface PackOptions {
  /** Nothing blocks, unless the configuration says so. */
  advisory?: boolean;
  /** The rules make their automatic fixes. */
  remediate?: boolean;
  /** Levels, settings and waivers that are part of the pack. */
  configFile?: string;
}

function readJson(file: string): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(file)));
  } catch (error) {
    throw new InputError(`${file} cannot be read as JSON: ${messageOf(error)}`);
  }
}

function levelOf(
  { name, enforcementLevel }: Policy,
  { advisory, remediate }: PackOptions,
): EnforcementLevel | undefined {
  if (advisory) return "advisory";
  const repairs =
    remediate && RULES.some(({ id, severity, repairable }) => id === name && severity === "block" && repairable);
  return repairs ? "remediate" : enforcementLevel;
}

/** Starts a pack's server, which a process can do only once. */
export function servePack(name: string, options: PackOptions = {}): PolicyPack {
  const { configFile } = options;
  const entries = configFile ? parsePackConfiguration(readJson(configFile), configFile) : {};
  const served = policies.map((policy) => {
    const configured = entries[policy.name]?.enforcementLevel ?? entries.all?.enforcementLevel;
    return { ...policy, enforcementLevel: configured ?? levelOf(policy, options) };
  });
  // Pulumi makes a policy advisory if its initial configuration has settings and no level.
  const initial: PolicyPackConfig = Object.fromEntries(
    served
      .filter(({ name }) => entries[name])
      .map(({ name, enforcementLevel }) => [name, { ...entries[name], enforcementLevel }]),
  );
  shareProperties();
  return new PolicyPack(name, { policies: served }, initial);
}
