import { parseArgs } from "node:util";
import { InputError } from "../../model/errors.ts";
import { MIXED_NODES, type MixedNodes } from "../injection/decision.ts";
import { parsePools, type Pools } from "../injection/pools.ts";

export interface Options {
  port: number;
  healthPort: number;
  /** Every address, if absent. */
  bindAddress?: string;
  certificateDir: string;
  mixedNodes: MixedNodes;
  pools: Pools;
  /** Where the install is. Without it, no visibility is kept. */
  namespace?: string;
  /** How long it goes on serving after SIGTERM, while the API server learns that this replica is going. */
  drainSeconds: number;
}

const FLAGS = {
  port: { type: "string", default: "9443" },
  "health-port": { type: "string", default: "8081" },
  "bind-address": { type: "string" },
  "certificate-dir": { type: "string" },
  "mixed-nodes": { type: "string", default: "skip" },
  "node-pools": { type: "string" },
  namespace: { type: "string" },
  "drain-seconds": { type: "string", default: "5" },
} as const;

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({ args, options: FLAGS });
  const number = (flag: "port" | "health-port" | "drain-seconds", most: number): number => {
    if (/^\d+$/.test(values[flag]) && Number(values[flag]) <= most) return Number(values[flag]);
    throw new InputError(`--${flag} must be a whole number from 0 to ${most}.`);
  };
  const mixedNodes = MIXED_NODES.find((each) => each === values["mixed-nodes"]);
  if (!mixedNodes) throw new InputError(`--mixed-nodes must be ${MIXED_NODES.join(" or ")}.`);
  const pools = parsePools(values["node-pools"]);
  if (!pools) throw new InputError('--node-pools must be JSON like [{"nodeSelector":{"pool":"a"},"enforcer":"bpf"}].');
  if (!values["certificate-dir"])
    throw new InputError("--certificate-dir must name a folder with tls.crt and tls.key.");
  return {
    port: number("port", 65535),
    healthPort: number("health-port", 65535),
    bindAddress: values["bind-address"],
    certificateDir: values["certificate-dir"],
    mixedNodes,
    pools,
    namespace: values.namespace,
    drainSeconds: number("drain-seconds", 300),
  };
}
