/** The pod that counts what docs/monitoring.md lists. It is a process of its own, so that no review waits for it. */
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { parseArgs } from "node:util";
import { connect } from "../kubearmor/controller/connect.ts";
import { healthServer } from "../kubearmor/controller/health-server.ts";
import { log } from "../kubearmor/controller/log.ts";
import { sleep, systemClock } from "../model/clock.ts";
import { MINUTE, SECOND } from "../model/duration.ts";
import { InputError, messageOf } from "../model/errors.ts";
import { Monitor } from "./monitor.ts";

const REQUESTS_PER_SECOND = 50;
/** In a large cluster the pause grows with the reading, which then takes up a tenth of the time. */
const PAUSE = { readings: 9, longest: 10 * MINUTE };

const FLAGS = {
  port: { type: "string", default: "8082" },
  "bind-address": { type: "string" },
  "interval-seconds": { type: "string", default: "60" },
} as const;

async function serve(args: string[]): Promise<never> {
  const { values } = parseArgs({ args, options: FLAGS });
  const interval = Number(values["interval-seconds"]) * SECOND;
  if (!(interval > 0)) throw new InputError("--interval-seconds must be a number above 0.");
  const monitor = new Monitor(connect(REQUESTS_PER_SECOND));
  // It is Ready even while it can read nothing, since that is what it has to report.
  const server = healthServer({ unready: () => undefined, metrics: () => monitor.render() });
  await once(server.listen({ port: Number(values.port), host: values["bind-address"] }), "listening");
  log("info", "listening", { port: (server.address() as AddressInfo).port });
  for (;;) {
    const started = performance.now();
    await monitor.count();
    const rest = Math.min(PAUSE.readings * (performance.now() - started), PAUSE.longest);
    await sleep(systemClock, Math.max(interval, rest));
  }
}

// A container's first process ignores a signal that it does not handle.
for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => process.exit(0));

await serve(process.argv.slice(2)).catch((error: unknown) => {
  log("error", messageOf(error));
  process.exit(1);
});
