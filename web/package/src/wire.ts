/** Requests and responses of the System One API, with answers typed by their questions. */

export type JsonValue = string | number | boolean | null | JsonObject | readonly JsonValue[];

export interface JsonObject {
  readonly [key: string]: JsonValue | undefined;
}

/** Text, or data that the model reads as indented JSON. */
export type Content = string | JsonObject | readonly JsonValue[] | null;

/** Content, or any object with `toJSON`, so that questions built by TypeSafe's SDK are accepted. */
export type Entry = Content | object;

export interface NoulQuestion {
  readonly type: "noul";
  readonly instructions?: Entry;
  readonly criteria?: { readonly true?: Entry; readonly false?: Entry } | null;
}

export interface ChoiceQuestion<Option extends string = string> {
  readonly type: "choice";
  readonly instructions?: Entry;
  /** Descriptions by option. A `Map` keeps names such as `"10"` and `"2"` in their order. */
  readonly criteria: Readonly<Record<Option, Entry>> | ReadonlyMap<Option, Entry>;
}

export interface ScoreQuestion<Levels extends readonly Entry[] = readonly Entry[]> {
  readonly type: "score";
  readonly instructions?: Entry;
  /** The levels, lowest first. */
  readonly criteria: Levels;
}

export type Question = NoulQuestion | ChoiceQuestion | ScoreQuestion;

export type Questions = Readonly<Record<string, Question>>;

/** The instances of a global class. A project without that class's types gets no error. */
type Global<Name extends string> =
  typeof globalThis extends Record<Name, { prototype: infer Instance }> ? Instance : never;

/** A PNG, JPEG, WebP or GIF file, which a string holds as base64 or a data URI; or pixels. */
export type ImageInput =
  | string
  | Blob
  | Uint8Array
  | ArrayBuffer
  | Global<"ImageData">
  | Global<"ImageBitmap">
  | Global<"HTMLCanvasElement">
  | Global<"OffscreenCanvas">;

export interface SystemOneRequest<Asked extends Questions = Questions> {
  /** What the questions are about. Only a version 2 model takes a request without a state. */
  readonly state?: Content;
  /** Up to four images, which the model sees before the state. The model needs a vision tower. */
  readonly images?: readonly ImageInput[];
  readonly questions: Asked;
  /** Accepted for compatibility with the HTTP API. The loaded model answers. */
  readonly model?: string;
}

export interface NoulAnswer {
  type: "noul";
  /** The probability of yes. */
  noul: number;
}

export interface ChoiceAnswer<Option extends string = string> {
  type: "choice";
  /** The most probable option. */
  choice: Option;
  probabilities: Record<Option, number>;
  /** 0 when all options are equally likely, 1 when one is certain. */
  confidence: number;
}

export interface ScoreAnswer<Level extends string = string> {
  type: "score";
  /** The expected level, counted from 0. */
  score: number;
  legend: Record<Level, Content>;
  probabilities: Record<Level, number>;
  /** 0 when the mass sits at both ends of the scale, 1 when it sits at one level. */
  confidence: number;
}

export type Answer = NoulAnswer | ChoiceAnswer | ScoreAnswer;

type OptionOf<Criteria> =
  Criteria extends ReadonlyMap<infer Option extends string, Entry>
    ? Option
    : `${Extract<keyof Criteria, string | number>}`;

type LevelOf<Levels extends readonly Entry[]> = number extends Levels["length"]
  ? string
  : Extract<keyof Levels, `${number}`>;

export type AnswerTo<Asked extends Question> = Asked extends NoulQuestion
  ? NoulAnswer
  : Asked extends ScoreQuestion<infer Levels>
    ? ScoreAnswer<LevelOf<Levels>>
    : ChoiceAnswer<OptionOf<Asked["criteria"]>>;

export interface SystemOneResponse<Asked extends Questions = Questions> {
  model: string;
  answers: { -readonly [Name in keyof Asked]: AnswerTo<Asked[Name]> };
  usage: { input_tokens: number; output_tokens: number };
  /** Present when the state or some questions were cut to fit the model's window. */
  truncated?: { state: boolean; questions: string[] };
  /** Present when the model has a fit: the questions whose answers it corrected. */
  fitted?: string[];
  /** Present with a policy that has rules: what each says to do, by the rule's name. */
  decisions?: Record<string, "act" | "note" | "ignore">;
  /** Present with a policy that routes: each question's top option, or null if a person should decide. */
  routes?: Record<string, string | null>;
  /** From the call to the answer, including any wait for earlier calls. */
  latency_ms: number;
}
