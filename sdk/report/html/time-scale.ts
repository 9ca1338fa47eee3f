import type { Timeline } from "../../model/report.ts";

interface Period {
  from: number;
  to: number;
}

export interface TimeScale {
  end: number;
  /** From seconds to a percentage of the width. */
  position(at: number): number;
  ticks: number[];
  /** Where the axis is broken. */
  pauses: Period[];
}

const STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400];
const MOST_TICKS = 7;
/** In percent of the width. */
const TICK_SPACING = 9;
const SHORTEST_PAUSE = 120;
/** What one pause is drawn as, against all the time in which something happened. */
const PAUSE_SHARE = 0.05;

/** A run may wait a day for an approval. Such a pause is cut out, or it would leave every bar too thin to see. */
export function timeScale({ spans }: Timeline): TimeScale {
  const busy = merge(spans, 0);
  const busyTime = Math.max(1, length(busy));
  const periods = merge([{ from: 0, to: 0 }, ...busy], Math.max(SHORTEST_PAUSE, busyTime / 2));
  const pauses = periods.slice(1).map(({ from }, index) => ({ from: periods[index]?.to ?? 0, to: from }));
  const shown = Math.max(1, length(periods));
  const pauseWidth = shown * PAUSE_SHARE;
  const width = shown + pauses.length * pauseWidth;

  const position = (at: number): number => {
    const cut = pauses.reduce((sum, { from, to }) => {
      const passed = Math.min(1, Math.max(0, (at - from) / (to - from)));
      return sum + passed * (to - from - pauseWidth);
    }, 0);
    return Math.round(10_000 * Math.min(1, Math.max(0, (at - cut) / width))) / 100;
  };

  const step = STEPS.find((seconds) => shown / seconds <= MOST_TICKS) ?? shown / MOST_TICKS;
  const ticks: number[] = [];
  for (const { from, to } of periods) {
    for (let at = from; at <= to; at = (Math.floor(at / step) + 1) * step) {
      const last = ticks.at(-1);
      if (last === undefined || position(at) - position(last) >= TICK_SPACING) ticks.push(at);
    }
  }
  return { end: periods.at(-1)?.to ?? 0, position, ticks, pauses };
}

/** Joins the periods that are at most `gap` apart. */
function merge(periods: readonly Period[], gap: number): Period[] {
  const merged: Period[] = [];
  for (const { from, to } of periods.toSorted((a, b) => a.from - b.from)) {
    const last = merged.at(-1);
    if (last && from - last.to <= gap) last.to = Math.max(last.to, to);
    else merged.push({ from, to });
  }
  return merged;
}

function length(periods: readonly Period[]): number {
  return periods.reduce((sum, { from, to }) => sum + to - from, 0);
}
