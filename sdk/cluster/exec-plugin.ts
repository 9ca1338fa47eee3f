import { spawn } from "node:child_process";
import path from "node:path";
import { z } from "zod";
import { formatDuration, MINUTE } from "../model/duration.ts";
import { ApiError } from "../model/errors.ts";
import { decodeText, parseJson } from "../model/text.ts";
import { codeOf, type Host } from "./host.ts";
import type { ClusterEntry, ExecEntry } from "./kubeconfig-file.ts";
import { permittedCommand } from "./kuberc.ts";
import { readPem } from "./pem.ts";

const UNATTENDED_LIMIT = MINUTE;
const INTERACTIVE_LIMIT = 5 * MINUTE;
const OUTPUT_LIMIT = 1 << 20;

const execCredential = z.object({
  status: z
    .object({
      token: z.string().nullish(),
      clientCertificateData: z.string().nullish(),
      clientKeyData: z.string().nullish(),
      expirationTimestamp: z.string().nullish(),
    })
    .refine((status) => status.token || (status.clientCertificateData && status.clientKeyData)),
});

export type ExecStatus = z.output<typeof execCredential>["status"];

/** Runs a credential plugin once. Its arguments and output may hold secrets, so no error quotes them. */
export async function runExecPlugin(
  exec: ExecEntry,
  cluster: ClusterEntry,
  host: Host,
  signal: AbortSignal,
): Promise<ExecStatus> {
  const command = await permittedCommand(exec.command, host);
  const interactive = host.hasTerminal && exec.interactiveMode !== "Never";
  if (exec.interactiveMode === "Always" && !interactive) {
    throw failure(exec, "needs a terminal, and there is none", "Use credentials that need no prompt.");
  }
  const spec = { interactive, cluster: exec.provideClusterInfo ? clusterInfo(cluster) : undefined };
  const env = {
    ...host.env,
    ...Object.fromEntries(exec.env.map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", spec }),
  };
  const output = await capture({ ...exec, command }, { ...host, env }, interactive, signal);
  const { data } = execCredential.safeParse(parseJson(decodeText(output)));
  if (!data) throw failure(exec, "printed no ExecCredential with a token or a certificate");
  return data.status;
}

function capture(exec: ExecEntry, host: Host, interactive: boolean, signal: AbortSignal): Promise<Buffer> {
  const { promise, resolve, reject } = Promise.withResolvers<Buffer>();
  const child = spawn(exec.command, exec.args, {
    env: host.env,
    // A terminal is not a log, and a login prompt must reach it.
    stdio: [interactive ? "inherit" : "ignore", "pipe", host.hasTerminal ? "inherit" : "ignore"],
    signal,
    killSignal: "SIGKILL",
  });
  const abandon = (problem: string): void => {
    reject(failure(exec, problem));
    child.kill("SIGKILL");
    child.stdout.destroy();
  };
  const limit = interactive ? INTERACTIVE_LIMIT : UNATTENDED_LIMIT;
  const cancelTimer = host.clock.after(limit, () => abandon(`did not finish within ${formatDuration(limit)}`));

  let output = Buffer.alloc(0);
  child.stdout.on("data", (chunk: Buffer) => {
    output = Buffer.concat([output, chunk]);
    if (output.length > OUTPUT_LIMIT) abandon("printed more than 1 MiB");
  });
  child.on("error", (error) => {
    child.stdout.destroy();
    const hint = exec.installHint?.trim() ?? "Install it, or correct the kubeconfig's exec.command.";
    reject(failure(exec, codeOf(error) === "ENOENT" ? "was not found" : `could not run (${codeOf(error)})`, hint));
  });
  child.on("close", (code, killedBy) => {
    if (code === 0) resolve(output);
    else reject(failure(exec, `failed with ${killedBy ?? `exit code ${code}`}`));
  });
  return promise.finally(cancelTimer);
}

function clusterInfo(cluster: ClusterEntry): object {
  const { extensions, "certificate-authority": file, ...fields } = cluster;
  const authority = readPem(cluster, "certificate-authority");
  return {
    ...fields,
    "certificate-authority-data": authority && Buffer.from(authority).toString("base64"),
    config: extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension,
  };
}

function failure(
  exec: ExecEntry,
  problem: string,
  wayOut = "Run `kubectl version` with the same kubeconfig to see its messages, and log in again.",
): ApiError {
  return new ApiError(401, `The credential plugin "${path.basename(exec.command)}" ${problem}. ${wayOut}`);
}
