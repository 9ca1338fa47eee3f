/** PowerShell writes UTF-16, and begins it with one of these byte order marks. */
const ENCODING_BY_MARK: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

/** Reads bytes as kubectl does: as UTF-8, unless a byte order mark says otherwise. The mark is dropped. */
export const decodeText = (bytes: Buffer): string =>
  new TextDecoder(ENCODING_BY_MARK[bytes.toString("hex", 0, 2)]).decode(bytes);

/** Undefined if `text` is not JSON. */
export function parseJson(text = ""): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
