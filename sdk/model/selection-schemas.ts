/** The schemas of ./selector.ts and ./glob.ts. They stand apart so that `audit` can match without loading zod. */
import { z } from "zod";

export const namespaceName = z
  .string()
  .regex(/^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/, "expected the exact name of a namespace, not a glob");

export const namespaceGlob = z
  .string()
  .regex(/^[a-z0-9*-]+$/, "expected a namespace's name, in which only * is special");

const requirement = z
  .strictObject({
    key: z.string().min(1).describe("The label's key."),
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]).describe("How the label is compared."),
    values: z.array(z.string()).optional().describe("The values, for In and NotIn."),
  })
  .refine(({ operator, values = [] }) => operator.endsWith("In") === values.length > 0, {
    path: ["values"],
    error: "In and NotIn need at least one value; Exists and DoesNotExist take none",
  });

export const labelSelector = z.strictObject({
  matchLabels: z.record(z.string(), z.string()).optional().describe("Labels that must all be present."),
  matchExpressions: z.array(requirement).optional().describe("Requirements that must all hold."),
});

export const workloadGlob = z
  .string()
  .regex(
    /^[a-z0-9*-]+\/(?:[A-Za-z0-9*]+\/)?[a-z0-9*.-]+$/,
    'expected "namespace/name" or "namespace/kind/name", in which only * is special',
  );
