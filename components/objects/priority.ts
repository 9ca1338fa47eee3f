/** The priority of the parts that protection depends on: without the controller, new pods start unconfined. */
import type * as k8s from "@pulumi/kubernetes";
import type { PodSettings } from "../settings/pod.ts";
import { metadata } from "./common.ts";

export type PriorityPart = "agent" | "controller";

/** Only Kubernetes' own two classes may be higher, and those preempt. */
const HIGHEST = 1_000_000_000;

export function priorityClass(part: PriorityPart): k8s.scheduling.v1.PriorityClassArgs {
  return {
    apiVersion: "scheduling.k8s.io/v1",
    kind: "PriorityClass",
    metadata: metadata(priorityClassOf(part, {})),
    description: `For KubeArmor's ${part}, which is scheduled before workloads and preempts none.`,
    value: HIGHEST,
    preemptionPolicy: "Never",
  };
}

export function priorityClassOf(part: PriorityPart, pod: Pick<PodSettings, "priorityClassName">): string {
  return pod.priorityClassName ?? `kubearmor-${part}`;
}
