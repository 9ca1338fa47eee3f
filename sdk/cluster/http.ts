import { SECOND } from "../model/duration.ts";
import type { Http, HttpAnswer, HttpRequest } from "../model/http.ts";
import { proxyFromEnvironment } from "./proxy.ts";

const TIMEOUT = 10 * SECOND;
const LARGEST_BODY = 8 * 2 ** 20;

/** Reaches servers as the API server is reached: by the proxy that `env` names, and trusting the machine's authorities. */
export function networkHttp(env: NodeJS.ProcessEnv = process.env): Http {
  return { get: (request) => get(request, env) };
}

async function get({ url, headers, ca, wantsBody }: HttpRequest, env: NodeJS.ProcessEnv): Promise<HttpAnswer> {
  const [{ Agent, ProxyAgent }, { trustedAuthorities }] = await Promise.all([import("undici"), import("./pem.ts")]);
  const connect = url.protocol === "https:" ? { ca: ca ?? trustedAuthorities(), allowPartialTrustChain: true } : {};
  const limits = wantsBody ? { maxResponseSize: LARGEST_BODY } : {};
  const proxy = proxyFromEnvironment(url, env);
  const dispatcher = proxy
    ? new ProxyAgent({ ...limits, uri: proxy.href, requestTls: connect })
    : new Agent({ ...limits, connect });
  try {
    // A redirect is not followed: it would carry the headers to another host, and often leads to a login page.
    const { statusCode, body } = await dispatcher.request({
      origin: url.origin,
      path: url.pathname + url.search,
      method: "GET",
      headers,
      signal: AbortSignal.timeout(TIMEOUT),
    });
    body.on("error", () => undefined);
    return { status: statusCode, body: wantsBody ? await body.text() : "" };
  } finally {
    await dispatcher.destroy();
  }
}
