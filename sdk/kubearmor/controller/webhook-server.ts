import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import { MINUTE, SECOND } from "../../model/duration.ts";
import type { Certificate } from "./certificate.ts";
import type { Metrics } from "./metrics.ts";
import { answer, parseReview, type Reviewer } from "./review.ts";

/** `/mutate-pods` is upstream's path. During an upgrade, a registration made for its controller reaches ours by it. */
const PATHS = new Set(["/inject", "/mutate-pods"]);
/** The API server takes no object over 3 MiB, and adds little to it. */
export const LARGEST_REVIEW = 4 * 2 ** 20;
/** Longer than the API server keeps an idle connection. A call that raced our closing it would let a pod go unconfined. */
const KEEP_ALIVE = 2 * MINUTE;

/**
 * Resolves with undefined as soon as the body is too large. Node keeps each request of a burst, and so what its
 * listeners hold, until it has sent all the answers. So the body is handed over, and no copy stays with them.
 */
async function readBody(request: IncomingMessage): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  const isWhole = await new Promise<boolean>((resolve, reject) => {
    let size = 0;
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= LARGEST_REVIEW) chunks.push(chunk);
      else resolve(false);
    });
    request.on("end", () => resolve(true));
    request.on("error", reject);
  });
  const body = chunks.splice(0);
  return isWhole ? Buffer.concat(body).toString() : undefined;
}

export class WebhookServer {
  readonly server: Server;
  readonly #reviewer: Reviewer;
  readonly #metrics: Metrics;
  #draining = false;

  constructor({ cert, key }: Certificate, reviewer: Reviewer, metrics: Metrics) {
    this.#reviewer = reviewer;
    this.#metrics = metrics;
    // The API server also keeps connections that it has not used yet, and Node times those as slow requests.
    const options = { cert, key, keepAliveTimeout: KEEP_ALIVE, headersTimeout: KEEP_ALIVE, requestTimeout: KEEP_ALIVE };
    this.server = createServer(options, (request, response) => {
      // Only a request that broke off rejects, and nobody is left to answer.
      this.#serve(request, response).catch(() => response.destroy());
    });
  }

  /** From now on each answer asks the caller to connect anew, which takes it to another replica. */
  drain(): void {
    this.#draining = true;
  }

  /** Resolves once the requests in flight are answered. */
  async close(): Promise<void> {
    await once(this.server.close(), "close");
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const started = performance.now();
    const [path = ""] = (request.url ?? "").split("?", 1);
    if (!PATHS.has(path)) return this.#refuse(response, 404, "The webhook is at /inject.");
    if (request.method !== "POST") return this.#refuse(response, 405, "Send an AdmissionReview with POST.");
    const text = await readBody(request);
    if (text === undefined) return this.#refuse(response, 413, `A review may hold ${LARGEST_REVIEW} bytes at most.`);
    const review = parseReview(text);
    if (!review) return this.#refuse(response, 400, "The body is not an AdmissionReview in JSON, with a request.uid.");
    const { kind, outcome, body } = await answer(review, this.#reviewer);
    this.#send(response, 200, "application/json", body);
    this.#metrics.decided(kind, outcome, (performance.now() - started) / SECOND);
  }

  #refuse(response: ServerResponse, status: number, reason: string): void {
    this.#metrics.refused(status);
    this.#send(response, status, "text/plain", `${reason}\n`);
  }

  #send(response: ServerResponse, status: number, type: string, body: string): void {
    if (this.#draining) response.setHeader("connection", "close");
    response.writeHead(status, { "content-type": type, "content-length": Buffer.byteLength(body) }).end(body);
  }
}
