export type Severity = "block" | "warn" | "note";

/** One step of a JSON Patch (RFC 6902). */
export interface PatchOperation {
  op: "add" | "remove" | "replace" | "test";
  path: string;
  value?: unknown;
}

/** The smallest edit that ends a finding. */
export interface Fix {
  /** As a clause: "set timeoutSeconds: 3". */
  description: string;
  /** Applies to the finding's object as it was judged. */
  patch: PatchOperation[];
  /** False where the edit gives up something that the object's author asked for by name, so a person must decide. */
  automatic: boolean;
}

export interface Finding {
  rule: string;
  severity: Severity;
  object: string;
  webhook?: string;
  message: string;
  fix?: Fix;
}
