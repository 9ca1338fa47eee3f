import type { IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";

export interface Endpoint {
  server: string;
  ca: string;
  token: string;
}

export class ApiFailure extends Error {
  readonly code: number;

  constructor(request: string, code: number, body: any) {
    super(`${request}: ${code} ${body?.message ?? body}`);
    this.code = code;
  }
}

const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  strategic: "application/strategic-merge-patch+json",
  json: "application/json-patch+json",
  apply: "application/apply-patch+yaml",
};

const groupPath = (apiVersion: string) => (apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`);

/** A plain client, by URL path. It shares no code with the product's, and never retries. */
export class Api {
  readonly #endpoint: Endpoint;
  readonly #agent: https.Agent;
  /** A watch holds its connection, so watches are kept out of the limit on other requests. */
  readonly #watchAgent: https.Agent;
  readonly #resources = new Map<string, Promise<any[]>>();

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
    this.#agent = new https.Agent({ ca: endpoint.ca, keepAlive: true, maxSockets: 64, timeout: 30_000 });
    this.#watchAgent = new https.Agent({ ca: endpoint.ca });
  }

  /** Resolves once the headers have arrived. A body is sent as JSON, unless it is a Buffer. */
  open(method: string, path: string, body?: unknown, headers: object = {}): Promise<IncomingMessage> {
    const payload = Buffer.isBuffer(body) ? body : body === undefined ? "" : JSON.stringify(body);
    const allHeaders = {
      authorization: `Bearer ${this.#endpoint.token}`,
      "user-agent": "sandbox",
      "content-type": "application/json",
      "content-length": Buffer.byteLength(payload),
      ...headers,
    };
    const agent = path.includes("watch=true") ? this.#watchAgent : this.#agent;
    return new Promise((resolve, reject) => {
      https
        .request(this.#endpoint.server + path, { method, headers: allHeaders, agent }, resolve)
        .on("error", reject)
        .end(payload);
    });
  }

  /** Resolves whatever the status. */
  async request(method: string, path: string, body?: unknown, headers?: object): Promise<{ code: number; body: any }> {
    const response = await this.open(method, path, body, headers);
    const answer = await text(response);
    const isJson = response.headers["content-type"]?.includes("json");
    return { code: response.statusCode!, body: isJson ? JSON.parse(answer) : answer };
  }

  async #succeed(method: string, path: string, body?: unknown, headers?: object): Promise<any> {
    const answer = await this.request(method, path, body, headers);
    if (answer.code >= 300) throw new ApiFailure(`${method} ${path}`, answer.code, answer.body);
    return answer.body;
  }

  get = (path: string, headers?: object) => this.#succeed("GET", path, undefined, headers);
  /** Undefined on 404. */
  find = (path: string) => this.get(path).catch(ignoring(404));
  list = async (path: string): Promise<any[]> => (await this.get(path)).items;
  post = (path: string, body: object) => this.#succeed("POST", path, body);
  put = (path: string, body: object) => this.#succeed("PUT", path, body);
  delete = (path: string, options?: object) => this.#succeed("DELETE", path, options);
  patch = (path: string, body: object, type: keyof typeof PATCH_TYPES = "merge") =>
    this.#succeed("PATCH", path, body, { "content-type": PATCH_TYPES[type] });

  /** The path of an object's collection, from discovery; undefined while its kind is not served. */
  async collectionOf({ apiVersion, kind, metadata }: any, namespace = "default"): Promise<string | undefined> {
    if (!this.#resources.has(apiVersion)) {
      this.#resources.set(
        apiVersion,
        this.find(groupPath(apiVersion)).then((group) => group?.resources ?? []),
      );
    }
    let resource;
    try {
      resource = (await this.#resources.get(apiVersion))?.find((it) => it.kind === kind && !it.name.includes("/"));
    } finally {
      if (!resource) this.#resources.delete(apiVersion);
    }
    if (!resource) return undefined;
    const scope = resource.namespaced ? `/namespaces/${metadata?.namespace ?? namespace}` : "";
    return `${groupPath(apiVersion)}${scope}/${resource.name}`;
  }

  close(): void {
    this.#agent.destroy();
    this.#watchAgent.destroy();
  }
}

/** For `catch`: turns failures with these status codes into undefined. */
export const ignoring =
  (...codes: number[]) =>
  (error: unknown) => {
    if (!(error instanceof ApiFailure && codes.includes(error.code))) throw error;
    return undefined;
  };

export const podPath = ({ metadata }: any) => `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;
