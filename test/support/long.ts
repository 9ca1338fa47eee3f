import { test as always } from "vitest";

/** For a file whose tests are all too slow for every change: they run only with FULL=1. */
export const test = always.runIf(process.env.FULL);
