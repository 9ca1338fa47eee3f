import type { LiveRun } from "../../context.ts";
import type { Editor } from "../editor.ts";
import type { State } from "../machine/state.ts";
import type { Action, Answer } from "../machine/transition.ts";
import type { Setting } from "../observer.ts";

/** What an action is performed with. */
export interface Scene {
  run: LiveRun;
  situation?: Setting["situation"];
  editor: Editor;
  state: State;
}

export type Performer<Type extends Action["type"]> = (
  scene: Scene,
  action: Extract<Action, { type: Type }>,
) => Promise<Answer | undefined>;
