import type { Session } from "../../engine/live/context.ts";
import type { Receipts } from "../receipts.ts";
import type { Agents } from "./agents.ts";
import type { UpgradeRequest } from "./request.ts";

/** What the steps of one run share. */
export interface Setting {
  session: Session;
  request: UpgradeRequest;
  agents: Agents;
  receipts: Receipts;
  /** How long a node may take to pull an image, and again to enforce, in milliseconds. */
  timeout: number;
  /** How many agents a pool had when the run started, and how many of them may be away at once. */
  sizeOf: (pool: string) => number;
  mostAwayIn: (pool: string) => number;
}
