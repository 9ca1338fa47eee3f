/** The one splitter of stages. */
import type { PaceStage } from "../model/pace.ts";

/**
 * Puts each unit in the first stage that picks it and has room. `units` come least at risk first. `taken` is how many
 * a stage has done in earlier parts of the run, which are no longer among the units.
 */
export function splitIntoStages<Unit, Stage extends Pick<PaceStage, "name" | "percent">>(
  units: readonly Unit[],
  stages: readonly Stage[],
  picks: (stage: Stage, unit: Unit) => boolean,
  taken: (stage: string) => number = () => 0,
): { stages: [Stage, Unit[]][]; unpicked: readonly Unit[] } {
  let rest = units;
  const filled = stages.map((stage, index): [Stage, Unit[]] => {
    const matching = rest.filter((unit) => picks(stage, unit));
    // A share is of the units as the run first found them, or each resumed run would take a share more.
    const found = stages.slice(index).reduce((sum, { name }) => sum + taken(name), matching.length);
    const share = Math.max(1, Math.ceil((found * (stage.percent ?? 100)) / 100));
    const picked = new Set(matching.slice(0, Math.max(0, share - taken(stage.name))));
    rest = rest.filter((unit) => !picked.has(unit));
    return [stage, [...picked]];
  });
  return { stages: filled, unpicked: rest };
}
