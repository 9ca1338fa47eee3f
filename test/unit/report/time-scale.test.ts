import * as fc from "fast-check";
import { expect, test } from "vitest";
import { timeScale } from "../../../sdk/report/html/time-scale.ts";

const scaleOf = (...periods) =>
  timeScale({ spans: periods.map(([from, to]) => ({ workload: "a/Pod/b", from, to })), budgets: [] });

test("an unbroken run is drawn to scale, with round ticks", () => {
  const scale = scaleOf([0, 40], [50, 200]);
  expect([0, 50, 200].map(scale.position)).toEqual([0, 25, 100]);
  expect(scale).toMatchObject({ end: 200, ticks: [0, 30, 60, 90, 120, 150, 180], pauses: [] });
});

test("a day's wait for approval takes a twentieth of the room that the work does", () => {
  const scale = scaleOf([0, 100], [86_400, 86_500]);
  expect(scale.pauses).toEqual([{ from: 100, to: 86_400 }]);
  expect([100, 86_400, 86_500].map(scale.position)).toEqual([47.62, 52.38, 100]);
});

test("whatever the spans, time runs left to right inside the chart, and no two ticks collide", () => {
  const period = fc.tuple(fc.nat(1_000_000), fc.nat(5000)).map(([from, length]) => [from, from + length]);
  const holds = fc.property(fc.array(period, { maxLength: 12 }), (periods) => {
    const { position, ticks } = scaleOf(...periods);
    const places = [0, ...periods.flat().sort((a, b) => a - b)].map(position);
    expect([0, ...places, 100]).toEqual([0, ...places, 100].sort((a, b) => a - b));
    expect(places).not.toContain(NaN);
    ticks.slice(1).forEach((at, index) => expect(position(at) - position(ticks[index])).toBeGreaterThan(8));
  });
  return fc.assert(holds, { seed: 1, numRuns: 200 });
});
