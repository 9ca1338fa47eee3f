import { MINUTE, SECOND } from "../model/duration.ts";
import { messageOf } from "../model/errors.ts";
import { backOff } from "../model/retry.ts";
import { parseJson } from "../model/text.ts";
import { codeOf } from "./host.ts";

/** Why one attempt failed. */
export interface Failure {
  /** The HTTP status, or 0 when no answer came. */
  code: number;
  message: string;
  causes: string[];
  retryAfter?: number;
}

/** What the client knows that bears on trying again. */
export interface Circumstances {
  /** The server has accepted a request before, so the address, its certificate and the credentials were right. */
  established: boolean;
  renewableCredentials: boolean;
  /** The server was unreachable a moment ago. */
  justBack: boolean;
  /** A webhook's patch that does not apply comes back as a 500, in words that do not name it. */
  suspectsWebhook?: boolean;
}

/** How long requests are retried while the API server is away. It outlasts that server's restart. */
export const OUTAGE = 2.5 * MINUTE;
const MEDIUM_RETRY = 30 * SECOND;
const SHORT_RETRY = 3 * SECOND;

const UNTRUSTED = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|ERR_TLS|ERR_SSL/;
const CONNECTION_PROBLEMS: Record<string, string> = {
  ECONNREFUSED: "the connection was refused",
  ECONNRESET: "the connection was lost",
  EPIPE: "the connection was lost",
  UND_ERR_SOCKET: "the connection was lost",
  ENOTFOUND: "its name does not resolve",
  UND_ERR_CONNECT_TIMEOUT: "the connection timed out",
  UND_ERR_HEADERS_TIMEOUT: "it did not answer in time",
  UND_ERR_BODY_TIMEOUT: "its answer stalled",
};

export function connectionFailure(error: unknown, route: string): Failure {
  const code = codeOf(error);
  const problem = CONNECTION_PROBLEMS[code] ?? messageOf(error).trim();
  const message = UNTRUSTED.test(code)
    ? `TLS with the API server at ${route} failed: ${problem}. Check the kubeconfig's server and certificates`
    : `the API server at ${route} is unreachable: ${problem}. Check the address, and that the cluster is up`;
  return { code: 0, message, causes: [] };
}

interface Status {
  message?: unknown;
  details?: { causes?: { reason?: string }[] };
}

/** The body is a Status, unless it comes from load shedding, a health check or a proxy. */
export function refusal(code: number, body: string, retryAfter?: string): Failure {
  const status = parseJson(body) as Status | undefined;
  const plain = body.replace(/^\[\+\].*$/gm, "").replace(/\s+/g, " ");
  const said = typeof status?.message === "string" ? status.message : plain.trim().slice(0, 200);
  const causes = Array.isArray(status?.details?.causes) ? status.details.causes : [];
  const wayOut = code === 401 ? ". The credentials are wrong or have expired; log in again" : "";
  return {
    code,
    message: `${said.replace(/\.$/, "") || "the API server gave no reason"} (HTTP ${code})${wayOut}`,
    causes: causes.flatMap(({ reason }) => reason ?? []),
    retryAfter: Number(retryAfter) > 0 ? Math.min(Number(retryAfter) * SECOND, MINUTE) : undefined,
  };
}

/** Whether a budget or a webhook refused the request. Whatever its code, that is no sign of a sick server. */
export function isPolicyRefusal({ message, causes }: Failure): boolean {
  return causes.includes("DisruptionBudget") || /more than one PodDisruptionBudget|denied the request/.test(message);
}

/** For how long a request that fails in this way is worth repeating. */
export function retryLimitFor(failure: Failure, known: Circumstances): number {
  const { code, message } = failure;
  if (isPolicyRefusal(failure)) return 0;
  if (code === 429) return OUTAGE;
  if (code === 0) return retryLimitWithoutAnswer(message, known);
  if (code === 401 || code === 403) return mayBeAuthorisedSoon(failure, known) ? MEDIUM_RETRY : 0;
  if (code !== 408 && code < 500) return 0;
  if (isWebhookFault(failure, known)) return SHORT_RETRY;
  return known.established ? OUTAGE : MEDIUM_RETRY / 3;
}

function isWebhookFault({ code, message }: Failure, { suspectsWebhook = false }: Circumstances): boolean {
  return message.includes("failed calling webhook") || (code === 500 && suspectsWebhook);
}

function retryLimitWithoutAnswer(message: string, { established }: Circumstances): number {
  if (established) return OUTAGE;
  return message.includes("was lost") ? SHORT_RETRY : 0;
}

function mayBeAuthorisedSoon({ code, message }: Failure, known: Circumstances): boolean {
  if (code === 401) return known.established && (known.renewableCredentials || known.justBack);
  // A server that has just started refuses everybody until it has read its roles.
  return known.justBack && /User ".*" cannot /.test(message);
}

/** Doubles from 100 ms to 3 s. The jitter keeps requests that failed together from coming back together. */
export function retryDelay(attempt: number): number {
  return backOff({ first: 100, longest: 3 * SECOND }, attempt) * (0.5 + Math.random() / 2);
}
