import { setFlagsFromString } from "node:v8";

/** For a command that runs for hours on a stream. V8 sizes its heap by the machine's memory, and fills it with garbage. */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=25");
}
