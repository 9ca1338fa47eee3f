import { gunzipSync } from "node:zlib";
import { z } from "zod";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { digest } from "../../model/digest.ts";
import { CannotStartError } from "../../model/errors.ts";
import { decodeKeys } from "../../model/key-list.ts";
import type { ConfigMap } from "../../model/kubernetes.ts";
import { RECORD_LABEL } from "../../model/names.ts";
import { command } from "../../model/wording.ts";
import { storedBaselines } from "./baselines.ts";
import { decodeRecord, LARGEST_UNPACKED, recordIn } from "./encoding.ts";
import {
  RECORD_VERSION,
  type Format,
  type RecordRef,
  type Requests,
  type RunRecord,
  type StoredRun,
} from "./record.ts";

/** The prefix is from the first kind of change, and every release finds its records by it. */
export function recordRef(name: string, namespace: string): RecordRef {
  const slug = name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 100);
  // The digest keeps apart names that differ only in what the slug loses.
  return { namespace, name: `restart-${slug}-${digest(name).slice(0, 8)}`.replace(/-+/g, "-") };
}

export async function readRun<R extends RunRecord>(
  cluster: Cluster,
  ref: RecordRef,
  format: Format<R>,
): Promise<StoredRun<R> | undefined> {
  const configMap = await cluster.get<ConfigMap>(RESOURCES.ConfigMap, ref);
  return configMap && decode(configMap, format);
}

/** A record that has been found but not opened, so that a bad one stands in nobody's way, and can still be paused. */
export interface FoundRun {
  ref: RecordRef;
  /** The ConfigMap's name, where the record does not give the run's. */
  name: string;
  kind?: string;
  /** Throws if the record is corrupt, or of a later format. */
  open<R extends RunRecord>(format: Format<R>): StoredRun<R>;
}

export async function findRuns(cluster: Cluster, name?: string, namespace?: string): Promise<FoundRun[]> {
  const fieldSelector = name === undefined ? undefined : `metadata.name=${recordRef(name, "").name}`;
  const configMaps = await cluster.list<ConfigMap>(RESOURCES.ConfigMap, {
    namespace,
    labelSelector: RECORD_LABEL,
    fieldSelector,
  });
  return configMaps.map((configMap) => foundIn(configMap, name));
}

export async function findRun(cluster: Cluster, ref: RecordRef): Promise<FoundRun | undefined> {
  const configMap = await cluster.get<ConfigMap>(RESOURCES.ConfigMap, ref);
  return configMap && foundIn(configMap);
}

const identity = z.object({ name: z.string(), kind: z.string() }).partial().catch({});

function foundIn(configMap: ConfigMap, name?: string): FoundRun {
  const { metadata } = configMap;
  const recorded = identity.parse(recordIn(configMap));
  return {
    ref: { namespace: metadata.namespace ?? "", name: metadata.name },
    name: name ?? recorded.name ?? metadata.name,
    kind: recorded.kind,
    open: (format) => decode(configMap, format),
  };
}

export function requestsOf({ data = {} }: ConfigMap): Requests {
  return { pause: data.pause === "true", resume: data.resume === "true", retry: decodeKeys(data.retry) };
}

function decode<R extends RunRecord>(configMap: ConfigMap, format: Format<R>): StoredRun<R> {
  const { name, namespace = "" } = configMap.metadata;
  const subject = `The run record, ConfigMap ${namespace}/${name},`;
  const raw = recordIn(configMap);
  const { version } = Object(raw) as { version?: unknown };
  if (typeof version === "number" && version > RECORD_VERSION) {
    throw new CannotStartError(
      `${subject} has format version ${version}, from a newer release, and this one reads up to ${RECORD_VERSION}. ` +
        "Upgrade pulumi-kubearmor.",
    );
  }
  const parsed = decodeRecord(raw, format);
  if (!parsed.success) {
    throw new CannotStartError(
      `${subject} is corrupt at ${["record", ...(parsed.error.issues[0]?.path ?? [])].join(".")}. Restore it; or, ` +
        `to start afresh and forget any halt, run ${command("kubectl", "delete", "configmap", "-n", namespace, name)}.`,
    );
  }
  const { recent = [], ...record } = parsed.data;
  const { history: packed, baselines } = configMap.binaryData ?? {};
  const history = z.object({ ended: z.array(format.ending), samples, truncated: z.boolean().optional() });
  const past = unpack(packed, history) ?? { ended: [], samples: [], ...(packed !== undefined && { truncated: true }) };
  past.ended.push(...recent);
  return {
    ref: { namespace, name },
    record: record as R,
    requests: requestsOf(configMap),
    history: past,
    baselines: unpack(baselines, storedBaselines),
  };
}

const samples = z.array(z.tuple([z.string(), z.number(), z.number(), z.number()]));

function unpack<T>(base64: string | undefined, schema: z.ZodType<T>): T | undefined {
  try {
    const text = gunzipSync(Buffer.from(base64 ?? "", "base64"), { maxOutputLength: LARGEST_UNPACKED });
    return schema.parse(JSON.parse(text.toString()));
  } catch {
    return undefined;
  }
}
