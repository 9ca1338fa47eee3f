import { hasUnknowns } from "./host/lifecycle.ts";

export const SUPPOSING_COMPLETE =
  "How an earlier wave ends is not known until the update. This plan assumes that it completes.";

/** The settings without the waves that a preview does not know, which are those that the update will run. */
export function supposingComplete<Settings extends { after?: unknown[] }>(settings: Settings): Settings {
  const { after } = settings;
  return { ...settings, after: Array.isArray(after) ? after.filter((wave) => !hasUnknowns(wave)) : undefined };
}
