import { expect, test } from "vitest";
import { duration, formatDuration, milliseconds } from "../../../sdk/model/duration.ts";

test.each([
  ["0s", 0],
  ["500ms", 500],
  ["1.5s", 1500],
  ["10m", 600_000],
  ["1h30m", 5_400_000],
  ["1m500ms", 60_500],
  ["2d", 172_800_000],
])("%s is %i ms", (text, expected) => {
  expect(milliseconds(duration.parse(text))).toBe(expected);
});

test.each([[30], ["30"], [""], ["-5s"], ["5 s"], ["5S"], ["5sec"], ["s"], ["1e3s"], ["30s\n"]])(
  "%j is refused, with an example of what is expected",
  (input) => {
    expect(duration.safeParse(input).error?.issues[0].message).toContain('"30s"');
  },
);

test.each([
  [0, "0s"],
  [250, "250ms"],
  [45_400, "45s"],
  [59_600, "1m"],
  [200_000, "3m20s"],
  [3_599_700, "1h"],
  [7_500_000, "2h5m"],
  [90_000_000, "25h"],
])("%d ms reads as %s", (ms, expected) => {
  expect(formatDuration(ms)).toBe(expected);
});
