/** What the extension takes for a post. The finder runs alone here, so no model is needed. */

import { join } from "node:path";
import { chromium } from "playwright-core";
import { build } from "vite";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CHATS, THREADS, WITHOUT_POSTS } from "./pages/layouts.js";
import { QUIET } from "./site.js";

/** Each body's markup, and the text that it must be judged as. */
const LINES = [
  ["Uneven watering does that, so mulch them.", "Uneven watering does that, so mulch them."],
  ["lol", "lol"],
  [`<a href="/tags/blight">#blight</a>`, "#blight"],
  [`<a href="/u/ann">@ann</a> you are <b>quite</b> wrong`, "@ann you are quite wrong"],
  ["See you at 10:30", "See you at 10:30"],
  ["这些番茄裂开是因为浇水不均匀。", "这些番茄裂开是因为浇水不均匀。"],
  [`Ask <a href="/user/bob">bob</a>, who grows them.`, "Ask bob, who grows them."],
];
const BLOCKS = [
  ["Bare text first.<p>Then a paragraph.</p><p>Bye</p>", "Bare text first. Then a paragraph. Bye"],
  ["<p>Try these:</p><ul><li>mulch</li><li>shade</li></ul>", "Try these: mulch shade"],
  [
    "<ol><li>Water them daily.</li><li>Pick them early.</li></ol>",
    "Water them daily. Pick them early.",
  ],
  [
    `<p class="lead">Mine split too.</p><p class="para">It was the rain.</p>`,
    "Mine split too. It was the rain.",
  ],
  ["<h1>Listen</h1><p>It is the variety.</p>", "Listen It is the variety."],
  [
    `<blockquote><div class="title"><img class="avatar"> <span class="author">ann</span></div><p>Mulch them.</p></blockquote><p>I did.</p>`,
    "ann Mulch them. I did.",
  ],
  [
    `<p>My timer runs this:</p><div class="highlight"><pre><span class="comment"># daily</span>\nwater()</pre></div><p><a href="#">the rest of it</a></p>`,
    "My timer runs this: # daily water() the rest of it",
  ],
];
const NAMES = ["ann", "bob", "Carla Diaz", "dev_7", "Émile"];
/** These pages do not say that the name is one, and an author who is not certain is left out. */
const UNSIGNED = ["utility classes and plain names"];

const postsOf = (bodies) =>
  bodies.map(([html, text], at) => ({ html, text, id: at + 1, name: NAMES[at % NAMES.length] }));
const textsOf = (posts) => posts.map(({ text }) => text);

let browser, page;

beforeAll(async () => {
  const input = join(import.meta.dirname, "finder-probe.js");
  const { output } = await build({
    configFile: false,
    logLevel: "warn",
    build: { write: false, minify: false, rolldownOptions: { input, output: { format: "iife" } } },
  });
  browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [...QUIET, "--disable-gpu"],
  });
  page = await browser.newPage();
  await page.addScriptTag({ content: output[0].code });
});

afterAll(() => browser.close());

const found = () => page.evaluate(() => posts().map(({ text, author }) => ({ text, author })));
const texts = async () => textsOf(await found());
const eventually = (read) => expect.poll(read, { timeout: 10_000, interval: 20 });

async function show(html, example?) {
  await page.evaluate(
    ([html, example]) => {
      window.finder?.stop();
      document.body.setHTMLUnsafe(html);
      probe(example);
    },
    [html, example],
  );
}

/** What covering every post would get wrong. A name in the same line as a body may go with it. */
const misplaced = () =>
  page.evaluate(() => {
    const { hidden, shown } = hidePosts();
    const isBody = ({ parentElement }) =>
      parentElement.closest("[data-body], [data-trim]")?.matches("[data-body]");
    const isInLine = ({ parentElement }) => parentElement.closest("span[data-trim]");
    return {
      exposed: shown.filter(isBody).map(({ data }) => data),
      hidden: hidden.filter((node) => !isBody(node) && !isInLine(node)).map(({ data }) => data),
      boxless: posts()
        .flatMap(({ parts }) => parts)
        .filter(({ element }) => !element.getClientRects().length)
        .map(({ text }) => text),
    };
  });

describe.each([
  ...Object.entries(THREADS).map(([name, layout]) => [name, layout, [...BLOCKS, ...LINES]]),
  ...Object.entries(CHATS).map(([name, layout]) => [name, layout, LINES]),
])("%s", (name, layout, bodies) => {
  const posts = postsOf(bodies);

  test("each post is found whole with its author, and nothing else is", async () => {
    await show(layout(posts));
    const authorOf = (post) => (UNSIGNED.includes(name) ? undefined : post.name);
    expect(await found()).toEqual(
      posts.map((post) => ({ text: post.text, author: authorOf(post) })),
    );
    expect(await misplaced()).toEqual({ exposed: [], hidden: [], boxless: [] });
  });

  test("three short replies are found", async () => {
    const short = postsOf(["You idiot", "no u", "Thanks!"].map((text) => [text, text]));
    await show(layout(short));
    expect(await texts()).toEqual(textsOf(short));
  });

  test("pointing at any post gives an example that finds them all", async () => {
    await show(layout(posts));
    const examples = await page.evaluate(() =>
      posts().map(({ parts }) => exampleFrom(parts.at(-1).last.parentElement)?.example),
    );
    for (const example of new Set(examples)) {
      expect(example).toMatch(/^.{1,500}$/);
      expect(example).not.toMatch(/ann|bob|Carla|dev_7/);
      await show(layout(posts), example);
      // Answers and the remarks on them are two sorts of post, and an example shows one.
      const parity = examples.indexOf(example) % 2;
      const like = posts.filter((_, at) => !name.startsWith("questions") || at % 2 === parity);
      expect(await texts(), example).toEqual(textsOf(like));
    }
  });
});

test.each(Object.entries(WITHOUT_POSTS))("%s has no posts", async (_, html) => {
  await show(html);
  expect(await texts()).toEqual([]);
});

const comment = (name, body) =>
  `<div class="comment"><a class="author" href="#">${name}</a><div class="text">${body}</div></div>`;
const append = (selector, html) =>
  page.locator(selector).evaluate((list, html) => list.insertAdjacentHTML("beforeend", html), html);

test("a lone comment is found, and the article above it is not", async () => {
  await show(WITHOUT_POSTS["an article"] + comment("ann", "Nonsense"));
  expect(await found()).toEqual([{ text: "Nonsense", author: "ann" }]);
});

test("a message with no byline of its own is found, and no author is guessed for it", async () => {
  const message = (byline, text) =>
    `<li class="_a"><div class="_b">${byline}<div class="_c">${text}</div></div></li>`;
  const signed = (name, text) =>
    message(`<h3><span class="username_f9f2ca">${name}</span> <time>9:15</time></h3>`, text);
  await show(
    `<ol>${signed("ann", "Is it blight?")}${message("", "or rot")}${signed("bob", "It is neither.")}</ol>`,
  );
  expect(await found()).toEqual([
    { text: "Is it blight?", author: "ann" },
    { text: "or rot", author: undefined },
    { text: "It is neither.", author: "bob" },
  ]);
});

test("a table of dates stays in its post", async () => {
  const row = (date, what) => `<tr><td>${date}</td><td>${what}</td></tr>`;
  const table = `<table>${row("2021-03-01", "I sowed them.")}${row("2021-05-01", "I planted them out.")}</table>`;
  await show(
    THREADS["utility classes and plain names"](postsOf([[`<p>My diary:</p>${table}`], ...LINES])),
  );
  expect((await texts())[0]).toBe(
    "My diary: 2021-03-01 I sowed them. 2021-05-01 I planted them out.",
  );
});

test("a picture has its post's author, and an article's picture is not a post", async () => {
  const picture = (alt) =>
    `<img alt="${alt}" src="data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='99' height='99'/>">`;
  await show(`<article><h1>Tomatoes</h1><p>They split.</p>${picture("A plant")}</article>
    ${comment("ann", "Here is mine.")}${comment("bob", picture("A marrow"))}`);
  await page.evaluate(() => finder.setFindsPictures(true));
  await eventually(found).toEqual([
    { text: "Here is mine.", author: "ann" },
    { text: "A marrow", author: "bob" },
  ]);
});

describe("as the page changes", () => {
  test("posts are added, rewritten, renamed and removed", async () => {
    await show(`<section>${comment("ann", "One")}</section>`);
    await append("section", comment("bob", "Two"));
    await eventually(texts).toEqual(["One", "Two"]);
    await page.evaluate(() => {
      document.querySelector(".text").firstChild.data = "Three";
      document.querySelectorAll(".author")[1].textContent = "cyd";
    });
    await eventually(found).toEqual([
      { text: "Three", author: "ann" },
      { text: "Two", author: "cyd" },
    ]);
    await page.evaluate(() => document.querySelector(".comment").remove());
    await eventually(texts).toEqual(["Two"]);
  });

  test("a node that was rewritten while off the page is read again", async () => {
    await show(comment("ann", "One") + comment("bob", "Two"));
    await page.evaluate(() => (window.spare = document.querySelector(".comment")).remove());
    await eventually(texts).toEqual(["Two"]);
    await page.evaluate(() => (spare.lastChild.textContent = "Three"));
    await page.evaluate(() => document.body.append(spare));
    await eventually(texts).toEqual(["Two", "Three"]);
  });

  test("a list with meaningless names may shrink to one post", async () => {
    const posts = postsOf([LINES[0], BLOCKS[0]]);
    await show(THREADS["utility classes and plain names"](posts));
    await page.evaluate(() => document.querySelector("section > div").remove());
    await eventually(texts).toEqual([posts[1].text]);
  });

  test("an editor is never read, even when a post becomes one", async () => {
    await show(
      comment("ann", "One <span contenteditable>secret</span><textarea>secret</textarea>") +
        comment("bob", "Two"),
    );
    expect(await texts()).toEqual(["One", "Two"]);
    await page.evaluate(() => (document.querySelector(".comment").contentEditable = "true"));
    await eventually(texts).toEqual(["Two"]);
  });
});

describe("an example", () => {
  const card = (name, title, text) =>
    `<div class="k"><span class="k1">${name}</span> <a class="k2" href="#">${title}</a> <span class="k3">${text}</span></div>`;
  const CARDS =
    card("ann", "Blight", "It took all of mine.") +
    card("bob", "Rot", "no idea") +
    comment("cyd", "Hello there.");
  const pointAt = (selector) =>
    page
      .locator(selector)
      .first()
      .evaluate((element) => {
        const { example, bodies } = exampleFrom(element) ?? {};
        return { example, bodies: bodies?.map(({ textContent }) => textContent) };
      });
  const follow = (example) => page.evaluate((example) => finder.setExample(example), example);

  test("takes the place of the general finder, until it is withdrawn", async () => {
    await show(CARDS);
    expect(await texts()).toEqual(["Hello there."]);
    const { example, bodies } = await pointAt(".k3");
    expect(bodies).toEqual(["It took all of mine.", "no idea"]);
    await follow(example);
    await eventually(texts).toEqual(bodies);
    await append("body", card("dee", "Slugs", "So many."));
    await eventually(texts).toEqual([...bodies, "So many."]);
    await follow(undefined);
    await eventually(texts).toEqual(["Hello there."]);
  });

  test("may be a link", async () => {
    await show(CARDS);
    await follow((await pointAt(".k2")).example);
    await eventually(texts).toEqual(["Blight", "Rot"]);
  });

  test("reaches into open shadow roots", async () => {
    const note = (text) =>
      `<x-note><template shadowrootmode="open"><div class="q"><i>${text}</i></div></template></x-note>`;
    await show(note("One") + note("Two") + comment("cyd", "Hello there."));
    await follow((await pointAt("i")).example);
    await eventually(() => texts().then((all) => all.sort())).toEqual(["One", "Two"]);
  });

  test("cannot be made of an editor, or of nothing", async () => {
    await show(`<div contenteditable><p>A draft.</p></div><hr>${CARDS}`);
    for (const selector of ["p", "hr", "body"])
      expect((await pointAt(selector)).example).toBeUndefined();
  });

  test("of version 1 is followed", async () => {
    await show(CARDS, `{"version":1,"path":["div.k","span.k1"]}`);
    expect(await texts()).toEqual(["ann", "bob"]);
  });

  test.each([
    `{"version":1,"path":["div.elsewhere"]}`,
    `{"version":1,"path":["div["]}`,
    `{"version":1,"path":[]}`,
    `{"version":1,"path":7}`,
    `{"version":2,"path":["span.k1"]}`,
    "null",
    "",
  ])("that is %j leaves the page to the general finder", async (example) => {
    await show(CARDS, example);
    expect(await texts()).toEqual(["Hello there."]);
  });
});
