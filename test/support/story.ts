import { test, type TestOptions } from "vitest";

export interface StepContext {
  /** Runs when this step ends, last first. Vitest's `onTestFinished` would wait for the steps that follow in one test. */
  afterStep(action: () => unknown): void;
}

const STEP_TIMEOUT_MS = 300_000;

type Body = (context: StepContext) => unknown;

/**
 * Gives a `test` for tests that build on each other, such as the updates of one stack. Each is a step of the story, and
 * first takes the earlier steps that have not yet been taken. So any step passes alone and in any order, and each is
 * taken only once. Vitest runs the body of a `describe` after the code around it, so keep all steps at one depth.
 */
export function story(stepTimeout = STEP_TIMEOUT_MS) {
  let takeSoFar = async (): Promise<void> => {};
  let timeoutSoFar = 0;

  function step(title: string, body: Body, options: Pick<TestOptions, "skip" | "timeout"> = {}): void {
    if (options.skip) return test.skip(title);
    const takeEarlier = takeSoFar;
    let taken: Promise<void> | undefined;
    const take = () => (taken ??= withCleanUp(body));
    const blame = (cause: unknown) => Promise.reject(new Error(`The earlier step "${title}" failed.`, { cause }));
    takeSoFar = () => takeEarlier().then(() => take().catch(blame));
    timeoutSoFar += options.timeout ?? stepTimeout;
    test(title, { timeout: timeoutSoFar }, () => takeEarlier().then(take));
  }

  /** A step that is left out unless `condition` holds. The steps after it must pass either way. */
  step.runIf = (condition: unknown) => (title: string, body: Body, options?: Pick<TestOptions, "timeout">) =>
    step(title, body, { ...options, skip: !condition });
  return step;
}

async function withCleanUp(body: Body): Promise<void> {
  const actions: (() => unknown)[] = [];
  try {
    await body({ afterStep: (action) => actions.unshift(action) });
  } finally {
    for (const action of actions) await action();
  }
}
