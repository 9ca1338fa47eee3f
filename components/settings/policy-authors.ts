import { z } from "zod";
import { namespaceName } from "../../sdk/model/selection-schemas.ts";

const group = z.strictObject({
  name: z.string().min(1).describe("The group, as the API server knows it."),
  namespaces: z.array(namespaceName).min(1).describe("Where it may write them. They must exist."),
});

export const policyAuthors = z.strictObject({
  roles: z
    .array(z.enum(["admin", "edit"]))
    .optional()
    .describe("Whoever has one of these built-in roles in a namespace. Without `groups`, it is admin; else none."),
  groups: z.array(group).optional().describe("Groups, each with its namespaces."),
});

export type PolicyAuthors = z.output<typeof policyAuthors>;
