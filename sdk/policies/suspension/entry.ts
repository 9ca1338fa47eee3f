import { z } from "zod";
import { withCluster } from "../../cluster/index.ts";
import { systemClock } from "../../model/clock.ts";
import { type Connection, connectionFields } from "../../model/cluster.ts";
import { duration, milliseconds } from "../../model/duration.ts";
import { parseInput } from "../../model/errors.ts";
import { SUSPEND_TIMEOUT, type SuspensionReport } from "../../model/suspension.ts";
import { resume } from "./resume.ts";
import type { Context } from "./scene.ts";
import { suspend } from "./suspend.ts";

export interface ResumeOptions extends Connection {
  /** How long the nodes may take to show the change. @default "1m" */
  timeout?: string;
}

export interface SuspendOptions extends ResumeOptions {
  /** Suspends a name that no policy has now, so that one which was deleted only audits when an update puts it back. */
  deleted?: boolean;
}

const policyName = z
  .string()
  .regex(
    /^(?:[a-z0-9-]{1,63}\/)?[a-z0-9][a-z0-9.-]{0,252}$/,
    'expected "namespace/name", or the name of a cluster-wide policy; exact, and in lower case',
  );

const resumeOptions = z.strictObject({ ...connectionFields, timeout: duration.default(SUSPEND_TIMEOUT) });
const suspendOptions = resumeOptions.extend({ deleted: z.boolean().optional() });

function call(
  given: string,
  { timeout, ...connection }: z.output<typeof resumeOptions>,
  act: (context: Context, policy: string) => Promise<SuspensionReport>,
): Promise<SuspensionReport> {
  const policy = parseInput(policyName, given, "The policy");
  return withCluster(connection, (cluster) =>
    act({ cluster, clock: systemClock, timeout: milliseconds(timeout) }, policy),
  );
}

export function suspendPolicy(policy: string, options: SuspendOptions): Promise<SuspensionReport> {
  const { deleted, ...rest } = parseInput(suspendOptions, options, "The request");
  return call(policy, rest, (context, name) => suspend(context, name, { deleted }));
}

export function resumePolicy(policy: string, options: ResumeOptions): Promise<SuspensionReport> {
  return call(policy, parseInput(resumeOptions, options, "The request"), resume);
}
