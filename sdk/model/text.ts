import { createRequire } from "node:module";
import type iconv from "iconv-lite";

/** UTF-8, or the UTF-16 that PowerShell writes, which alone has zero bytes. A byte order mark is dropped. */
export function decodeText(bytes: Buffer): string {
  if (!bytes.includes(0)) return new TextDecoder().decode(bytes);
  // Loaded here, which keeps its tables out of every start-up and out of the controller's bundle.
  return (createRequire(import.meta.url)("iconv-lite") as typeof iconv).decode(bytes, "utf-16");
}
