/**
 * Chooses the pieces of a page that are posts. A short reply looks like a label and a signature
 * looks like a reply, so pieces are judged by kind: the pieces that have the same part in each post.
 * The kind that says the most takes each post's byline, and lesser kinds around it are trim.
 */

import { isAuthor, isGuess, leadingName, Rank } from "./bylines.js";
import { Holds } from "./holds.js";
import { Means } from "./names.js";
import type { Outline } from "./outline.js";
import type { Piece } from "./pieces.js";
import { Grade, type Place } from "./place.js";
import type { Candidate } from "./survey.js";

/** Beyond this length one piece adds no more to its kind's weight, so no article outweighs a thread. */
const MAX_WEIGHT = 300;
/** A lone, titled text that is longer than this is taken for an article. */
const MAX_LONE_CHARACTERS = 2000;
/** How near its author a lone text must be, when nothing else says that it is a post. */
const MAX_LONE_FORKS = 2;
/** The share of a kind's pieces that must be labels for all of them to be taken as such. */
const LABEL_SHARE = 0.8;
/** Ranks, subjects and the like are shorter than this on average. */
const MAX_SLIGHT_CHARACTERS = 60;
const PIECES_PER_STEP = 200;

export interface Chosen {
  pieces: [Piece, ...Piece[]];
  place: Place;
  author: string | undefined;
}

class Kind {
  readonly members: Candidate[] = [];
  readonly #texts = new Set<string>();
  /** Its pieces' bylines. Several show that the kind is repeated, however its posts are nested. */
  readonly bylines = new Set<object>();
  #weight = 0;
  #length = 0;
  #labels = 0;
  #counts = 0;
  grade = Grade.none;

  constructor(readonly key: string) {}

  add(candidate: Candidate): void {
    const { piece, place } = candidate;
    this.members.push(candidate);
    if (place.byline) this.bylines.add(place.byline);
    this.grade = Math.max(this.grade, place.grade);
    this.#length += piece.length;
    if (piece.isLabel) this.#labels++;
    if (piece.isLabel && /\d/.test(piece.sample)) this.#counts++;
    if (speaks(candidate) && !this.#texts.has(piece.sample)) {
      this.#weight += Math.min(piece.speech, MAX_WEIGHT);
    }
    this.#texts.add(piece.sample);
  }

  /** How much it says, without repetition. Names count for much, and trim comes last. */
  get weight(): number {
    const isTrim = this.members[0]?.place.isTrim;
    return (this.#weight * (1 + this.grade) ** 2) / (this.isLabels ? 5 : 1) / (isTrim ? 1000 : 1);
  }

  get isLabels(): boolean {
    return this.#labels >= LABEL_SHARE * this.members.length;
  }

  /** Whether its pieces are labels, or are always short beside those of a body's kind. */
  isSlighterThan(body: Kind): boolean {
    const { length } = this.members;
    const [own, other] = [this.#length / length, body.#length / body.members.length];
    return this.isLabels || (length > 2 && own < MAX_SLIGHT_CHARACTERS && own * 3 < other);
  }

  /** Whether its pieces are counts or dates, or one label over and over. */
  get isFormulaic(): boolean {
    const { length } = this.members;
    const repeats = length > 2 && this.#texts.size === 1;
    return this.isLabels && length > 1 && (this.#counts >= LABEL_SHARE * length || repeats);
  }
}

function speaks({ piece, place }: Candidate): boolean {
  return piece.speech > 0 && !place.isCaption;
}

/** Where a tag or a role says that an element is a post, its later classes are only its state. */
function templateOf({ isPost, tag, means, classes, signature }: Outline): string {
  return isPost ? `${tag} ${means} ${classes.split(" ", 1).join()}` : signature;
}

/** Makes one choice after another for a page, and remembers which kinds have been posts on it. */
export class Chooser {
  /** A list that shows only what is in sight may be down to one post, which is still a post. */
  readonly #proven = new Set<string>();

  *choose(candidates: Candidate[]): Generator<undefined, Chosen[]> {
    const kinds = new Map<string, Kind>();
    for (const [at, candidate] of candidates.entries()) {
      const kind = kinds.get(candidate.kind) ?? new Kind(candidate.kind);
      kinds.set(kind.key, kind);
      kind.add(candidate);
      if (at % PIECES_PER_STEP === 0) yield;
    }
    const examples = candidates.filter(
      (one) => one.place.example && (one.place.example === one.piece.node || speaks(one)),
    );
    if (examples.length) return yield* gather(candidates, new Set(examples), undefined);

    const ranked = [...kinds.values()].sort((a, b) => b.weight - a.weight);
    const contest = new Contest();
    for (const kind of ranked) {
      const isProven = this.#proven.has(kind.key);
      const taken = contest.enter(kind, (one) => isPost(one, kind, contest, isProven));
      if (taken > 1 && kind.bylines.size > 1 && !kind.isLabels) this.#proven.add(kind.key);
      yield;
    }
    const sure = contest.chosen.size;
    for (const kind of ranked) {
      if (kind.members.length > 2 * sure) contest.enter(kind, (one) => mayBePost(one, kind, sure));
      yield;
    }
    return yield* gather(candidates, contest.chosen, kinds);
  }
}

/** Kinds enter it from the weightiest down, and take the bylines and posts that are still free. */
class Contest {
  readonly chosen = new Set<Candidate>();
  /** The templates of the posts that have been taken. */
  readonly units = new Set<string>();
  /** Whether a kind with several posts has been chosen. */
  hasThread = false;
  readonly #owners = new Map<object | undefined, Kind>();

  /** If some of the kind's pieces pass the test, its other pieces are posts too. Returns how many. */
  enter(kind: Kind, test: (candidate: Candidate) => boolean): number {
    const free = kind.members.filter((one) => !this.chosen.has(one) && !this.#loses(one, kind));
    // A kind that mostly loses is trim even where it wins, as under a post that is only a picture.
    if (free.length * 2 < kind.members.length || !free.some(test)) return 0;
    const taken = free.filter((one) => {
      const { byline, unit, isRepeated, isListed } = one.place;
      return Boolean(byline ?? unit) || isRepeated === true || isListed === true || test(one);
    });
    for (const candidate of taken) {
      const { byline, unit } = candidate.place;
      this.chosen.add(candidate);
      for (const claim of [byline, unit]) {
        if (claim && !this.#owners.has(claim)) this.#owners.set(claim, kind);
      }
      if (unit?.classes) this.units.add(templateOf(unit));
    }
    this.hasThread ||= taken.length > 1;
    return taken.length;
  }

  /** When two kinds could each be the body, both are judged, since a missed post is the worse error. */
  #loses(candidate: Candidate, kind: Kind): boolean {
    const { byline, unit, isTrim, grade } = candidate.place;
    const owner = this.#owners.get(byline) ?? this.#owners.get(unit);
    if (!owner) return false;
    if (isTrim || !speaks(candidate)) return true;
    const hasOwnAuthor = isAuthor(byline) && !this.#owners.has(byline);
    if (kind.isSlighterThan(owner)) return !(hasOwnAuthor && grade > Grade.none);
    return !hasOwnAuthor && !owner.isLabels && owner.grade > kind.grade;
  }
}

/** The test for a piece whose byline no weightier kind has taken. */
function isPost(candidate: Candidate, kind: Kind, contest: Contest, isProven: boolean): boolean {
  const { piece, place } = candidate;
  const { byline, unit, named, grade } = place;
  const isSigned = isAuthor(byline);
  const isRepeated = place.isRepeated === true || kind.bylines.size > 1 || isProven;
  const holds = (what: number) => ((unit?.holds ?? 0) & what) !== 0;

  // These are the signs that it is something else.
  if (!speaks(candidate)) return grade === Grade.body && isSigned && !place.isTrim && isRepeated;
  if (place.isArticle && kind.bylines.size < 2) return false;
  if (place.isTrim) return isSigned && isRepeated && !kind.isLabels && !contest.hasThread;
  if (place.isAside && !(isSigned && named === Means.comment)) return false;
  if (kind.isFormulaic && grade === Grade.none) return false;

  // These are the signs that are enough by themselves.
  if ((isProven && byline) || (unit && contest.units.has(templateOf(unit)))) return true;
  if (place.isListed && isSigned) return true;
  if (named === Means.comment) {
    return isRepeated || byline !== undefined || (grade === Grade.body && kind.members.length > 1);
  }

  if (!isRepeated) {
    const isNamed = named !== 0 || (grade === Grade.body && piece.length < MAX_LONE_CHARACTERS);
    return isSigned && isNamed && !holds(Holds.heading);
  }
  if (!named && !isSigned && (byline?.rank === Rank.lead || contest.hasThread)) return false;
  // Recommendations have authors and dates too, under a title that leads elsewhere.
  if (holds(Holds.headline) && (!isSigned || contest.hasThread)) return false;
  if (kind.isLabels) return grade > Grade.none && (byline !== undefined || named !== 0);
  return byline !== undefined || !holds(Holds.heading);
}

/** The test for a kind that has far more pieces than the page has sure posts. */
function mayBePost(candidate: Candidate, kind: Kind, sure: number): boolean {
  const { piece, place } = candidate;
  const { byline, unit, item, named } = place;
  if (!speaks(candidate) || place.isTrim || place.isArticle || kind.isFormulaic) return false;
  const isTitled = (((unit ?? item)?.holds ?? 0) & Holds.heading) !== 0;
  if (isAuthor(byline) && kind.bylines.size > 1) {
    // A chat may be in a sidebar, and may have only short lines.
    return !isTitled && (!place.isAside || kind.bylines.size > 4);
  }
  if (place.isAside) return false;
  if (named && !sure) return !isTitled || (isAuthor(byline) && piece.length < MAX_LONE_CHARACTERS);
  if (byline && !isGuess(byline) && !sure && place.forks <= MAX_LONE_FORKS && !kind.isLabels) {
    return !isTitled && piece.length < MAX_LONE_CHARACTERS;
  }
  if (!(item ?? unit) || isTitled || kind.members.length < 2) return false;
  return (!kind.isLabels || place.isListed === true) && (!sure || byline !== undefined);
}

/** Makes posts of the chosen pieces. With `kinds`, each also takes in the rest of its body. */
function* gather(
  candidates: Candidate[],
  chosen: Set<Candidate>,
  kinds: Map<string, Kind> | undefined,
): Generator<undefined, Chosen[]> {
  const groupOf = ({ place, piece }: Candidate) => {
    if (!kinds) return place.example ?? piece;
    return (place.byline ?? place.unit) ? place.stretch : (place.item ?? place.stretch);
  };
  const groups = new Map<object, Candidate[]>([...chosen].map((one) => [groupOf(one), []]));
  yield;
  for (const candidate of candidates) groups.get(groupOf(candidate))?.push(candidate);

  const posts: Chosen[] = [];
  for (const group of groups.values()) {
    const main = group.find((one) => chosen.has(one));
    if (!main) continue;
    const hasText = group.some((one) => chosen.has(one) && !isSeparator(one));
    const isIn = (one: Candidate) =>
      !(hasText && isSeparator(one)) && (chosen.has(one) || (kinds && continues(one, main, kinds)));
    const span = group.slice(group.findIndex(isIn), group.findLastIndex(isIn) + 1);
    const [first = main.piece, ...rest] = span.map(({ piece }) => piece);
    posts.push({ pieces: [first, ...rest], place: main.place, author: undefined });
    if (posts.length % PIECES_PER_STEP === 0) yield;
  }
  nameAuthors(posts);
  return posts;
}

/** Whether it is a mark such as the colon after a name. */
function isSeparator({ piece }: Candidate): boolean {
  return piece.node.isInline && piece.length === 1 && !piece.speech;
}

/** Whether a piece beside a post's main one is more of the same text. */
function continues(other: Candidate, main: Candidate, kinds: Map<string, Kind>): boolean {
  if (other.place.isTrim || other.place.isAside !== main.place.isAside) return false;
  if (other.kind === main.kind || other.piece.node.means & Means.quote) return true;
  const isTwin = other.piece.node.signature === main.piece.node.signature;
  if (!(speaks(other) || isTwin) || other.place.grade < main.place.grade) return false;
  const [kind, mainKind] = [kinds.get(other.kind), kinds.get(main.kind)];
  if (!kind || !mainKind) return true;
  // One short line is no sign of trim where it could be a paragraph like the main one.
  const least = isTwin || main.piece.node.tag === "p" ? 2 : 1;
  const isInMost = kind.members.length >= Math.max(least, mainKind.bylines.size / 2);
  return !(isInMost && (isTwin ? kind.isLabels : kind.isSlighterThan(mainKind)));
}

/** A name that several posts could claim goes to the nearest, since the others may be replies. */
function nameAuthors(posts: Chosen[]): void {
  const nearest = new Map<object | undefined, number>();
  for (const { place } of posts) {
    nearest.set(place.byline, Math.min(place.forks, nearest.get(place.byline) ?? Infinity));
  }
  for (const post of posts) {
    if (nearest.get(post.place.byline) === post.place.forks || !post.place.byline) {
      post.author = authorAt(post.place);
    }
  }
}

export function authorAt({ byline, unit }: Place): string | undefined {
  if (isAuthor(byline)) return byline?.name;
  // A handle with nothing else to vouch for it may be a mention.
  return unit && byline && byline.rank !== Rank.handle && byline.rank !== Rank.lead
    ? leadingName(unit)
    : undefined;
}
