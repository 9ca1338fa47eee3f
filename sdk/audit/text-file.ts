import { closeSync, openSync, readSync } from "node:fs";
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
class Chunks {
  readonly #chunks: Buffer[] = [];
  #size = 0;

  /** Whether there is room for more. */
  add(chunk: Buffer): boolean {
    this.#chunks.push(chunk);
    return (this.#size += chunk.length) <= LARGEST_FILE;
  }

  textOf(file: string): string {
    if (this.#size <= LARGEST_FILE) return decodeText(Buffer.concat(this.#chunks));
    throw new InputError(
      `${displayName(file)}: is larger than ${LARGEST_FILE / MEBIBYTE} MiB; split it into several files`,
    );
  }
}

export function readFileText(file: string): string {
  const chunks = new Chunks();
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, "r");
    const buffer = Buffer.allocUnsafe(64 * 1024);
    let length: number;
    do length = readSync(descriptor, buffer);
    while (length > 0 && chunks.add(Buffer.from(buffer.subarray(0, length))));
  } catch (error) {
    throw unreadable(file, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
  return chunks.textOf(file);
}

/** "-" is standard input. It may be set not to block, and so can only be read as a stream. */
export async function readText(file: string): Promise<string> {
  if (file !== STANDARD_INPUT) return readFileText(file);
  const chunks = new Chunks();
  try {
    for await (const chunk of process.stdin) if (!chunks.add(chunk as Buffer)) break;
  } catch (error) {
    throw unreadable(file, error);
  }
  return chunks.textOf(file);
}
