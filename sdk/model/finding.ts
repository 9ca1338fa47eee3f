export type Severity = "block" | "warn" | "note";

export interface Finding {
  rule: string;
  severity: Severity;
  object: string;
  webhook?: string;
  message: string;
  /** A warning only because its rule came after the first release. */
  blocksWhenStrict?: true;
}
