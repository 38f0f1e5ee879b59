/**
 * What an element's names say that it is. Nothing here knows any site: a name is read as an English
 * compound, whose last noun says what the thing is. `comment-author` is an author, and
 * `author-comment` is a comment.
 */

/** An element's meanings are a sum of these bits. */
export const Means = {
  /** A post of any sort, which may be an article. */
  post: 1 << 0,
  /** A post that a visitor wrote. */
  comment: 1 << 1,
  /** A container whose children are posts. */
  thread: 1 << 2,
  /** The text of something. */
  text: 1 << 3,
  /** The text of a post. */
  body: 1 << 4,
  /** The output of a formatter such as Markdown, all of which one person wrote. */
  formatted: 1 << 5,
  /** What a post quotes or embeds. Names and dates in it are not the post's own. */
  quote: 1 << 6,
  author: 1 << 7,
  /** The name of someone or something. */
  name: 1 << 8,
  avatar: 1 << 9,
  time: 1 << 10,
  /** What surrounds a post's body: its header, signature, counts and actions. */
  trim: 1 << 11,
  /** What surrounds a page's content: sidebars, recommendations and advertisements. */
  aside: 1 << 12,
  link: 1 << 13,
  /** An element that acts as a link or a button, which some sites wrap around a whole post. */
  control: 1 << 14,
  /** A body whose name also says that its post is a comment. */
  remark: 1 << 15,
  /** Trim that may be formatted like a body, as a signature or the preview of a reply is. */
  decoy: 1 << 16,
} as const;

/** The first pattern that matches gives the meaning. A name comes in lower case, with hyphens. */
const NOUNS: [RegExp, number][] = [
  [/(^|-)(markdown|prose|cooked|markup|rich-?text|bb-wrapper)(-body)?$|^md$/, Means.formatted],
  [
    /(comm(ent)?|reply|tweet|review|answer)-?(body|text|content|message|copy)$/,
    Means.body | Means.remark,
  ],
  [/(post|message|msg|status|chat|user)-?(body|text|content|message|copy)$/, Means.body],
  [/^(bb-?code|quote|spoiler)|quote$|(^|-)(embed|onebox|spoiler|code)$/, Means.quote],
  [/(author|user|nick|display|screen|profile|member|sender|comment)-?name$/, Means.author],
  [/(author(-text)?|user|(^|-)(nick|poster|sender|commenter|creator|by-?line))$/, Means.author],
  [/(avatar|userpic|(author|user|profile)-(photo|image|pic|picture|thumbnail))$/, Means.avatar],
  [/(^|-|post|comment)(date|time|date-?time|timestamp|time-?ago|age|published)$/, Means.time],
  [/(^|-)(comments|replies|messages|answers|reviews|chat|chat-?log)$/, Means.thread],
  [/(comment|reply|message|review)s?-?(list|tree|section)$/, Means.thread],
  [
    /(^|-)(side|side-?bar(-column|-section)?|rail|related|recommend\w*|suggest\w*|trending|promo\w*|ads?)$/,
    Means.aside,
  ],
  [/(^|-)(related|recommended|suggested|similar|popular|trending|sidebar)-\w+s$/, Means.aside],
  [/(^|-)(error|alert|flash|cookie|empty|loading|success|system)-message$/, Means.trim],
  [/(^|-)(comment|reply|tweet|review|answer)$/, Means.comment],
  [/(^|-)(message|msg)$/, Means.comment | Means.text],
  [/(^|-)(post|postbit|postcontainer|question|status)$/, Means.post],
  [/(^|-)(body|text|content)$/, Means.text],
  [/^(name|fn|by)$/, Means.name],
  [
    /signature$|(^|-)(sig|notice|respond|(comment|reply)-?form|composer)$/,
    Means.trim | Means.decoy,
  ],
  [/(header|footer|head|foot|title|profile|info|meta|metadata|stats|tagline)$/, Means.trim],
  [/(actions?|buttons|controls|toolbar|menu|reactions|likes|votes?|score|count|rank)$/, Means.trim],
  [/(^|-)(badges?|flair|tooltip|dropdown|pagination|sr-only|last-?edit(ed)?)$/, Means.trim],
  [/(^|-)(placeholder|visually-?hidden)$/, Means.trim],
];
/** These last words say nothing of what a thing is. */
const FILLER =
  /(-(wrap|wrapper|container|inner|outer|item|row|card|box|block|bar|area|line|link|node|root|view|model|renderer|div|[a-z]*\d\w*))+$/;
/** After the name of a list, these words name one of its posts. */
const MEMBER = /-(item|row|line|card|node)/;
/** What a bundler appends to make a class unique. */
const HASH = /[-_]+(?=[a-z]*(\d|[A-Z][a-z]*[A-Z\d]))[a-zA-Z\d]{5,8}$/;
/** A class that tells of a state or of one post, and not of what the element is. */
export const STATE =
  /^(is|has|with|no|not|by|show|hide|depth|level|tag|category)[-_]|--|\d{4}|(author|user)-(?!name|link|text|content)\w+$|(^|[-_])(odd|even|alt|first|last|active|selected|focus(ed)?|hover(ed)?|open|(non)?collapsed|expanded|highlighted|unread|new|edited|pinned|own)$/i;
/** Classes that only style an element, such as `text-body`, end in words that would mislead. */
const UTILITY =
  /[:[]|^(is|has|with|no|not|by|show|hide|tag|category|text|bg|border|font|justify|align|fit|[wh]|m(in|ax))[-_]/;
/** Frameworks put a component's name on each of its children, after this class. */
const SCOPE = /(^|\s)style-scope\s+\S+/;
const MAX_CACHED = 20_000;

const TAGS: Record<string, number | undefined> = {
  a: Means.link,
  summary: Means.link,
  article: Means.post,
  aside: Means.aside,
  blockquote: Means.quote,
  pre: Means.quote,
  code: Means.quote,
  header: Means.trim,
  footer: Means.trim,
  menu: Means.trim,
  time: Means.time,
};
const ROLES = new Map<string | null, number>([
  ["article", Means.post],
  ["comment", Means.comment],
  ["log", Means.thread],
  ["feed", Means.thread],
  ["complementary", Means.aside],
  ["toolbar", Means.trim],
  ["link", Means.control],
  ["button", Means.control],
]);
/** Attributes that hold a name, besides the class. */
export const NAMING = ["id", "slot", "itemprop", "data-testid", "data-e2e", "data-role"];

const POSTS = Means.post | Means.comment;
export const TEXTS = Means.text | Means.body | Means.formatted;
const SURROUNDINGS =
  Means.author | Means.name | Means.avatar | Means.time | Means.trim | Means.aside;

export interface Names {
  means: number;
  /** The same for elements that a site makes from one template. It is empty without classes. */
  classes: string;
}

export function namesOf(element: Element): Names {
  const tag = element.localName;
  if (tag === "html" || tag === "body" || tag === "main") return { means: 0, classes: "" };
  const named = ofClasses(element.getAttribute("class") ?? "");
  let means = named.means | (tag.includes("-") ? meaningOf(tag) : 0);
  for (const attribute of NAMING) {
    const name = element.getAttribute(attribute);
    if (name)
      means |= attribute === "itemprop" && name === "text" ? Means.formatted : meaningOf(name);
  }
  if (/Comment|Review|Answer/.test(element.getAttribute("itemtype") ?? "")) means |= Means.comment;
  if (tag === "a" && element.getAttribute("rel") === "author") means |= Means.author;
  if (tag === "form") means &= ~POSTS;
  // A post is often named after its parts too, as in `class="comment byuser"`.
  if (means & (POSTS | Means.body | Means.formatted))
    means &= ~(SURROUNDINGS | Means.quote | Means.thread | Means.decoy);
  else means |= (TAGS[tag] ?? 0) & Means.quote;
  means |= ((TAGS[tag] ?? 0) & ~Means.quote) | (ROLES.get(element.getAttribute("role")) ?? 0);
  return { means: means & SURROUNDINGS ? means & ~TEXTS : means, classes: named.classes };
}

export const meaningOf = cached((name) =>
  UTILITY.test(name) ? 0 : ofCompound(name) || ofCompound(name.replace(HASH, "")),
);

function ofCompound(name: string): number {
  const words = name
    .replace(/(?<=.)--.*/, "")
    .replace(/(?<=[a-z])(?=[A-Z])|[\W_]+/g, "-")
    .replace(/-$/, "")
    .toLowerCase();
  const head = words.replace(FILLER, "");
  const means = NOUNS.find(([pattern]) => pattern.test(head))?.[1] ?? 0;
  return means === Means.thread && MEMBER.test(words.slice(head.length)) ? Means.comment : means;
}

const ofClasses = cached((attribute): Names => {
  const all = attribute.replace(SCOPE, "").match(/\S+/g) ?? [];
  const telling = all.filter((name) => meaningOf(name));
  const lasting = telling.length ? telling : all.filter((name) => !STATE.test(name));
  return {
    means: telling.reduce((sum, name) => sum | meaningOf(name), 0),
    classes: [...new Set(lasting.map((name) => name.replace(/\d+|--.*/g, "")))].join(" "),
  };
});

function cached<Value>(compute: (key: string) => Value): (key: string) => Value {
  const values = new Map<string, Value>();
  return (key) => {
    let value = values.get(key);
    if (value === undefined) {
      if (values.size > MAX_CACHED) values.clear();
      // No real name is this long, and the patterns would be slow on a hostile one.
      values.set(key, (value = compute(key.slice(0, 500))));
    }
    return value;
  };
}
