import { subscribe } from "node:diagnostics_channel";
import { runRestart } from "pulumi-kubearmor/sdk";

let connections = 0;
subscribe("undici:client:connected", () => connections++);

const startedAt = Date.now();
const report = await runRestart(JSON.parse(process.argv[2]!));
console.log(JSON.stringify({ startedAt, ms: Date.now() - startedAt, report, connections }));
