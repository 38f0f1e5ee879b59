/** The playground: connects its panels, and asks again whenever the request or the model changes. */

import type { Decider } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { ask, clearAnswers } from "./asking.js";
import type { Choice } from "./choice.js";
import { showCopyable } from "./copying.js";
import { find } from "./dom.js";
import { showMessages } from "./editor.js";
import { hasLink, takeLink, type Linked } from "./link.js";
import { manageModel } from "./model.js";
import { setUpPage } from "./page.js";
import { askedOf, checkRow, type Row } from "./questions.js";
import { readRequest, setUpRequest } from "./request.js";
import { restore, warn } from "./saved.js";
import { fitInUse, follow, setUpTeaching } from "./teach.js";

let decider: Decider | undefined;
let choice: Choice | undefined;

function update(): void {
  void askAgain();
}

function askAgain(): Promise<void> {
  const { state, questions, pictures: images } = readRequest();
  const rows = questions.map(checkRow);
  const onRows = (judged: Row[]) => {
    showMessages(judged);
    follow(decider, askedOf(judged));
    showCopyable({ state, images, asked: askedOf(judged), choice, fit: fitInUse() }, questions);
  };
  onRows(rows);
  return ask({ decider, state, images, rows, onRows });
}

function onReplace(): void {
  clearAnswers(readRequest().questions.map(checkRow));
  const answering = askAgain();
  // In one column the answers lie below the state, and may be off the screen.
  const box = (selector: string) => find(HTMLElement, selector).getBoundingClientRect();
  if (box("#results").top < box("#subject").bottom) return;
  const reveal = () => {
    find(HTMLElement, "#answers").scrollIntoView({ block: "nearest" });
  };
  reveal();
  const position = scrollY;
  // A long verdict can make the answers taller. A user who has scrolled meanwhile is left alone.
  void answering.then(() => {
    if (scrollY === position) reveal();
  });
}

function readLink(): Linked | undefined {
  try {
    return hasLink() ? takeLink() : undefined;
  } catch (error) {
    warn(`The link cannot be opened, because ${messageOf(error)}.`);
    return undefined;
  }
}

setUpPage();
// Pasting a link into the address bar of this page changes only the fragment, and loads nothing.
onhashchange = () => {
  if (hasLink()) location.reload();
};
const saved = await restore();
const linked = readLink();
const request = linked && { state: linked.state, questions: linked.questions, pictures: [] };
setUpRequest(saved, request, { onEdit: update, onReplace });
setUpTeaching(saved, update);
update();
find(HTMLElement, "main").hidden = false;

await manageModel(saved, linked?.choice, (loaded, chosen) => {
  [decider, choice] = [loaded, chosen];
  update();
});
