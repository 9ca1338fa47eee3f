/** Reads one gate. Each check resolves with why the gate is closed, in words that hold no credential. */
import { z } from "zod";
import type { Cluster } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import { publicUrl, type Gate } from "../../model/gate.ts";
import { excerpt } from "../../model/wording.ts";

const TIMEOUT = 10 * SECOND;

export async function whyClosed(cluster: Cluster, { http, prometheus, resource }: Gate): Promise<string | undefined> {
  try {
    if (http) return await checkHttp(http);
    if (prometheus) return await checkPrometheus(prometheus);
    return resource && (await checkResource(cluster, resource));
  } catch (error) {
    if (isApiError(error)) return excerpt(error.message);
    // Other messages can quote the URL or a header, so only the kind of error is told.
    const { name, cause } = error as Error & { cause?: { code?: string } };
    const url = (http ?? prometheus)?.url;
    return `${url ? publicUrl(url) : "it"} could not be read (${cause?.code ?? name})`;
  }
}

function request(url: URL, given: Record<string, string> | undefined): Promise<Response> {
  const headers = new Headers(given);
  if (url.username || url.password) {
    const credentials = Buffer.from(decodeURIComponent(`${url.username}:${url.password}`));
    headers.set("authorization", `Basic ${credentials.toString("base64")}`);
    url.username = url.password = "";
  }
  // A redirect would carry the headers to another host, and often leads to a login page that answers 200.
  return fetch(url, { headers, redirect: "manual", signal: AbortSignal.timeout(TIMEOUT) });
}

async function checkHttp({ url, headers, status }: NonNullable<Gate["http"]>): Promise<string | undefined> {
  const response = await request(new URL(url), headers);
  await response.body?.cancel();
  const open = status === undefined ? response.ok : response.status === status;
  return open ? undefined : `${publicUrl(url)} answered ${response.status}`;
}

const sample = z.tuple([z.number(), z.string()]).transform(([, value]) => Number(value.replace("Inf", "Infinity")));
const queryAnswer = z.object({
  data: z.object({
    result: z.union([
      sample.transform((value) => [value]),
      z.array(z.object({ value: sample }).transform(({ value }) => value)),
    ]),
  }),
});

async function checkPrometheus(gate: NonNullable<Gate["prometheus"]>): Promise<string | undefined> {
  const { min = -Infinity, max = Infinity } = gate;
  const url = new URL(gate.url);
  url.pathname = `${url.pathname.replace(/(?:\/api\/v1\/query)?\/?$/, "")}/api/v1/query`;
  url.searchParams.set("query", gate.query);
  const response = await request(url, gate.headers);
  if (!response.ok) {
    await response.body?.cancel();
    return `${publicUrl(gate.url)} answered ${response.status}`;
  }
  const values = queryAnswer.safeParse(await response.json()).data?.data.result;
  if (!values) return "its query gave neither an instant vector nor a scalar";
  if (values.length === 0) return "its query gave no sample";
  const outside = values.find((value) => !(value >= min && value <= max));
  if (outside === undefined) return undefined;
  return `its query gave ${outside}, which is ${outside > max ? `above ${max}` : outside < min ? `below ${min}` : "no number"}`;
}

async function checkResource(cluster: Cluster, gate: NonNullable<Gate["resource"]>): Promise<string | undefined> {
  const { apiVersion, kind, namespace, name, field, equals } = gate;
  const type = await cluster.resolve(apiVersion, kind);
  if (!type) return `the cluster does not serve ${kind} in ${apiVersion}`;
  const object = await cluster.get(type, { namespace, name });
  if (!object) return `there is no ${kind} ${name}`;
  const value = fieldOf(object, field);
  const scalar = typeof value === "string" || typeof value === "number" || typeof value === "boolean";
  if (scalar && String(value) === String(equals)) return undefined;
  if (!scalar) return `${kind} ${name} has no value at ${field}`;
  if (kind === "Secret") return `${field} of Secret ${name} has another value`;
  return `${field} of ${kind} ${name} is ${excerpt(String(value), 80)}`;
}

/** Follows `a.b`, `a[0]`, `a[key=value]` and `a[key.with.dots]`. */
function fieldOf(object: unknown, path: string): unknown {
  const member = (value: unknown, key: string): unknown =>
    value !== null && typeof value === "object" && Object.hasOwn(value, key) ? value[key as keyof object] : undefined;
  return [...path.matchAll(/\[([^\]=]+)=([^\]]*)\]|\[([^\]]+)\]|([^.[]+)/g)].reduce(
    (value, [, key, wanted, bracketed, plain]) => {
      if (key === undefined) return member(value, bracketed ?? plain ?? "");
      return Array.isArray(value)
        ? (value as unknown[]).find((item) => String(member(item, key)) === wanted)
        : undefined;
    },
    object,
  );
}
