import { OBJECT_RULES } from "./check.ts";
import { RESTART_RULES } from "./restarts.ts";
import type { Rule } from "./rule.ts";

export const RULES: readonly Rule[] = [...OBJECT_RULES, ...RESTART_RULES];
