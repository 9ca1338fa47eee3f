/** nginx, Redis and PostgreSQL as workloads, and what a client asks of each. */
import { deployment, statefulSet } from "../support/workloads.ts";
import { DEBIAN_IMAGES, type RealNode } from "./harness/index.ts";

const probe = (check: object) => ({ ...check, periodSeconds: 10, timeoutSeconds: 60 });
const SHARED = { image: DEBIAN_IMAGES.nginx, volumeMounts: [{ name: "shared", mountPath: "/shared" }] };

const NGINX = deployment("nginx", {
  replicas: 1,
  container: {
    ...SHARED,
    env: [{ name: "GREETING", value: "hello" }],
    readinessProbe: probe({ httpGet: { path: "/healthz", port: 80 } }),
  },
  pod: {
    shareProcessNamespace: true,
    volumes: [{ name: "shared", emptyDir: {} }],
    initContainers: [
      { ...SHARED, name: "page", command: ["sh", "-c", "cat /proc/self/attr/current >/shared/index.html"] },
      { ...SHARED, name: "reloader", command: ["reload-nginx"], restartPolicy: "Always" },
    ],
  },
});

const REDIS = deployment("redis", {
  replicas: 1,
  container: { image: DEBIAN_IMAGES.redis, readinessProbe: probe({ exec: { command: ["redis-cli", "-e", "ping"] } }) },
});

const POSTGRES = statefulSet("postgres", {
  replicas: 1,
  container: {
    image: DEBIAN_IMAGES.postgres,
    volumeMounts: [{ name: "data", mountPath: "/data" }],
    readinessProbe: probe({ exec: { command: ["pg_isready", "--host=127.0.0.1", "--timeout=50"] } }),
  },
  pod: { volumes: [{ name: "data", hostPath: { path: "/srv/postgres", type: "DirectoryOrCreate" } }] },
});

export const SERVERS = [NGINX, REDIS, POSTGRES];

/** The body of nginx's answer, or else its status. */
export async function request(pod: any, path: string, init?: RequestInit): Promise<string | number> {
  const response = await fetch(`http://${pod.status.podIP}${path}`, { ...init, signal: AbortSignal.timeout(60_000) });
  return response.ok ? (await response.text()).trim() : response.status;
}

export const redis = async (node: RealNode, pod: any, ...command: string[]): Promise<string> =>
  (await node.exec(pod, "redis-cli", "-h", pod.status.podIP, ...command)).output.trim();

export async function sql(node: RealNode, pod: any, query: string): Promise<string> {
  const database = `postgresql://postgres@${pod.status.podIP}/shop`;
  return (await node.exec(pod, "psql", "--quiet", "--tuples-only", `--command=${query}`, database)).output.trim();
}
