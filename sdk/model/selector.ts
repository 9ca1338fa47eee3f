import { z } from "zod";
import type { LabelSelector, Labels } from "./kubernetes.ts";

/** The one label that every Namespace has. */
export const NAME_LABEL = "kubernetes.io/metadata.name";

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

/** An empty selector matches everything. */
export function matchesSelector(selector: LabelSelector, labels: Labels = {}): boolean {
  for (const key in selector.matchLabels) if (labels[key] !== selector.matchLabels[key]) return false;
  return (selector.matchExpressions ?? []).every(({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    const listed = value !== undefined && (values ?? []).includes(value);
    if (operator === "In") return listed;
    if (operator === "NotIn") return !listed;
    if (operator === "Gt") return Number(value) > Number(values?.[0]);
    if (operator === "Lt") return Number(value) < Number(values?.[0]);
    return (operator === "Exists") === (value !== undefined);
  });
}
