/** The programs of one container, as a KubeArmorPolicy holds them. That policy is all the state that learning has. */
import { parse, stringify } from "yaml";
import { z } from "zod";
import { IMAGES_LABEL } from "../../kubearmor/injection/images-label.ts";
import { digest } from "../../model/digest.ts";
import { InputError, messageOf, parseInput } from "../../model/errors.ts";
import type { Labels } from "../../model/kubernetes.ts";
import type { PolicyObject, PolicySpec } from "../../model/security-policy/flatten.ts";
import { CONTAINER_KEY } from "../../model/security-policy/selects.ts";

/** On a learnt policy in a file: its `Facts`, as YAML. */
export const LEARNT_ANNOTATION = "pulumi-kubearmor/learnt";

export const LEFT_OUT = {
  exec: "it came from kubectl exec or the like",
  terminal: "it came from a terminal",
  unclear: "it may have come from kubectl exec",
  writable: "it is in a place that the container can write",
  denied: "a policy that is in force denied it",
  failed: "the call failed",
};
export type LeftOutReason = keyof typeof LEFT_OUT;

const factsSchema = z.strictObject({
  /** "Kind/name". The namespace is the policy's, so that a list can serve the same images in another. */
  workload: z.string().regex(/^\w+\/[\w.-]+$/, 'expected a kind and a name, such as "Deployment/web"'),
  container: z.string(),
  image: z.string(),
  digests: z.array(z.string()).default([]),
  heard: z.array(z.enum(["start", "stop"])).default([]),
  /** By each volume that outlives a pod: how starts that were heard found it. */
  volumes: z.record(z.string(), z.array(z.enum(["empty", "full"]))).default({}),
  whole: z.boolean(),
  missing: z.array(z.string()).default([]),
  notExercised: z.array(z.string()).default([]),
  leftOut: z.record(z.string(), z.enum(Object.keys(LEFT_OUT) as LeftOutReason[])).default({}),
});
export type Facts = z.output<typeof factsSchema>;

export interface ProgramList {
  namespace: string;
  /** The workload's labels, and that of its images. */
  labels: Labels;
  facts: Facts;
  /** Why each is there, by its path. A path that ends in a slash is a folder, with all below it. */
  programs: Map<string, string | undefined>;
  /** The policy as a reviewer left it. What learning does not write is kept. */
  reviewed?: PolicySpec;
}

interface Entry {
  path?: string;
  dir?: string;
  recursive?: boolean;
  message?: string;
}

export interface Section {
  matchPaths?: Entry[];
  matchDirectories?: Entry[];
}

/** With AppArmor, programs and files are one list, so a list of programs must allow every file. */
const ALL_FILES: Section = { matchDirectories: [{ dir: "/", recursive: true }] };
const LONGEST_NAME = 100;

export const isFolder = (path: string): boolean => path.endsWith("/");
export const keyOf = ({ namespace, facts }: ProgramList): string => `${namespace}/${facts.workload}`;
export const imagesOf = ({ labels }: ProgramList): string | undefined => labels[IMAGES_LABEL];

export function isListed({ programs }: Pick<ProgramList, "programs">, path: string): boolean {
  if (programs.has(path)) return true;
  for (let end = path.indexOf("/"); end >= 0; end = path.indexOf("/", end + 1)) {
    if (programs.has(path.slice(0, end + 1))) return true;
  }
  return false;
}

/** What the names of a workload's policies begin with. */
export function prefixOf(workload: string): string {
  const name = `learnt.${workload.toLowerCase().replace("/", ".")}`;
  return name.length <= LONGEST_NAME ? name : `${name.slice(0, LONGEST_NAME - 9)}${digest(name).slice(0, 9)}`;
}

/** An entry of the form that learning writes. One that a reviewer has qualified is passed through. */
function pathOf({ path, dir, recursive, message: _, ...more }: Entry): string | undefined {
  return Object.keys(more).length > 0 ? undefined : (path ?? (recursive ? dir : undefined));
}

function processSection({ programs, reviewed }: ProgramList): Section {
  const { matchPaths = [], matchDirectories = [], ...rest } = (reviewed?.process ?? {}) as Section;
  const sorted = [...programs].sort(([a], [b]) => (a < b ? -1 : 1));
  const entries = sorted.map(([path, message]): Entry => {
    return { ...(isFolder(path) ? { dir: path, recursive: true } : { path }), ...(message && { message }) };
  });
  const all = [...entries, ...[...matchPaths, ...matchDirectories].filter((entry) => !pathOf(entry))];
  return { ...rest, ...Object.groupBy(all, ({ dir }) => (dir ? "matchDirectories" : "matchPaths")) };
}

/** One that is not whole only audits, whoever applies it. */
export function toPolicy(list: ProgramList): PolicyObject {
  const { namespace, labels, facts } = list;
  const { selector: _, action: __, process: ___, file, ...reviewed } = list.reviewed ?? {};
  const stated = Object.entries(facts).filter(([, value]) => typeof value !== "object" || Object.keys(value).length);
  const annotations = { [LEARNT_ANNOTATION]: stringify(Object.fromEntries(stated), { lineWidth: 0 }) };
  const process = processSection(list);
  return {
    kind: "KubeArmorPolicy",
    metadata: { name: `${prefixOf(facts.workload)}.${facts.container}`, namespace, annotations },
    spec: {
      selector: { matchLabels: { ...labels, [CONTAINER_KEY]: `[${facts.container}]` } },
      action: facts.whole ? "Allow" : "Audit",
      ...(Object.keys(process).length > 0 && { process }),
      ...(facts.whole && { file: file ?? ALL_FILES }),
      ...reviewed,
    },
  };
}

function readFacts(text: string, subject: string): Facts {
  try {
    return parseInput(factsSchema, parse(text), subject);
  } catch (error) {
    throw error instanceof InputError ? error : new InputError(`${subject} is not YAML: ${messageOf(error)}`);
  }
}

/** Undefined for a policy that was not learnt. */
export function fromPolicy({ metadata, spec }: PolicyObject): ProgramList | undefined {
  const text = metadata.annotations?.[LEARNT_ANNOTATION];
  if (text === undefined) return undefined;
  const facts = readFacts(text, `The annotation ${LEARNT_ANNOTATION} of ${metadata.name}`);
  const { [CONTAINER_KEY]: _, ...labels } = spec.selector?.matchLabels ?? {};
  const { matchPaths = [], matchDirectories = [] } = (spec.process ?? {}) as Section;
  const programs = new Map<string, string | undefined>();
  for (const entry of [...matchPaths, ...matchDirectories]) {
    const path = pathOf(entry);
    if (path) programs.set(path, entry.message);
  }
  return { namespace: metadata.namespace ?? "", labels, facts, programs, reviewed: spec };
}

/** What a reviewer adds under `process.matchPaths`. */
export const lineFor = (path: string): string =>
  `- ${stringify({ path }, { collectionStyle: "flow", lineWidth: 0 }).trim()}`;
