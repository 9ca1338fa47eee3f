import type { Lifecycle } from "../host/lifecycle.ts";

/**
 * Fails an update with its message, and so is never stored. An error of the program's would also fail a `destroy` or a
 * `refresh` that runs the program, whereas those create nothing.
 */
export const refusal: Lifecycle<{ message: string }> = {
  check: (inputs) => inputs,
  diff: () => Promise.resolve("update"),
  create: ({ message }) => Promise.reject(new Error(message)),
  update: (_, { message }) => Promise.reject(new Error(message)),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};
