import { SECOND } from "../../../sdk/model/duration.ts";
import type { Progress } from "../../../sdk/model/report.ts";
import { formatProgress } from "../../../sdk/report/progress-line.ts";
import { printable } from "../../../sdk/model/wording.ts";
import type { Log } from "../host/lifecycle.ts";

/** Without a terminal Pulumi prints every status on a line of its own, so a busy run must not send each one. */
const STATUS_INTERVAL_MS = 2 * SECOND;

/** Logs each milestone, and keeps the figures on the resource's row until `stop` is called. */
export function showProgress(log: Log): { onProgress: (progress: Progress) => void; stop: () => void } {
  let shown: string | undefined;
  let latest: string | undefined;
  const show = (): void => {
    if (latest !== undefined && latest !== shown) log.status((shown = latest));
  };
  const timer = setInterval(show, STATUS_INTERVAL_MS);
  return {
    onProgress(progress) {
      // There are no figures before the run has made its plan.
      if (progress.total > 0) latest = formatProgress(progress);
      if (progress.message !== undefined) log.info(printable(progress.message));
      if (shown === undefined) show();
    },
    stop: () => clearInterval(timer),
  };
}
