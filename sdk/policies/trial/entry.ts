/** `trialPolicies` of the library, and so the command `trial`. */
import { z } from "zod";
import { readText, STANDARD_INPUT } from "../../audit/text-file.ts";
import { thisHost } from "../../cluster/host.ts";
import { withCluster } from "../../cluster/index.ts";
import { findTarget } from "../../cluster/kubeconfig.ts";
import { feedsOf } from "../../kubearmor/feeds/listener.ts";
import { systemClock } from "../../model/clock.ts";
import { type Connection, connectionFields } from "../../model/cluster.ts";
import { duration, milliseconds, SECOND } from "../../model/duration.ts";
import { parseInput } from "../../model/errors.ts";
import { type RolloutInput, rolloutSettings } from "../../model/security-policy/rollout.ts";
import { namespaceName } from "../../model/selection-schemas.ts";
import { loadPolicies } from "../files/load.ts";
import { type TrialReport, tryFiles } from "./try-files.ts";

export interface TrialOptions extends Connection, Pick<RolloutInput, "accept" | "probe"> {
  /** Files, folders and globs of KubeArmor's YAML; "-" is standard input. */
  files: string[];
  /** Each KubeArmorPolicy is tried in each of these. Without it, in its own namespace, or else the context's. */
  namespaces?: string[];
  /** How long each workload is to be heard. @default "10m" */
  duration?: string;
  /** KubeArmor's namespace, for a caller who may not list DaemonSets everywhere. @default "kubearmor" */
  agentNamespace?: string;
  /** Once aborted, what the trial made is removed, and the call resolves with what it has heard. */
  signal?: AbortSignal;
  onMessage?: (message: string) => void;
}

const { trial, accept, probe } = rolloutSettings.shape;

const trialOptions = z.strictObject({
  ...connectionFields,
  files: z.array(z.string().min(1)).min(1),
  namespaces: z.array(namespaceName).optional(),
  duration: duration
    .refine((value) => milliseconds(value) >= SECOND, "must be a second or longer")
    .default(trial.parse(undefined)),
  accept,
  probe,
  agentNamespace: namespaceName.optional(),
  signal: z.instanceof(AbortSignal).optional(),
  onMessage: z
    .custom<(message: string) => void>((value) => typeof value === "function", "expected a function")
    .optional(),
});

export async function trialPolicies(input: TrialOptions): Promise<TrialReport> {
  const options = parseInput(trialOptions, input, "The trial");
  const {
    files,
    namespaces,
    duration: trial,
    accept,
    probe,
    agentNamespace,
    signal,
    onMessage,
    ...connection
  } = options;
  const standardInput = files.includes(STANDARD_INPUT) ? await readText(STANDARD_INPUT) : undefined;
  const { namespace: defaultNamespace } = findTarget(connection, thisHost());
  const loaded = loadPolicies(files, { namespaces, defaultNamespace: defaultNamespace || "default", standardInput });
  const report = await withCluster(connection, (cluster) =>
    tryFiles({
      ...{ cluster, clock: systemClock, feedsOf: (scoped) => feedsOf(scoped, connection) },
      ...{ policies: loaded.policies.map(({ policy }) => policy), rollout: { trial, accept, probe } },
      ...{ agentNamespace, signal, say: (message) => onMessage?.(message) },
    }),
  );
  return { ...report, notes: [...loaded.notes, ...loaded.warnings, ...report.notes] };
}
