import { describe, expect } from "vitest";
import { story } from "../../support/story.ts";

describe("a story, shuffled", { shuffle: true }, () => {
  const step = story();
  const taken: string[] = [];

  for (const count of [0, 1, 2, 3, 4]) {
    step(`takes step ${count} once, after the earlier steps and their clean-up`, ({ afterStep }) => {
      expect(taken).toEqual(Array.from({ length: count }, (_, at) => [`step ${at}`, `clean-up ${at}`]).flat());
      afterStep(() => taken.push(`clean-up ${count}`));
      taken.push(`step ${count}`);
    });
  }
});
