/** What the user can say on a page: that a verdict was wrong, of an author, or where comments are. */

import type { Standing } from "../core/site-rules.js";
import { verdictsOf } from "../core/verdict.js";
import type { Aim, Outcome, View, Word } from "../protocol.js";
import { Bar, type Offers } from "./bar.js";
import { exampleFrom } from "./example.js";
import { tell } from "./notes.js";
import { Pointing, type Finding } from "./pointing.js";
import { subjectOf, type Memo, type Post } from "./post.js";

const PROMPTS: Record<Aim, string> = {
  example: "Click the text of one comment.",
  missed: "Click the post that should be covered.",
};

export interface FeedbackHost {
  readonly view: View;
  setView(view: View): void;
  postAt(element: Element): Post | undefined;
  redrawText(memo: Memo): void;
}

export class Feedback {
  readonly #bar: Bar;
  #pointing: Pointing | undefined;

  constructor(
    private readonly host: FeedbackHost,
    announce: (words: string) => void,
  ) {
    this.#bar = new Bar(announce);
  }

  /** The post should not be covered. Every rule that applies to it learns from that. */
  wrong(memo: Memo): void {
    const { rules } = this.host.view;
    const tripped = verdictsOf(rules, memo).flatMap(({ judged }) => judged?.question ?? []);
    memo.said = Object.fromEntries(rules.map(({ question }) => [question, false]));
    void this.#correct(memo, tripped, false);
  }

  setStanding(name: string, standing: Standing | undefined): void {
    const words = standing
      ? `${name} is always ${standing} on this site. The options can undo that.`
      : `${name} is judged like anyone else.`;
    void this.#say({ type: "author", name, standing }, words);
  }

  /** Without an aim, pointing ends. */
  point(aim: Aim | null): void {
    this.#pointing?.stop();
    if (!aim) return;
    const find = (pointed: Element) =>
      aim === "example" ? this.#findExample(pointed) : this.#findMissed(pointed);
    const done = () => void tell({ type: "pointed" });
    this.#pointing = new Pointing(this.#bar, done, PROMPTS[aim], find);
  }

  stop(): void {
    this.point(null);
    this.#bar.hide();
  }

  #findExample(pointed: Element): Finding {
    const found = exampleFrom(pointed);
    if (!found) return { words: `No comment is there. ${PROMPTS.example}` };
    const { example, bodies } = found;
    const follow = () =>
      void this.#say({ type: "example", example }, "This site now follows your example.");
    return {
      words: `${bodies.length === 1 ? "1 comment is" : `${bodies.length} comments are`} like it.`,
      elements: bodies,
      offers: [["Read only these on this site", follow]],
    };
  }

  #findMissed(pointed: Element): Finding {
    const post = this.host.postAt(pointed);
    if (!post) {
      return { words: "No post was found there. If it is one, use “Point at a comment” first." };
    }
    const { memo, found, parts } = post;
    const shown = this.host.view.authors.find(
      ({ name, standing }) => name === found.author && standing === "shown",
    );
    if (shown) {
      const judge = this.setStanding.bind(this, shown.name, undefined);
      return {
        words: `${shown.name} is always shown.`,
        offers: [["Judge their posts again", judge]],
      };
    }
    const rules = this.host.view.rules.filter(({ pictures }) => pictures === memo.isPicture);
    const offers: Offers = rules.map(({ name, question }) => [
      name,
      () => {
        [memo.said, memo.revealed] = [{ ...memo.said, [question]: true }, false];
        void this.#correct(memo, [question], true);
      },
    ]);
    if (found.author) {
      offers.push([
        `Always cover ${found.author}`,
        this.setStanding.bind(this, found.author, "covered"),
      ]);
    }
    return {
      words: "Which rule missed it?",
      elements: parts.map(({ element }) => element),
      offers,
    };
  }

  async #correct(memo: Memo, questions: string[], applies: boolean): Promise<void> {
    this.host.redrawText(memo);
    const scores = Object.fromEntries(questions.map((one) => [one, memo.scores[one] ?? 0]));
    const word = { ...subjectOf(memo), scores, applies, model: this.host.view.model };
    const words = memo.isPicture
      ? "Correction stored."
      : "Correction stored, with the post's text, on this device. The options can clear it.";
    // From now on the view has the correction, and drops it if the user forgets it.
    if (await this.#say({ type: "wrong", ...word }, words)) memo.said = {};
  }

  /** Returns whether it was stored. */
  async #say(word: Word, confirmation: string): Promise<boolean> {
    const outcome = (await tell(word)) as Outcome | undefined;
    if (!outcome || outcome === "private") {
      this.#bar.show(
        outcome ? "Nothing is stored from a private window." : "That could not be stored.",
      );
      return false;
    }
    this.host.setView(outcome);
    this.#bar.show(confirmation);
    return true;
  }
}
