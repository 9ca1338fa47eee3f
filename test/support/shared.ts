import { existsSync } from "node:fs";
import path from "node:path";
import { ROOT } from "../../scripts/toolchain/programs.js";

const MANIFESTS = path.join(ROOT, "..", "shared", "manifests");

/** Other projects' manifests are read in place, and are not part of this repository. */
export const sharedManifest = (file: string) => path.join(MANIFESTS, file);

/** For `describe.skipIf`. */
export const lacksSharedManifests = !existsSync(MANIFESTS);

if (lacksSharedManifests) console.warn(`Skipping the tests that read ${MANIFESTS}, which is absent.`);
