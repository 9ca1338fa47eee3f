import semver from "semver";
import { z } from "zod";

/** The release that the objects and the policy schemas were written for. */
export const DEFAULT_VERSION = "v1.7.4";
export const DEFAULT_RELAY_VERSION = "v1.4.10";

export const releaseTag = z
  .string()
  .refine((tag) => /^v?\d+\.\d+\.\d+(?:-rc\d+)?$/.test(tag) && semver.valid(tag) !== null, {
    error: `expected a release such as "${DEFAULT_VERSION}"; "latest" and "stable" change without a preview`,
    abort: true,
  })
  .overwrite((tag) => tag.replace(/^v?/, "v"));

export const version = releaseTag
  .refine((tag) => atLeast(tag, "1.4.0"), { error: "is too old for this package; use v1.5.3 or later", abort: true })
  .refine(
    (tag) => semver.gte(tag, "1.5.3"),
    "the controller of v1.4.0 to v1.5.2 restarts every unannotated pod at once, by itself; use v1.5.3 or later",
  );

/** A release candidate counts as its release. */
export function atLeast(tag: string, release: string): boolean {
  return semver.gte(tag, `${release}-0`);
}
