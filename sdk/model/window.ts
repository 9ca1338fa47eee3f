import { z } from "zod";
import { cached } from "./cached.ts";

const DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"] as const;
const TIME = "(?:[01]\\d|2[0-3]):[0-5]\\d";

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en-US", { timeZone }));
  } catch {
    return false;
  }
}

export const window = z.strictObject({
  days: z.array(z.enum(DAYS)).min(1).optional().describe("The days on which it opens; without it, every day."),
  hours: z
    .string()
    .regex(new RegExp(`^(${TIME})-(?!\\1)(?:${TIME}|24:00)$`), 'expected two different times, such as "22:00-06:00"')
    .default("00:00-24:00")
    .describe("When it opens and closes. It may run past midnight."),
  timeZone: z
    .string()
    .refine(isTimeZone, 'expected an IANA time zone, such as "Europe/Berlin"')
    .default("UTC")
    .describe("The time zone of days and hours."),
});

export type Window = z.output<typeof window>;

const formats = new Map<string, Intl.DateTimeFormat>();

export function isOpen({ days = [...DAYS], hours, timeZone }: Window, now: number): boolean {
  const fields = { weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
  const format = cached(formats, timeZone, () => new Intl.DateTimeFormat("en-US", { timeZone, ...fields }));
  const part = Object.fromEntries(format.formatToParts(now).map(({ type, value }) => [type, value]));
  const time = `${part.hour}:${part.minute}`;
  const today = DAYS.findIndex((day) => day === part.weekday);
  const opensOn = (index: number): boolean => days.some((day) => day === DAYS.at(index));
  const [from = "", to = ""] = hours.split("-");
  if (from < to) return opensOn(today) && from <= time && time < to;
  return (opensOn(today) && from <= time) || (opensOn(today - 1) && time < to);
}
