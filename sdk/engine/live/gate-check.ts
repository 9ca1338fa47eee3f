/** Reads one gate. Each check resolves with why the gate is closed, in words that hold no credential. */
import { z } from "zod";
import type { Cluster } from "../../model/cluster.ts";
import { InputError, isApiError } from "../../model/errors.ts";
import { publicUrl, type Gate } from "../../model/gate.ts";
import type { Http, HttpRequest } from "../../model/http.ts";
import { excerpt, plural } from "../../model/wording.ts";

type HttpGate = NonNullable<Gate["http"]>;
type PrometheusGate = NonNullable<Gate["prometheus"]>;

const UNTRUSTED = /SELF_SIGNED|UNABLE_TO_(?:GET_ISSUER|VERIFY_LEAF)/;

export async function whyClosed(via: { cluster: Cluster; http: Http }, gate: Gate): Promise<string | undefined> {
  const { http, prometheus, resource } = gate;
  try {
    if (http) return await checkHttp(via.http, http);
    if (prometheus) return await checkPrometheus(via.http, prometheus);
    return resource && (await checkResource(via.cluster, resource));
  } catch (error) {
    return unreadable(error, (http ?? prometheus)?.url);
  }
}

function unreadable(error: unknown, url: string | undefined): string {
  if (isApiError(error) || error instanceof InputError) return excerpt(error.message);
  // Other messages can quote the URL or a header, so only the kind of error is told.
  const { name, code } = error as Error & { code?: unknown };
  const kind = typeof code === "string" ? code : name;
  const advice = UNTRUSTED.test(kind) ? "; give the gate its authority in ca" : "";
  return `${url ? publicUrl(url) : "it"} could not be read (${kind}${advice})`;
}

/** A user and password in the URL become a header. */
function requestFor({ url: given, headers = {}, ca }: HttpGate | PrometheusGate): HttpRequest {
  const url = new URL(given);
  if (!url.username && !url.password) return { url, headers, ca };
  const credentials = Buffer.from(decodeURIComponent(`${url.username}:${url.password}`)).toString("base64");
  url.username = url.password = "";
  const others = Object.entries(headers).filter(([name]) => name.toLowerCase() !== "authorization");
  return { url, headers: { ...Object.fromEntries(others), authorization: `Basic ${credentials}` }, ca };
}

async function checkHttp(http: Http, gate: HttpGate): Promise<string | undefined> {
  const { status } = await http.get(requestFor(gate));
  const open = gate.status === undefined ? isSuccess(status) : status === gate.status;
  return open ? undefined : `${publicUrl(gate.url)} answered ${status}`;
}

const isSuccess = (status: number): boolean => status >= 200 && status < 300;

const sample = z.tuple([z.number(), z.string()]).transform(([, value]) => Number(value.replace("Inf", "Infinity")));
const samples = z.object({
  result: z.union([
    sample.transform((value) => [value]),
    z.array(z.object({ value: sample }).transform(({ value }) => value)),
  ]),
});
const queryAnswer = z.object({
  error: z.string().optional(),
  warnings: z.array(z.string()).nullish(),
  data: z.unknown().optional(),
});

function parseAnswer(body: string): z.output<typeof queryAnswer> {
  try {
    return queryAnswer.parse(JSON.parse(body));
  } catch {
    return {};
  }
}

async function checkPrometheus(http: Http, gate: PrometheusGate): Promise<string | undefined> {
  const request = requestFor(gate);
  const { url } = request;
  url.pathname = `${url.pathname.replace(/(?:\/api\/v1\/query)?\/?$/, "")}/api/v1/query`;
  url.searchParams.set("query", gate.query);
  const { status, body } = await http.get({ ...request, wantsBody: true });
  const { error, warnings, data } = parseAnswer(body);
  const quote = (message: string): string => excerpt(withoutSecrets(message, gate, request), 200);
  if (!isSuccess(status) || error)
    return `${publicUrl(gate.url)} answered ${status}${error ? `: ${quote(error)}` : ""}`;
  // Thanos and Mimir warn when a store did not answer, and the samples that are missing may be the bad ones.
  if (warnings?.[0]) return `its answer may be incomplete, as it has a warning: ${quote(warnings[0])}`;
  const values = samples.safeParse(data).data?.result;
  return values ? judgeSamples(values, gate) : "its query gave neither an instant vector nor a scalar";
}

/** A server may repeat what it was sent. */
function withoutSecrets(message: string, gate: PrometheusGate, { headers = {} }: HttpRequest): string {
  const { username, password, pathname, searchParams } = new URL(gate.url);
  const parts = [username, password, ...pathname.split("/")].flatMap((part) => [part, decodeURIComponent(part)]);
  const words = [...parts, ...searchParams.values(), ...Object.values(headers).flatMap((value) => value.split(" "))];
  return words.filter((word) => word.length > 3).reduce((text, word) => text.replaceAll(word, "[secret]"), message);
}

function judgeSamples(values: number[], gate: PrometheusGate): string | undefined {
  const { min = -Infinity, max = Infinity, whenEmpty } = gate;
  if (values.length === 0) {
    return whenEmpty === "open"
      ? undefined
      : 'its query gave no sample; if that means all is well, set whenEmpty: "open"';
  }
  if (min === -Infinity && max === Infinity) return `its query gave ${plural(values.length, "sample")}`;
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
