/** What `Decider.fit` and `Decider.readRows` take and give. */

import type { CallOptions } from "./types.js";
import type { AnswerTo, Content, JsonValue, Questions } from "./wire.js";

export interface Example<Asked extends Questions = Questions> {
  readonly state: Content;
  /**
   * By question: yes or no, an option's name, or a level's text or number. A whole answer of another
   * model is a label too. A question may be left out.
   */
  readonly labels: {
    readonly [Name in keyof Asked]?: string | number | boolean | AnswerTo<Asked[Name]> | null;
  };
}

export interface FitRequest<Asked extends Questions = Questions> {
  readonly questions: Asked;
  readonly examples: readonly Example<NoInfer<Asked>>[];
  /**
   * Takes the examples for corrections of wrong yes/no answers, of which one is enough. Nothing is
   * held out, so the report has no figures.
   */
  readonly refine?: {
    /** Varied texts whose answers should stay as they are. A few dozen will do. */
    readonly anchors: readonly string[];
    /** The text of the fit that gave the wrong answers. The result includes its correction. */
    readonly from?: string;
    /** The probability from which an answer counts as yes. The default is 0.5. */
    readonly threshold?: number;
    /** How far a correction reaches, from 0.01 to 100. The default is 1. */
    readonly strength?: number;
  };
}

export interface FitOptions extends CallOptions {
  onProgress?: (progress: FitProgress) => void;
}

export interface FitProgress {
  /** `read` counts the examples that the model has run over. `learn` follows, and counts to 100. */
  phase: "read" | "learn";
  done: number;
  total: number;
}

export interface FitResult {
  /** The text of the fit's file, for the load option `fit`, for `useFit` or for `--fit`. */
  file: string;
  report: FitReport;
}

/** As `decider-wgpu fit --json` prints it. */
export interface FitReport {
  /** The model's identity once this fit is applied. */
  model: { id: string; name: string; quant: string };
  /** How many examples were cut to fit the model's window. */
  truncated_rows: number;
  /** The examples that the model refused, by their index. */
  left_out: { example: number; reason: string }[];
  questions: QuestionFit[];
}

/** What fitting did for one question. Every figure is measured on held-out examples. */
export interface QuestionFit {
  question: string;
  /** How many examples have a label for this question. */
  rows: number;
  /** How many distinct states the labelled examples have. */
  states: number;
  /** How many of the labels are another model's answers. */
  distilled_rows: number;
  /** The fit changes this question's answers only if the verdict is `corrected`. */
  verdict: "corrected" | "no_gain" | "too_few_rows" | "one_label";
  before: FitFigures;
  after: FitFigures;
  /** Whether more examples would help. */
  more_rows: "likely" | "unlikely" | "unknown";
  /** The options that no example has. */
  untaught: string[];
  /** The verdict and the advice as sentences, to show to a person. */
  remarks: string[];
}

export interface FitFigures {
  accuracy: Estimate | null;
  /** The expected calibration error. */
  ece: Estimate | null;
  /** The accuracy on the examples whose labels are another model's answers. */
  agreement: Estimate | null;
}

/** A value with its 95% interval. */
export interface Estimate {
  value: number;
  low: number;
  high: number;
}

/** The rows of a file. */
export interface Table {
  /** A table's header, or the fields of the first row. */
  columns: string[];
  rows: Record<string, JsonValue>[];
  /** Where each row begins in the file, from 1. */
  lines: number[];
  /** What was assumed about the file, and which bad rows were left out. */
  notices: string[];
}
