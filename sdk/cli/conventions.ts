/** What every command has in common. `--help` loads this file, so it imports nothing heavy. */

import { type Command, InvalidArgumentError, Option } from "commander";
import type { Cluster, Connection } from "../model/cluster.ts";

export const EXIT = {
  fine: 0,
  /** Blocking findings, or a halted run. */
  blocked: 1,
  /** Bad usage or input, a cluster that cannot be read included. */
  badInput: 2,
  unfinished: 3,
} as const;

export interface CommonOptions {
  kubeconfig?: string;
  context?: string;
  json?: boolean;
}

/** The parser of a flag that may be repeated. */
export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** Else the last one would win, and a command that was meant for two clusters would pass for done on both. */
function onlyOne(context: string, earlier?: string): string {
  if (earlier === undefined || earlier === context) return context;
  throw new InvalidArgumentError("This command takes one cluster; run it once for each.");
}

export function addCommonOptions(command: Command, clusters: "one" | "several" = "one"): Command {
  const [flag, meaning] = ["--context <name>", "the kubeconfig's context, in place of its current one"];
  const context =
    clusters === "one"
      ? new Option(flag, meaning).argParser(onlyOne)
      : new Option(flag, `${meaning}; repeat it for more clusters`).argParser(collect);
  return command
    .option("--kubeconfig <file>", "the kubeconfig; without it, found as kubectl finds it")
    .addOption(context)
    .option("--json", "print JSON in place of text");
}

export async function withCluster<T>(connection: Connection, use: (cluster: Cluster) => Promise<T>): Promise<T> {
  return (await import("../cluster/index.ts")).withCluster(connection, use);
}

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** JSON.stringify leaves the C1 controls and the bidirectional marks as they are, and a terminal would obey them. */
export function printJson(value: unknown, indent = 2): void {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  print(JSON.stringify(value, undefined, indent).replace(/[\x7f-\x9f\p{Bidi_Control}]/gu, escape));
}
