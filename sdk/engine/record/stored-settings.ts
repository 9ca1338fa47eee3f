/** A change's settings in its record. Another release may have written them, so the rules for input do not hold. */
import { z } from "zod";
import { digest } from "../../model/digest.ts";
import { withoutCredentials, type Gate } from "../../model/gate.ts";

export const triggers = z.array(z.json()).default([]);

const TRIGGERS_DIGEST = "triggers-sha256:";

/** Gates lose their credentials, and triggers, which may be secret, become a digest. Doing so twice changes nothing. */
export function withoutSecrets<Settings extends { triggers: unknown[]; gates: Gate[] }>(settings: Settings): Settings {
  const { triggers, gates } = settings;
  const [first] = triggers;
  const digested = first === undefined || (typeof first === "string" && first.startsWith(TRIGGERS_DIGEST));
  return {
    ...settings,
    triggers: digested && triggers.length < 2 ? triggers : [TRIGGERS_DIGEST + digest(triggers)],
    gates: gates.map(withoutCredentials),
  };
}

/**
 * Field by field: unknown keys are passed over at any depth, and a field that is missing or cannot be read takes its
 * default. No step is taken by stored settings: they are compared with the caller's, and shown.
 */
export function storedSettings<Shape extends Record<string, z.ZodType>>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  return z
    .record(z.string(), z.unknown())
    .catch({})
    .transform((stored) => {
      const values = Object.entries(shape).map(([key, schema]) => [
        key,
        readField(schema, structuredClone(stored[key])),
      ]);
      return Object.fromEntries(values.filter(([, value]) => value !== undefined)) as z.output<z.ZodObject<Shape>>;
    });
}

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
