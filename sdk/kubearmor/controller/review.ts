/** Answers AdmissionReviews. Every answer admits: whatever goes wrong here, the pod goes ahead as it came. */
import { conditionOf } from "../../fleet/pod.ts";
import { refusesAnnotatedBindings } from "../../model/binding-support.ts";
import type { ObjectRef } from "../../model/cluster.ts";
import { messageOf } from "../../model/errors.ts";
import type { NewMetadata, NewPod, Pod } from "../../model/kubernetes.ts";
import { isProfileRefusal } from "../../rules/kubearmor/refused-binding.ts";
import type { DecisionContext } from "../injection/context.ts";
import { decideOnNode, omissionOn, profileAnnotations } from "../injection/decision.ts";
import { log } from "./log.ts";
import { mapPatch, type Mutation, mutatePod, type Operation } from "./mutation.ts";

export type Outcome = Mutation["outcome"] | "not-ready" | "ignored" | "error";

export const KINDS = ["Pod", "Binding", "other"] as const;
export type Kind = (typeof KINDS)[number];

/** An AdmissionReview's request. Only its `uid` has been checked. */
export interface ReviewRequest {
  uid: string;
  operation?: string;
  kind?: { kind?: string };
  namespace?: string;
  name?: string;
  object?: unknown;
}

export interface Reviewer {
  /** Undefined while the nodes are not known. */
  context(): DecisionContext | undefined;
  readPod(ref: ObjectRef): Promise<Pod | undefined>;
  serverVersion(): Promise<string>;
}

export interface Answer {
  kind: Kind;
  outcome: Outcome;
  /** The AdmissionReview to send back. */
  body: string;
}

interface Binding {
  metadata: NewMetadata & { name: string };
  target: { name: string };
}

const DEFAULT_SCHEDULER = "default-scheduler";

/** Undefined for anything that cannot be answered, since an answer must repeat the request's `uid`. */
export function parseReview(text: string): ReviewRequest | undefined {
  try {
    const { request } = JSON.parse(text) as { request: ReviewRequest };
    return typeof request.uid === "string" ? request : undefined;
  } catch {
    return undefined;
  }
}

export async function answer(request: ReviewRequest, reviewer: Reviewer): Promise<Answer> {
  const kind = KINDS.find((each) => each === request.kind?.kind) ?? "other";
  const reply = (outcome: Outcome, patch: Operation[] = []): Answer => ({ kind, outcome, body: admit(request, patch) });
  if (kind === "other" || request.operation !== "CREATE") return reply("ignored");
  const context = reviewer.context();
  if (!context) return reply("not-ready");
  try {
    const { outcome, patch } =
      kind === "Pod" ? mutatePod(podOf(request), context) : await mutateBinding(request, context, reviewer);
    return reply(outcome, patch);
  } catch (error) {
    log("warn", "admitted unchanged", { kind, uid: request.uid.slice(0, 36), error: messageOf(error) });
    return reply("error");
  }
}

function podOf({ object, namespace }: ReviewRequest): NewPod {
  const { metadata, spec } = object as NewPod;
  return { metadata: { ...metadata, namespace }, spec };
}

/** A pod that got no profile when it was created can get one on its Binding, unless the API server refuses that. */
async function mutateBinding(request: ReviewRequest, context: DecisionContext, reviewer: Reviewer): Promise<Mutation> {
  const { metadata, target } = request.object as Binding;
  const omission = omissionOn(context.nodes.get(target.name)?.fitness);
  if (omission) return { outcome: omission, patch: [] };
  const pod = await reviewer.readPod({ namespace: request.namespace, name: metadata.name });
  if (!pod) return { outcome: "left-alone", patch: [] };
  const decision = decideOnNode(pod, target.name, context);
  if (decision.outcome !== "injected") return { outcome: decision.outcome, patch: [] };
  if (await wouldBeRefused(pod, reviewer)) return { outcome: "binding-refused", patch: [] };
  const annotations = { ...metadata.annotations, ...profileAnnotations(decision.profiles) };
  return { outcome: "injected", patch: mapPatch("annotations", metadata.annotations, annotations) };
}

async function wouldBeRefused(pod: Pod, reviewer: Reviewer): Promise<boolean> {
  if (isProfileRefusal(conditionOf(pod, "PodScheduled")?.message ?? "")) return true;
  // Another scheduler may neither note a refusal on the pod nor try again, so its pods must never meet one.
  const { schedulerName = DEFAULT_SCHEDULER } = pod.spec;
  return schedulerName !== DEFAULT_SCHEDULER && refusesAnnotatedBindings(await reviewer.serverVersion());
}

function admit({ uid }: ReviewRequest, patch: Operation[]): string {
  const change = patch.length > 0 && {
    patchType: "JSONPatch",
    patch: Buffer.from(JSON.stringify(patch)).toString("base64"),
  };
  const response = { uid, allowed: true, ...change };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response });
}
