// Written from the zod schemas by `npm run update:api`. Change those, and run it.

/** What `Agent` hands to `Controller`. */
export interface AgentRef {
  /**
   * Where it is installed.
   * @default "kubearmor"
   */
  namespace: string;
  /**
   * The KubeArmor release, from v1.5.3.
   * @default "v1.7.4"
   */
  version: string;
  /**
   * What stands before the name of each of KubeArmor's images, for a mirror.
   * @default "docker.io/kubearmor"
   */
  registry: string;
  /** Whole references, digests included. Each replaces the one that registry and version give. */
  images: AgentRefImages;
  /**
   * Secrets in the namespace, to pull every image with.
   * @default []
   */
  imagePullSecrets: string[];
  /**
   * When images are pulled.
   * @default "IfNotPresent"
   */
  imagePullPolicy: "IfNotPresent" | "Always" | "Never";
  /**
   * The longest wait for a part to work, and in an upgrade for each node's new agent.
   * @default "10m"
   */
  readyTimeout: string;
  /** What each pool's nodes will enforce with, where that was given. */
  nodePools?: AgentRefNodePool[];
}

/** See {@link AgentRef.images}. */
export interface AgentRefImages {
  /** The agent and its sidecar. It must be the release that version names. */
  agent?: string;
  /** The init container of nodes without BTF. */
  init?: string;
  /** The relay. */
  relay?: string;
  /** Node.js 22.19 or later, for the controller, in place of docker.io/library/node:24.24.0-slim. */
  node?: string;
}

/** See {@link AgentRef.nodePools} and {@link ControllerRef.nodePools}. */
export interface AgentRefNodePool {
  /** The labels of its nodes. */
  nodeSelector: Record<string, string>;
  /** What its nodes will use. It lets a pool that scales from zero confine its first pods. */
  enforcer?: "apparmor" | "bpf";
}

/** What `Controller` hands to `Webhook`. */
export interface ControllerRef {
  /**
   * Where it is installed.
   * @default "kubearmor"
   */
  namespace: string;
  /**
   * The longest wait for a part to work, and in an upgrade for each node's new agent.
   * @default "10m"
   */
  readyTimeout: string;
  /** Whether cert-manager supplies the CA. */
  certManager: boolean;
  /** Otherwise the CA to trust, in base64. */
  caBundle: string;
  /** Changes whenever the controller's pods do. */
  revision: string;
  /** What it does where nodes differ. */
  mixedNodes: "skip" | "steer";
  /** What each pool's nodes will enforce with, where that was given. */
  nodePools?: AgentRefNodePool[];
}
