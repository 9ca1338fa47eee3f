import { setMaxListeners } from "node:events";
import { text } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import { cached } from "../model/cached.ts";
import type { Clock } from "../model/clock.ts";
import { formatDuration, SECOND } from "../model/duration.ts";
import { ApiError, InputError, isApiError, messageOf } from "../model/errors.ts";
import { type Credential, Credentials } from "./credentials.ts";
import { retryDelay, connectionFailure, type Failure, isPolicyRefusal, retryLimitFor, refusal } from "./failure.ts";
import type { Host } from "./host.ts";
import type { Target } from "./kubeconfig.ts";
import { Pacer } from "./pacer.ts";
import type { ApiRequest, ApiResponse, Sender } from "./transport.ts";

/** An API server that has just come back refuses callers for a while, until it has read their roles. */
const STARTING_UP = 20 * SECOND;
/** The cluster may have changed while a write waited this long for its turn, so its caller is asked to confirm it. */
const HELD_UP = SECOND;

type Reader<T> = (response: ApiResponse) => T | Promise<T>;
type Failed = { failure: Failure; sent?: boolean };
type Attempt<T> = { value: T } | Failed;

/** Sends requests with credentials, at a limited rate, and again for as long as their failure may pass. */
export class Client {
  readonly clock: Clock;
  readonly #closing = new AbortController();
  readonly #transport: Sender;
  readonly #credentials: Credentials;
  readonly #pacer: Pacer;
  #established = false;
  #unreachableAt = -Infinity;

  constructor(target: Target, transport: Sender, host: Host, requestsPerSecond: number) {
    setMaxListeners(0, this.closed);
    this.clock = host.clock;
    this.#transport = transport;
    this.#credentials = new Credentials(target, host, this.closed);
    this.#pacer = new Pacer(host.clock, requestsPerSecond);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  async json<T>(request: ApiRequest): Promise<T> {
    return this.parse<T>(request, await this.send(request, readBody));
  }

  parse<T>(request: ApiRequest, body: string): T {
    try {
      return JSON.parse(body) as T;
    } catch {
      const problem = `the answer of ${this.#transport.route} is not JSON. Check that it is a Kubernetes API server`;
      throw new ApiError(0, `Cannot ${request.action}: ${problem}.`);
    }
  }

  /** `read` is part of each attempt, so an answer that breaks off is asked for again. */
  async send<T>(request: ApiRequest, read: Reader<T>): Promise<T> {
    const signal = request.signal ?? this.closed;
    // When each kind of failure began, keyed by its retry limit. With a single start time, a long outage would use up
    // the time that is allowed for the 403s of a server that is starting up.
    const failingSince = new Map<number, number>();
    for (let attempt = 0; ; attempt++) {
      await this.#awaitTurn(request, attempt, signal);
      const result = signal.aborted ? undefined : await this.#attempt(request, read, signal);
      if (result && "value" in result) return result.value;
      if (!result || signal.aborted) throw new ApiError(0, `Cannot ${request.action}: the connection was closed.`);
      const mayBeStale = attempt === 0 && this.#mayHaveExpired(result);
      if (this.#hasRunOut(request, result.failure, failingSince) && !mayBeStale) {
        throw finalError(request, result.failure, this.clock.now() - Math.min(...failingSince.values()));
      }
      await this.pause(this.#delayAfter(result.failure, request.urgent ? Math.min(attempt, 3) : attempt), signal);
    }
  }

  #mayHaveExpired({ failure, sent }: Failed): boolean {
    return failure.code === 401 && sent === true && this.#credentials.renewable;
  }

  /** Notes the failure, and returns whether such failures have lasted for as long as they are waited out. */
  #hasRunOut(request: ApiRequest, failure: Failure, failingSince: Map<number, number>): boolean {
    const now = this.clock.now();
    const limit = retryLimitFor(failure, {
      suspectsWebhook: request.suspectsWebhook,
      established: this.#established,
      renewableCredentials: this.#credentials.renewable,
      justBack: now - this.#unreachableAt < STARTING_UP,
    });
    return now - cached(failingSince, limit, () => now) >= limit;
  }

  #delayAfter({ code, retryAfter }: Failure, attempt: number): number {
    // Without a Retry-After, one request that is refused again and again must not hold up the rest for long.
    if (code === 429) this.#pacer.slowDown(retryAfter ?? retryDelay(0));
    return (retryAfter ?? 0) + retryDelay(attempt);
  }

  /** Waits for `ms`, or until `signal` is aborted. */
  pause(ms: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (signal.aborted) return resolve();
      const wake = (): void => {
        cancel();
        signal.removeEventListener("abort", wake);
        resolve();
      };
      const cancel = this.clock.after(ms, wake);
      signal.addEventListener("abort", wake);
    });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#pacer.close();
    await this.#transport.close();
  }

  async #awaitTurn({ urgent, reconfirm }: ApiRequest, attempt: number, signal: AbortSignal): Promise<void> {
    const queuedAt = this.clock.now();
    if (!urgent && !signal.aborted) await this.#pacer.turn();
    if (attempt > 0 || this.clock.now() - queuedAt > HELD_UP) await reconfirm?.();
  }

  async #attempt<T>(request: ApiRequest, read: Reader<T>, signal: AbortSignal): Promise<Attempt<T>> {
    let credential: Credential;
    try {
      credential = await this.#credentials.current();
    } catch (error) {
      // In mid-run, a token file may be between two versions, or a plugin's own server may be down.
      if (!this.#established && !isApiError(error)) throw error;
      return { failure: { code: 401, message: messageOf(error), causes: [] } };
    }
    try {
      const response = await this.#transport.send(request, credential, signal);
      if (response.statusCode >= 300) return { failure: await this.#refused(response, credential), sent: true };
      this.#established = true;
      return { value: await read(response) };
    } catch (error) {
      if (error instanceof InputError) throw error;
      if (!signal.aborted) this.#unreachableAt = this.clock.now();
      return { failure: connectionFailure(error, this.#transport.route) };
    }
  }

  async #refused(response: ApiResponse, credential: Credential): Promise<Failure> {
    const { statusCode: code, headers } = response;
    const body = await readBody(response);
    // A gateway's error page may repeat the request's headers.
    const secret = credential.authorization?.replace(/^\w+ /, "") ?? "";
    const safeBody = secret.length >= 8 ? body.replaceAll(secret, "[secret]") : body;
    const failure = refusal(code, safeBody, headers["retry-after"]?.toString());
    if (code === 401) this.#credentials.refused(credential);
    if (code === 502 || code === 503) this.#unreachableAt = this.clock.now();
    if (code === 404 || code === 409 || isPolicyRefusal(failure)) this.#established = true;
    return failure;
  }
}

function finalError({ action }: ApiRequest, { code, message, causes }: Failure, elapsed: number): ApiError {
  const tried = elapsed < SECOND ? "" : `, after trying for ${formatDuration(elapsed)}`;
  return new ApiError(code, `Cannot ${action}${tried}: ${message.replace(/\.$/, "")}.`, causes);
}

/**
 * Node keeps a string of a megabyte or more outside the heap, until the next full collection, so the pages of a long
 * list would pile up. One that is put together from smaller pieces goes as soon as it is parsed.
 */
const PIECE = 256 * 1024;

export async function readBody({ body, headers }: ApiResponse): Promise<string> {
  const bytes = Buffer.concat((await body.toArray()) as Buffer[]);
  if (headers["content-encoding"] !== "gzip") return bytes.toString();
  return text(createGunzip({ chunkSize: PIECE }).end(bytes));
}
