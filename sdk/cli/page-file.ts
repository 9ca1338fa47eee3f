import { writeFile } from "node:fs/promises";
import { InputError, messageOf } from "../model/errors.ts";

/** Carries out `--html`, if it was given. */
export async function writePage(file: string | undefined, render: () => string): Promise<void> {
  if (file === undefined) return;
  await writeFile(file, render()).catch((error: unknown) => {
    throw new InputError(
      `--html: the page cannot be written (${messageOf(error)}); name a file in a folder that exists`,
    );
  });
}
