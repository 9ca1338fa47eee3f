import type { StackName } from "../rules/resource.ts";
import type { Live } from "../rules/rule.ts";
import type { Subject } from "../rules/subject.ts";
import type { Document } from "./documents.ts";

export interface Located {
  subject: Subject;
  /** Absent in a live cluster. The subject's path is within this document. */
  document?: Document;
}

/** Objects that are judged together, because they are on one cluster. */
export interface Scope {
  members: Located[];
  stack?: StackName;
  live?: Live & { criticalNamespaces: string[] };
}
