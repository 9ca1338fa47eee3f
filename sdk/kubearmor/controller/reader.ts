import { Agent, request as open } from "node:https";
import { pathAndQuery } from "../../cluster/address.ts";
import type { Credential } from "../../cluster/credentials.ts";
import type { Target } from "../../cluster/kubeconfig.ts";
import { readPem } from "../../cluster/pem.ts";
import type { ApiRequest, ApiResponse, Sender } from "../../cluster/transport.ts";
import { SECOND } from "../../model/duration.ts";

/** The watches hold eight connections. A burst of Bindings shares the rest, rather than pay for a handshake each. */
const CONNECTIONS = 32;
/** A page of nodes sets the peak of memory, and nothing waits for these lists but a replica's start. */
const PAGE_SIZE = 50;
/** Idle connections are closed sooner than the common load balancers would drop them. */
const KEEP_ALIVE = 30 * SECOND;

/** Sends the controller's requests. The usual transport, undici, would fill most of a ConfigMap. */
export class Reader implements Sender {
  readonly route: string;
  readonly #agent: Agent;

  constructor({ server, cluster }: Target) {
    this.route = server.origin;
    const ca = readPem(cluster, "certificate-authority");
    this.#agent = new Agent({
      ca,
      allowPartialTrustChain: true,
      keepAlive: true,
      maxSockets: CONNECTIONS,
      timeout: KEEP_ALIVE,
    });
  }

  send(request: ApiRequest, { authorization = "" }: Credential, signal: AbortSignal): Promise<ApiResponse> {
    const headers = { authorization, accept: "application/json", "user-agent": "kubearmor-controller" };
    const query = { ...request.query, limit: request.query?.limit && PAGE_SIZE };
    const sent = { ...headers, ...(request.body && { "content-type": request.contentType ?? "application/json" }) };
    const options = { agent: this.#agent, method: request.method, headers: sent, signal, timeout: request.timeout };
    return new Promise((resolve, reject) => {
      const call = open(this.route + pathAndQuery({ ...request, query }), options, (body) =>
        resolve({ statusCode: body.statusCode ?? 0, headers: body.headers, body }),
      );
      call.on("error", reject).on("timeout", () => call.destroy(new Error("it did not answer in time")));
      call.end(request.body && JSON.stringify(request.body));
    });
  }

  close(): Promise<void> {
    return Promise.resolve(this.#agent.destroy());
  }
}
