import { subscribe } from "node:diagnostics_channel";
import { runRestart } from "pulumi-kubearmor/sdk";

let connections = 0;
subscribe("undici:client:connected", () => connections++);

const startedAt = Date.now();
const onProgress = ({ message }: { message?: string }) =>
  message && console.error(`  ${((Date.now() - startedAt) / 1000).toFixed(1)} s: ${message}`);
const report = await runRestart({ ...JSON.parse(process.argv[2]!), onProgress });
console.log(JSON.stringify({ ms: Date.now() - startedAt, report, connections }));
