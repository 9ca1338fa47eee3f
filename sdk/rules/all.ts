import { OBJECT_RULES } from "./check.ts";
import { unguardedUpgrade } from "./kubearmor/upgrade.ts";
import { invalidPolicy } from "./policies/invalid.ts";
import { RESTART_RULES } from "./restarts.ts";
import type { Rule } from "./rule.ts";

export const RULES: readonly Rule[] = [...OBJECT_RULES, invalidPolicy, ...RESTART_RULES, unguardedUpgrade];
