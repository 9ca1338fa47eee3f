import { expect, test } from "vitest";
import { isOpen, window } from "../../../sdk/model/window.ts";

const OFFICE = { days: ["Mon"], hours: "09:00-17:00" };
const SUNDAY_NIGHT = { days: ["Sun"], hours: "22:00-06:00" };
const BERLIN = { hours: "02:00-04:00", timeZone: "Europe/Berlin" };

// 1 June 2026 is a Monday.
test.each([
  [{}, "2026-06-01T00:00:00Z", true],
  [{}, "2026-06-01T23:59:59Z", true],
  [OFFICE, "2026-06-01T08:59:59Z", false],
  [OFFICE, "2026-06-01T09:00:00Z", true],
  [OFFICE, "2026-06-01T16:59:59Z", true],
  [OFFICE, "2026-06-01T17:00:00Z", false],
  [OFFICE, "2026-06-02T12:00:00Z", false],
  [SUNDAY_NIGHT, "2026-05-31T03:00:00Z", false],
  [SUNDAY_NIGHT, "2026-05-31T22:00:00Z", true],
  [SUNDAY_NIGHT, "2026-06-01T00:00:00Z", true],
  [SUNDAY_NIGHT, "2026-06-01T06:00:00Z", false],
  [SUNDAY_NIGHT, "2026-06-01T23:00:00Z", false],
  [BERLIN, "2026-06-01T00:30:00Z", true],
  [BERLIN, "2026-01-05T00:30:00Z", false],
  [BERLIN, "2026-01-05T02:30:00Z", true],
  [{ days: ["Tue"], timeZone: "Pacific/Auckland" }, "2026-06-01T12:00:00Z", true],
])("%j is open at %s: %s", (input, time, expected) => {
  expect(isOpen(window.parse(input), Date.parse(time))).toBe(expected);
});
