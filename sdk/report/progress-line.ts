import type { Progress } from "../model/report.ts";
import { printable } from "../model/wording.ts";
import { formatSeconds } from "./summary.ts";

/** The live line of a run: "stateless: 12 of 40 done, about 3m left, waiting for …". `message` is the caller's to log. */
export function formatProgress({ stage, done, total, secondsLeft, waitingFor }: Progress): string {
  const parts = [
    total === 0 ? "getting ready" : `${done.toLocaleString("en-US")} of ${total.toLocaleString("en-US")} done`,
    secondsLeft && `about ${formatSeconds(secondsLeft)} left`,
    waitingFor && `waiting for ${waitingFor}`,
  ];
  return printable((stage ? `${stage}: ` : "") + parts.filter(Boolean).join(", "));
}
