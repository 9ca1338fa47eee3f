import { mkdir } from "node:fs/promises";
import path from "node:path";
import { ensureTool } from "../../../scripts/toolchain/install.js";

export interface Recipe {
  /** Changes whenever the result would. */
  version: string;
  files: string[];
  /** The program that makes them. */
  needs: string;
  takes: string;
}

/** A folder in the tool cache, which `make` fills once. */
export function cached(name: string, recipe: Recipe, make: (folder: string) => Promise<unknown>): Promise<string> {
  const { version, files, needs, takes } = recipe;
  const run = async (prefix: string): Promise<void> => {
    const folder = path.join(prefix, "bin");
    await mkdir(folder, { recursive: true });
    await make(folder);
  };
  return ensureTool(name, { version, binaries: files, steps: [{ needs: [needs], run }], takes, byHand: needs });
}
