/**
 * Workloads' keys as one text. An object's annotations may hold 256 KiB in all, which 2,000 long keys fill, so a long
 * list is compressed. A short one stays as a person can read it.
 */
import { gunzipSync, gzipSync } from "node:zlib";

const LONGEST_PLAIN = 16 * 1024;
const LONGEST_UNPACKED = 16 * 1024 * 1024;
/** No key begins with this, since a namespace's name has no colon. */
const COMPRESSED = "gzip:";

export function encodeKeys(keys: Iterable<string>): string {
  const plain = [...keys].sort().join(",");
  return plain.length <= LONGEST_PLAIN ? plain : COMPRESSED + gzipSync(plain).toString("base64");
}

export function decodeKeys(text = ""): string[] {
  const plain = text.startsWith(COMPRESSED)
    ? gunzipSync(Buffer.from(text.slice(COMPRESSED.length), "base64"), { maxOutputLength: LONGEST_UNPACKED }).toString()
    : text;
  return plain.split(",").filter(Boolean);
}
