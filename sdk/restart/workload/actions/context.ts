import type { Editor } from "../editor.ts";
import type { State } from "../machine/state.ts";
import type { Action, Answer } from "../machine/transition.ts";
import type { StageContext } from "../observer.ts";

/** What an action is performed with. */
export interface ActionContext extends Pick<StageContext, "run" | "situation"> {
  editor: Editor;
  state: State;
}

export type Handler<Type extends Action["type"]> = (
  context: ActionContext,
  action: Extract<Action, { type: Type }>,
) => Promise<Answer | undefined>;
