import { createReadStream } from "node:fs";
import { InputError, messageOf } from "../model/errors.ts";
import { decodeText } from "../model/text.ts";

export const STANDARD_INPUT = "-";
export const MEBIBYTE = 2 ** 20;
export const LARGEST_FILE = 32 * MEBIBYTE;

export function displayName(file: string): string {
  return file === STANDARD_INPUT ? "(standard input)" : file;
}

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  EACCES: "permission is denied",
  EISDIR: "it is a folder",
};

export function unreadable(file: string, error: unknown): InputError {
  const cause = CAUSES[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error);
  return new InputError(`${displayName(file)}: cannot be read: ${cause}`);
}

/** A pipe has no size to ask for, so reading stops as soon as the limit is passed. */
export async function readText(file: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of file === STANDARD_INPUT ? process.stdin : createReadStream(file)) {
      size += (chunk as Buffer).length;
      if (size > LARGEST_FILE) break;
      chunks.push(chunk as Buffer);
    }
  } catch (error) {
    throw unreadable(file, error);
  }
  if (size > LARGEST_FILE) {
    throw new InputError(
      `${displayName(file)}: is larger than ${LARGEST_FILE / MEBIBYTE} MiB; split it into several files`,
    );
  }
  return decodeText(Buffer.concat(chunks));
}
