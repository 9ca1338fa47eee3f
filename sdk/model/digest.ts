import { hash } from "node:crypto";

/** The order of keys makes no difference. */
export function digest(value: unknown): string {
  const sorted = (_: string, each: unknown): unknown =>
    each && typeof each === "object" && !Array.isArray(each)
      ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1)))
      : each;
  return hash("sha256", JSON.stringify(value ?? null, sorted));
}
