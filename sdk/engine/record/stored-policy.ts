/** The policy in a run record. Another release may have written it, so it is not held to the rules for input. */
import { z } from "zod";
import { withoutCredentials } from "../../model/gate.ts";
import { restartPolicy, type Policy } from "../../model/policy.ts";
import { digest } from "./digest.ts";

const TRIGGERS_DIGEST = "triggers-sha256:";

/** Gates lose their credentials, and triggers, which may be secret, become a digest. */
export function recordedPolicy(policy: Policy): Policy {
  const [first] = policy.triggers;
  const digested = first === undefined || (typeof first === "string" && first.startsWith(TRIGGERS_DIGEST));
  return {
    ...policy,
    triggers: digested && policy.triggers.length < 2 ? policy.triggers : [TRIGGERS_DIGEST + digest(policy.triggers)],
    gates: policy.gates.map(withoutCredentials),
  };
}

/**
 * Field by field: unknown keys are passed over at any depth, and a field that is missing or cannot be read takes its
 * default. No pod is restarted by this policy: it is compared with the caller's, and shown.
 */
export const storedPolicy = z
  .record(z.string(), z.unknown())
  .catch({})
  .transform((stored) => {
    const fields = Object.entries<z.ZodType>(restartPolicy.shape);
    const values = fields.map(([key, schema]) => [key, readField(schema, structuredClone(stored[key]))]);
    return Object.fromEntries(values.filter(([, value]) => value !== undefined)) as Policy;
  });

function readField(schema: z.ZodType, value: unknown): unknown {
  removeUnknownKeys(value, schema.safeParse(value).error?.issues ?? []);
  return schema.safeParse(value).data ?? schema.parse(undefined);
}

type Tree = Record<PropertyKey, unknown>;

function removeUnknownKeys(value: unknown, issues: z.core.$ZodIssue[]): void {
  for (const issue of issues) {
    const subject = issue.path.reduce((parent, key) => (parent as Tree | undefined)?.[key], value);
    if (issue.code === "invalid_union") removeUnknownKeys(subject, issue.errors.flat());
    if (issue.code === "unrecognized_keys") for (const key of issue.keys) delete (subject as Tree)[key];
  }
}
