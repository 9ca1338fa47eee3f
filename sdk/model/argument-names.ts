/**
 * How messages name arguments. The same setting is `allowDowntime` on `StagedRestart` and `restart.allowDowntime` on
 * `KubeArmor`, and advice must name it as its reader wrote it. The caller says which, as it would choose a locale.
 */
import { AsyncLocalStorage } from "node:async_hooks";

const SDK_NAMES = {
  /** The path to the arguments, with its last dot. */
  prefix: "",
  /** The lists that keep a workload from being restarted. */
  exclusions: "`exclude`",
  /** What is said of a pod that does not meet the restart's goal. */
  missesGoal: "lacks what until asks for",
};

export type ArgumentNames = typeof SDK_NAMES;

const chosen = new AsyncLocalStorage<ArgumentNames>();

/** Every message that `work` makes, at once or later, uses these names. */
export function withArgumentNames<Result>(names: Partial<ArgumentNames>, work: () => Result): Result {
  return chosen.run({ ...SDK_NAMES, ...names }, work);
}

/** Call these three where the message is made. A constant of a module would keep its first caller's names. */
export const argumentNames = (): ArgumentNames => chosen.getStore() ?? SDK_NAMES;
export const argument = (path: string): string => argumentNames().prefix + path;
export const quotedArgument = (path: string): string => `\`${argument(path)}\``;
