/** What it takes to hear whether a pod does what a change forbids, and what of that no feed tells. */
import { asEnforced } from "../../kubearmor/unenforced.ts";
import { cached } from "../../model/cached.ts";
import { canBeAudited, socketsOf } from "../../model/security-policy/effects.ts";
import type { FlatRule } from "../../model/security-policy/flatten.ts";
import { kindsFor } from "./matching.ts";
import type { ListKind, NamedRule, Restriction } from "./restriction.ts";

export type KernelKind = "process" | "file" | "capabilities";

/** A part of the change that cannot be heard. */
export interface BlindSpot {
  /** The name by which it is accepted. */
  resource: string;
  what: string;
  /** An Allow list forbids all that it does not name, so it waits until this is accepted. A Block rule does not. */
  holds: boolean;
}

export interface Needs {
  /** Whether the kernel's feed must be heard, and the kinds of which it must audit everything. */
  kernel: boolean;
  everything: KernelKind[];
  /** The words of `visibility` in which the agent must be heard. */
  agent: string[];
  /** The agent only logs what an Allow list leaves out, and a script that a rule names. */
  logs?: "list" | "scripts";
  blindSpots: BlindSpot[];
}

export interface Sources {
  enforcer?: string;
  /** Whether the kernel's feed tells of the pod. */
  hasKernel: boolean;
}

const distinct = <T>(items: T[]): T[] => [...new Set(items)];

/** The kernel is not asked to audit sockets, as it would log every send. */
export const kernelAudits = (rule: FlatRule): boolean =>
  socketsOf(rule).length === 0 && ["path", "execname", "dir", "pattern", "capability"].includes(rule.by);

const isKernelKind = (kind: ListKind): kind is KernelKind => kind !== "network" && kind !== "dns";
const isAgentKind = (kind: ListKind): boolean => kind !== "capabilities" && kind !== "dns";

function allowsFilesUnder(dir: string, { after }: Restriction): boolean {
  return after.some(
    ({ action, section, by, target, recursive, source, readOnly, ownerOnly }) =>
      [action, section, by].join() === "Allow,file,dir" &&
      dir.startsWith(target) &&
      recursive &&
      !(source ?? (readOnly || ownerOnly)),
  );
}

/** The lists that leave something out. Only BPF-LSM enforces one of domains. */
function listsOf(restriction: Restriction, { enforcer }: Sources): ListKind[] {
  return restriction.confined.filter((kind) =>
    kind === "file" ? !allowsFilesUnder("/", restriction) : kind !== "dns" || enforcer !== "apparmor",
  );
}

function rulesOf({ blocking }: Restriction, { enforcer }: Sources): NamedRule[] {
  return blocking.filter((rule) => (enforcer !== "bpf" && enforcer !== "apparmor") || asEnforced(rule, enforcer));
}

/** The agent passes over these folders, and nearly every program reads them. */
function unreportedFolders(restriction: Restriction): BlindSpot[] {
  return ["/proc/", "/sys/"]
    .filter((dir) => !allowsFilesUnder(dir, restriction))
    .map((dir) => ({ resource: dir, what: `what is opened under ${dir}, which its Allow list lacks`, holds: true }));
}

function needsOfContainer(restriction: Restriction, sources: Sources): Needs {
  const rules = rulesOf(restriction, sources);
  const lists = listsOf(restriction, sources);
  const byKernel = rules.filter((rule) => sources.hasKernel && kernelAudits(rule));
  const everything = sources.hasKernel ? lists.filter(isKernelKind) : [];
  const otherRules = rules.filter((rule) => !sources.hasKernel || !kernelAudits(rule));
  const otherLists = lists.filter((kind) => !everything.some((each) => each === kind));
  // Only the agent tells the path of the program that acted.
  const byAgent = [...otherRules, ...byKernel.filter(({ source }) => source)].filter(canBeAudited);
  const agentLists = otherLists.filter(isAgentKind);
  const mayBeScript = otherRules.filter(canBeAudited).some((rule) => kindsFor(rule).includes("process"));
  return {
    kernel: byKernel.length + everything.length > 0,
    everything,
    agent: distinct([...byAgent.flatMap(kindsFor), ...agentLists]),
    logs: agentLists.length > 0 ? "list" : mayBeScript ? "scripts" : undefined,
    blindSpots: [
      ...otherRules
        .filter((rule) => !canBeAudited(rule))
        .map(({ target, field, policy }) => ({ resource: target, what: `${field} of ${policy}`, holds: false })),
      ...otherLists
        .filter((kind) => !isAgentKind(kind))
        .map((kind) => ({ resource: kind, what: `what its Allow list of ${kind} leaves out`, holds: true })),
      ...(otherLists.includes("file") ? unreportedFolders(restriction) : []),
    ],
  };
}

/** Replicas share their restrictions, and each is asked about again and again. */
const known = new WeakMap<Restriction, Map<string, Needs>>();

/** Of a pod whose containers have these restrictions. */
export function needsOf(restrictions: Restriction[], sources: Sources): Needs {
  const all = distinct(restrictions).map((restriction) => {
    const bySources = cached(known, restriction, () => new Map<string, Needs>());
    return cached(bySources, `${sources.enforcer} ${sources.hasKernel}`, () => needsOfContainer(restriction, sources));
  });
  return {
    kernel: all.some(({ kernel }) => kernel),
    everything: distinct(all.flatMap(({ everything }) => everything)),
    agent: distinct(all.flatMap(({ agent }) => agent)),
    logs: (["list", "scripts"] as const).find((why) => all.some(({ logs }) => logs === why)),
    blindSpots: all.flatMap(({ blindSpots }) => blindSpots),
  };
}
