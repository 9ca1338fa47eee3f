import { type PolicyKind, policyKinds } from "../../model/installation.ts";
import type { PolicyRef } from "./request.ts";

export const NODE_KINDS: PolicyKind[] = ["KubeArmorHostPolicy", "KubeArmorNetworkPolicy"];
export const POD_KINDS: PolicyKind[] = ["KubeArmorPolicy", "KubeArmorClusterPolicy"];

export const isForNodes = ({ kind }: Pick<PolicyRef, "kind">): boolean => NODE_KINDS.includes(kind);

/** A rollout of policies for pods needs no right to read the others. */
export const kindsFor = (policies: PolicyRef[]): readonly PolicyKind[] =>
  policies.some(isForNodes) ? policyKinds : POD_KINDS;

/** The label by which a host or network policy is held to some nodes. */
export const HOSTNAME = "kubernetes.io/hostname";
