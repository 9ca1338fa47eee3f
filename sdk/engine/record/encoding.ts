/** The run record as a ConfigMap holds it, and back. A ConfigMap takes 1 MiB. */
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import type { z } from "zod";
import type { ConfigMap } from "../../model/kubernetes.ts";
import { RECORD_VERSION, type Format, type RunRecord } from "./record.ts";

/** Later failures are stored without their detail, which the report of the run and the workloads' Events still have. */
const MOST_DETAILS = 100;

/** What the history and the baselines leave of the 1 MiB, less some room for the keys that `retry` asks for. */
const LONGEST_PLAIN = 400_000;
/** Brotli finds a repeated name megabytes apart, where gzip would store it again. Higher qualities are far slower. */
const QUICKLY = { params: { [constants.BROTLI_PARAM_QUALITY]: 4 } };
export const LARGEST_UNPACKED = 64 * 1024 * 1024;

/**
 * A record is JSON that a person can read. A large one, as after thousands of failures, is compressed instead, and its
 * text only names it. That has a later version, so that an earlier release asks to be upgraded and not to delete it.
 */
export function encodeRecord(record: RunRecord): { text: string; packed?: string } {
  const failed = Object.entries(record.failed).map(
    ([key, failure], index) =>
      [key, index < MOST_DETAILS ? failure : { ...failure, detail: "See its Events." }] as const,
  );
  const text = JSON.stringify({ ...record, failed: Object.fromEntries(failed) });
  if (Buffer.byteLength(text) <= LONGEST_PLAIN) return { text };
  const { name, kind, state } = record;
  return {
    text: JSON.stringify({ version: RECORD_VERSION + 1, name, kind, state }),
    packed: brotliCompressSync(text, QUICKLY).toString("base64"),
  };
}

/** The JSON of a record, however it is stored. It is undefined if that cannot be read. */
export function recordIn({ data, binaryData }: ConfigMap): unknown {
  const packed = binaryData?.packedRecord;
  try {
    const text = packed
      ? brotliDecompressSync(Buffer.from(packed, "base64"), { maxOutputLength: LARGEST_UNPACKED }).toString()
      : data?.record;
    return JSON.parse(text ?? "");
  } catch {
    return undefined;
  }
}

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** Release 0.2.0 stored reduced settings and reduced entries, with the full ones under `wholePolicy` and `whole`. */
export function decodeRecord<R extends RunRecord>(stored: unknown, { record }: Format<R>): z.ZodSafeParseResult<R> {
  if (!isObject(stored) || !isObject(stored.inFlight)) return record.safeParse(stored);
  const inFlight = Object.entries(stored.inFlight).map(
    ([key, entry]) => [key, isObject(entry) && isObject(entry.whole) ? { ...entry, ...entry.whole } : entry] as const,
  );
  return record.safeParse({
    ...stored,
    policy: stored.wholePolicy ?? stored.policy,
    inFlight: Object.fromEntries(inFlight),
  });
}
