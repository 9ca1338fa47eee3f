/** An element with an outcome's class sets `--tone` for itself and all within it. */
export const STYLES = `
:root {
  color-scheme: light dark;
  --ink: light-dark(#1c2330, #e4e8ef);
  --soft: light-dark(#5b6575, #9ba6b7);
  --line: light-dark(#dfe3ea, #303845);
  --paper: light-dark(#fff, #14181f);
  --panel: light-dark(#f6f8fa, #1b212b);
  --tone: var(--ink);
  print-color-adjust: exact;
}
.restarted, .complete { --tone: light-dark(#13795b, #4cc79e); }
.planned, .running { --tone: light-dark(#2b62c9, #7aa7f7); }
.failed, .halted { --tone: light-dark(#c22b2b, #f58585); }
.skipped, .paused, .warning { --tone: light-dark(#946000, #e3b356); }
.current { --tone: var(--soft); }

* { box-sizing: border-box; }
body { margin: 0; background: var(--paper); color: var(--ink); font: 14px/1.45 system-ui, sans-serif; }
main { max-width: 1160px; margin: auto; padding: 28px 28px 48px; overflow-wrap: anywhere; }
header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 12px; }
h1 { margin: 0; font-size: 22px; }
h2 { margin: 28px 0 4px; font-size: 17px; break-after: avoid; }
h3 { margin: 0; font-size: 14px; }
p { margin: 4px 0; }
ul { margin: 0; padding: 0; list-style: none; }
code { padding: 0 3px; border-radius: 3px; background: var(--line); font: 12px ui-monospace, monospace; }
summary { width: fit-content; margin: 4px 0; color: var(--soft); font-size: 13px; cursor: pointer; }
.hint, .scope, .facts, .remark { color: var(--soft); }
.hint, .name, .facts { font-size: 13px; }
.warning { color: var(--tone); font-weight: 600; }
.headline { margin-top: 8px; font-size: 16px; }
.state { padding: 1px 10px; border-radius: 12px; background: var(--tone); color: var(--paper); font-weight: 600; }

.figures { display: flex; flex-wrap: wrap; gap: 10px; margin: 16px 0 0; }
.figures > div { display: flex; flex: 1 1 120px; flex-direction: column-reverse; justify-content: start;
  padding: 8px 14px; border-radius: 6px; background: var(--panel); }
dt { color: var(--soft); font-size: 13px; }
dd { margin: 0; color: var(--tone); font-size: 22px; font-weight: 650; white-space: nowrap; }

.chart { position: relative; margin-top: 8px; padding-right: 20px; isolation: isolate; }
.row { display: grid; grid-template-columns: minmax(0, 36fr) minmax(0, 13fr) minmax(0, 51fr); align-items: center; }
.row > :not(.track) { padding-right: 10px; }
.track { position: relative; min-height: 20px; }
.track > .hint { padding-left: 6px; }
.axis { position: sticky; top: 0; z-index: 2; background: var(--paper); }
.axis .track span { position: absolute; translate: -50%; color: var(--soft); font-size: 12px; white-space: nowrap; }
.guides { position: absolute; inset: 20px 20px 0 0; z-index: -1; align-items: stretch; }
.guides i { position: absolute; height: 100%; border-left: 1px solid var(--line); }
.guides .pause { border: 0; background: repeating-linear-gradient(135deg, var(--line) 0 2px, transparent 2px 7px); }
.stage { padding: 6px 0; border-top: 1px solid var(--line); }
.stage > header { width: 49%; }
.stage .wide { grid-column: span 2; align-self: start; }
.number { margin-right: 8px; color: var(--soft); }
.workload { break-inside: avoid; }
.workload:hover { background: color-mix(in srgb, var(--line) 45%, transparent); }
.workload .name, .remark { padding-left: 17px; }
.workload.failed .facts { color: var(--tone); font-weight: 600; }
.remark { grid-column: 1 / 3; margin: 0 0 3px 12px; font-size: 12px; }
.bar { position: absolute; top: 4px; height: 12px; min-width: 2px; border-radius: 2px; background: var(--tone); }
.bar.failed { z-index: 1; min-width: 5px; box-shadow: 0 0 0 1px var(--paper), 0 0 0 2.5px var(--ink); }
.band { min-height: 0; }
.band .bar { top: calc(100% * var(--lane) / var(--lanes)); height: max(1px, 100% / var(--lanes) - 2px);
  border-right: 1px solid color-mix(in srgb, var(--paper) 60%, transparent); border-radius: 0; }

.budgets { display: grid; grid-template-columns: repeat(auto-fill, minmax(240px, 1fr)); gap: 10px; margin-top: 8px; }
figure { display: grid; grid-template: 1fr 56px auto / auto 1fr; gap: 0 6px; margin: 0; padding: 8px 12px;
  border-radius: 6px; background: var(--panel); break-inside: avoid; }
figcaption { display: flex; grid-column: span 2; flex-direction: column; margin-bottom: 10px; }
figcaption .name { font-weight: 600; }
.verdict { color: var(--tone); font-size: 12px; }
.levels, .times { display: flex; justify-content: space-between; color: var(--soft); font-size: 11px; }
.levels { flex-direction: column; margin: -8px 0; text-align: right; white-space: nowrap; }
.times { grid-column: 2; margin-top: 2px; }
svg { width: 100%; height: 56px; overflow: visible; }
path { fill: none; vector-effect: non-scaling-stroke; }
.area { fill: var(--tone); opacity: 0.13; }
.ready { stroke: var(--tone); stroke-width: 2; }
.minimum { stroke: var(--ink); stroke-width: 1.2; stroke-dasharray: 4 3; }

.reason { margin-top: 8px; padding: 8px 14px; border-left: 3px solid var(--tone); background: var(--panel); }
.reason h3, .reason em { color: var(--tone); }
.reason li { display: grid; grid-template-columns: minmax(0, 36fr) minmax(0, 64fr); gap: 0 12px; padding: 3px 0;
  font-size: 13px; break-inside: avoid; }
.columns { columns: 340px; }

@media (max-width: 700px) {
  main { padding: 16px; }
  .row { grid-template-columns: minmax(0, 2fr) minmax(0, 1fr); }
  .track, .reason li > * { grid-column: 1 / -1; }
  .stage > header { width: auto; }
  .guides, .axis .track span:nth-child(even) { display: none; }
}
`;
