/** Something that a pod or a node did, as KubeArmor's agent reports it. */
export interface Alert {
  time: string;
  node: string;
  /** These four are absent for a process of the node itself. */
  namespace?: string;
  pod?: string;
  container?: string;
  /** "namespace/Kind/name". */
  workload?: string;
  /** Absent where no policy matched, as in a denial by the base profile. "DefaultPosture" is what an Allow list left out. */
  policy?: string;
  /** "Audit" or "Block"; "Audit (Block)" where the pod is only audited. */
  action?: string;
  /** "Process", "File", "Network", "Capabilities" or "Syscall". */
  operation: string;
  /** The program that did it. For a process, that is its parent. */
  program: string;
  /** The file, the socket, or the program that was run, without its arguments. */
  target: string;
  /** As the agent gives it. For a process that is the whole command line, which may hold a secret. */
  resource: string;
  /** The system call and its flags. */
  data: string;
  /** "Passed", or the error, such as "Permission denied". */
  result: string;
  severity?: number;
  message?: string;
}

/** Alerts are not stored anywhere, so those of this time are lost. */
export interface Missed {
  /** "node NAME", or "the relay". */
  source: string;
  /** `unreachable` stands until a `reconnected` of the same source, which says for how long it lasted. */
  reason: "unreachable" | "reconnected" | "throttled";
  /** A whole sentence. */
  detail: string;
  /** For `throttled`: whose alerts are being dropped. */
  namespace?: string;
  pod?: string;
}

export const isDenial = ({ result }: Alert): boolean =>
  result === "Permission denied" || result === "Operation not permitted";
