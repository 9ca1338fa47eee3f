import { onTestFinished, vi } from "vitest";

export function silenceLog(): void {
  const spy = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
}
