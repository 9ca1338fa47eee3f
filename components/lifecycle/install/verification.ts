import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { forgetFailedProofs, hasFailedProof } from "../../../sdk/kubearmor/install/verify/record.ts";
import { verifyEnforcement } from "../../../sdk/kubearmor/install/verify/verify.ts";
import { milliseconds } from "../../../sdk/model/duration.ts";
import { isApiError } from "../../../sdk/model/errors.ts";
import { VERIFY_TIMEOUT, type ProofOutcome, type VerifyMode } from "../../../sdk/model/verification.ts";
import { formatVerification } from "../../../sdk/report/verification-text.ts";
import { PartialFailure, RENDER_ONLY, type Context, type Lifecycle, type Target } from "../host/lifecycle.ts";

export interface VerificationInputs {
  connection: Target;
  mode: VerifyMode;
  /** A digest of the install's settings. A change is a reason to prove again. */
  revision: string;
  readyTimeout: string;
}

export interface VerificationOutputs {
  outcome: ProofOutcome | "off";
}

/** The proof on real pods that a policy blocks, after each change to the install and until it no longer fails. */
export const verification: Lifecycle<VerificationInputs, VerificationOutputs> = {
  check: (inputs) => inputs,

  async diff({ outcome, ...last }, inputs) {
    if (outcome === "failed" || !isDeepStrictEqual(last, inputs)) return "update";
    if (inputs.connection === RENDER_ONLY) return "none";
    // The command may have seen it fail since. Other resources say so if the cluster cannot be read.
    return (await withCluster(inputs.connection, hasFailedProof).catch(() => false)) ? "update" : "none";
  },

  create: prove,
  update: (_state, inputs, context) => prove(inputs, context),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};

async function prove(inputs: VerificationInputs, context: Context): Promise<VerificationOutputs> {
  const { connection, mode, readyTimeout } = inputs;
  const { log, signal } = context;
  if (connection === RENDER_ONLY) return { outcome: "off" };
  if (mode === "off") {
    await withCluster(connection, forgetFailedProofs).catch((error: unknown) => {
      if (!isApiError(error, 403)) throw error;
    });
    return { outcome: "off" };
  }
  const timeout = mode === "require" ? readyTimeout : shorter(readyTimeout, VERIFY_TIMEOUT);
  const result = await withCluster(connection, (cluster) =>
    verifyEnforcement(cluster, { timeout, signal, confirmFailure: true, onStatus: (message) => log.status(message) }),
  );
  const { outcome } = result;
  const text = formatVerification(result);
  const stop = (why: string): Error => new PartialFailure(`${text}\n${why}`, { outcome });
  if (outcome === "failed") {
    throw stop('Policies do not block, so the update stops here. The next one tries again, unless verify is "off".');
  }
  if (outcome === "passed") log.info(text);
  else if (mode === "require") throw stop('verify is "require", so the update stops here.');
  else log.warn(`${text}\nTo try again, run \`npx pulumi-kubearmor verify\`.`);
  return { outcome };
}

const shorter = (a: string, b: string): string => (milliseconds(a) < milliseconds(b) ? a : b);
