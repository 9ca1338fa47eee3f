/** A KubeArmor policy as a whole manifest, held to what the API server accepts under strict validation. */
import { z } from "zod";
import { POLICY_GROUP, POLICY_KINDS, type PolicyKind, policyKinds } from "../installation.ts";
import { namespaceName } from "../selection-schemas.ts";
import { SPECS } from "./specs.ts";

export interface ManifestProblem {
  path: (string | number)[];
  /** It never quotes a value. */
  reason: string;
  /** The field is not in the schema. The API server drops such a field, unless it is asked to be strict. */
  unknownField?: true;
}

const SUBDOMAIN = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?(?:\\.[a-z0-9](?:[a-z0-9-]*[a-z0-9])?)*";
const LABEL_TEXT = "[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?";
const LABEL_RULE = "at most 63 letters, digits, -, _ and ., with a letter or digit at each end";

const name = z
  .string()
  .max(253)
  .regex(
    new RegExp(`^${SUBDOMAIN}$`),
    "expected lower-case letters, digits, - and ., with a letter or digit at each end",
  );
const labels = z.record(
  z.string().regex(new RegExp(`^(?:${SUBDOMAIN}/)?${LABEL_TEXT}$`)),
  z.string().regex(new RegExp(`^(?:${LABEL_TEXT})?$`), `expected ${LABEL_RULE}`),
  { error: ({ code }) => (code === "invalid_key" ? `expected a label's key: ${LABEL_RULE}` : undefined) },
);

/** What `kubectl get` prints beside the fields that people write. */
const SERVER_FIELDS = [
  "creationTimestamp",
  "deletionGracePeriodSeconds",
  "deletionTimestamp",
  "finalizers",
  "generation",
  "managedFields",
  "ownerReferences",
  "resourceVersion",
  "selfLink",
  "uid",
];

function manifestOf(kind: PolicyKind): z.ZodType {
  // The API server drops the namespace of a cluster-wide object, and fills in an empty one.
  const namespace = POLICY_KINDS[kind].scope === "Namespaced" ? z.literal("").or(namespaceName) : z.string();
  const metadata = z.strictObject({
    name: name.optional(),
    generateName: z.string().optional(),
    namespace: namespace.optional(),
    labels: labels.optional(),
    annotations: z.record(z.string(), z.string()).optional(),
    ...Object.fromEntries(SERVER_FIELDS.map((field) => [field, z.unknown().optional()])),
  });
  return z.strictObject({
    apiVersion: z.literal(`${POLICY_GROUP}/v1`),
    kind: z.literal(kind),
    metadata: metadata.optional(),
    spec: SPECS[kind].optional(),
    status: z.unknown().optional(),
  });
}

const MANIFESTS = new Map<unknown, z.ZodType>(policyKinds.map((kind) => [kind, manifestOf(kind)]));

/**
 * The message for an issue. For an unknown field it lists the known ones, which helps with a slip in spelling or in
 * indentation.
 */
function reasonFor(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type" && issue.input === undefined) return "it is required";
  if (
    issue.code === "invalid_type" &&
    issue.expected === "string" &&
    ["number", "boolean"].includes(typeof issue.input)
  )
    return `expected text, where YAML reads a ${typeof issue.input}; put it in quotes`;
  if (issue.code !== "unrecognized_keys" || !(issue.inst instanceof z.ZodObject)) return undefined;
  const fields = Object.keys(issue.inst.shape).filter((field) => !SERVER_FIELDS.includes(field));
  return `there is no such field here, only ${fields.join(", ")}`;
}

function issuesOf(schema: z.ZodType, value: unknown): z.core.$ZodIssue[] {
  return schema.safeParse(value, { error: reasonFor }).error?.issues ?? [];
}

/** YAML reads a key with nothing after it as null, and the API server drops it. */
export const withoutNulls = <Value extends object>(manifest: Value): Value =>
  JSON.parse(JSON.stringify(manifest, (_, value: unknown) => value ?? undefined)) as Value;

/** Every problem of the manifest. Whether it has a name is left to the caller, since Pulumi can supply one. */
export function manifestProblems(manifest: Record<string, unknown>): ManifestProblem[] {
  const schema = MANIFESTS.get(manifest.kind);
  if (!schema) return [{ path: ["kind"], reason: `expected one of ${policyKinds.join(", ")}` }];
  const pathOf = ({ path }: z.core.$ZodIssue): ManifestProblem["path"] => path as ManifestProblem["path"];
  // The API server drops a key that has no value, but only after it has looked for unknown ones.
  const unknown = issuesOf(schema, manifest).flatMap((issue) =>
    (issue.code === "unrecognized_keys" ? issue.keys : []).map((key): ManifestProblem => ({
      path: [...pathOf(issue), key],
      reason: issue.message,
      unknownField: true,
    })),
  );
  const wrong = issuesOf(schema, withoutNulls(manifest))
    .filter(({ code }) => code !== "unrecognized_keys")
    .map((issue) => ({ path: pathOf(issue), reason: issue.message.replace(/^(?:Invalid|Too) \w+: /, "") }));
  return [...unknown, ...wrong];
}
