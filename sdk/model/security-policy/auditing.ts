/** A policy that blocks nothing: what stands in for one that is suspended, or that has not passed its rollout. */
import { type Action, DEFAULT_ACTION, type PolicySpec } from "./flatten.ts";

export type Entry = { action?: Action } & Record<string, unknown>;
export type Section = Record<string, Entry[] | undefined> & { action?: Action };

/** The sections in which one Allow rule makes a list, and an Audit rule permits nothing. */
export const LISTING_SECTIONS = ["process", "file", "network", "capabilities"] as const;
export type ListingSection = (typeof LISTING_SECTIONS)[number];

const isList = ([name]: [string, unknown]): boolean => name.startsWith("match");

/** Each list of a section, with the action that each entry inherits filled in. */
export function listsOf(spec: PolicySpec, name: ListingSection | "device"): [string, Entry[]][] {
  const section = (spec[name] ?? {}) as Section;
  const inherited = section.action ?? spec.action ?? DEFAULT_ACTION;
  return (Object.entries(section).filter(isList) as [string, Entry[]][]).map(([list, entries]) => [
    list,
    entries.map((entry) => ({ ...entry, action: entry.action ?? inherited })),
  ]);
}

/** BPF-LSM applies `allowedArgs` to another policy's rule on the same program, whatever this one's action. */
const audited = ({ allowedArgs, ...entry }: Entry): Entry => ({ ...entry, action: "Audit" });

function auditingSection(spec: PolicySpec, name: ListingSection | "device"): object | undefined {
  const lists = listsOf(spec, name)
    .map(([list, entries]) => [list, entries.filter(({ action }) => action !== "Allow" || name === "device")] as const)
    .filter(([, entries]) => entries.length > 0);
  if (lists.length === 0) return undefined;
  const alerts = Object.entries(spec[name] as Section).filter((field) => !isList(field) && field[0] !== "action");
  return Object.fromEntries([...alerts, ...lists.map(([list, entries]) => [list, entries.map(audited)])]) as object;
}

/**
 * What it blocked is audited. Its Allow rules go, since no rule can audit what a list leaves out, and so do its
 * `apparmor` rules. For devices and traffic an Audit rule permits, so there an Allow rule becomes one.
 */
export function auditingSpec(spec: PolicySpec): PolicySpec {
  const form: Record<string, unknown> = { ...spec, apparmor: undefined, action: "Audit" };
  for (const name of [...LISTING_SECTIONS, "device" as const]) form[name] = auditingSection(spec, name);
  for (const name of ["presets", "ingress", "egress"]) form[name] = (spec[name] as Entry[] | undefined)?.map(audited);
  return Object.fromEntries(Object.entries(form).filter(([, value]) => value !== undefined));
}

/** The same policy, of any kind, so that it blocks nothing, allow-lists nothing, and audits what it can. */
export const auditingForm = <Policy extends { spec: PolicySpec }>(policy: Policy): Policy => ({
  ...policy,
  spec: auditingSpec(policy.spec),
});
