import { runQuietly } from "../../../scripts/toolchain/programs.js";

// From the range that is set aside for benchmarks. Every run has a network namespace to itself, so they never clash.
export const HOST_ADDRESS = "198.18.0.1";
export const NODE_ADDRESS = "198.18.0.2";
export const POD_RANGE = "198.18.16.0/24";
export const SERVICE_RANGE = "198.19.0.0/24";
/** The `kubernetes` Service. The API server listens on it directly, so no kube-proxy is needed. */
export const API_ADDRESS = "198.19.0.1";
export const TAP = "node0";

const ip = (command: string): Promise<string> => runQuietly("ip", command.split(" "));

/** Wires this process's network namespace, which must be empty, for one VM. Resolves with the way to undo it. */
export async function createNetwork(): Promise<() => Promise<unknown>> {
  const addressed = JSON.parse(await ip("-json address")).filter(
    (link: any) => link.ifname !== "lo" && link.addr_info.length > 0,
  );
  if (addressed.length > 0) {
    throw new Error("A real node needs an empty network namespace. Use `npm run test:node`, or `unshare --net`.");
  }
  await ip("link set lo up");
  await ip(`tuntap add ${TAP} mode tap`);
  await ip(`address add ${HOST_ADDRESS}/24 dev ${TAP}`);
  await ip(`address add ${API_ADDRESS}/32 dev ${TAP}`);
  await ip(`link set ${TAP} up`);
  await ip(`route add ${POD_RANGE} via ${NODE_ADDRESS}`);
  return () => ip(`link delete ${TAP}`);
}
