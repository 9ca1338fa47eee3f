/** Turns decisions into JSON patches. */
import { isDeepStrictEqual } from "node:util";
import type { Container, Labels, NewPod, PodSpec } from "../../model/kubernetes.ts";
import { PROBE_LABEL } from "../../model/names.ts";
import {
  ambiguousPart,
  hasExclusion,
  requiredAffinity,
  withRequiredAffinity,
  withExclusion,
} from "../injection/affinity.ts";
import { endedLoop, LEFT_ALONE, LOOP_LABEL, operatorOf } from "../injection/comparing-operators.ts";
import type { DecisionContext } from "../injection/context.ts";
import { type Decision, decideAtCreation, isMirror, profileAnnotations } from "../injection/decision.ts";
import { IMAGES_LABEL, imagesLabelOf } from "../injection/images-label.ts";
import { digestOf } from "./loops.ts";
import {
  EXCLUSION_ANNOTATION,
  mapContainers,
  requestedProfiles,
  withoutProfiles,
  withProfile,
} from "./named-profiles.ts";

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
  const original = withoutProfiles(given);
  const decision = decideAtCreation(original, context);
  const { outcome } = decision;
  const decided = decision.outcome === "injected" ? inject(original, decision) : original;
  const pod = keepsItsNames(given, outcome) ? given : annotate(decided, requestedProfiles(given, decided, context.now));
  // A dry run cannot otherwise tell a pod that needs nothing from a webhook that was never reached.
  const echo: Labels = given.metadata.labels?.[PROBE_LABEL] === undefined ? {} : { [PROBE_LABEL]: outcome };
  const annotations = mapPatch("annotations", given.metadata.annotations, { ...pod.metadata.annotations, ...echo });
  const wanted = withImagesLabel(labelsFor(original, outcome, context), original, outcome);
  const labels = mapPatch("labels", given.metadata.labels, wanted);
  return { outcome, patch: [...annotations, ...labels, ...specPatch(given, pod)] };
}

/** An operator that compares its pods would loop on a changed name too. Our affinity shows that the names are ours. */
const keepsItsNames = (pod: NewPod, outcome: Decision["outcome"]): boolean =>
  isMirror(pod) || (outcome === "operator-recreates" && !hasExclusion(requiredAffinity(pod.spec)));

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

/** Only a pod that is bound for AppArmor has it, so no learnt list reaches any other. A copy's may be out of date. */
function withImagesLabel(labels: Labels, { spec }: NewPod, outcome: Decision["outcome"]): Labels {
  const { [IMAGES_LABEL]: _, ...own } = labels;
  return outcome === "injected" ? { ...own, [IMAGES_LABEL]: imagesLabelOf(spec) } : own;
}

/** With no field beside it, the profile is still known as its author's when the controller is asked again. */
const annotate = ({ metadata, spec }: NewPod, profiles: Labels): NewPod => ({
  metadata: { ...metadata, annotations: { ...metadata.annotations, ...profileAnnotations(profiles) } },
  spec,
});

/** The agent reads only the annotation, and Kubernetes means to read only the field. */
function inject({ metadata, spec }: NewPod, { profiles, exclusion = [] }: Decision & { outcome: "injected" }): NewPod {
  const confined = mapContainers(spec, (container) =>
    Object.hasOwn(profiles, container.name)
      ? withProfile(container, { type: "Localhost", localhostProfile: profiles[container.name] })
      : container,
  );
  const placed =
    exclusion.length > 0 ? withRequiredAffinity(confined, withExclusion(requiredAffinity(spec), exclusion)) : confined;
  const ambiguous = ambiguousPart(exclusion);
  const note = ambiguous.length > 0 && { [EXCLUSION_ANNOTATION]: JSON.stringify(ambiguous) };
  return {
    metadata: { ...metadata, annotations: { ...metadata.annotations, ...profileAnnotations(profiles), ...note } },
    spec: placed,
  };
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

function profilePatch(at: string, { securityContext }: Container | PodSpec, to?: Container | PodSpec): Operation[] {
  const path = `${at}/securityContext`;
  return securityContext
    ? change(`${path}/appArmorProfile`, securityContext.appArmorProfile, to?.securityContext?.appArmorProfile)
    : change(path, undefined, to?.securityContext ?? undefined);
}

function specPatch({ spec: from }: NewPod, { spec: to }: NewPod): Operation[] {
  const profiles = [
    ...profilePatch("/spec", from, to),
    ...(["containers", "initContainers"] as const).flatMap((list) =>
      (from[list] ?? []).flatMap((each, index) => profilePatch(`/spec/${list}/${index}`, each, to[list]?.[index])),
    ),
  ];
  const moved = !isDeepStrictEqual(requiredAffinity(from), requiredAffinity(to));
  return moved ? [...profiles, { op: "add", path: "/spec/affinity", value: to.affinity }] : profiles;
}
