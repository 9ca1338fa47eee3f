export interface Result {
  what: string;
  ours: string;
  peer?: string;
  goal?: string;
  met?: boolean;
}

/** Yields each result as soon as it has it. Throws if what it measured did not do its job. */
export type Row = (options: { quick: boolean }) => AsyncIterable<Result>;

export const time = (ms: number) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);
export const size = (bytes: number) =>
  bytes < 2 ** 20 ? `${(bytes / 2 ** 10).toFixed(1)} KiB` : `${Math.round(bytes / 2 ** 20)} MiB`;
export const count = (number: number) => number.toLocaleString("en");

export const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);
export const mean = (numbers: number[]) => sum(numbers) / numbers.length;
export const median = (numbers: number[]) => numbers.toSorted((a, b) => a - b)[Math.floor(numbers.length / 2)] ?? NaN;

/** The goal that ours is at most `factor` times the peer's. */
export function atMost(
  factor: number,
  what: string,
  { ours, peer, peerName, format }: { ours: number; peer: number; peerName: string; format(value: number): string },
): Result {
  return {
    what,
    ours: `${format(ours)} (${(ours / peer).toFixed(2)}×)`,
    peer: `${peerName}: ${format(peer)}`,
    goal: `at most ${factor}×`,
    met: ours <= factor * peer,
  };
}

/** The same for times that were taken in turns: their means, and the standard error of the rounds' ratios. */
export function inPairs(factor: number, what: string, ours: number[], peer: number[], peerName: string): Result {
  const result = atMost(factor, what, { ours: mean(ours), peer: mean(peer), peerName, format: time });
  const ratios = ours.map((each, round) => each / peer[round]!);
  if (ratios.length < 3) return result;
  const variance = sum(ratios.map((ratio) => (ratio - mean(ratios)) ** 2)) / (ratios.length - 1);
  const error = Math.sqrt(variance / ratios.length).toFixed(2);
  return { ...result, ours: result.ours.replace(")", ` ± ${error}, of ${ratios.length})`) };
}
