import { gunzipSync } from "node:zlib";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { CannotStartError } from "../../model/errors.ts";
import type { ConfigMap } from "../../model/kubernetes.ts";
import { RECORD_LABEL } from "../../model/names.ts";
import { command } from "../../model/wording.ts";
import { digest } from "./digest.ts";
import { decodeRecord } from "./encoding.ts";
import { history, RECORD_VERSION, type History, type Requests, type RunRecord } from "./record.ts";

export interface RecordRef {
  namespace: string;
  name: string;
}

export interface StoredRun {
  ref: RecordRef;
  record: RunRecord;
  requests: Requests;
  history: History;
}

const LARGEST_HISTORY = 64 * 1024 * 1024;

export function recordRef(name: string, namespace: string): RecordRef {
  const slug = name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 100);
  // The digest keeps apart names that differ only in what the slug loses.
  return { namespace, name: `restart-${slug}-${digest(name).slice(0, 8)}`.replace(/-+/g, "-") };
}

export async function readRun(cluster: Cluster, ref: RecordRef): Promise<StoredRun | undefined> {
  const configMap = await cluster.get<ConfigMap>(RESOURCES.ConfigMap, ref);
  return configMap && decode(configMap);
}

/** A record that has been found but not opened, so that a bad one stands in nobody's way, and can still be paused. */
export interface FoundRun {
  ref: RecordRef;
  /** The ConfigMap's name, where the record does not give the run's. */
  name: string;
  /** Throws if the record is corrupt, or of a later format. */
  open(): StoredRun;
}

export async function findRuns(cluster: Cluster, name?: string, namespace?: string): Promise<FoundRun[]> {
  const fieldSelector = name === undefined ? undefined : `metadata.name=${recordRef(name, "").name}`;
  const configMaps = await cluster.list<ConfigMap>(RESOURCES.ConfigMap, {
    namespace,
    labelSelector: RECORD_LABEL,
    fieldSelector,
  });
  return configMaps.map((configMap) => {
    const { metadata, data } = configMap;
    const recorded = (parseJson(data?.record) as { name?: unknown } | null | undefined)?.name;
    return {
      ref: { namespace: metadata.namespace ?? "", name: metadata.name },
      name: name ?? (typeof recorded === "string" ? recorded : metadata.name),
      open: () => decode(configMap),
    };
  });
}

function parseJson(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? "");
  } catch {
    return undefined;
  }
}

export function requestsOf({ data = {} }: ConfigMap): Requests {
  return { pause: data.pause === "true", resume: data.resume === "true", retry: data.retry?.split(",") ?? [] };
}

function decode(configMap: ConfigMap): StoredRun {
  const { name, namespace = "" } = configMap.metadata;
  const subject = `The run record, ConfigMap ${namespace}/${name},`;
  const raw = parseJson(configMap.data?.record);
  const { version } = Object(raw) as { version?: unknown };
  if (typeof version === "number" && version > RECORD_VERSION) {
    throw new CannotStartError(
      `${subject} has format version ${version}, from a newer release, and this one reads up to ${RECORD_VERSION}. ` +
        "Upgrade pulumi-kubearmor.",
    );
  }
  const parsed = decodeRecord(raw);
  if (!parsed.success) {
    throw new CannotStartError(
      `${subject} is corrupt at ${["record", ...(parsed.error.issues[0]?.path ?? [])].join(".")}. Restore it; or, ` +
        `to start afresh and forget any halt, run ${command("kubectl", "delete", "configmap", "-n", namespace, name)}.`,
    );
  }
  const { recent = [], ...record } = parsed.data;
  const past = historyOf(configMap);
  past.ended.push(...recent);
  return { ref: { namespace, name }, record, requests: requestsOf(configMap), history: past };
}

function historyOf({ binaryData }: ConfigMap): History {
  if (binaryData?.history === undefined) return { ended: [], samples: [] };
  try {
    const text = gunzipSync(Buffer.from(binaryData.history, "base64"), { maxOutputLength: LARGEST_HISTORY });
    return history.parse(JSON.parse(text.toString()));
  } catch {
    return { ended: [], samples: [], truncated: true };
  }
}
