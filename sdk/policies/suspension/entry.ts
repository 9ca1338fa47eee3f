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

export interface SuspendOptions extends Connection {
  /** How long the nodes may take to show the change. @default "1m" */
  timeout?: string;
}

const policyName = z
  .string()
  .regex(
    /^(?:[a-z0-9-]{1,63}\/)?[a-z0-9][a-z0-9.-]{0,252}$/,
    'expected "namespace/name", or the name of a cluster-wide policy; exact, and in lower case',
  );

const suspendOptions = z.strictObject({ ...connectionFields, timeout: duration.default(SUSPEND_TIMEOUT) });

function calling(act: (context: Context, policy: string) => Promise<SuspensionReport>) {
  return (given: string, options: SuspendOptions): Promise<SuspensionReport> => {
    const policy = parseInput(policyName, given, "The policy");
    const { timeout, ...connection } = parseInput(suspendOptions, options, "The request");
    return withCluster(connection, (cluster) =>
      act({ cluster, clock: systemClock, timeout: milliseconds(timeout) }, policy),
    );
  };
}

export const suspendPolicy = calling(suspend);
export const resumePolicy = calling(resume);
