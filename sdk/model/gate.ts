import { z } from "zod";

const endpoint = {
  url: z.url({ protocol: /^https?$/, error: "expected an http or https URL" }).describe("The URL."),
  headers: z.record(z.string(), z.string()).optional().describe("Headers to send. They are never logged or recorded."),
  ca: z
    .string()
    .includes("-----BEGIN CERTIFICATE-----", { error: "expected certificates in PEM, not a path or base64" })
    .optional()
    .describe("Certificates in PEM to trust, in place of the machine's."),
};

const http = z.strictObject({
  ...endpoint,
  status: z.int().min(100).max(599).optional().describe("The status that opens the gate; without it, any 2xx."),
});

const prometheus = z
  .strictObject({
    ...endpoint,
    query: z.string().min(1).describe("An instant query. An answer with warnings closes the gate."),
    min: z.number().optional().describe("The least that every sample may be."),
    max: z.number().optional().describe("The most that every sample may be."),
    whenEmpty: z
      .enum(["closed", "open"])
      .optional()
      .describe('What no sample means; without it, "closed". With "open" and no bounds, any sample closes the gate.'),
  })
  .refine(
    ({ min, max, whenEmpty }) => min !== undefined || max !== undefined || whenEmpty === "open",
    'give min, max or both; or whenEmpty: "open", for a query that is empty when all is well',
  );

const resource = z.strictObject({
  apiVersion: z.string().min(1).describe("The object's API version."),
  kind: z.string().min(1).describe("The object's kind."),
  namespace: z.string().min(1).optional().describe("The object's namespace, if it has one."),
  name: z.string().min(1).describe("The object's name."),
  field: z.string().min(1).describe("A path, such as status.ceph.health or status.conditions[type=Ready].status."),
  equals: z.union([z.string(), z.number(), z.boolean()]).describe("The value that opens the gate."),
});

export const gate = z
  .strictObject({
    http: http.optional().describe("Open while a GET succeeds."),
    prometheus: prometheus.optional().describe("Open while a query's result is within bounds."),
    resource: resource.optional().describe("Open while a field of an object has a value."),
  })
  .refine((kinds) => Object.values(kinds).filter(Boolean).length === 1, "give one of http, prometheus and resource");

export type Gate = z.output<typeof gate>;

/** A URL without its user, password, path and query, any of which may be a credential. */
export function publicUrl(url: string): string {
  return new URL(url).origin;
}

export function withoutCredentials({ http, prometheus, resource }: Gate): Gate {
  if (http) return { http: { url: publicUrl(http.url), status: http.status } };
  if (prometheus)
    return { prometheus: { ...prometheus, url: publicUrl(prometheus.url), headers: undefined, ca: undefined } };
  return { resource: resource?.kind === "Secret" ? { ...resource, equals: "[secret]" } : resource };
}
