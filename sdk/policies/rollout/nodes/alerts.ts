/** What a node's alerts say of a change. The trial asks of what was only audited, and the stages of what was denied. */
import type { Alert } from "../../../model/alert.ts";
import type { Rollout } from "../../../model/security-policy/rollout.ts";
import { excerpt } from "../../../model/wording.ts";
import { isAccepted } from "../../trial/findings.ts";
import { resourceOf } from "../../trial/matching.ts";
import { acceptEntry } from "../../trial/messages.ts";
import { editToUndo } from "../../trial/restriction.ts";
import { nodeKey, type NodeRestrictions } from "./change.ts";
import { packetOf, resourceOfPacket } from "./traffic.ts";

/** An alert without a command's arguments, which may hold a secret. */
export type Act = Pick<Alert, "node" | "operation" | "program" | "target" | "resource" | "data">;

export interface Objection {
  /** Such as "/usr/bin/curl (by /bin/bash)". */
  what: string;
  wayOn: string;
}

/** Undefined for what a container did, which no host policy is about. */
export function actOf({ node, pod, operation, program, target, resource, data }: Alert): Act | undefined {
  if (pod !== undefined && operation !== "NetworkFirewall") return undefined;
  const bare = operation === "Process" ? (resource.split(" ")[0] ?? "") : resource;
  const short = (text: string): string => text.slice(0, 500);
  return { node, operation, program: short(program), target: short(target), resource: short(bare), data: short(data) };
}

/** If the change newly forbids it, and `accept` does not cover it. */
export function objectionTo(act: Act, nodes: NodeRestrictions, accept: Rollout["accept"]): Objection | undefined {
  const restriction = nodes.of(act.node);
  if (!restriction) return undefined;
  const packet = packetOf(act);
  const alert = { ...act, time: "", result: "" };
  const edit = packet
    ? nodes.editToConnect(restriction, packet)
    : restriction.host && editToUndo(restriction.host, alert);
  const resource = packet ? resourceOfPacket(packet) : resourceOf(alert);
  const { program } = act;
  if (edit === undefined || isAccepted(accept, { workload: nodeKey(act.node), program, resource })) return undefined;
  const entry = acceptEntry({ workload: nodeKey("*"), resource });
  return {
    what: `${excerpt(resource ?? "", 200)}${program && ` (by ${excerpt(program, 200)})`}`,
    wayOn: `To go on, ${edit}; or add ${entry} to rollout.accept.`,
  };
}
