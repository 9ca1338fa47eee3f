import { milliseconds } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { excerpt } from "../../model/wording.ts";

const SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt";

/** The annotation by which a pod asks node autoscalers to leave it, and when that lapses if it does. */
export function protectionOf(pod: Pod, now: number): { annotation: string; until?: string } | undefined {
  const { annotations = {}, creationTimestamp = "" } = pod.metadata;
  if (annotations[SAFE_TO_EVICT] === "false") return { annotation: `${SAFE_TO_EVICT}: "false"` };
  const value = annotations[DO_NOT_DISRUPT];
  if (value === undefined || value === "false") return undefined;
  const annotation = `${DO_NOT_DISRUPT}: "${excerpt(value, 40)}"`;
  // A duration counts from the pod's start. Any other value protects it for good.
  const isDuration = /^(?:\d+(?:\.\d+)?(?:ms|s|m|h))+$/.test(value);
  const end = new Date(isDuration ? Date.parse(pod.status?.startTime ?? creationTimestamp) + milliseconds(value) : NaN);
  if (Number.isNaN(end.getTime())) return { annotation };
  return now < end.getTime() ? { annotation, until: end.toISOString() } : undefined;
}
