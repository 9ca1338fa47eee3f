import { z } from "zod";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;

const UNITS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: 24 * HOUR };
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;

/** Durations stay strings once validated, so that a stored policy reads as it was written. */
export const duration = z
  .string({ error: 'expected a duration with a unit, such as "30s"' })
  .regex(new RegExp(`^(?:${PART.source})+$`), 'expected a duration such as "500ms", "30s", "10m" or "1h30m"');

/** A run reads the same few durations at every step. */
const parsed = new Map<string, number>();

export function milliseconds(text: string): number {
  let ms = parsed.get(text);
  if (ms === undefined) {
    ms = text.matchAll(PART).reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNITS[unit] ?? 0), 0);
    if (parsed.size < 100) parsed.set(text, ms);
  }
  return ms;
}

/** Rounds to what a person would say: "500ms", "45s", "3m20s", "2h5m". */
export function formatDuration(ms: number): string {
  if (ms > 0 && ms < SECOND) return `${Math.round(ms)}ms`;
  const seconds = Math.round(ms / SECOND);
  if (seconds < 60) return `${seconds}s`;
  const [count, large, small] = seconds < 3600 ? [seconds, "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(count / 60)}${large}${count % 60 === 0 ? "" : `${count % 60}${small}`}`;
}

export function tenths(seconds: number): number {
  return Math.round(seconds * 10) / 10;
}
