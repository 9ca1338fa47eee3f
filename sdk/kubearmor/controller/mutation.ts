/** Turns decisions into JSON patches. */
import { isDeepStrictEqual } from "node:util";
import type { AppArmorProfile, Container, Labels, NewPod } from "../../model/kubernetes.ts";
import { APPARMOR_ANNOTATION_PREFIX, PROBE_LABEL } from "../../model/names.ts";
import {
  ambiguousPart,
  hasExclusion,
  requiredAffinity,
  type Exclusion,
  withoutExclusion,
  withRequiredAffinity,
  withExclusion,
} from "../injection/affinity.ts";
import { endedLoop, LEFT_ALONE, LOOP_LABEL, operatorOf } from "../injection/comparing-operators.ts";
import type { DecisionContext } from "../injection/context.ts";
import { type Decision, decideAtCreation, profileAnnotations } from "../injection/decision.ts";
import { isRestored } from "../injection/owners.ts";
import { fitsFormula, profileNameFor } from "../injection/profile-name.ts";
import { digestOf } from "./loops.ts";

/** On a pod: the requirements that were added to its affinity and cannot be told from its owner's. */
const EXCLUSION_ANNOTATION = "pulumi-kubearmor/shunned";

/** A pod that gets no profile now may get one on its Binding, or the sidecar's annotation on a BPF-LSM node. */
const MAY_BE_CHANGED: Decision["outcome"][] = ["injected", "no-apparmor", "mixed-nodes", "agents-down"];

export interface Operation {
  op: "add" | "remove";
  path: string;
  value?: unknown;
}

export interface Mutation {
  outcome: Decision["outcome"];
  patch: Operation[];
}

export function mutatePod(given: NewPod, context: DecisionContext): Mutation {
  const original = beforeInjection(given, context.now);
  const decision = decideAtCreation(original, context);
  const { outcome } = decision;
  const pod = decision.outcome === "injected" ? inject(original, decision) : original;
  // A dry run cannot otherwise tell a pod that needs nothing from a webhook that was never reached.
  const echo: Labels = given.metadata.labels?.[PROBE_LABEL] === undefined ? {} : { [PROBE_LABEL]: outcome };
  const annotations = mapPatch("annotations", given.metadata.annotations, { ...pod.metadata.annotations, ...echo });
  const labels = mapPatch("labels", given.metadata.labels, labelsFor(original, outcome, context));
  return { outcome, patch: [...annotations, ...labels, ...specPatch(given, pod)] };
}

/** The pod's labels. An operator's pod also gets the one by which the loop detector follows it. */
function labelsFor(pod: NewPod, outcome: Decision["outcome"], { loops }: DecisionContext): Labels {
  const { labels = {} } = pod.metadata;
  if (!operatorOf(pod.metadata) || endedLoop(pod.metadata)) return labels;
  // When the API server calls the webhook again for the same pod, the first digest is kept.
  const { [LOOP_LABEL]: digest, ...own } = labels;
  if (MAY_BE_CHANGED.includes(outcome)) return { ...own, [LOOP_LABEL]: digest ?? digestOf(pod) };
  const isLabelled = outcome === "operator-recreates" && loops?.verdictOn(pod.metadata) === "labelled";
  return isLabelled ? { ...own, [LOOP_LABEL]: LEFT_ALONE } : own;
}

const withProfile = (container: Container, appArmorProfile: AppArmorProfile | undefined): Container => ({
  ...container,
  securityContext: { ...container.securityContext, appArmorProfile },
});

/** The agent reads only the annotation, and Kubernetes means to read only the field. */
function inject({ metadata, spec }: NewPod, { profiles, exclusion = [] }: Decision & { outcome: "injected" }): NewPod {
  const containers = spec.containers.map((container) =>
    Object.hasOwn(profiles, container.name)
      ? withProfile(container, { type: "Localhost", localhostProfile: profiles[container.name] })
      : container,
  );
  const placed =
    exclusion.length > 0 ? withRequiredAffinity(spec, withExclusion(requiredAffinity(spec), exclusion)) : spec;
  const ambiguous = ambiguousPart(exclusion);
  const note = ambiguous.length > 0 && { [EXCLUSION_ANNOTATION]: JSON.stringify(ambiguous) };
  return {
    metadata: { ...metadata, annotations: { ...metadata.annotations, ...profileAnnotations(profiles), ...note } },
    spec: { ...placed, containers },
  };
}

/**
 * A pod may come with an earlier answer in it: it was changed by a later webhook, or copied, or restored from a backup.
 * It may since have been sent where that answer would strand it, so it is decided afresh.
 */
function beforeInjection(pod: NewPod, now: number): NewPod {
  const { metadata, spec } = pod;
  const ours = spec.containers.filter((container) => hasOurProfile(pod, container, now));
  if (ours.length === 0) return pod;
  const { [EXCLUSION_ANNOTATION]: note = "[]", ...annotations } = metadata.annotations ?? {};
  for (const { name } of ours) delete annotations[APPARMOR_ANNOTATION_PREFIX + name];
  const containers = spec.containers.map((each) =>
    ours.includes(each) && each.securityContext ? withProfile(each, undefined) : each,
  );
  const required = requiredAffinity(spec);
  const placed = hasExclusion(required)
    ? withRequiredAffinity(spec, withoutExclusion(required, JSON.parse(note) as Exclusion))
    : spec;
  return { metadata: { ...metadata, annotations }, spec: { ...placed, containers } };
}

/**
 * Whether this controller gave the container its profile. It writes both the field and the annotation. The name is then
 * the one that it would give now, or, in a copy of a pod that has our affinity, the original's.
 */
function hasOurProfile({ metadata, spec }: NewPod, container: Container, now: number): boolean {
  const name = metadata.annotations?.[APPARMOR_ANNOTATION_PREFIX + container.name]?.match(/^localhost\/(.+)/)?.[1];
  const field = container.securityContext?.appArmorProfile;
  if (!name || (field && field.localhostProfile !== name)) return false;
  // A restored pod has lost its owners, and may have got its profile on its Binding, so only the name's form can tell.
  if (isRestored(metadata)) return fitsFormula(name, container);
  if (!field) return false;
  if (name === profileNameFor(metadata, container, now)) return true;
  return hasExclusion(requiredAffinity(spec)) && fitsFormula(name, container);
}

function change(path: string, from: unknown, to: unknown): Operation[] {
  if (isDeepStrictEqual(from, to)) return [];
  return [to === undefined ? { op: "remove", path } : { op: "add", path, value: to }];
}

export function mapPatch(map: "annotations" | "labels", from: Labels | undefined, to: Labels): Operation[] {
  const path = `/metadata/${map}`;
  if (!from) return Object.keys(to).length > 0 ? [{ op: "add", path, value: to }] : [];
  const pointer = (key: string): string => `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
  return Object.keys({ ...from, ...to }).flatMap((key) => change(pointer(key), from[key], to[key]));
}

function specPatch({ spec: from }: NewPod, { spec: to }: NewPod): Operation[] {
  const profiles = from.containers.flatMap(({ securityContext }, index) => {
    const path = `/spec/containers/${index}/securityContext`;
    const wanted = to.containers[index]?.securityContext;
    return securityContext
      ? change(`${path}/appArmorProfile`, securityContext.appArmorProfile, wanted?.appArmorProfile)
      : change(path, undefined, wanted ?? undefined);
  });
  const moved = !isDeepStrictEqual(requiredAffinity(from), requiredAffinity(to));
  return moved ? [...profiles, { op: "add", path: "/spec/affinity", value: to.affinity }] : profiles;
}
