/** Something that a pod or a node did, as KubeArmor's agent reports it. */
export interface Alert {
  time: string;
  /** The agents' `clusterName`. */
  cluster?: string;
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
  /** These three are those of the rule that matched, where its policy gives them. Severity is from 1 to 10. */
  severity?: number;
  tags?: string[];
  message?: string;
  /** The host's number of the process. */
  pid?: number;
  /** The name of its terminal, if it has one. */
  terminal?: string;
  /** A number that all offspring of one exec by the runtime share: of a probe, a hook or a `kubectl exec`. */
  session?: string;
  /** Only in the kernel's feed, whose `program` is a name of at most 15 characters, and whose `resource` is `target`. */
  kernel?: KernelFacts;
}

/**
 * How a process came into its container: as the main process or its offspring; by a probe or hook that the pod's `spec`
 * names; by any other `exec` of the runtime's, such as `kubectl exec`; or by such an exec with a `terminal`.
 */
export type Origin = "main" | "spec" | "exec" | "terminal";

/** What an alert from AppArmor's audit log has besides. */
export interface KernelFacts {
  profile: string;
  /** The pods that can have done it. With several, the process was gone too soon to tell, and `pod` is absent. */
  pods: string[];
  /** How often it happened since the last alert like this one. */
  count: number;
  /** Absent where the process was gone too soon, or has lost its parent. */
  origin?: Origin;
  /** The host's number of the process; of the first, if it happened more than once. */
  pid: number;
  /** Whether the process owns the file. */
  owner?: boolean;
}

/** Alerts are not stored anywhere, so those of this time are lost. */
export interface Missed {
  /** "node NAME", or "the relay". */
  source: string;
  /** Absent for the agent's own feeds. */
  feed?: "kernel";
  /**
   * `unreachable` stands until a `reconnected` of the same source and feed, which says for how long it lasted. Only the
   * kernel's feed tells that some events were `lost` just now, or that a pod's profile stays `unaudited`.
   */
  reason: "unreachable" | "reconnected" | "throttled" | "lost" | "unaudited";
  /** A whole sentence. */
  detail: string;
  /** For `throttled` and `unaudited`: whose alerts are missing. */
  namespace?: string;
  pod?: string;
  /** For `throttled`: how long they will be. */
  seconds?: number;
}

export const isDenial = ({ result }: Alert): boolean =>
  result === "Permission denied" || result === "Operation not permitted";
